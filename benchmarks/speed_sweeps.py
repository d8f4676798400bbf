"""Sweeps through the commands: against single runs, and on two workers against one."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from processes import command, measured
from tasks import CAR, DQN_CAR
from timing import Row

RUN = f"--env {CAR} --steps 100000 --features fourier:order=15"  # 256 features.
GRID = "--trace-decay 0 0.5 0.75 0.9 0.95 1 --ridge 0.001 0.01 0.1 1 10 100 1000"
LONG_SECONDS = 25


def rows() -> Iterator[Row]:
    """The cost of a grid, and the speed-up from a second process."""
    train = f"train {RUN} --trace-decay 0.75 --ridge 1"
    _seconds(f"sweep {RUN} --steps 2000")  # Compiles the kernels.
    single, grid = _seconds(train), _seconds(f"sweep {RUN} {GRID}")
    yield Row("A 6 λ × 7 ridge sweep, 100,000 steps, 256 features", "one run", grid / single)

    seeds, serial = 8, 0.0
    while serial < LONG_SECONDS:
        seeds *= 2
        long = f"sweep {RUN} {GRID} --seed {' '.join(map(str, range(seeds)))}"
        serial = _seconds(long)
    work = f"That sweep over {seeds} seeds, two workers"
    yield Row(work, "one worker", serial / _seconds(f"{long} --jobs 2"), faster=True)


def _seconds(line: str) -> float:
    """The wall time of a command, with no truth in the cache."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = command(*line.split(), "--target", DQN_CAR(CAR), "--out", Path(folder) / "out")
        return measured(arguments, {"WISLSTD_CACHE": folder})[0]
