"""Showing a session: in the dashboard, in line mode, or for the one task of `generalist run`."""
