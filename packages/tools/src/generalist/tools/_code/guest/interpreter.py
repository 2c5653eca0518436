"""Running one script after another on the main thread, each from a clean start."""

import ast
import builtins
import contextvars
import inspect
import io
import json
import linecache
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from . import display, last_value
from .line import LINE, Line, current_line, hand_lines_down
from .module import Functions
from .place import Place
from .project import Project
from .streams import attach_streams, detach_streams
from .tracebacks import SCRIPT_PREFIX, format_failure

if TYPE_CHECKING:
    import asyncio

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class Interpreter:
    """Variables last from script to script. What the next one needs in order to run is put back."""

    def __init__(self, cwd: str, project: Project) -> None:
        self._cwd = cwd
        self._project = project
        self._main = ModuleType("__main__")
        self._tools = ModuleType("tools")
        sys.modules.update(__main__=self._main, tools=self._tools)
        self._tools_contents: dict[str, Any] = {}
        display.install()
        self._place = Place(cwd)
        # What the kernel and the bridge depend on, and a script may have patched.
        tables = [sys.modules, *map(vars, (builtins, json, os, time))]
        self._originals = [(table, dict(table)) for table in tables]
        self._recursion_limit = sys.getrecursionlimit()
        self._pid = os.getpid()
        self._count = 0
        self._runner: asyncio.Runner | None = None
        sys.argv[:] = [""]
        sys.dont_write_bytecode = True
        hand_lines_down()
        _hold_interrupts()

    def offer(self, catalogue: dict[str, Any]) -> None:
        """Give later scripts these tools."""
        self._tools_contents = Functions(self._place, **catalogue).module_contents()

    def variables(self) -> str:
        """A line `NAME: TYPE` for each variable, the newest first. No script's code runs."""
        name_of = vars(type)["__name__"].__get__  # A metaclass cannot override this.
        return "".join(
            f"{name}: {name_of(type(value))}\n"
            for name, value in reversed([*vars(self._main).items()])
            if type(name) is str and name.isidentifier() and not name.startswith("__")
            if value is not self._tools
        )

    def run(self, code: str, output: int, bridge: str | socket.socket) -> bool:
        """Run a script that prints to the descriptor `output`. Returns whether it succeeded."""
        line = Line(bridge)
        LINE.set(line)
        attach_streams(output)
        failure = self._attempt(code)
        self._flush_files()
        attach_streams(output)
        sys.stderr.write(failure)
        sys.stderr.flush()
        if os.getpid() != self._pid:  # A fork has run off the end of the script.
            os._exit(1 if failure else 0)
        line.close()
        os.close(output)
        detach_streams()
        return not failure

    def _attempt(self, code: str) -> str:
        """What went wrong, if anything did."""
        try:
            try:
                self._set_scene()
                signal.signal(signal.SIGINT, signal.default_int_handler)
                with display.figures():
                    self._execute(code)
            finally:
                for table, original in self._originals:
                    table.update(original)
                sys.setrecursionlimit(self._recursion_limit)
                _hold_interrupts()
        except SystemExit as error:
            return _exit_report(error.code)
        except BaseException as error:
            return format_failure(error) + self._hint(error, code)
        return ""

    def _hint(self, error: BaseException, code: str) -> str:
        # The script may have broken anything, and its traceback matters more than a hint.
        with suppress(Exception):
            from .hints import hint_for  # Only a script that fails pays for this import.

            if hint := hint_for(error, code, self._tools, Path(self._cwd)):
                return f"{hint}\n"
        return ""

    def _set_scene(self) -> None:
        self._place.reset()
        self._project.enter()
        vars(self._tools).clear()
        vars(self._tools).update(self._tools_contents)
        vars(self._main).update(__name__="__main__", __builtins__=builtins, tools=self._tools)

    def _execute(self, code: str) -> None:
        self._count += 1
        name = f"{SCRIPT_PREFIX}{self._count}>"
        code = code.removeprefix("\ufeff")
        lines = io.StringIO(code + "\n", newline=None).readlines()
        linecache.cache[name] = (len(code), None, lines, name)
        tree = compile(code, name, "exec", _FLAGS | ast.PyCF_ONLY_AST)
        last_value.keep_last_value(tree.body)
        try:
            self._evaluate(compile(tree, name, "exec", _FLAGS))
        finally:
            value = vars(self._main).pop(last_value.VARIABLE, None)
        # A script that prints has chosen what the model reads, and a tool's result may be long.
        last_value.show_value(value, withhold=current_line().used and last_value.prints(tree))

    def _evaluate(self, code: CodeType) -> None:
        coroutine = eval(code, vars(self._main))
        if code.co_flags & inspect.CO_COROUTINE:
            import asyncio  # Slow to import, and most scripts have no use for it.

            self._runner = self._runner or asyncio.Runner()
            self._runner.run(coroutine, context=contextvars.copy_context())

    def _flush_files(self) -> None:
        """This process may never exit in the ordinary way, which is what flushes open files."""
        for value in [*vars(self._main).values()]:
            if issubclass(type(value), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
                with suppress(Exception):
                    value.flush()


def _exit_report(code: object) -> str:
    if code is None or code == 0:
        return ""
    return f"The script exited with status {code}.\n" if isinstance(code, int) else f"{code}\n"


def _hold_interrupts() -> None:
    # Not SIG_IGN, which child processes would inherit.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.alarm(0)
    sys.settrace(None)
    sys.setprofile(None)
