"""What the other packages do to this machine, each written once.

This package is internal. It promises users nothing, and any name in it can change in any release.
"""

__all__: list[str] = []
