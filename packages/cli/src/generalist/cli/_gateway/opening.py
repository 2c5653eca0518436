"""Opening sessions for the gateway's front ends."""

from collections.abc import Mapping, Sequence
from contextlib import aclosing
from functools import cache
from pathlib import Path

from generalist.archive import Scope
from generalist.cli._arguments import Options
from generalist.cli._failure import complain
from generalist.cli._setup.assembly import Setup, put_together, read_setup
from generalist.cli._setup.models import Models
from generalist.cli._setup.place import Place
from generalist.cli._setup.toolset import Additions
from generalist.core import Archive, ConfigError, Extension
from generalist.core._internal import JsonObject
from generalist.gateway import Opened, SessionSettings


class Opener:
    """The gateway's `Sessions`. Each session reads the configuration afresh.

    With `unattended`, its conversations are not the user's own, so `--continue` passes over them.
    """

    def __init__(
        self, options: Options, *, needs_model: bool = True, unattended: bool = False
    ) -> None:
        self._unattended = unattended
        self._options = options
        self._needs_model = needs_model
        self._warn = cache(complain)  # once for the process, not once for each session

    async def open(
        self,
        cwd: Path,
        settings: SessionSettings | None = None,
        *,
        resume: str | None = None,
        extensions: Sequence[Extension] = (),
        servers: Mapping[str, JsonObject] | None = None,
        chat: str = "",
    ) -> Opened:
        setup = read_setup(self._options, self._warn, _folder(cwd), settings)
        scope = Scope.named(chat) if chat else setup.place.scope
        place = setup.place.within(scope, self._warn, unattended=self._unattended)
        setup = setup._replace(place=place)
        assembled = await put_together(
            setup,
            None if resume is None else setup.place.archive.resume(resume),
            self._warn,
            Additions(extensions, servers, chat),
            needs_model=self._needs_model,
        )
        return Opened(assembled.session, assembled.agent, assembled.planning)

    def archive(self, cwd: Path) -> Archive:
        return Place.find(self._options, self._warn, _folder(cwd)).archive


async def check_seat(setup: Setup, seat: SessionSettings) -> None:
    """Refuse now what would fail later, with nobody there to see it."""
    place, environment, config = setup
    models = Models(config, environment, place, lambda warning: None)
    model = models.open(seat.provider or config.agent.provider, seat.model or config.agent.model)
    await model.provider.aclose()
    if seat.policy in ("scoped", "lockdown"):
        async with aclosing(place.sandbox(())) as sandbox:
            if problem := await sandbox.problem():
                raise ConfigError(f"This runs in the sandbox, unless --policy says not. {problem}")


def _folder(cwd: Path) -> Path:
    if not (cwd.is_absolute() and cwd.is_dir()):
        raise ConfigError(f"There is no folder {cwd} to work in. Give the full path of one.")
    return cwd.resolve()
