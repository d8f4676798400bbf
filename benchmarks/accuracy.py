"""Accuracy, intervals and verdicts with default settings.

python benchmarks/accuracy.py --jobs 2
"""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro
from accuracy_plot import plot
from hindsight import best_value_error
from tasks import CACHE, SHARED, TASKS, Task

from wislstd import PolicyEvaluationAgent, Workers

LOG_TARGETS = {
    "mountaincar-dqn": "dqn/MountainCar-v0_1",
    "acrobot-ppo": "ppo/Acrobot-v1_1",
    "pendulum-sac": "sac/Pendulum-v1_1",
    "mountaincar-dqn-uniform": "dqn/MountainCar-v0_1",
}


@dataclass(frozen=True)
class Run:
    """One seed of one task. The error and the interval's ends are shares of the scale."""

    task: str
    hard: bool
    set_aside: bool
    steps: int
    error: float
    low: float
    high: float
    reliable: bool
    against_hindsight: float

    @property
    def holds(self) -> bool:
        return self.low <= 0 <= self.high


def run(job: tuple[int, int]) -> Run:
    """Learn from one task's cached data, with the target at hand."""
    task: Task = TASKS[job[0]]
    truth, seed = task.truth(), job[1]
    agent = PolicyEvaluationAgent(target=task.setting()[1], gamma=task.gamma, seed=seed)
    agent.warns = False
    result = agent.learn_from_log(task.data(seed).columns()).result()
    scale = max(abs(truth.start_value), truth.constant_error)
    error, low, high = (
        np.array([result.start_value, *result.interval]) - truth.start_value
    ) / scale
    # Errors within a thousandth of the scale are all alike, and the truth has its own noise.
    errors = truth.value_error(agent.predict(truth.observations)), best_value_error(task, seed)
    ours, best = (max(value_error, scale / 1000) for value_error in errors)
    reliable = result.verdict == "reliable"
    return Run(
        task.name, task.hard, task.set_aside, task.steps, error, low, high, reliable, ours / best
    )


def measures(runs: list[Run]) -> dict[str, str]:
    """The headline figures."""
    covered = [one for one in runs if not one.hard]
    standard = [one for one in covered if one.steps == 100_000]
    misled = sum(one.reliable and abs(one.error) > 0.1 for one in runs)

    def middle_and_worst(values: list[float], form: Callable[[float], str]) -> str:
        return f"{form(float(np.median(values)))}, {form(max(values))}"

    return {
        "Start-value error, covered, 100,000 steps: median, worst": middle_and_worst(
            [abs(one.error) for one in standard], "{:.1%}".format
        ),
        "Value error over the best in hindsight, covered: median, worst": middle_and_worst(
            [one.against_hindsight for one in covered], "{:.2f}".format
        ),
        "The same over all tasks": middle_and_worst(
            [one.against_hindsight for one in runs], "{:.2f}".format
        ),
        "Intervals that hold the truth": f"{np.mean([one.holds for one in runs]):.0%}",
        "Median width, covered": f"{np.median([one.high - one.low for one in covered]):.1%}",
        "Called reliable, covered, 100,000 steps": f"{np.mean([r.reliable for r in standard]):.0%}",
        "Called reliable, yet off by over 10%": f"{misled} of {len(runs)}",
    }


def by_task(runs: list[Run]) -> Iterator[str]:
    """A Markdown row for each task."""
    yield "| Task | Errors, % | Width, % | Hold | Reliable | Over hindsight |\n" + "|---" * 6 + "|"
    for name in dict.fromkeys(one.task for one in runs):
        own = [one for one in runs if one.task == name]
        cells = [
            name,
            " ".join(f"{100 * one.error:+.1f}" for one in own),
            f"{100 * np.median([one.high - one.low for one in own]):.1f}",
            sum(one.holds for one in own),
            sum(one.reliable for one in own),
            f"{max(one.against_hindsight for one in own):.2f}",
        ]
        yield "| " + " | ".join(map(str, cells)) + " |"


def real_logs() -> Iterator[str]:
    """A Markdown row for each of the four real logs, with its target."""
    yield "| Log | Start error | Value error | Verdict | CPU seconds |\n" + "|---" * 5 + "|"
    for name, target in LOG_TARGETS.items():
        truth = np.load(SHARED / "logs" / f"{name}.truth.npz")
        agent = PolicyEvaluationAgent(target=SHARED / "zoo" / target)
        began = time.process_time()
        result = agent.learn_from_log(SHARED / "logs" / f"{name}.npz").result()
        seconds = time.process_time() - began
        error = result.start_value - truth["start_value"]
        value_error = np.sqrt(np.mean((agent.predict(truth["observation"]) - truth["value"]) ** 2))
        share = abs(error / truth["start_value"])
        cells = f"{error:+.2f} ({share:.1%}) | {value_error:.2f} | {result.verdict} | {seconds:.1f}"
        yield f"| `{name}` | {cells} |"


def main(
    jobs: int = 1, seeds: int = 5, set_aside: bool = True, figure: Path = CACHE / "accuracy.png"
) -> None:
    """Print the tables and draw the figure. Use --no-set-aside while changing the method."""
    logging.disable(logging.WARNING)
    chosen = [number for number, task in enumerate(TASKS) if set_aside or not task.set_aside]
    for number in chosen:
        TASKS[number].truth()  # Once, and not in every worker.
    runs = list(Workers(jobs).map(run, [(n, seed) for n in chosen for seed in range(seeds)]))
    groups = {
        name: measures(own)
        for name, aside in (("Development", False), ("Set aside", True))
        if (own := [one for one in runs if one.set_aside == aside])
    }
    print("| | " + " | ".join(groups) + " |\n" + "|---" * (len(groups) + 1) + "|")
    for label in groups["Development"]:
        print(f"| {label} | " + " | ".join(group[label] for group in groups.values()) + " |")
    print("", *by_task(runs), "", *real_logs(), sep="\n")
    plot(runs, figure)


if __name__ == "__main__":
    tyro.cli(main)
