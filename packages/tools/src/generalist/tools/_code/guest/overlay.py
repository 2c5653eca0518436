"""The name of the overlay: the folder in which `tools.install` puts this Python's libraries.

The installer also runs this file in the scripts' Python, to learn what it needs to know about that.
"""

import importlib.util
import json
import sys
import sysconfig


def overlay_name() -> str:
    """Interpreters that can share compiled libraries share this name."""
    return f"{sys.implementation.cache_tag}{sys.abiflags}-{sysconfig.get_platform()}"


if __name__ == "__main__":
    print(json.dumps([overlay_name(), sys.executable, bool(importlib.util.find_spec("pip"))]))
