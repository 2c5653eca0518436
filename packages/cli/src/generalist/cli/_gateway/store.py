"""Opening the profile's gateway, with settings that follow `config.toml` as it changes."""

import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec

from generalist.cli._arguments import Options
from generalist.cli._setup.assembly import Setup
from generalist.cli._setup.config import load_config
from generalist.cli._setup.job_store import open_jobs
from generalist.core import ConfigError
from generalist.gateway import Gateway, Jobs
from generalist.gateway._internal import ChannelSettings, JobSettings

_SAVING_SECONDS = 0.2


def open_gateway(setup: Setup) -> Gateway:
    folder = setup.place.profile.folder / "gateway"
    reread = _CurrentChannels(setup).read
    return Gateway(folder, setup.config.channels, setup.environment.merged, reread=reread)


def jobs_if_any(setup: Setup) -> Jobs | None:
    profile = setup.place.profile
    is_used = setup.config[JobSettings].url or (profile.folder / "jobs/worker.lock").exists()
    return open_jobs(profile, setup.config) if is_used and find_spec("dbos") else None


class _CurrentChannels:
    """While the file is missing or has a mistake in it, the last good settings hold."""

    def __init__(self, setup: Setup) -> None:
        self._profile = setup.place.profile
        self._environment = setup.environment
        self._known: tuple[object, Mapping[str, ChannelSettings]] = (None, setup.config.channels)

    def read(self) -> Mapping[str, ChannelSettings]:
        stamp, channels = self._known
        while (latest := self._stamp()) != stamp:
            stamp = latest
            # An editor empties a file before it writes it, and that must remove nobody.
            if latest and time.time() - latest[-1] / 1e9 < _SAVING_SECONDS:
                time.sleep(_SAVING_SECONDS)
            with suppress(ConfigError):
                config = load_config(self._profile, self._environment, Options(), lambda _: None)
                if latest and latest == self._stamp():
                    channels = config.channels
        self._known = stamp, channels
        return channels

    def _stamp(self) -> tuple[int, int, int] | None:
        """It changes with the file, and ends with the time of that."""
        try:
            status = self._profile.config_file.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns
