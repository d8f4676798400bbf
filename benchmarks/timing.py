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

    @property
    def goal(self) -> str:
        return f"at {'least' if self.faster else 'most'} {self.target:,g}"

    def __str__(self) -> str:
        """The ratio, marked if it misses its target."""
        digits = f"{self.ratio:,.{0 if self.ratio >= 100 else 1 if self.ratio >= 10 else 2}f}"
        return digits if self.met else f"**{digits}**"
