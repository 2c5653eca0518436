"""Giving the model its instructions: most in the system text, and a subfolder's in a note."""

import asyncio
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from generalist.core import (
    Message,
    Model,
    SlashCommand,
    ToolCall,
    ToolResult,
    TurnEnded,
    UserMessage,
)
from generalist.core._internal import CallTooEarly, one_line
from generalist.host.paths import real
from generalist.tools._call_paths import file_tool_targets, names_at_risk
from generalist.tools._custom.instructions.finding import Finder, InstructionFile, PathRule
from generalist.tools._custom.instructions.guards import Guards
from generalist.tools._custom.instructions.places import paths_in_command, project_paths
from generalist.tools._custom.standing_text import Found, Place, StandingText, fit
from generalist.tools._surroundings import Surroundings
from generalist.tools._visits import CURRENT_VISITS, Visits, note_command, note_paths

_CALL_AGAIN = "Now make the call that was not run again, in the way that these instructions ask."
_NOTE_START = (
    "Where you are now working has instructions of its own. Follow them there, before any more "
    "general ones that they contradict, and in place of any earlier version of the same file."
)
_LABEL = "Instructions from"
_MOST_FILES_IN_NOTE = 20
_LEAST_SHARE = 400
_DRAFT = """\
Draft an AGENTS.md in {root}. Coding agents read it at the start of every conversation here.

Look first at the README, the build and CI files, the layout and some of the code. Read what has \
been written for other agents too, such as CLAUDE.md, .cursor/rules and \
.github/copilot-instructions.md.

Write only what a capable newcomer would otherwise get wrong or be slow to find: the commands to \
build, lint and test (one test too), how the parts fit together, and the conventions that differ \
from the usual. Take each command and path from what you have seen, and invent none. Leave out \
general advice, lists of files and secrets. Aim for under 60 lines.

If AGENTS.md exists, improve it in place and keep what its authors wrote. A new AGENTS.md takes \
the place of a CLAUDE.md beside it, so if there is one, import it with a line that says only \
@CLAUDE.md and do not repeat it. Change no other file. End by telling me that /reload puts the \
file in force."""


