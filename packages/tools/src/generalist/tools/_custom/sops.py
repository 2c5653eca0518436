"""SOPs: the user's own playbooks, as TOML files."""

import asyncio
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from generalist.core import ConfigError, Extension, Tool, ToolError, UserMessage, tool
from generalist.core._internal import one_line
from generalist.tools._custom.instruction_files import (
    NoticesOnce,
    list_folder,
    named_in,
    no_such,
    read_text,
    slug,
)
from generalist.tools._surroundings import Surroundings

_GLIMPSE = 160
_STEP_TEXTS = ("title", "body", "description")
_CONFIRMATIONS = ("confirm", "requires_confirmation")
_OTHER_FORMATS = (".md", ".txt", ".yaml", ".yml", ".json")
_EXAMPLE = 'steps = ["First …", "Then …"]'


class Sop(NamedTuple):
    name: str
    description: str
    steps: tuple[str, ...]
    details: tuple[str, ...]
    """Any other keys, as `key: value`, so that nothing which the user wrote is lost."""
    path: Path

    @property
    def text(self) -> str:
        steps = (f"{n}. " + step.replace("\n", "\n   ") for n, step in enumerate(self.steps, 1))
        parts = [f"# {self.name}", self.description, "\n".join(self.details), "\n".join(steps)]
        return "\n\n".join(filter(None, parts))


class Sops(Extension):
    """The `sop` tool, while the profile's `sops` folder has a playbook."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._folder = surroundings.profile / "sops"
        self._known: dict[str, Sop] | None = None
        self._is_offered = True
        self._notices = NoticesOnce(self)

    def catalogue(self, warn: Callable[[str], None]) -> dict[str, Sop]:
        """The playbooks by name. One that cannot be read is left out, and `warn` is told why."""
        sops: dict[str, Sop] = {}
        for entry in list_folder(self._folder):
            path = entry if entry.suffix.lower() == ".toml" else named_in(entry, "sop.toml")
            if (
                not path
                and entry.suffix.lower() in _OTHER_FORMATS
                and entry.stem.lower() != "readme"
            ):
                warn(f"{entry} is not a TOML playbook. Write it as {entry.stem}.toml: {_EXAMPLE}.")
            try:
                if path and (first := sops.setdefault((sop := _read(path)).name, sop)) is not sop:
                    warn(f"{path} has the same name as {first.path}. Rename one of them.")
            except ConfigError as error:
                warn(str(error))
        return sops

    def find(self, name: str) -> Sop:
        """Raises `ConfigError`."""
        problems: list[str] = []
        sops = self.catalogue(problems.append)
        if sop := sops.get(slug(name)):
            return sop
        known = f"There are: {one_line(', '.join(sops), 500) or 'none'}."
        raise ConfigError(" ".join([no_such("SOP", name, sops, known), *problems[:3]]))

    def tools(self) -> Sequence[Tool]:
        if not self._current():
            return ()
        return (tool(self._sop, name="sop", family="skills", harmless=True),)

    def instructions(self, window: int) -> str:
        if not (self._is_offered and (sops := self._current())):
            return ""
        return (
            "The user has playbooks for recurring tasks. Before doing one of these, read it with "
            f"the tool sop(name), and follow its steps in order: {one_line(', '.join(sops), 600)}"
        )

    async def turn_started(self, prompt: UserMessage | None) -> None:
        problems: list[str] = []
        # This turn's tools are fixed already, so a first playbook is announced in the next.
        self._is_offered = self._known is None or bool(self._known)
        had_any = bool(self._known)
        self._known = await asyncio.to_thread(self.catalogue, problems.append)
        self._notices.warn(problems)
        if self.host and had_any != bool(self._known):
            self.host.tools_changed()

    def _sop(self, name: str = "") -> str | dict[str, str]:
        """Read one of the user's playbooks (SOPs). With no `name`, returns {name: description}."""
        if not name:
            sops = self.catalogue(lambda _: None).values()
            return {sop.name: one_line(sop.description, _GLIMPSE) for sop in sops}
        try:
            return self.find(name).text
        except ConfigError as error:
            raise ToolError(str(error)) from None

    def _current(self) -> dict[str, Sop]:
        if self._known is None:
            self._known = self.catalogue(lambda _: None)
        return self._known


def _read(path: Path) -> Sop:
    try:
        keys = _lowered(tomllib.loads(read_text(path)))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. Correct it.") from None
    if isinstance(keys.get("sop"), dict):
        keys |= _lowered(keys.pop("sop"))
    default = path.parent.name if path.stem.lower() == "sop" else path.stem
    name = slug(str(keys.pop("name", ""))) or slug(default)
    description = str(keys.pop("description", "")).strip()
    steps = keys.pop("steps", None) or keys.pop("step", None)
    texts = tuple(filter(None, map(_step, steps))) if isinstance(steps, list) else ()
    if not texts:
        raise ConfigError(f"{path} has no list of steps. Add {_EXAMPLE}, or [[steps]] tables.")
    if not name:
        raise ConfigError(f"{path} has no usable name. Give it a `name` of letters or digits.")
    return Sop(name, description, texts, tuple(_details(keys)), path)


def _step(step: object) -> str:
    if not isinstance(step, dict):
        return str(step).strip()
    keys = _lowered(step)
    lines = [str(keys.pop(key, "")).strip() for key in _STEP_TEXTS]
    asks = [keys.pop(key) for key in _CONFIRMATIONS if isinstance(keys.get(key), bool)]
    if any(asks):
        lines.append("Ask the user before you do this step.")
    return "\n".join(filter(None, [*lines, *_details(keys)]))


def _details(keys: Mapping[str, object]) -> list[str]:
    return [
        f"{key}: {', '.join(map(str, value)) if isinstance(value, list) else value}".strip()
        for key, value in keys.items()
    ]


def _lowered(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}
