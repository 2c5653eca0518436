"""Runs a kernel's tasks on every core.

The caller posts a job on a board in shared memory, then it and the helper threads claim tasks
until none is left, so a helper that has lost its core delays only the tasks that it holds.
Between jobs a helper polls for about a millisecond and then sleeps. Helpers never touch Python.
"""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numpy.typing import NDArray

from generalist.inference_mlx._cpu.code import I32, I64, Code, Value, Variable
from generalist.inference_mlx._cpu.cores import usable_cores
from generalist.inference_mlx._cpu.jit import compile_function

# The board's words. Those that threads contend for have a cache line each.
_KERNEL, _ARGUMENTS, _TASKS, _HELPERS, _ASLEEP = range(5)
_UNCLAIMED = 16
_UNFINISHED = 32
_SEMAPHORE = 48
_BOARD_WORDS = 64

_POLLS_BEFORE_SLEEP = 2_000
_SPINS_BEFORE_YIELD = 200_000
_KERNEL_TYPE = ir.FunctionType(ir.VoidType(), [I64] * 3)

_first_byte: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer


class Job(NamedTuple):
    """A call to a kernel. Each time that it is run, it reads what its arrays hold by then."""

    kernel: int
    arguments: bytes
    tasks: int
    kept_alive: object


Submit: TypeAlias = Callable[[Job], None]
"""`run`, or something that keeps the job to run later, when its output is filled in."""


class Task(NamedTuple):
    """What a kernel is written with: its code, and which task it is running on which thread."""

    code: Code
    number: Value
    thread: Value


class Kernel:
    """Native code for one task, written by `write(task, arguments)`.

    `arguments` is a named tuple's class. An array arrives as its address, and nothing checks what
    the kernel does with it.
    """

    def __init__(self, write: Callable[[Task, Any], None], arguments: Any) -> None:
        code = Code("kernel", 3)
        count = len(arguments._fields)
        number, thread, address = code.parameters
        words = code.array(address, I64)
        write(Task(code, number, thread), arguments(*(words[word] for word in range(count))))
        self._address = compile_function(code)
        self._pack = struct.Struct(f"{count}q").pack

    def job(self, tasks: int, *arguments: NDArray[Any] | int) -> Job:
        """Tasks 0 to `tasks - 1`. The arrays must be contiguous and writable."""
        words = [
            each if isinstance(each, int) else ctypes.addressof(_first_byte(each))
            for each in arguments
        ]
        return Job(self._address, self._pack(*words), tasks, arguments)


def run(*jobs: Job) -> None:
    """Do the jobs, one after another."""
    shared_pool().run(jobs)


class Pool:
    """The caller's thread, numbered 0, and helpers numbered from 1. They last for good."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._one_caller = threading.Lock()
        word = ctypes.c_int64
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, word, ctypes.c_char_p, word)
        self._lead = signature(compile_function(_write_leader()))

        libc = ctypes.CDLL(None)
        libc.calloc.restype = ctypes.c_void_p
        board = libc.calloc(_BOARD_WORDS, 8)
        self._board = ctypes.c_void_p(board)
        libc.sem_init(ctypes.c_void_p(board + _SEMAPHORE * 8), 0, 0)
        helper = ctypes.c_void_p(compile_function(_write_helper()))
        for _ in range(threads - 1):  # one that fails to start leaves its share to the others
            libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, helper, self._board)

    def run(self, jobs: Iterable[Job]) -> None:
        with self._one_caller:
            for kernel, arguments, tasks, _ in jobs:
                self._lead(self._board, kernel, arguments, tasks)


@cache
def shared_pool() -> Pool:
    return Pool(usable_cores())


class _Board:
    """Atomic access to the board, from the function being written."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._words = code.array(code.parameters[0], I64)
        self.semaphore = code.parameters[0] + _SEMAPHORE * 8

    def __getitem__(self, word: int) -> Value:
        return self._code.emit("load_atomic", (self._words + word).pointer, "acquire", 8)

    def __setitem__(self, word: int, value: Value) -> None:
        self._code.emit("store_atomic", value, (self._words + word).pointer, "release", 8)

    def change(self, word: int, operation: str, operand: Value | int) -> Value:
        """Returns what the word held before."""
        pointer = (self._words + word).pointer
        value = self._code.constant(0).like(operand)
        return self._code.emit("atomic_rmw", operation, pointer, value, "acq_rel")


def _write_leader() -> Code:
    code = Code("lead", 4)
    board = _Board(code)
    _, board[_KERNEL], board[_ARGUMENTS], tasks = code.parameters
    board[_TASKS] = board[_UNFINISHED] = tasks
    with code.when(tasks < 2):  # not worth sharing
        with code.loop(0, tasks) as task:
            _run_task(code, board, task, code.constant(0))
        code.builder.ret_void()
    board[_UNCLAIMED] = tasks
    with code.loop(0, board.change(_ASLEEP, "xchg", 0)):
        code.call("sem_post", I32, board.semaphore)
    _claim_tasks(code, board, code.constant(0))
    # Yielding at once would hand this core to another process for a whole time slice.
    spins = Variable(code.constant(0))
    with code.repeat(lambda: board[_UNFINISHED] > 0):
        spins.value += 1
        with code.when(spins.value > _SPINS_BEFORE_YIELD):
            code.call("sched_yield", I32)
    return code


def _write_helper() -> Code:
    code = Code("help", 1)
    board = _Board(code)
    thread = board.change(_HELPERS, "add", 1) + 1
    polls = Variable(code.constant(0))
    with code.repeat(lambda: code.constant(1) > 0):
        with code.when(board[_UNCLAIMED] > 0):
            _claim_tasks(code, board, thread)
            polls.value = code.constant(0)
        code.call("sched_yield", I32)  # MLX's own thread may need this core
        polls.value += 1
        with code.when(polls.value > _POLLS_BEFORE_SLEEP):
            # A job posted just now is done without this helper, and the next one wakes it.
            board.change(_ASLEEP, "add", 1)
            code.call("sem_wait", I32, board.semaphore)
            polls.value = code.constant(0)
    return code


def _claim_tasks(code: Code, board: _Board, thread: Value) -> None:
    """Claim runs of neighbours, which read memory in order, and ever shorter, to end together."""
    with code.repeat(lambda: board[_UNCLAIMED] > 0):
        share = board[_UNCLAIMED].at_least(0) // ((board[_HELPERS] + 1) * 2) + 1
        left = board.change(_UNCLAIMED, "sub", share)
        with code.when(left > 0):
            # The job is read only after the claim: it cannot be replaced while one is unfinished.
            first = board[_TASKS] - left
            count = share.at_most(left)
            with code.loop(first, first + count) as task:
                _run_task(code, board, task, thread)
            board.change(_UNFINISHED, "sub", count)


def _run_task(code: Code, board: _Board, task: Value, thread: Value) -> None:
    kernel = code.emit("inttoptr", board[_KERNEL], _KERNEL_TYPE.as_pointer())
    code.emit("call", kernel, [task.raw, thread.raw, board[_ARGUMENTS].raw])
