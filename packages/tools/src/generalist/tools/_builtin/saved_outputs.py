"""Removing the saved output of a conversation that is deleted."""

import asyncio
from collections.abc import Sequence

from generalist.core import Extension
from generalist.host.output import remove_output_files


class SavedOutputs(Extension):
    """Removes the files that hold a conversation's long outputs, when that is deleted."""

    async def forget_conversation(self, conversation_id: str, outputs: Sequence[str]) -> str:
        count = await asyncio.to_thread(remove_output_files, conversation_id, outputs)
        return f"its saved output ({count:,})" if count else ""
