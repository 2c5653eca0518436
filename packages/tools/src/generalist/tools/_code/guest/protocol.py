"""What the agent and the process that runs scripts agree on. Both import this module.

On the control socket, the agent sends a frame of settings and gets `READY`. For each script it then
sends `RUN`, with descriptors for the output and perhaps the bridge, and a frame. It gets
`SUCCEEDED` or `FAILED`, unless a Jupyter kernel carries the code and the answer.

On a connection to the bridge, a script sends a frame for each call to a tool, and gets one back.
"""

import socket
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING or __package__ != "_guest":
    from generalist.host import frames
else:
    from . import frames  # `__main__` has loaded the same file under this name.

FRAMES_FILE = frames.__file__
LARGEST_CALL = 64 << 20

READY = b"r"
"""Three more bytes follow it: the version of Python."""
SUCCEEDED = b"s"
FAILED = b"f"

RUN = b"."
LIST_VARIABLES = b"?"
"""The answer goes to the descriptor that comes with this request."""


def pack(fields: dict[str, Any], text: str = "") -> tuple[bytes, bytes]:
    """The two parts of a frame whose body is text. Paths and sets in `fields` become JSON."""
    return frames.pack(fields, text.encode(errors="surrogatepass"), default=_as_json)


def receive(connection: socket.socket) -> tuple[dict[str, Any], str]:
    fields, body = frames.receive(connection)
    return fields, body.decode(errors="surrogatepass")


def _as_json(value: object) -> object:
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    if isinstance(value, set | frozenset):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} is not text, a path or JSON")


class FunctionDefinition(TypedDict):
    """All that is needed to make the Python function through which scripts call one tool."""

    name: str
    """The function's name, which unlike the tool's must be an identifier."""
    tool: str
    family: str
    description: str
    schema: dict[str, Any]
    parameters: dict[str, dict[str, Any]]
    """For each Python name: its `key` in the schema, its `type`, and any `default`."""
    takes_more: bool
    """Whether the tool accepts arguments that its schema does not name."""
    returns: str
    path_argument: str | None
    """The argument that must follow a script's `os.chdir`."""
    takes_environment: bool
    """Whether its `env` argument must follow a script's changes to `os.environ`."""


class _Annotation(str):
    """It shows as it is written, with no quotes."""

    def __repr__(self) -> str:
        return str(self)


def signature_of(definition: FunctionDefinition) -> Signature:
    """It keeps the schema's order, so a required parameter after an optional one needs a name."""
    parameters: list[Parameter] = []
    keyword_only = False
    optional_seen = False
    for name, facts in definition["parameters"].items():
        if "default" in facts:
            optional_seen = True
        elif optional_seen:
            keyword_only = True
        parameters.append(
            Parameter(
                name,
                Parameter.KEYWORD_ONLY if keyword_only else Parameter.POSITIONAL_OR_KEYWORD,
                default=facts.get("default", Parameter.empty),
                annotation=_Annotation(facts["type"]) or Parameter.empty,
            )
        )
    if definition["takes_more"]:
        parameters.append(Parameter("_more", Parameter.VAR_KEYWORD))
    returns = _Annotation(definition["returns"]) or Signature.empty
    return Signature(parameters, return_annotation=returns)