class Instructions(StandingText[InstructionFile]):
    """Loads `AGENTS.md` and its kin for the project at `root`, and offers `/init`.

    `has_had_sandbox` says whether a link above the project may have been made in a sandbox.
    `denied_paths` gives a regular expression for the paths that `read_file` is denied.
    With `project_only`, nothing of the user's own or from above the project is read.
    """

    kind = "Instructions"
    reads_every_turn = False

    def __init__(
        self,
        surroundings: Surroundings,
        root: Path,
        *,
        has_had_sandbox: Callable[[], bool],
        denied_paths: Callable[[], str],
        project_only: bool,
    ) -> None:
        super().__init__(surroundings)
        assert surroundings.sandbox, "It knows what is hidden, even while it is off."
        self._root = real(root)
        self._cwd = real(surroundings.cwd)
        self._home = Path(os.path.expanduser("~"))  # noqa: PTH111 (`Path` may raise)
        self._guards = Guards(self._root, surroundings.sandbox, has_had_sandbox, denied_paths)
        self._project_only = project_only
        self._standing: list[InstructionFile] = []
        self._rules: list[PathRule] = []
        self._visits = Visits()
        self._conversation = ""
        self._has_had_turn = False
        self._is_in_turn = False
        self._searching = asyncio.Lock()

    def commands(self) -> Sequence[SlashCommand]:
        summary = "Have the agent draft an AGENTS.md"
        return [SlashCommand("/init [WISHES]", summary, self._draft, gives_prompt=True)]

    def search(self, found: Found[InstructionFile]) -> None:
        finder = Finder(found, self._guards, self._home)
        if not self._project_only:
            finder.add_personal(self.surroundings.profile)
        for folder in (*reversed(self._cwd.parents), self._cwd):
            if folder.is_relative_to(self._root):
                finder.add_folder(folder, "project")
            elif not self._project_only:
                finder.add_folder(folder, "above")
        for file in finder.files:
            found.add(str(file.path), file, file.path, Place(file.owner.origin))
        for rule in finder.rules:
            file = InstructionFile(rule.path, rule.content.text, rule.owner)
            found.add(str(rule.path), file, rule.path, Place(rule.owner.origin))
            patterns = one_line(", ".join(rule.content.patterns), 200)
            found.remark(str(rule.path), f"Only for work on {patterns}")
        self._standing = finder.files
        self._rules = finder.rules

    def instructions(self, window: int) -> str:
        self.latest()
        # At four characters a token, they may take a quarter of the window between them.
        texts = self._fitted(self._standing, window)
        return "\n\n".join(f"{_whose(file)}, from {file.path}:\n\n{text}" for file, text in texts)

    def subagent_instructions(self, window: int) -> str:
        return self.instructions(window)

    async def reload(self) -> None:
        await super().reload()
        # The model may have been given a subfolder's file that has changed since.
        self._visits.paths.update(dict.fromkeys(self._visits.informed_of.values()))

    async def turn_started(self, prompt: UserMessage | None) -> None:
        conversation = self.host.conversation_id if self.host else ""
        if conversation != self._conversation:
            self._conversation = conversation
            self._visits = Visits()
        self._has_had_turn = True
        self._is_in_turn = True
        CURRENT_VISITS.set(self._visits)
        if prompt:
            note_paths(each.name for each in prompt.attachments if each.kind == "file")
            note_paths(image.name for image in prompt.images)

    async def turn_ended(self, end: TurnEnded, messages: Sequence[Message]) -> None:
        self._is_in_turn = False

    async def before_tool(self, call: ToolCall) -> None:
        """Hold back a change to a file until the model has had the instructions for it."""
        visits = CURRENT_VISITS.get()
        if not (visits and self._is_in_turn):
            return
        names = [*file_tool_targets(call), *names_at_risk(call)]
        command = call.arguments.get("command")
        commands = []
        if names and isinstance(command, str):
            commands.append((str(call.arguments.get("cwd", ".")), command))
        elif visits.cleared.issuperset(names):
            return
        elif not (self._rules or any("/" in name for name in names)):
            return  # The working directory's own instructions are in the system text.
        async with self._searching:
            files = await asyncio.to_thread(self._files_for, list(names), commands)
        due = [
            file
            for file in files
            if _mark(file) not in visits.informed_of and _mark(file) not in visits.told
        ]
        if due:
            note_paths(str(files[file]) for file in due)
            visits.was_held_back = True
            raise CallTooEarly(
                f"Not run: it may change files that have instructions in {self._list(due)}. "
                "You get those next."
            )
        visits.cleared.update(names)

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        named = (call.arguments.get(name) for name in ("path", "folder"))
        note_paths(path for path in named if isinstance(path, str))
        command = call.arguments.get("command")
        if isinstance(command, str):
            note_command(str(call.arguments.get("cwd", ".")), command)

    async def news(self, model: Model, view: Sequence[Message]) -> UserMessage | None:
        visits = CURRENT_VISITS.get()
        if visits is None:
            return None
        said = (each for each in view if isinstance(each, UserMessage) and each.author == "host")
        # The conversation itself is the record, so it holds after `--continue` and a rewind.
        told = "\n".join(each.text for each in said if _LABEL in each.label)
        lost = [path for mark, path in visits.informed_of.items() if mark not in told]
        paths = [*visits.paths, *reversed(lost)]
        commands = list(visits.commands)
        was_held_back = visits.was_held_back
        visits.was_held_back = False
        visits.told = told
        visits.cleared.clear()
        visits.paths.clear()
        visits.commands.clear()
        visits.informed_of = {m: path for m, path in visits.informed_of.items() if m in told}
        if not (paths or commands):
            return None
        async with self._searching:
            files = await asyncio.to_thread(self._files_for, paths, commands)
        self.report(self.latest())
        due = [file for file in files if _mark(file) not in told]
        room = model.context.window // 2
        count = min(_MOST_FILES_IN_NOTE, max(room // _LEAST_SHARE, 1))
        for file, path in files.items():
            if file not in due[count:]:
                visits.informed_of[_mark(file)] = str(path)
        if not due:
            return None
        note = self._note(due[:count], due[count:], room)
        # A small model acts on what it read last, and would only say that it will comply.
        return replace(note, text=f"{note.text}\n\n{_CALL_AGAIN}") if was_held_back else note

    def _files_for(
        self, names: list[str], commands: list[tuple[str, str]]
    ) -> dict[InstructionFile, Path]:
        """The files that hold for these places, each with a path that it holds for. This blocks."""
        for start, command in commands:
            names += paths_in_command(os.path.normpath(self._cwd / start), command)
        paths = list(dict.fromkeys(project_paths(names, self._cwd, self._root)))
        found = self.latest()
        rules = list(self._rules)
        files: dict[InstructionFile, Path] = {}
        for folder, path in self._subfolders(paths).items():
            # A finder for each, since two folders with the same text both need it said.
            finder = Finder(found, self._guards, self._home, self._standing)
            finder.add_folder(folder, "subfolder")
            files.update(dict.fromkeys(finder.files, path))
            rules += finder.rules
        for rule in rules:
            if covered := next(filter(rule.covers, paths), None):
                finder = Finder(found, self._guards, self._home, self._standing)
                finder.add_rule(rule)
                files.update(dict.fromkeys(finder.files, covered))
        for file in files:
            if str(file.path) not in found.items:
                found.add(str(file.path), file, file.path, Place(file.owner.origin))
        # Several folders may import one file.
        once = {_mark(file): file for file in files}
        return {file: files[file] for file in once.values()}

    def _subfolders(self, paths: Iterable[Path]) -> dict[Path, Path]:
        """The folders on the way to each path, outermost first, less those read at the start."""
        folders: dict[Path, Path] = {}
        for path in paths:
            if path.parent in folders and not os.path.isdir(path):  # noqa: PTH112
                continue
            for folder in (*reversed(path.parents), path):
                is_below = folder.is_relative_to(self._root)
                if is_below and not self._cwd.is_relative_to(folder):
                    folders.setdefault(folder, path)
        return {folder: path for folder, path in folders.items() if os.path.isdir(folder)}  # noqa: PTH112

    def _note(
        self, files: list[InstructionFile], left_out: list[InstructionFile], room: int
    ) -> UserMessage:
        parts = [_NOTE_START]
        for file, text in self._fitted(files, room):
            scope = f"For {file.owner.folder}" if file.owner.origin == "subfolder" else "A rule"
            parts.append(f"{scope}, from {file.path} {_mark(file)}:\n\n{text}")
        if left_out:
            parts.append(f"Read these too, before you change their folders: {self._list(left_out)}")
        return UserMessage("\n\n".join(parts), label=f"{_LABEL} {self._list(files)}")

    def _list(self, files: Iterable[InstructionFile]) -> str:
        return one_line(", ".join(os.path.relpath(file.path, self._cwd) for file in files), 1_000)

    def _fitted(
        self, files: Sequence[InstructionFile], room: int
    ) -> Iterator[tuple[InstructionFile, str]]:
        found = self.latest()
        for file, text in fit({file: file.text for file in files}, room).items():
            if text != file.text:
                cut = f"is too long for this model: it gets {len(text):,} characters of it."
                # Before the first turn, nobody may be listening and the window may not be known.
                if self._has_had_turn:
                    self.notices.caution(f"{file.path} {cut}")
                if str(file.path) in found.items:
                    found.remark(str(file.path), f"It {cut}")
            yield file, text

    async def _draft(self, wishes: str) -> UserMessage:
        return UserMessage(f"{_DRAFT.format(root=self._root)}\n\n{wishes}".strip())


def _whose(file: InstructionFile) -> str:
    if file.owner.origin == "personal":
        return "The user's instructions for every project"
    if file.owner.origin == "above":
        return "Instructions for the projects in a folder"
    return "The project's instructions"


def _mark(file: InstructionFile) -> str:
    """The words by which a note is later known to hold this version of this file."""
    version = zlib.crc32(f"{file.path}\n{file.text}".encode(errors="replace"))
    return f"(version {version:08x})"
