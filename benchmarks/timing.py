"""What the speed benchmarks share: a timer, and one line of their table."""

import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The least wall time of `repeats` calls, in seconds, after one call that warms up."""
    work()
    return min(timeit.repeat(work, timer=time.perf_counter, number=1, repeat=repeats))


@dataclass(frozen=True)
class Row:
    """A measured ratio."""

    work: str
    against: str
    ratio: float
    faster: bool = False
    """Whether `ratio` is their time over ours, so that more is better."""

    def __str__(self) -> str:
        digits = f"{self.ratio:,.{0 if self.ratio >= 100 else 1 if self.ratio >= 10 else 2}f}"
        return f"| {self.work} | {self.against} | {digits}{' times faster' * self.faster} |"
