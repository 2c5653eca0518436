"""Postures: versioned prompt packs, of which one at a time can be pinned to the system prompt."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from generalist.core import (
    ConfigError,
    Event,
    Extension,
    SlashCommand,
    TableShown,
    ToolError,
    UserMessage,
)
from generalist.core._internal import Settings, clip
from generalist.host.ledger import Ledger
from generalist.host.paths import real
from generalist.tools._custom.instruction_files import (
    FrontMatter,
    NoticesOnce,
    list_folder,
    named_in,
    no_such,
    read_text,
    slug,
    split_first_word,
)
from generalist.tools._custom.packs import InstalledPack, installed_packs
from generalist.tools._surroundings import Surroundings

_USUAL_LEVELS = ("default", "full")
_NONE_INSTALLED = "No installed pack has a posture. `generalist skills install --pack` adds one."


class PostureSettings(Settings):
    """The `[posture]` section."""

    name: str = Field(
        default="", description="The pack whose posture is on, until `/posture` chooses otherwise."
    )
    level: str = Field(default="", description="Its level, if it has several.")


@dataclass(frozen=True)
class PinnedPosture:
    """The posture that is on, and its level. With no name, postures are off."""

    name: str = ""
    level: str = ""


class Posture(NamedTuple):
    """A pack's way of working: a base text, texts for several levels, or both."""

    pack: InstalledPack
    base: Path | None
    """POSTURE.md, which holds at every level."""
    levels: dict[str, Path]

    def pin(self, level: str) -> PinnedPosture:
        """This posture at a level, or at its usual one. An unknown level raises `ConfigError`."""
        if level and slug(level) not in self.levels:
            known = f"{self.pack.name} has: {', '.join(self.levels) or 'none'}."
            raise ConfigError(no_such("level", level, self.levels, known))
        if not (level or self.base):
            level = next(each for each in (*_USUAL_LEVELS, *self.levels) if each in self.levels)
        return PinnedPosture(slug(self.pack.name), slug(level))

    def text(self, level: str) -> str:
        """The base text followed by that of the level. Raises `ConfigError`."""
        level_file = self.levels.get(self.pin(level).level)
        return "\n\n".join(self._body(path) for path in (self.base, level_file) if path)

    def _body(self, path: Path) -> str:
        if not real(path).is_relative_to(real(self.pack.folder)):
            raise ConfigError(f"{path} is a link out of its pack. Put a copy in its place.")
        try:
            return FrontMatter(read_text(path)).body
        except ValueError as error:
            raise ConfigError(f"{path} is no posture: {error}.") from None


class Postures(Extension):
    """Adds the pinned posture to the system prompt, and offers `/posture` to choose it.

    The choice is stored in the profile, and outranks `settings` until `/posture default`.
    """

    def __init__(self, surroundings: Surroundings, settings: PostureSettings) -> None:
        self._profile = surroundings.profile
        self._settings = settings
        self._ledger = Ledger(self._profile / "posture.json", PinnedPosture, most_bytes=10_000)
        self._pin: PinnedPosture | None = None
        self._text: str | None = None
        self._notices = NoticesOnce(self)

    def catalogue(self, warn: Callable[[str], None] = lambda _: None) -> dict[str, Posture]:
        """The installed packs that have a posture, by name."""
        found = {slug(pack.name): _posture(pack) for pack in installed_packs(self._profile, warn)}
        return {name: each for name, each in found.items() if each.base or each.levels}

    def pinned(self) -> PinnedPosture:
        """What is on. Another terminal's choice does not change a session that has begun."""
        if self._pin is None:
            try:
                stored = self._ledger.read()
            except ToolError as error:
                raise ConfigError(str(error)) from None
            self._pin = stored[0] if stored else self._configured()
        return self._pin

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand(
                "/posture [NAME [LEVEL]]",
                "List the postures, or pin one on",
                self._command,
                suggest=self.catalogue,
            ),
            SlashCommand(
                "/posture off", "Turn postures off", lambda _: self._store_choice([PinnedPosture()])
            ),
            SlashCommand(
                "/posture default",
                "Go by the configuration again",
                lambda _: self._store_choice([]),
            ),
        )

    async def turn_started(self, prompt: UserMessage | None) -> None:
        try:
            await asyncio.to_thread(self._load)
        except ConfigError as error:
            self._notices.warn([str(error)])

    def instructions(self, window: int) -> str:
        if self._text is None:
            with suppress(ConfigError):  # `turn_started` warns of it.
                self._load()
        if not self._text:
            return ""
        # At four characters a token, it may take a quarter of the window.
        text = clip(self._text, window)
        return f"The user has pinned this way of working:\n<posture>\n{text}\n</posture>"

    def _configured(self) -> PinnedPosture:
        name = slug(self._settings.name)
        if name == "off":
            return PinnedPosture()
        return PinnedPosture(name, slug(self._settings.level))

    def _load(self) -> None:
        try:
            pin = self.pinned()
            self._text = self._find(pin.name).text(pin.level) if pin.name else ""
        except ConfigError:
            self._text = ""
            raise

    def _find(self, name: str) -> Posture:
        postures = self.catalogue()
        if posture := postures.get(slug(name)):
            return posture
        raise ConfigError(no_such("posture", name, postures, "/posture lists them."))

    async def _command(self, argument: str) -> Event | str:
        if not argument:
            return await asyncio.to_thread(self._table)
        name, level = split_first_word(argument)
        posture = await asyncio.to_thread(self._find, name)
        await asyncio.to_thread(posture.text, level)  # One that cannot be read is not pinned.
        return await self._store_choice([posture.pin(level)])

    async def _store_choice(self, pins: list[PinnedPosture]) -> str:
        """Store one pin, or none to go by the settings, and say what is now on."""
        await asyncio.to_thread(self._ledger.change, lambda _: pins)
        self._pin = None
        await asyncio.to_thread(self._load)
        return self._describe_pin()

    def _table(self) -> Event | str:
        rows = tuple(
            (name, each.pack.version, ", ".join(each.levels))
            for name, each in self.catalogue().items()
        )
        if not rows:
            return _NONE_INSTALLED
        note = f"{self._describe_pin()} /posture NAME [LEVEL] pins one on."
        return TableShown("Postures", ("Name", "Version", "Levels"), rows, note)

    def _describe_pin(self) -> str:
        pin = self.pinned()
        words = f"{pin.name} {pin.level}".strip()
        return f"The posture {words} is on." if pin.name else "Postures are off."


def _posture(pack: InstalledPack) -> Posture:
    folder = named_in(pack.folder, "postures")
    files = list_folder(folder) if folder else []
    levels = {slug(path.stem): path for path in files if path.suffix.lower() == ".md"}
    levels.pop("readme", None)
    return Posture(pack, named_in(pack.folder, "posture.md"), levels)
