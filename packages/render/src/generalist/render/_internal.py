"""Names that the other packages of this workspace use. They are no promise to library users."""

from generalist.render._editor import edit_line
from generalist.render._pastes import line_of, mark_pasted, unmarked

__all__ = ["edit_line", "line_of", "mark_pasted", "unmarked"]
