"""Code mode and the built-in tools."""

from generalist.tools._builtin import builtin_tools
from generalist.tools._code.mode import CodeMode
from generalist.tools._code.settings import KernelSettings

__all__ = ["CodeMode", "KernelSettings", "builtin_tools"]
