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

_PREVIEW_CHARS = 160
_STEP_TEXTS = ("title", "body", "description")
_CONFIRMATIONS = ("confirm", "requires_confirmation")
_OTHER_FORMATS = (".md", ".txt", ".yaml", ".yml", ".json")
_EXAMPLE = 'steps = ["First …", "Then …"]'


class Sop(NamedTuple):
    """A standard operating procedure: one of the user's playbooks, as numbered steps."""

    name: str
    description: str
    steps: tuple[str, ...]
    details: tuple[str, ...]
    """Any other keys, as `key: value`, so that nothing which the user wrote is lost."""
    path: Path

    @property
    def text(self) -> str:
        """The playbook in Markdown, as the model reads it."""
        steps = []
        for number, step in enumerate(self.steps, 1):
            indented = step.replace("\n", "\n   ")
            steps.append(f"{number}. {indented}")
        parts = [f"# {self.name}", self.description, "\n".join(self.details), "\n".join(steps)]
        return "\n\n".join(filter(None, parts))


class Sops(Extension):
    """Names the playbooks of the profile's `sops` folder in the prompt, and offers the `sop` tool.

    With no playbook, it adds nothing. The folder is read again at the start of each turn.
    """

    def __init__(self, surroundings: Surroundings) -> None:
        self._folder = surroundings.profile / "sops"
        self._known: dict[str, Sop] | None = None
        self._is_offered = True
        self._notices = NoticesOnce(self)

    def catalogue(self, warn: Callable[[str], None]) -> dict[str, Sop]:
        """The playbooks by name. One that cannot be read is left out, and `warn` is told why."""
        sops: dict[str, Sop] = {}
        for item in list_folder(self._folder):
            path = item if item.suffix.lower() == ".toml" else named_in(item, "sop.toml")
            if path is None:
                if item.suffix.lower() in _OTHER_FORMATS and item.stem.lower() != "readme":
                    warn(
                        f"{item} is not a TOML playbook. Write it as {item.stem}.toml: {_EXAMPLE}."
                    )
                continue
            try:
                sop = _read_sop(path)
            except ConfigError as error:
                warn(str(error))
                continue
            if sop.name in sops:
                warn(f"{path} has the same name as {sops[sop.name].path}. Rename one of them.")
            else:
                sops[sop.name] = sop
        return sops

    def find(self, name: str) -> Sop:
        """The playbook of this name. Raises `ConfigError`, which lists those that there are."""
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
        sops = self._current() if self._is_offered else {}
        if not sops:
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
            return {sop.name: one_line(sop.description, _PREVIEW_CHARS) for sop in sops}
        try:
            return self.find(name).text
        except ConfigError as error:
            raise ToolError(str(error)) from None

    def _current(self) -> dict[str, Sop]:
        if self._known is None:
            self._known = self.catalogue(lambda _: None)
        return self._known


def _read_sop(path: Path) -> Sop:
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
    if not isinstance(steps, list):
        steps = []
    texts = tuple(text for text in map(_step_text, steps) if text)
    if not texts:
        raise ConfigError(f"{path} has no list of steps. Add {_EXAMPLE}, or [[steps]] tables.")
    if not name:
        raise ConfigError(f"{path} has no usable name. Give it a `name` of letters or digits.")
    return Sop(name, description, texts, tuple(_details(keys)), path)


def _step_text(step: object) -> str:
    if not isinstance(step, dict):
        return str(step).strip()
    keys = _lowered(step)
    lines = [str(keys.pop(key, "")).strip() for key in _STEP_TEXTS]
    asks = [keys.pop(key) for key in _CONFIRMATIONS if isinstance(keys.get(key), bool)]
    if any(asks):
        lines.append("Ask the user before you do this step.")
    return "\n".join(filter(None, [*lines, *_details(keys)]))


def _details(keys: Mapping[str, object]) -> list[str]:
    lines = []
    for key, value in keys.items():
        text = ", ".join(map(str, value)) if isinstance(value, list) else value
        lines.append(f"{key}: {text}".strip())
    return lines


def _lowered(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}
