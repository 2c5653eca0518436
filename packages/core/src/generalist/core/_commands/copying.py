"""Commands that take text out of the conversation."""

import asyncio
import os
from pathlib import Path

from generalist.core._commands.command import Answer, Command
from generalist.core._errors import CommandError
from generalist.core._log.transcript import as_document
from generalist.core._messages import AssistantMessage
from generalist.core._protocol.events import CopyRequested, TextShown, ViewRequested
from generalist.core._session.controls import Controls
from generalist.core._text.display import sanitise

_NO_REASONING = "The provider has sent no reasoning in this conversation."


async def _copy_last(controls: Controls, _: str) -> Answer:
    return _copy(_latest(controls, "text"), "the last answer", "There is no answer to copy yet.")


async def _copy_all(controls: Controls, _: str) -> Answer:
    text = as_document(controls.conversation, "plain", with_tools=False)
    return _copy(text, "the conversation", "There is nothing to copy yet.")


async def _copy_reasoning(controls: Controls, _: str) -> Answer:
    return _copy(_latest(controls, "reasoning"), "the last reasoning", _NO_REASONING)


async def _select(controls: Controls, _: str) -> Answer:
    return ViewRequested("selection")


async def _reasoning(controls: Controls, _: str) -> Answer:
    text = _latest(controls, "reasoning")
    return TextShown("Reasoning", text) if text else _NO_REASONING


async def _export(controls: Controls, name: str) -> Answer:
    text = as_document(controls.conversation, "markdown", with_tools=True)
    if not text:
        raise CommandError("There is nothing to export yet.")
    name = name.strip("'\"") or f"conversation-{controls.shelf.id or 'export'}.md"
    try:
        path = controls.cwd / await asyncio.to_thread(Path(name).expanduser)
        try:
            await asyncio.to_thread(_write, path, text, os.O_EXCL)
        except FileExistsError:
            if not await controls.ask.confirm(f"{path} already exists.", "Replace it"):
                return f"Not exported: {path} already exists, and is unchanged."
            await asyncio.to_thread(_write, path, text, os.O_TRUNC)
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise CommandError(f"Cannot write {name}: {cause}. Name another file.") from None
    return f"Exported to {path}."


def _write(path: Path, text: str, flag: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flag, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)


def _latest(controls: Controls, part: str) -> str:
    replies = (
        m for m in reversed(controls.conversation.messages) if isinstance(m, AssistantMessage)
    )
    return next(filter(str.strip, (getattr(reply, part) for reply in replies)), "")


def _copy(text: str, what: str, otherwise: str) -> Answer:
    # The clipboard is likely to be pasted into a terminal.
    return CopyRequested(sanitise(text), what) if text else otherwise


COMMANDS = (
    Command("/export [FILE]", "Write the whole conversation as Markdown", _export),
    *(
        Command(usage, summary, run, immediate=True)
        for usage, summary, run in (
            ("/copy", "Copy the last answer", _copy_last),
            ("/copy last", "The same", _copy_last),
            ("/copy all", "Copy the conversation", _copy_all),
            ("/copy reasoning", "Copy the last reasoning", _copy_reasoning),
            ("/copy select", "Select text with the mouse", _select),
            ("/reasoning", "Show the last reasoning", _reasoning),
        )
    ),
)
