"""Threads, and the progress of their work."""

import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Value = TypeVar("Value")
Progress = Callable[[float], object]  # is told each further share of the work that is done


def usable_cores() -> int:
    """Those that this process's affinity, CPU quota and scheduler allow: on a shared node, fewer than it has."""
    limits = (os.environ.get(name, "").split(",")[0].strip() for name in ("OMP_NUM_THREADS", "NSLOTS"))
    return min([int(joblib.cpu_count()), *(int(limit) for limit in limits if limit.isdecimal() and int(limit))])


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
