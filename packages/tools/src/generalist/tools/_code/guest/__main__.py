"""The program that runs scripts.

Its arguments are the path of `generalist.host.frames`, and the descriptor of a socket to the agent.
Any Python 3 must be able to read this file, so that one that is too old can say so.
"""

import gc
import importlib
import importlib.util
import sys
from pathlib import Path

_OLDEST = (3, 11)


def _load(name: str, path: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


if __name__ == "__main__":
    if sys.version_info < _OLDEST:
        sys.exit("This is Python " + sys.version.split()[0] + ", which is too old.")
    gc.disable()  # Starting makes no garbage. `serve` turns this back on.
    del sys.path[0]  # This folder. Older versions would refuse -P, which does the same.
    _load("_guest", Path(__file__).with_name("__init__.py"))
    _load("_guest.frames", Path(sys.argv[1]))
    importlib.import_module("_guest.serve").serve(int(sys.argv[2]))
