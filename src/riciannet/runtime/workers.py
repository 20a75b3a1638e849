"""Threads, and the progress of their work."""

import os
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")
Progress = Callable[[float], object]  # is told each further share of the work that is done


def usable_cores() -> int:
    """Those that this process's affinity, CPU quota and scheduler allow: on a shared node, fewer than it has."""
    limits = (os.environ.get(name, "").split(",")[0].strip() for name in ("OMP_NUM_THREADS", "NSLOTS"))
    return min([int(joblib.cpu_count()), *(int(limit) for limit in limits if limit.isdecimal() and int(limit))])


class _SingleThreadedBlas:
    """The workers are the threads: BLAS's own make small products fifty times slower when a core is busy.

    The limit is the whole process's, so the last of several callers to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._callers, self._limit = threading.Lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            self._callers += 1
            if self._callers == 1:
                self._limit.enter_context(self._libraries.limit(limits=1, user_api="blas"))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.close()


single_threaded_blas = _SingleThreadedBlas()


@dataclass(frozen=True)
class Workers:
    threads: int = 1
    progress: Progress | None = None
    share: float = 1.0  # of the whole work

    def part(self, share: float, threads: int | None = None) -> "Workers":
        return Workers(threads or self.threads, self.progress, self.share * share)

    def advance(self, share: float = 1.0) -> None:
        if self.progress and self.share * share:
            self.progress(self.share * share)

    def map(self, work: Callable[[Item], Value], items: Collection[Item]) -> Iterator[Value]:
        """Yield the values in order. After an error or an interrupt, no further item starts."""
        with ThreadPoolExecutor(self.threads) as pool:
            for value in pool.map(work, items) if min(self.threads, len(items)) > 1 else map(work, items):
                self.advance(1 / len(items))
                yield value
