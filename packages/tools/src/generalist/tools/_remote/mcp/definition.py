"""One server's definition, in any of the shapes that other clients write."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from generalist.core import ConfigError, Redactor
from generalist.core._internal import is_secret_name
from generalist.tools._surroundings import Surroundings

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_][\w:.-]*?)(?::-([^{}]*))?\}")
# These variables hold paths and names that results are full of, so they are never masked.
_NOT_SECRET = {"HOME", "PATH", "PWD", "TMPDIR", "USER", "userHome", "workspaceFolder"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SCALAR = re.compile(r"true|false|(0|[1-9][0-9]{0,9})(\.[0-9]+)?")
_TYPES = ("", "stdio", "http", "streamablehttp", "sse")
_LONGEST_SECONDS = 3600


@dataclass(frozen=True, repr=False)
class ServerDefinition:
    """One server of `mcp.json`, checked and with its variables filled in.

    It has either a `command` or a `url`, unless it is `disabled` or has a `problem`. It has no
    `repr`, because its values may be secrets.
    """

    name: str
    target: str = ""
    """The command or address, fit to show: variables stay as they were written."""
    command: tuple[str, ...] = ()
    cwd: Path = Path()
    env: Mapping[str, str] = field(default_factory=dict)
    url: str = ""
    legacy_sse: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)
    oauth: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 120
    wait: float = 10
    """How long the first turn waits for it."""
    disabled: bool = False
    problem: str = ""
    unset: tuple[str, ...] = ()
    """The variables that it needs and that are not set."""
    in_results: Redactor = field(default_factory=Redactor)
    """Masks the secrets of its `env`, `headers` and `oauth` in what the server returns."""
    in_errors: Redactor = field(default_factory=Redactor)
    """Masks those in errors and logs, with what went into the command line and the address."""


def check_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= 128):
        raise ConfigError("A server's name must be 1 to 128 printable characters.")


def read_definition(name: str, written: object, surroundings: Surroundings) -> ServerDefinition:
    """Check what the user wrote for one server.

    This never raises. A fault becomes the definition's `problem`, which never quotes a value.
    """
    if not isinstance(written, dict):
        return ServerDefinition(name, problem='It must be an object with a "command" or a "url".')
    fields = _Fields(written, surroundings)
    try:
        check_name(name)
        if fields.flag("disabled", False) or not fields.flag("enabled", True):
            return ServerDefinition(name, disabled=True)
        definition = _with_transport(ServerDefinition(name), fields, surroundings.cwd)
        return replace(
            definition,
            timeout=fields.seconds("timeout", definition.timeout) or definition.timeout,
            wait=fields.seconds("wait", definition.wait),
            # A script may need a token that a server returns. The gate masks it for the model.
            in_results=_redactor(fields.secrets, tokens=False),
            in_errors=_redactor(fields.secrets + fields.substituted, tokens=True),
        )
    except ConfigError as error:
        return ServerDefinition(name, problem=str(error), unset=tuple(fields.unset))


def _with_transport(definition: ServerDefinition, fields: "_Fields", cwd: Path) -> ServerDefinition:
    kind = re.sub("[-_ ]", "", (fields.text("type") or fields.text("transport")).lower())
    if kind not in _TYPES:
        raise ConfigError('Its "type" must be stdio, http or sse.')
    address = next((key for key in ("url", "serverUrl", "httpUrl") if fields.get(key)), None)
    if bool(address) == bool(fields.get("command")):
        raise ConfigError('It must have either a "command" or a "url".')
    return (
        _with_url(definition, fields, address, kind)
        if address
        else _with_command(definition, fields, cwd)
    )


def _with_command(definition: ServerDefinition, fields: "_Fields", cwd: Path) -> ServerDefinition:
    arguments = fields.get("args") or []
    if not isinstance(arguments, list):
        raise ConfigError('Its "args" must be a list of strings.')
    program = _expand_home(fields.text("command").strip())
    if fields.get("envFile"):
        raise ConfigError('"envFile" is not read. List the variables under "env", as ${NAME}.')
    env = fields.table("env")
    if any(not name or "=" in name for name in env):
        raise ConfigError('A name in its "env" is empty or holds "=".')
    return replace(
        definition,
        command=(program, *(fields.expand("args", each) for each in arguments)),
        target=" ".join(map(str, [fields.get("command"), *arguments])).lstrip(),
        cwd=cwd / _expand_home(fields.text("cwd")),
        env=env,
    )


def _with_url(
    definition: ServerDefinition, fields: "_Fields", key: str, kind: str
) -> ServerDefinition:
    url = fields.text(key).strip()
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise ConfigError(f'Its "{key}" must be an http:// or https:// address.') from None
    headers = {name: value.strip() for name, value in fields.table("headers").items()}
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise ConfigError('Each of its "headers" must be a name and one line of ASCII.')
        if is_secret_name(name):
            fields.secrets += value.split()[-1:]
    fields.substituted += [parts.query, parts.password or ""]
    oauth = {name.lower().replace("_", ""): value for name, value in fields.table("oauth").items()}
    if "clientid" in oauth and "issuer" not in oauth:
        raise ConfigError('Its "oauth" needs the "issuer" that the "clientId" is registered with.')
    return replace(
        definition,
        url=url,
        target=re.sub(r"(?<=//)[^/]*@|\?.*", "", fields.get(key)),
        legacy_sse=kind == "sse" or (not kind and parts.path.rstrip("/").endswith("/sse")),
        headers=headers,
        oauth=oauth,
    )


def _expand_home(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111  (Path would drop the "./" of a program)


def _redactor(values: list[str], *, tokens: bool) -> Redactor:
    """A redactor for the values, also as a server may echo them in JSON or in an address."""
    values = [value.strip() for value in values]
    forms = [*values, *(json.dumps(v)[1:-1] for v in values), *map(quote, values)]
    return Redactor(forms, tokens=tokens)


class _Fields:
    """Reads a server's values by keys in any case, and fills in their `${VARIABLE}`s.

    It notes what it filled in, so that those values can be masked later.
    """

    def __init__(self, written: Mapping[str, Any], surroundings: Surroundings) -> None:
        self._values = {key.lower(): value for key, value in written.items()}
        self._variables = {
            "workspaceFolder": str(surroundings.cwd),
            "userHome": _expand_home("~"),
            **surroundings.variables,
        }
        self.secrets: list[str] = []
        self.substituted: list[str] = []
        self.unset: list[str] = []

    def get(self, key: str) -> Any:
        return self._values.get(key.lower())

    def text(self, key: str) -> str:
        return self.expand(key, self.get(key) or "")

    def flag(self, key: str, default: bool) -> bool:
        value = self._unquoted(key, default)
        if not isinstance(value, bool):
            raise ConfigError(f'Its "{key}" must be true or false.')
        return value

    def seconds(self, key: str, default: float) -> float:
        value = self._unquoted(key, default)
        if type(value) not in (int, float) or not 0 <= value <= _LONGEST_SECONDS * 1000:
            raise ConfigError(f'Its "{key}" must be a number of seconds, up to {_LONGEST_SECONDS}.')
        if value > _LONGEST_SECONDS:  # Some other clients take milliseconds.
            return float(value / 1000)
        return float(value)

    def table(self, key: str) -> dict[str, str]:
        """An object of strings. Each variable's value that goes into it counts as a secret."""
        table = self.get(key) or {}
        if not isinstance(table, dict):
            raise ConfigError(f'Its "{key}" must be an object of names and strings.')
        start = len(self.substituted)
        filled = {name: self.expand(key, item) for name, item in table.items() if item is not None}
        self.secrets += self.substituted[start:]
        return filled

    def expand(self, key: str, value: object) -> str:
        if not isinstance(value, str | int | float):
            raise ConfigError(f'Its "{key}" holds something other than a string.')
        text = _VARIABLE.sub(self._look_up, value) if isinstance(value, str) else json.dumps(value)
        if re.search("[\0\ud800-\udfff]", text):
            raise ConfigError(f'Its "{key}" holds a character that cannot be passed on.')
        return text

    def _unquoted(self, key: str, default: object) -> Any:
        """A number or a boolean. People put quotes round those, and write null for "not set"."""
        value = self._values.get(key)
        if isinstance(value, str):
            text = value.strip().lower()
            if _SCALAR.fullmatch(text):
                return json.loads(text)
        return default if value is None else value

    def _look_up(self, found: re.Match[str]) -> str:
        name = found[1]
        default = found[2]
        value = self._variables.get(name)
        if not value and default is not None:
            return default
        if value is None:
            self.unset.append(name)
            if ":" in name:
                raise ConfigError(f"Only an editor can fill in {found[0]}. Use a ${{VARIABLE}}.")
            raise ConfigError(f"{name} is not set. Export it, or put it in .generalist.env.")
        if name not in _NOT_SECRET:
            self.substituted.append(value)
        return value
