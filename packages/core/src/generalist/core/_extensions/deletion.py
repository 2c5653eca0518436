"""Deleting a conversation, with all that extensions keep of it."""

from collections.abc import Iterable, Sequence

from generalist.core._errors import GeneralistError, StorageError
from generalist.core._extensions.extension import Extension
from generalist.core._log.storage import Archive, Stored
from generalist.core._messages import ToolResult, UserMessage


async def delete_conversation(
    archive: Archive, stored: Stored, extensions: Iterable[Extension]
) -> str:
    """Returns what to tell the user. Raises `StorageError` if anything had to be left."""
    if stored.is_save:
        await archive.delete(stored.id)
        return (
            f"{stored.id} is deleted. The conversation that it was saved from is not, "
            "nor are other copies, exports and backups."
        )
    outputs = await _outputs(archive, stored)
    # This comes first because it refuses a conversation that is open.
    await archive.delete(stored.id)
    removed = []
    problems = []
    for extension in extensions:
        try:
            removed.append(await extension.forget_conversation(stored.id, outputs))
        except (GeneralistError, OSError) as error:
            problems.append(str(error))
    also = ", ".join(filter(None, removed))
    done = f"{stored.id} is deleted, with {also}." if also else f"{stored.id} is deleted."
    if problems:
        raise StorageError(f"{done} But some of its text remains. {' '.join(problems)}")
    return f"{done} Copies, exports and backups of it are not, nor what others recalled of it."


async def _outputs(archive: Archive, stored: Stored) -> Sequence[str]:
    try:
        entries = await archive.read(stored.id)
    except StorageError:
        return ()  # A damaged conversation can be deleted too.
    outputs = [entry.text for entry in entries if isinstance(entry, ToolResult)]
    for entry in entries:
        if isinstance(entry, UserMessage):
            outputs += (each.text for each in entry.attachments if each.kind == "output")
    return outputs
