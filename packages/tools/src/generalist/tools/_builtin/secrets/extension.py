"""Keeping the project's secrets from the model, and the model's masks out of the project."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path

from generalist.core import (
    Extension,
    Message,
    Model,
    Notice,
    Redactor,
    ToolCall,
    ToolError,
    ToolSpec,
    TurnEnded,
    UserMessage,
)
from generalist.core._internal import SecretGuard, may_quote_dotenv
from generalist.host.output import mask_output_files
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.secrets.dotenv import DotenvFinder, dotenv_secrets, is_dotenv
from generalist.tools._builtin.secrets.files import SecretFile, adds_masked_secret, signature_of
from generalist.tools._call_paths import (
    plain_targets,
    possible_paths,
    text_of,
    written_text,
)

_MOST_WORDS = 500
_MOST_OTHER_FILES = 100
_MOST_BYTES_OF_OTHERS = 64 * 2**20
# The first request is on its way by then, so reading the folders does not hold it up.
_SEARCH_DELAY = 0.1
_ADVICE = (
    f"{Redactor.MASK} is only what you are shown: the file holds the real value, and programs can "
    "read it. Leave that line out of your change: edit other lines with edit_file, append, or "
    "read, change and write the text within one script. To remove a secret on purpose, put "
    "another word there, such as REMOVED."
)
_COPYING_ADVICE = (
    f"{Redactor.MASK} is only what you are shown, and would be stored in place of the real value. "
    "Carry that over with cp, mv or a script that reads it. If no file has it any more, tell the "
    "user. For a value that is still to be filled in, write another word, such as TODO."
)


class ProjectSecrets(Extension, SecretGuard):
    """Gives `redactor` the secrets of the dotenv files under `root`, as they come and change.

    The folders that are granted in `sandbox` are searched too.

    As a gate's `secret_guard`, it refuses a call that plainly writes a mask over a secret. If a
    call does so by other means, it puts the file back and makes the call fail.
    """

    def __init__(
        self, root: Path, cwd: Path, redactor: Redactor, sandbox: Sandbox | None = None
    ) -> None:
        self._cwd = cwd
        self._redactor = redactor
        self._sandbox = sandbox
        self._finders = {root: DotenvFinder(root, cwd)}
        self._finder_lock = threading.Lock()
        self._found: list[str] = []
        """What the finder's thread has found. It waits here even if its caller is interrupted."""
        self._is_closed = False
        self._files: dict[str, SecretFile | None] = {}
        """Dotenv files, and others in which the model has met a mask. Only the loop changes it."""
        self._other_files: list[str] = []
        self._secret_labels: set[str] = set()
        """The words that secrets have followed in dotenv files, also in those that are gone."""
        self._dotenv_reads = 0
        self._expects_late_masks = False
        """Whether a program of the model's could write a mask after its call has ended."""
        self._is_users_call = False
        self._late_problems: list[str] = []
        self._search: asyncio.Task[None] | None = None

    def read_nearby(self) -> None:
        """Learn the secrets that are quick to find. Call this before anything is masked."""
        for finder in self._all_finders():
            self._follow_dotenvs(finder.first_look())

    async def catch_up(self, text: str) -> None:
        self._follow_named_dotenvs(text)
        self._read_changed()
        # A first prompt of plain words does not wait for every folder of a large project.
        has_looked = any(finder.has_looked for finder in self._finders.values())
        if has_looked or "@" in text or may_quote_dotenv(text):
            await self._look_for_new()

    def startup(self) -> None:
        self._search = asyncio.create_task(self._search_soon())

    async def turn_started(self, prompt: UserMessage | None) -> None:
        if prompt:
            shown = (each for each in prompt.attachments if Redactor.MASK in each.text)
            for attachment in shown:
                await self._follow_others([attachment.name, *possible_paths(attachment.name)])

    async def news(self, model: Model, view: Sequence[Message]) -> UserMessage | None:
        problems = " ".join(self._late_problems)
        self._late_problems.clear()
        return UserMessage(f"{problems} {_ADVICE}") if problems else None

    async def turn_ended(self, end: TurnEnded, messages: Sequence[Message]) -> None:
        if self._expects_late_masks:
            self._read_changed()

    async def run(
        self,
        spec: ToolSpec,
        call: ToolCall,
        run: Callable[[], Awaitable[object]],
        *,
        for_script: bool,
        for_user: bool,
    ) -> object:
        may_write = not (spec.reads or spec.harmless)
        if not for_script:
            self._follow_named_dotenvs(text_of(call))
            self._read_changed()
            await self._look_for_new()
        else:
            path = call.arguments.get("path")
            if isinstance(path, str) and is_dotenv(Path(path).name):
                self._follow_dotenvs(self._paths([path]))
        if may_write:
            text = written_text(call)
            if Redactor.MASK in text:
                await self._refuse_mask(call, text)
            if not for_user and (spec.family == "process" or Redactor.MASK in text):
                self._expects_late_masks = True
        if for_script:  # The script's own call looks at the files when it ends.
            return await run()
        reads = self._dotenv_reads
        self._is_users_call = for_user
        result = ""
        try:
            value = await self._run_and_check(call, run, may_restore=may_write and not for_user)
            result = value if isinstance(value, str) else ""
            return value
        except ToolError as error:
            result = str(error)
            raise
        finally:
            self._is_users_call = False
            if self._dotenv_reads != reads:
                # The call may have printed a secret that it made, before we could know of it.
                await asyncio.to_thread(mask_output_files, result, self._redactor)

    async def aclose(self) -> None:
        if self._search:
            self._search.cancel()
        if self._expects_late_masks:
            self._read_changed()
        await asyncio.to_thread(self._close_finders, self._all_finders())

    async def _run_and_check(
        self, call: ToolCall, run: Callable[[], Awaitable[object]], *, may_restore: bool
    ) -> object:
        before = dict(self._files) if may_restore else None
        try:
            value = await run()
        except ToolError as error:
            if problem := await self._check(call, before, str(error)):
                raise type(error)(f"{error}\n{problem}") from error
            raise
        except BaseException:
            self._restore(before or {})
            raise
        output = value if isinstance(value, str) else ""
        if problem := await self._check(call, before, output):
            raise ToolError(f"{output.rstrip()}\n{problem}".lstrip())
        return value

    async def _check(
        self, call: ToolCall, before: Mapping[str, SecretFile | None] | None, output: str
    ) -> str:
        """Learn what a call has changed. Returns what the model must be told of it."""
        problem = self._restore(before or {})
        self._follow_named_dotenvs(text_of(call))
        self._read_changed()
        await self._look_for_new()
        if before is not None and not problem:
            problem = self._check_copies(before)
        shown = self._redactor.mask(output)
        if Redactor.MASK in shown:
            # The lines of a search start with the names of their files.
            lines = [line[:300] for line in shown.splitlines() if Redactor.MASK in line]
            await self._follow_others(possible_paths("\n".join([text_of(call), *lines])))
        return problem

    async def _refuse_mask(self, call: ToolCall, text: str) -> None:
        """Raise `ToolError` if the call would plainly write a mask where a secret belongs."""
        for name in plain_targets(call):
            [path] = self._paths([name])
            if is_dotenv(Path(path).name):
                self._follow_dotenvs([path])
            file = await asyncio.to_thread(SecretFile.read, path)
            if file and file.is_masked_in(text, self._redactor):
                raise ToolError(f"Not run: it has a mask where {name} has a secret. {_ADVICE}")
            if _is_dotenv_path(path) and adds_masked_secret(file, text, self._secret_labels):
                raise ToolError(
                    f"Not run: it would put a mask for a secret in {name}. {_COPYING_ADVICE}"
                )
        await self._follow_others([*plain_targets(call), *possible_paths(text)])

    def _restore(self, before: Mapping[str, SecretFile | None]) -> str:
        """Put back each file in which a mask has replaced a secret. Returns a note on them."""
        problems = []
        for path, old in before.items():
            if not old or signature_of(path) == old.signature:
                continue
            new = SecretFile.read(path)
            if not (new and old.is_damaged_in(new, self._redactor)):
                continue
            name = os.path.relpath(path, self._cwd)
            if not self._is_hidden(old) and old.restore(new):
                outcome = "so that file is back as it was before this call"
            else:
                outcome = "and it could not be put back. Tell the user"
            problems.append(f"This wrote a mask over a secret in {name}, {outcome}.")
        return f"[{' '.join(problems)} {_ADVICE}]" if problems else ""

    def _check_copies(self, before: Mapping[str, SecretFile | None]) -> str:
        """Tell of masks in dotenv files that had no secret to lose, before the original goes.

        Such a file is left as it is, because it may be the only copy of its other lines.
        """
        old_files = [file for file in before.values() if file]
        # A file that was only moved or copied has no mask of the model's.
        old_contents = {file.content for file in old_files}
        names = []
        for path, file in self._files.items():
            if not file or file.content in old_contents or not is_dotenv(Path(path).name):
                continue
            if adds_masked_secret(before.get(path), file.text, self._secret_labels):
                names.append(os.path.relpath(path, self._cwd))
        if not names:
            return ""
        problems = [f"This wrote a mask for a secret in {', '.join(names)}. Mend that."]
        for old in old_files:
            if self._held_last_copy(old) and not self._is_hidden(old) and old.recreate():
                name = os.path.relpath(old.real_path, self._cwd)
                problems.append(f"{name} had the real value, so it is back.")
        return f"[{' '.join(problems)} {_COPYING_ADVICE}]"

    def _held_last_copy(self, old: SecretFile) -> bool:
        """Whether this has a secret that no followed file has now."""
        text = old.text
        remaining = "\n".join(file.text for file in self._files.values() if file)
        return any(text[start:end] not in remaining for start, end in self._redactor.spans(text))

    def _is_hidden(self, file: SecretFile) -> bool:
        """Whether the sandbox hides it. To write it into a new file would then disclose it."""
        if not (self._sandbox and self._sandbox.is_on):
            return False
        path = Path(file.real_path)
        return not self._sandbox.hidden_paths().isdisjoint([path, *path.parents])

    def _paths(self, names: Iterable[str]) -> list[str]:
        # `Path.expanduser` raises for a word such as "~x".
        return [os.path.normpath(self._cwd / os.path.expanduser(name)) for name in names]  # noqa: PTH111

    def _follow_named_dotenvs(self, text: str) -> None:
        """Follow the dotenv files that a text names, which the finder may never come to."""
        if "env" in text:
            words = [word for word in possible_paths(text) if "env" in word]
            names = [word for word in words if is_dotenv(word.rpartition("/")[2])]
            self._follow_dotenvs(self._paths(names[:_MOST_WORDS]))

    def _follow_dotenvs(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path in self._files or signature_of(path):
                self._read(path)

    async def _follow_others(self, names: list[str]) -> None:
        """Follow any of these files that holds a known secret, so that it can be put back too."""
        redactor = self._redactor.fork()

        def with_secrets(path: str) -> SecretFile | None:
            file = SecretFile.read(path)
            return file if file and redactor.spans(file.text) else None

        for path in filter(signature_of, self._paths(names[:_MOST_WORDS])):
            file = None if path in self._files else await asyncio.to_thread(with_secrets, path)
            if file and path not in self._files:  # Another call may have come to it meanwhile.
                self._files[path] = file
                self._other_files.append(path)
                self._drop_oldest_others()

    def _drop_oldest_others(self) -> None:
        files = (self._files[path] for path in self._other_files)
        sizes = [len(file.content) if file else 0 for file in files]
        while len(sizes) > _MOST_OTHER_FILES or sum(sizes) > _MOST_BYTES_OF_OTHERS:
            del sizes[0]
            del self._files[self._other_files.pop(0)]

    def _read_changed(self) -> None:
        for path in self._files:
            self._read(path)

    def _read(self, path: str) -> None:
        known = self._files.get(path)
        if known and known.signature == signature_of(path):
            return
        file = SecretFile.read(path)
        if known and file and self._is_late_mask(known, file):
            self._restore_late(path, known, file)
            file = SecretFile.read(path)
        self._files[path] = file
        if file and is_dotenv(Path(path).name):
            self._dotenv_reads += 1
            for text in {file.text, file.printed_text}:
                self._redactor.add(set(dotenv_secrets(text)))
            self._secret_labels |= file.secret_labels(self._redactor)

    def _is_late_mask(self, old: SecretFile, new: SecretFile) -> bool:
        """Whether a background program seems to have put a mask over a secret."""
        may_be = self._expects_late_masks and not self._is_users_call
        return may_be and old.is_damaged_in(new, self._redactor)

    def _restore_late(self, path: str, old: SecretFile, new: SecretFile) -> None:
        is_back = not self._is_hidden(old) and old.restore(new)
        outcome = "so that file is back as it was" if is_back else "and it could not be put back"
        name = os.path.relpath(path, self._cwd)
        problem = f"A program wrote a mask over a secret in {name}, {outcome}."
        self._late_problems.append(problem)
        if self.host:
            self.host.emit(Notice(problem, "warning"))

    async def _search_soon(self) -> None:
        await asyncio.sleep(_SEARCH_DELAY)
        await self._look_for_new()

    async def _look_for_new(self) -> None:
        """Follow the dotenv files that have appeared. If no folder changed, no thread is needed."""
        finders = self._all_finders()
        if self._finder_lock.acquire(blocking=False):
            try:
                if all(finder.is_current() for finder in finders) and not self._found:
                    return
            finally:
                self._finder_lock.release()
        await asyncio.to_thread(self._look_again, finders)
        while self._found:
            self._follow_dotenvs([self._found.pop()])

    def _all_finders(self) -> list[DotenvFinder]:
        """Those of the project and of each folder that is granted by now."""
        for folder in self._sandbox.folders if self._sandbox else ():
            if folder not in self._finders:
                self._finders[folder] = DotenvFinder(folder, folder)
        return list(self._finders.values())

    def _look_again(self, finders: Iterable[DotenvFinder]) -> None:
        with self._finder_lock:
            if not self._is_closed:
                for finder in finders:
                    self._found.extend(finder.look_again())

    def _close_finders(self, finders: Iterable[DotenvFinder]) -> None:
        with self._finder_lock:
            self._is_closed = True
            for finder in finders:
                finder.close()


def _is_dotenv_path(path: str) -> bool:
    """By its own name, or by that of the file that it links to."""
    return is_dotenv(Path(path).name) or is_dotenv(Path(os.path.realpath(path)).name)
