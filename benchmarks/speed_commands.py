"""Whole commands: their start, the dashboard's cost, and how they grow with the data."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from processes import command, measured
from speed_agent import CAR, STEPS, TARGETS
from tasks import SHARED
from timing import Row

from wislstd.experience import Transitions, read_log, write_log


def startup_rows() -> Iterator[Row]:
    def seconds(arguments):
        return min(measured(arguments)[0] for _ in range(3))

    theirs = seconds([sys.executable, "-c", "import stable_baselines3"])
    for work, arguments in {
        "`import wislstd`": [sys.executable, "-c", "import wislstd"],
        "`wislstd train --help`": command("train", "--help"),
    }.items():
        yield Row(work, "`import stable_baselines3`", seconds(arguments) / theirs)


def dashboard_row(folder: Path) -> Row:
    """Whole processes, so that importing TensorBoard and matplotlib counts."""
    seconds = {True: [], False: []}
    for number, logs in enumerate([True, False] * 2):
        board = str(folder / f"board-{number}") if logs else None
        code = (
            f"import wislstd; agent = wislstd.PolicyEvaluationAgent({CAR!r}, "
            f"{str(TARGETS[CAR])!r}, tensorboard_log={board!r}).learn({STEPS})\n"
            "agent.truth or agent.evaluate()"
        )
        cache = {"WISLSTD_CACHE": str(folder / f"cache-{number}")}
        seconds[logs].append(measured([sys.executable, "-c", code], cache)[0])
    ratio = min(seconds[True]) / min(seconds[False])
    return Row("A default run with TensorBoard and pictures", "the same without", ratio)


def scaling_rows(folder: Path) -> Iterator[Row]:
    one = Transitions.join(list(read_log(SHARED / "logs/mountaincar-dqn.npz")))
    one.truncated[-1], costs = True, []
    for copies in (10, 100):
        write_log(path := folder / f"{copies}.parquet", [one] * copies)
        costs.append(measured(command("train", "--log", path, "--out", folder / str(copies))))
    work = "`train`, 10 million Parquet rows"
    yield Row(work, "1 million", costs[1].seconds / costs[0].seconds)
    yield Row("Its peak memory", "1 GB", costs[1].gigabytes)


def rows() -> Iterator[Row]:
    yield from startup_rows()
    with tempfile.TemporaryDirectory() as folder:
        yield dashboard_row(Path(folder))
        yield from scaling_rows(Path(folder))
