"""Running one hook, and checking beforehand that it could run."""

import asyncio
import importlib
import importlib.util
import inspect
import json
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

from generalist.core import ConfigError
from generalist.core._internal import lazy_regex, one_line
from generalist.host.environment import child_environment
from generalist.host.files import output_text
from generalist.host.processes.group import describe_exit
from generalist.host.processes.trusted import TrustedRunner
from generalist.host.sandbox.optional import find_program
from generalist.tools._custom.hooks.definitions import FunctionReference, Hook, HookFunction
from generalist.tools._custom.third_party import (
    ThirdPartyError,
    catching_everything,
    run_in_daemon_thread,
)
from generalist.tools._surroundings import Surroundings

_MOST_BYTES = 16_000
_LONGEST_REASON = 1_000
_CANNOT_RUN = (126, 127)  # A shell's exit statuses for a program that it could not start.

_SIMPLE_COMMAND = lazy_regex(r"\s*([\w/][\w./-]*)(?:[ \t][^|&;()\n]*)?")
_SHELL_BUILT_IN = lazy_regex(
    "alias|cd|command|echo|eval|exec|exit|export|false|hash|kill|printf|pwd|read|set|source|test"
    "|time|times|trap|true|type|ulimit|umask|unset|wait"
)
_WORD = r"[^\s;&|()<>'\"`]+"
_SCRIPT_NAME = r".*\.(py|(ba|z)?sh|[cm]?[jt]s|rb|pl|php|lua)"
_INTERPRETER = r"python[\d.]*|(ba|da|z)?sh|node|ruby|perl|source"
_IMPORTS_FROM_FOLDER = r"""python[\d.]*['"]?(\s+-\S+)*\s+-[A-Za-z]*[mc]"""


class HookRunner:
    """Runs a hook's command or function, within the hook's timeout.

    A command gets the event on its standard input, and runs outside the sandbox because the user
    wrote it. A function runs in a thread, so one that hangs does not stop the session.
    Unless `is_trusted` says so, the user's own commands run none of the project's scripts.
    """

    def __init__(self, surroundings: Surroundings, is_trusted: Callable[[], bool]) -> None:
        self._is_trusted = is_trusted
        self._surroundings = surroundings
        self._environment = child_environment(surroundings.environment)
        self._runner = TrustedRunner(self._environment, surroundings.cwd)
        # With this variable, Python does not look for modules in the working directory.
        safe_path = {**self._environment, "PYTHONSAFEPATH": "1"}
        self._safe_path_runner = TrustedRunner(safe_path, surroundings.cwd)
        self._modules: dict[str, ModuleType] = {}
        self._importing = threading.Lock()

    async def run(self, hook: Hook, message: str) -> str:
        """Run a hook with the event as JSON. Returns its reason to veto the call, or "".

        A hook that fails or runs out of time raises `ThirdPartyError`.
        """
        if hook.objection and (reason := await asyncio.to_thread(hook.objection)):
            raise ThirdPartyError(reason)
        try:
            match hook.action:
                case str(line):
                    return await self._run_command(hook, ("/bin/sh", "-c", line), message)
                case tuple(words):
                    return await self._run_command(hook, words, message)
                case function:
                    async with asyncio.timeout(hook.timeout):
                        answer = await self._call_function(function, message)
                    return _veto_reason(answer) if hook.event == "before_tool" else ""
        except TimeoutError:
            raise ThirdPartyError(f"it took more than its timeout of {hook.timeout:g} s") from None

    async def aclose(self) -> None:
        await self._runner.aclose()
        await self._safe_path_runner.aclose()

    def _runner_for(self, line: str) -> TrustedRunner:
        """For a command of the user's own, which runs in every project. It blocks."""
        script = _relative_script(line, self._surroundings.cwd)
        if not (script or re.search(_IMPORTS_FROM_FOLDER, line)):
            return self._runner
        try:
            if self._is_trusted():
                return self._runner
        except ConfigError as error:
            raise ThirdPartyError(str(error)) from None
        if script:
            raise ThirdPartyError(
                f"{one_line(script, 200)} is a script of this project, which is not trusted. "
                "Type /trust, or give the hook a full path"
            )
        return self._safe_path_runner

    async def _run_command(self, hook: Hook, words: Sequence[str], message: str) -> str:
        program = words[0]
        if "/" not in program:
            program = find_program(self._surroundings.sandbox, program, self._environment) or ""
        if not program:
            raise ThirdPartyError(f"{words[0]} is not on the PATH")
        runner = self._runner
        if not hook.objection:
            runner = await asyncio.to_thread(self._runner_for, " ".join(words))
        try:
            status, output = await runner.run(
                [program, *words[1:]], message.encode(), timeout=hook.timeout, keep=_MOST_BYTES
            )
        except TimeoutError:
            raise
        except (OSError, ValueError) as error:
            raise ThirdPartyError(f"it could not start ({error})") from None
        if status == 0:
            return ""
        said = one_line(output_text(output), _LONGEST_REASON)
        chose_to_fail = status > 0 and status not in _CANNOT_RUN  # A signal's status is negative.
        if hook.event == "before_tool" and chose_to_fail and said:
            return said
        raise ThirdPartyError(f"it {describe_exit(status)}" + (f" ({said})" if said else ""))

    async def _call_function(
        self, action: FunctionReference | HookFunction, message: str
    ) -> object:
        def begin() -> object:
            function = self._find(action) if isinstance(action, FunctionReference) else action
            return function(json.loads(message))

        answer = await run_in_daemon_thread(begin)
        with catching_everything():
            if inspect.isawaitable(answer):
                return await answer
        return answer

    def _find(self, reference: FunctionReference) -> HookFunction:
        with self._importing:
            if reference.module not in self._modules:
                self._modules[reference.module] = self._import(reference.module)
        function: HookFunction = getattr(self._modules[reference.module], reference.function)
        return function

    def _import(self, name: str) -> ModuleType:
        """Import from the profile's `hooks` folder, or else from the installed packages."""
        path = self._surroundings.profile / "hooks" / f"{name}.py"
        spec = importlib.util.spec_from_file_location(f"generalist_hooks_{name}", path)
        if not (spec and spec.loader and path.is_file()):
            return importlib.import_module(name)
        module = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = module
        spec.loader.exec_module(module)
        return module


