"""Where `tools.install` puts libraries. As a program, this tells the installer what it needs."""

import importlib.util
import json
import sys
import sysconfig


def overlay_name() -> str:
    """Interpreters that can share compiled libraries share this name."""
    return f"{sys.implementation.cache_tag}{sys.abiflags}-{sysconfig.get_platform()}"


if __name__ == "__main__":
    print(json.dumps([overlay_name(), sys.executable, bool(importlib.util.find_spec("pip"))]))
