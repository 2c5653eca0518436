"""Making a tool's result shorter by its shape, with the original kept for recall."""

from generalist.tools._builtin.shaping.settings import CompressionSettings
from generalist.tools._builtin.shaping.shaping import Shaping

__all__ = ["CompressionSettings", "Shaping"]
