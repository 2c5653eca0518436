"""The secrets that a session masks, and that can change on the disk while it runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from generalist.cli._config.profile import Profile
from generalist.cli._config.sign_ins import mask_stored_tokens
from generalist.core import Redactor, ToolCall, ToolSpec
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools import ProjectSecrets

_COARSEST_CLOCK_SECONDS = 2


class SessionSecrets(ProjectSecrets):
    """The project's secrets, and the tokens of a sign-in, which any other process may renew."""

    def __init__(
        self, profile: Profile, root: Path, cwd: Path, redactor: Redactor, sandbox: Sandbox | None
    ) -> None:
        super().__init__(root, cwd, redactor, sandbox)
        self._profile = profile
        self._tokens_read: tuple[int, ...] | None = None
        """What the file of tokens was like before it was last read."""

    def read_nearby(self) -> None:
        mask_stored_tokens(self._profile)
        super().read_nearby()

    async def catch_up(self, text: str) -> None:
        await self._read_tokens()
        await super().catch_up(text)

    async def run(
        self,
        spec: ToolSpec,
        call: ToolCall,
        run: Callable[[], Awaitable[object]],
        *,
        for_script: bool,
        for_user: bool,
    ) -> object:
        # Output is masked both as it streams, and as a whole once the call has ended.
        await self._read_tokens()
        try:
            return await super().run(spec, call, run, for_script=for_script, for_user=for_user)
        finally:
            if not for_script:
                await self._read_tokens()

    async def _read_tokens(self) -> None:
        # This comes around every call, and a look at the file is far quicker than a thread.
        stamp = _stamp(self._profile.chatgpt_file)
        if stamp is None or stamp != self._tokens_read:
            await asyncio.to_thread(mask_stored_tokens, self._profile)
            self._tokens_read = stamp


def _stamp(file: Path) -> tuple[int, ...] | None:
    """What changes when a file is written. `None` means that a change might not show."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return ()
    except OSError:
        return None
    if time.time() - status.st_ctime < _COARSEST_CLOCK_SECONDS:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
