"""For the other packages of generalist. It can change in any release."""

from typing import TYPE_CHECKING

from generalist.core._internal import lazy_exports

if TYPE_CHECKING:
    from generalist.repl._early_look import LineLook
    from generalist.repl._run import load_line_mode, run_line_mode
    from generalist.repl._terminal import can_redraw
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = ["LineLook", "can_redraw", "load_line_mode", "run_line_mode"]
