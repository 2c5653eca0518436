"""What the gate needs of whoever knows the files that hold secrets."""

from collections.abc import Awaitable, Callable

from generalist.core._messages import ToolCall
from generalist.core._tools.tool import ToolSpec


class SecretGuard:
    """Teaches the gate's redactor the secrets in files, and keeps masks out of those files.

    This base class knows of no files.
    """

    async def catch_up(self, text: str) -> None:
        """Learn what is new, and look at the files that `text` names, before it is masked."""

    async def run(
        self,
        spec: ToolSpec,
        call: ToolCall,
        run: Callable[[], Awaitable[object]],
        *,
        for_script: bool,
        for_user: bool,
    ) -> object:
        """Carry out an allowed call. Raises `ToolError` if it would put a mask over a secret.

        The result goes to a script and not to a model, if it is `for_script`. A call that is
        `for_user` is the user's own doing, and what it changed is never put back.
        """
        return await run()
