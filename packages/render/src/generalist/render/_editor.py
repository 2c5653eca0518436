"""Writing the draft in the user's own editor."""

import asyncio
import os
import shlex
import tempfile
from pathlib import Path

from generalist.core import CommandError, as_edit_of
from generalist.core._internal import decode


async def edit_text(text: str) -> str:
    """The text as the user saved it. Raises `CommandError`."""
    command = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        with tempfile.TemporaryDirectory(prefix="generalist-") as folder:
            path = Path(folder, "prompt.md")
            await asyncio.to_thread(path.write_bytes, text.encode(errors="replace"))
            status = await _run([*shlex.split(command), str(path)])
            saved = decode(await asyncio.to_thread(path.read_bytes))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise CommandError(
            f"Cannot edit with {command}: {cause}. Check $VISUAL and $EDITOR."
        ) from None
    if status or saved is None:
        problem = f"exited with {status}" if status else "did not save text"
        raise CommandError(f"{command} {problem}, so the draft is unchanged.")
    return saved.replace("\r\n", "\n").rstrip("\n")


async def edit_line(line: str) -> str:
    """As `edit_text`. There is no telling what was pasted there, so no prompt becomes a command."""
    edited = await edit_text(line)
    if line.strip() == "!":  # It is a shell command that has only been begun.
        return edited
    return as_edit_of(line, edited)


async def _run(command: list[str]) -> int:
    process = await asyncio.create_subprocess_exec(*command)
    try:
        return await process.wait()
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()
