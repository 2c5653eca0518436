"""Telling and asking the user, if there is one."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from generalist.core import Event, Host, Notice
from generalist.host.processes.environment import child_environment


class User:
    def __init__(
        self, host: Callable[[], Host | None], environment: Mapping[str, str] | None
    ) -> None:
        self._host = host
        self._environment = environment

    def tell(self, event: Event) -> None:
        if host := self._host():
            host.emit(event)

    async def agrees_to_sign_in(self, server: str) -> bool:
        host = self._host()
        question = f"The MCP server {server} needs you to sign in."
        return host is not None and await host.ask(question, ["Sign in", "Not now"]) == "Sign in"

    async def send_to(self, address: str, server: str) -> None:
        self.tell(Notice(f"To sign in to {server}, open {address}"))
        environment = child_environment(self._environment)
        threading.Thread(target=_browse, args=(address, environment), daemon=True).start()


def _browse(address: str, environment: Mapping[str, str]) -> None:
    """Unlike `webbrowser`, this never lets a browser draw on our terminal."""
    has_desktop = environment.get("DISPLAY") or environment.get("WAYLAND_DISPLAY")
    usual = "open" if sys.platform == "darwin" else "xdg-open" if has_desktop else ""
    if program := shutil.which(
        environment.get("BROWSER", usual), path=environment.get("PATH", os.defpath)
    ):
        with suppress(OSError):
            subprocess.run(
                [program, address],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                check=False,
            )
