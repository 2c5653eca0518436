"""Talking to the Jupyter kernel. Importing this is slow, so do it in a thread."""

from typing import Any

import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient


class KernelClient:
    """Uses the shell channel alone, since output comes through a pipe."""

    def __init__(self, connection: dict[str, Any]) -> None:
        self._context = zmq.asyncio.Context()
        self._client = AsyncKernelClient(context=self._context)
        self._client.load_connection_info(connection)  # type: ignore[arg-type]

    async def execute(self, code: str) -> bool:
        """Whether the code succeeded."""
        request = self._client.execute(code, silent=True, allow_stdin=False, stop_on_error=False)
        while True:
            reply = await self._client.get_shell_msg()
            if reply["parent_header"].get("msg_id") == request:
                return bool(reply["content"]["status"] == "ok")

    def close(self) -> None:
        self._context.destroy(linger=0)
