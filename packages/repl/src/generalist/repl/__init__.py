"""The line-mode front end: a live prompt under the terminal's own scrollback."""

from generalist.repl._run import run_repl
from generalist.repl._settings import ReplSettings

__all__ = ["ReplSettings", "run_repl"]
