"""Fresh processes, in which a deliberate fault can be put into the product as it is imported."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import TypeVar

from .subject import Fault
from .tlc import CheckFailed

T = TypeVar("T")


def workers(count: int, fault: Fault | None = None) -> ProcessPoolExecutor:
    """Processes that have imported nothing of the product yet. No file is ever changed."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _inject, (fault,))


def afresh(job: Callable[[], T], fault: Fault | None = None) -> T:
    with workers(1, fault) as pool:
        result = pool.submit(job)
        wait([result])
        pool.submit(os._exit, 0)  # An orderly exit waits for threads that a fault has stuck.
        return result.result()


def _inject(fault: Fault | None) -> None:
    if fault:
        sys.meta_path.insert(0, _Finder(fault))


class _Finder:
    def __init__(self, fault: Fault) -> None:
        self._fault = fault

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._fault.module else None
        if spec and spec.origin:
            spec.loader = _Loader(self._fault, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, fault: Fault, path: str) -> None:
        super().__init__(fault.module, path)
        self._fault = fault

    def get_code(self, fullname: str) -> CodeType:
        """Compile from source, so that the bytecode cache is neither read nor spoiled."""
        fault = self._fault
        source = self.get_source(fullname) or ""
        if (count := source.count(fault.old)) != 1:
            raise CheckFailed(
                f"{fault.old!r} occurs {count} times in {fault.module}, and must occur once. "
                "Bring the fault up to date with the code."
            )
        return compile(source.replace(fault.old, fault.new), self.path, "exec", dont_inherit=True)
