"""Opening the profile's job store, and starting its worker in the background."""

import os
import subprocess
import sys
import threading
from functools import partial

from generalist import gateway
from generalist.cli._config.profile import Profile
from generalist.cli._config.settings import Config
from generalist.cli._wiring.setup import Setup
from generalist.core import Redactor
from generalist.core._internal import without_secrets
from generalist.gateway import SessionSettings
from generalist.gateway._internal import JobSettings

# The worker outlives this command, and each job that it runs carries its own choices.
_CHOICES = ("GENERALIST_PROVIDER", "GENERALIST_MODEL", "GENERALIST_POLICY")
_LONGEST_LOG = 5_000_000


def open_jobs(profile: Profile, config: Config) -> "gateway.Jobs":
    return gateway.Jobs(
        profile.folder / "jobs", config[JobSettings].url, partial(_start_worker, profile)
    )


def settings_for_job(
    settings: SessionSettings, setup: Setup, redactor: Redactor
) -> SessionSettings:
    """On this machine a job keeps its maker's variables, as with `at`, but none that is secret."""
    if setup.config[JobSettings].url:
        return settings
    variables = without_secrets(setup.environment.for_children)
    kept = {name: value for name, value in variables.items() if not redactor.spans(value)}
    return settings.changed(environment=kept)


def revive_worker(profile: Profile, config: Config) -> bool:
    """Start a worker if the last was ended from outside, as by a reboot. Says whether it did.

    The store is slow to open, so the worker itself finds out whether there is anything to do.
    """
    from generalist.gateway._internal import WorkerLock

    if config[JobSettings].url:
        return False
    with WorkerLock(profile.folder / "jobs" / "worker.lock") as lock:
        has_died = bool(lock.holder) and lock.take()
        if has_died:
            _start_worker(profile, lock.descriptor)
    return has_died


def _start_worker(profile: Profile, lock: int) -> None:
    """`lock` is the descriptor of the worker's lock, which we hold and the worker inherits."""
    log = profile.private_folder("logs") / "worker.log"
    if log.exists() and log.stat().st_size > _LONGEST_LOG:
        log.replace(log.with_suffix(".old.log"))
    variables = {name: value for name, value in os.environ.items() if name not in _CHOICES}
    with os.fdopen(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as output:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "generalist.cli", "jobs", "worker", f"--lock={lock}"],
            cwd="/",
            env={**variables, "GENERALIST_HOME": str(profile.home)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[lock],
            start_new_session=True,
        )
    threading.Thread(target=worker.wait, daemon=True).start()
