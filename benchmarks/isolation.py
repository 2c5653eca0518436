"""Keeps other people's programs off the network."""

import shutil
import subprocess

UNSHARE = ["unshare", "--user", "--map-root-user", "--net"]
START_LOOPBACK = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"]


def loopback_only() -> list[str] | None:
    """A command prefix that leaves a program no network but loopback, if this system has one."""
    wrapper = [*UNSHARE, *START_LOOPBACK]
    if not shutil.which("unshare"):
        return None
    works = subprocess.run([*wrapper, "true"], capture_output=True).returncode == 0
    return wrapper if works else None
