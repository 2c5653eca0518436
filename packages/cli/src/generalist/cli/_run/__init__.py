"""`generalist run`: one task, for a script or a person."""
