"""Whole commands: their start, the dashboard's cost, and how they grow with the data."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from processes import command, measured
from speed_agent import CAR, STEPS, TARGETS, TILES
from tasks import SHARED
from timing import Row

from wislstd.experience import Transitions, read_log, write_log
from wislstd.scripts.demo import TARGET


def startup_rows() -> Iterator[Row]:
    def seconds(arguments):
        return min(measured(arguments)[0] for _ in range(3))

    theirs = seconds([sys.executable, "-c", "import stable_baselines3"])
    for work, arguments in {
        "`import wislstd`": [sys.executable, "-c", "import wislstd"],
        "`wislstd --help`": command("--help"),
        "`wislstd train --help`": command("train", "--help"),
    }.items():
        yield Row(work, "`import stable_baselines3`", seconds(arguments) / theirs, round(1 / 6, 3))


def dashboard_row(folder: Path) -> Row:
    """Whole processes, so that importing TensorBoard and matplotlib counts."""
    seconds = {True: [], False: []}
    for number, logs in enumerate([True, False] * 3):
        board = str(folder / f"board-{number}") if logs else None
        code = (
            f"import wislstd; agent = wislstd.PolicyEvaluationAgent({CAR!r}, "
            f"{str(TARGETS[CAR])!r}, tensorboard_log={board!r}).learn({STEPS})\n"
            "agent.truth or agent.evaluate()"
        )
        cache = {"WISLSTD_CACHE": str(folder / f"cache-{number}")}
        seconds[logs].append(measured([sys.executable, "-c", code], cache)[0])
    ratio = min(seconds[True]) / min(seconds[False])
    return Row("A default run with TensorBoard and pictures", "the same without", ratio, 1.1)


def scaling_rows(folder: Path) -> Iterator[Row]:
    fixed = ["--features", TILES[CAR], "--trace-decay", "0.75", "--ridge", "1", "--no-truth"]
    one = Transitions.join(list(read_log(SHARED / "logs/mountaincar-dqn.npz")))
    one.truncated[-1] = True
    inputs = {"live steps": [["--env", CAR, "--target", TARGET, "--steps", n] for n in (3e5, 3e6)]}
    for suffix in ("parquet", "csv"):
        paths = [folder / f"{copies}.{suffix}" for copies in (10, 100)]
        for path in paths:
            write_log(path, [one] * int(path.stem))
        inputs[f"{suffix} rows"] = [["--log", path] for path in paths]
    for name, pair in inputs.items():
        (short, small, _), (long, large, _) = (
            measured(command("train", *given, *fixed, "--out", tempfile.mkdtemp(dir=folder)))
            for given in pair
        )
        sizes = ("3 million", "300,000") if name == "live steps" else ("10 million", "1 million")
        work = f"`wislstd train`, fixed tiles, {sizes[0]} {name}"
        yield Row(work, sizes[1], long / short, 11)
        yield Row(f"{work}: peak memory", f"that of {sizes[1]}", large / small, 1.25)
        yield Row(f"{work}: peak memory", "1 GB", large, 1)


def compare_rows(folder: Path) -> Iterator[Row]:
    targets = [SHARED / "zoo" / name / f"{CAR}_1" for name in ("dqn", "a2c", "qrdqn")]

    def seconds(*arguments):
        return measured(command(*arguments, "--no-truth", "--out", tempfile.mkdtemp(dir=folder)))[0]

    for steps in (10_000, STEPS):
        apart = sum(seconds("train", "--target", one, "--steps", steps) for one in targets)
        together = seconds("compare", "--targets", *targets, "--steps", steps)
        yield Row(f"`wislstd compare`, 3 targets, {steps:,} steps", "3 runs", together / apart, 1)


def rows() -> Iterator[Row]:
    yield from startup_rows()
    with tempfile.TemporaryDirectory() as folder:
        yield dashboard_row(Path(folder))
        yield from compare_rows(Path(folder))
        yield from scaling_rows(Path(folder))
