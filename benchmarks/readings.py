"""Running one task with default settings, and scoring its two numbers against the truth."""

import math
import sys
from dataclasses import dataclass

import generator
from tasks import Task

from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.reporting import Result
from wislstd.reporting.comparison import reading

EASY_ROWS = 100_000


@dataclass(frozen=True)
class Reading:
    """One number of one run, less its truth, as a share of the task's scale."""

    family: str
    task: str
    measure: str
    easy: bool
    """Fully observed and covered, with 100,000 rows and no wrong probabilities."""
    reliable: bool
    error: float
    low: float
    high: float
    truth_error: float

    @property
    def needed(self) -> float:
        """The error over the interval's reach on that side. The truth's own noise adds to that."""
        reach = self.error - self.low if self.error > 0 else self.high - self.error
        return abs(self.error) / max(math.hypot(reach, 1.96 * self.truth_error), 1e-9)

    @property
    def holds(self) -> bool:
        return self.needed <= 1


def scored(
    result: Result, measure: str, truth: tuple[float, float, float], *labels: str, easy: bool
) -> Reading:
    """`truth` is the value, its standard error and its scale."""
    found, (value, error, scale) = reading(result, measure), truth
    numbers = [(x - value) / scale for x in (found["estimate"], *found["interval"])]
    return Reading(*labels, measure, easy, not found["reasons"], *numbers, error / scale)


def drawn(family: str, seed: int, rows: int | None = None) -> list[Reading]:
    """A generated log."""
    task = generator.draw(family, seed, rows)
    agent = PolicyEvaluationAgent(target=task.target, gamma=task.gamma, horizon=task.horizon)
    try:
        result = agent.learn_from_log(task.log).result()
    except WislstdError as error:
        print(f"Refused: {task.name}: {error}", file=sys.stderr)
        return []
    truths = {"start_value": (task.start_value, task.start_value_error, task.scale)}
    if task.horizon:
        truths["episode_return"] = task.episode_return, task.episode_return_error, task.return_scale
    easy = task.observed and task.covered and task.probabilities != "wrong"
    easy = bool(easy and task.rows == EASY_ROWS)
    return [scored(result, *pair, family, task.name, easy=easy) for pair in truths.items()]


def live(task: Task, seed: int) -> list[Reading]:
    """A Gymnasium environment, against the product's own Monte Carlo or exact truth."""
    options = {name: getattr(task, name) for name in ("stochastic", "gamma", "behavior", "epsilon")}
    agent = PolicyEvaluationAgent(task.env, task.source(task.env), seed=seed, **options)
    result = agent.learn(task.steps).evaluate(n_starts=400, n_probes=30)
    value, spread = result.truth["start_value"], result.truth["constant_error"]
    truths = {"start_value": (value, result.truth["standard_error"], max(abs(value), spread))}
    if result.episode_return:
        known = result.episode_return["truth"]
        truths["episode_return"] = known["mean"], known["standard_error"], abs(known["mean"])
    easy = not task.hard and task.steps == EASY_ROWS
    return [scored(result, *pair, "Gymnasium", task.name, easy=easy) for pair in truths.items()]
