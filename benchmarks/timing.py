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
    """A measured ratio and its target: a cost to stay under, or a speed-up to reach."""

    work: str
    against: str
    ratio: float
    target: float
    faster: bool = False
    """Whether `ratio` is their time over ours, so that more is better."""

    @property
    def met(self) -> bool:
        return self.ratio >= self.target if self.faster else self.ratio <= self.target

    def __str__(self) -> str:
        """A line of a Markdown table."""
        bound, unit = ("at least", "× faster") if self.faster else ("at most", "×")
        ratio = f"{self.ratio:,.{0 if self.ratio >= 100 else 2}f}{unit}"
        target = f"{bound} {self.target:,g}{'' if self.met else ' (missed)'}"
        return f"| {self.work} | {self.against} | {ratio} | {target} |"