def _relative_script(line: str, cwd: Path) -> str:
    """The first word that names a script by its path from `cwd`, or an empty text."""
    follows_interpreter = False
    words: list[str] = re.findall(_WORD, line)
    for word in words:
        name = re.sub(r"^\$\{?PWD\}?/", "./", word)
        path = cwd / name
        # Unlike pathlib's, this test does not raise on a name that is too long.
        if not name.startswith("/") and os.path.isfile(path):  # noqa: PTH113
            is_program = "/" in name and os.access(path, os.X_OK)
            if is_program or follows_interpreter or re.fullmatch(_SCRIPT_NAME, name):
                return word
        if not word.startswith("-"):
            follows_interpreter = bool(re.fullmatch(_INTERPRETER, word.rpartition("/")[2]))
    return ""


def _veto_reason(answer: object) -> str:
    if answer is not None and not isinstance(answer, str):
        # True could mean "allow it" or "veto it", so it is not guessed at.
        raise ThirdPartyError(
            f"it returned a {type(answer).__name__}, and not None or a reason to veto"
        )
    if not answer:
        return ""
    return one_line(answer, _LONGEST_REASON) or "It gave no reason."


def why_it_cannot_run(hook: Hook, surroundings: Surroundings) -> str:
    """What is missing and the remedy, or "". It runs and imports nothing of the hook."""
    match hook.action:
        case FunctionReference(module):
            path = surroundings.profile / "hooks" / f"{module}.py"
            if not (path.is_file() or _is_installed(module.partition(".")[0])):
                return f"there is no module {module}. Write {path}, or install the module"
        case tuple(words):
            return _why_program_cannot_run(words[0], surroundings)
        case str(line):
            # Only a line that is one simple command names a program that can be looked for.
            simple = _SIMPLE_COMMAND.fullmatch(line)
            if simple and not _SHELL_BUILT_IN.fullmatch(simple[1]):
                return _why_program_cannot_run(simple[1], surroundings)
    return ""


def _is_installed(package: str) -> bool:
    return package in sys.modules or importlib.util.find_spec(package) is not None


def _why_program_cannot_run(program: str, surroundings: Surroundings) -> str:
    # A relative path starts from whichever project is open, so it cannot be judged here.
    is_relative = "/" in program and not program.startswith("/")
    environment = child_environment(surroundings.environment)
    if is_relative or find_program(surroundings.sandbox, program, environment):
        return ""
    if "/" in program:
        return f"{program} is not a program that can run. Check the path, and chmod +x it"
    return f"{program} is not on the PATH. Install it, or give its full path"
