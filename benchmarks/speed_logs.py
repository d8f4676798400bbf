"""Fits of generated logs, as their rows, columns, actions and horizon grow."""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from processes import command, measured
from tasks import ACROBOT, SHARED
from timing import Row

from wislstd import PolicyEvaluationAgent

ROWS, LENGTH = 100_000, 50


def log(rows: int = ROWS, columns: int = 4, actions: int = 3) -> dict[str, np.ndarray]:
    """Noisy columns that decay. The first is the reward, and action 0 pushes it up."""
    rng, episodes = np.random.default_rng(0), rows // LENGTH
    action = rng.integers(actions, size=(episodes, LENGTH)) * (rng.random((episodes, LENGTH)) < 0.5)
    x = rng.standard_normal((episodes, LENGTH + 1, columns), np.float32)
    for t in range(LENGTH):
        x[:, t + 1] = 0.8 * x[:, t] + 0.3 * x[:, t + 1]
        x[:, t + 1, 0] += 0.3 * (action[:, t] == 0)
    return {
        "observation": x[:, :-1].reshape(rows, columns),
        "next_observation": x[:, 1:].reshape(rows, columns),
        "action": action.ravel(),
        "reward": x[:, :-1, 0].ravel(),
        "terminated": np.zeros(rows, bool),
        "truncated": np.arange(rows) % LENGTH == LENGTH - 1,
        "behavior_prob": 0.5 * (action.ravel() == 0) + 0.5 / actions,
        "target_prob": 1.0 * (action.ravel() == 0),
    }


def push(observations):
    return np.zeros(len(observations), int)


def seconds(data: dict[str, np.ndarray], **options) -> float:
    """CPU seconds, through the learned model."""
    began = time.process_time()
    PolicyEvaluationAgent(target=push, **options).learn_from_log(data)
    return time.process_time() - began


def growth_rows() -> Iterator[Row]:
    seconds(small := log(2_000))  # Imports and compiles.
    usual = seconds(data := log())
    yield Row("A 2,000-row log", "100,000 rows", seconds(small) / usual)
    yield Row("A million rows", "100,000", seconds(log(10 * ROWS)) / usual)
    yield Row("40 columns", "4", seconds(log(columns=40)) / usual)
    yield Row("30 actions", "3", seconds(log(actions=30)) / usual)
    yield Row("A horizon of 500", "50", seconds(data, horizon=10 * LENGTH) / usual)


def process_rows(folder: Path) -> Iterator[Row]:
    wide = log(columns=300)
    rewards = {"one pays": wide["reward"], "all pay": wide["observation"].sum(axis=1)}
    for paying, reward in rewards.items():
        np.savez(path := folder / "wide.npz", **wide | {"reward": reward})
        for name, target in (("ratios alone", "None"), ("a model", "lambda x: [0] * len(x)")):
            code = f"import wislstd; wislstd.PolicyEvaluationAgent(target={target})"
            cost = measured([sys.executable, "-c", f"{code}.learn_from_log({str(path)!r})"])
            yield Row(f"100,000 × 300 columns, {paying}, {name}", "1 CPU second", cost.cpu)
            yield Row("Its peak memory", "1 GB", cost.gigabytes)
    targets = [SHARED / "zoo" / name / f"{ACROBOT}_1" for name in ("a2c", "ppo", "qrdqn")]
    given = "compare", "--log", SHARED / "logs/acrobot-from-a2c.npz", "--targets", *targets
    one, two = (
        measured(command(*given, "--jobs", jobs, "--out", folder / str(jobs))).seconds
        for jobs in (1, 2)
    )
    yield Row("`compare --jobs 2`, 3 targets", "one job", two / one)


def rows() -> Iterator[Row]:
    yield from growth_rows()
    with tempfile.TemporaryDirectory() as folder:
        yield from process_rows(Path(folder))
