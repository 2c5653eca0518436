"""The tools that read, change and search files."""

from generalist.tools._builtin.files.tools import file_tools

__all__ = ["file_tools"]
