"""The modal screens. Import each from its own module, when it is first needed.

`question` has `question_dialog`, which picks from `permission`, `choice` and `text`. The others
are `help`, `queue`, `reasoning` (a view of `reasoning_log`), `find`, `history` and `files`.

They are built from `frame`, `chooser`, `scroller`, `field` and `search`, and draw lines of
segments, so no text is ever read as markup.
"""
