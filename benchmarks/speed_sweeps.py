"""Sweeps through the commands: against single runs, and on two workers against one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tasks import CAR, DQN_CAR
from timing import Row

RUN = f"--env {CAR} --steps 100000 --features fourier:order=15"  # 256 features.
GRID = "--trace-decay 0 0.5 0.75 0.9 0.95 1 --ridge 0.001 0.01 0.1 1 10 100 1000"
LONG_SECONDS = 60
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def rows() -> Iterator[Row]:
    """The cost of a grid, and the speed-up from a second process."""
    train = f"train {RUN} --trace-decay 0.75 --ridge 1"
    _seconds(f"sweep {RUN} --steps 2000")  # Compiles the kernels.
    single, grid = _seconds(train), _seconds(f"sweep {RUN} {GRID}")
    yield Row("A 6 λ × 7 ridge sweep, 100,000 steps, 256 features", "one run", grid / single, 4)

    seeds, serial = 32, 0.0
    while serial < LONG_SECONDS:
        seeds *= 2
        long = f"sweep {RUN} {GRID} --seed {' '.join(map(str, range(seeds)))}"
        serial = _seconds(long)
    work = f"That sweep over {seeds} seeds, two workers"
    yield Row(work, "one worker", serial / _seconds(f"{long} --jobs 2"), 1.7, faster=True)


def _seconds(command: str) -> float:
    """The wall time of a command, with one thread a process and no truth in the cache."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = [*command.split(), "--target", DQN_CAR(CAR), "--out", Path(folder) / "out"]
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "wislstd.scripts.main", *arguments],
            env=os.environ | ONE_THREAD | {"WISLSTD_CACHE": folder},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return time.perf_counter() - began
