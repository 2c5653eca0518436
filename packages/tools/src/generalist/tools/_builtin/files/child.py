"""The program that runs the file tools inside the sandbox, and the frames that it speaks.

A frame is a line of JSON. A request has a `name`, `arguments` and `restrictions`.
A reply has a `value`
with `remarks` and a `version`, an `image` in base64, or an `error`. Its `place` is the real path,
as seen here.
"""

import importlib
import json
import socket
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def encode(frame: dict[str, Any]) -> bytes:
    # Bytes of a file that are not UTF-8 travel as lone surrogates, which `json.loads` takes back.
    return json.dumps(frame, ensure_ascii=False).encode(errors="surrogatepass") + b"\n"


def _serve(line: socket.socket, cwd: Path) -> None:
    # The import is slow, so it is done while the model is still writing its first call.
    importlib.import_module("generalist.tools._builtin.files.operations")
    for request in map(json.loads, line.makefile("rb")):
        line.sendall(encode(_answer(cwd, **request)))


def _answer(
    cwd: Path, name: str, arguments: dict[str, Any], restrictions: list[str]
) -> dict[str, Any]:
    from generalist.core import Image, ToolError
    from generalist.tools._builtin.files.operations import FileOperations, Restrictions, perform

    files = FileOperations(cwd, Restrictions())
    place = ""
    try:
        place = str((files.glob_base if name == "glob" else files.named_path)(arguments))
        value, remarks, version = perform(cwd, name, arguments, Restrictions(*restrictions))
    except Exception as error:
        return {
            "error": str(error) if isinstance(error, ToolError) else repr(error),
            "place": place,
        }
    if isinstance(value, Image):
        return {"image": value.data, "name": value.name}
    return {"value": value, "remarks": remarks, "version": version, "place": place}


def _skip_other_tools() -> None:
    """Importing the package would load every tool in it, which takes twice as long."""
    package = ModuleType("generalist.tools")
    package.__path__ = [str(Path(__file__).parents[2])]
    sys.modules[package.__name__] = package


if __name__ == "__main__":
    _skip_other_tools()
    _serve(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
