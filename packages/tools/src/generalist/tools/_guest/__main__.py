"""The program that runs scripts. Its argument is the descriptor of a socket to the agent."""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("_guest", Path(__file__).with_name("__init__.py"))
    assert spec
    sys.modules["_guest"] = importlib.util.module_from_spec(spec)
    importlib.import_module("_guest.serve").serve(int(sys.argv.pop()))
