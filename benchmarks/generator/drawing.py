"""From a family and a seed to a problem: its task, policies, log and truth."""

import zlib
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from gymnasium.spaces import Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, FloatArray
from wislstd.policies import Policy

from . import families, set_aside
from .actors import Behavior, Follower, draw_behavior, draw_target, mistaken
from .chance import log_uniform, noisy_rewards, pick
from .columns import Columns, Labels, Layout, Target
from .coverage import covers
from .logger import Rows, record, sort_episodes
from .task import Clocked, Task
from .truth import Returns

FAMILIES = tuple(families.TASKS)
SET_ASIDE = tuple(set_aside.TASKS)
PROBES, PILOT_ROWS = 200, 20_000

Probabilities = Literal["exact", "absent", "wrong"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Draw:
    """A log, a target, and what an estimator should find."""

    name: str
    """One line that says what was drawn."""
    log: dict[str, Array]
    """The last episode is truncated where the rows ran out, whatever the time limit."""
    target: Policy | None
    """None when the log has `target_prob` instead."""
    gamma: float
    horizon: int | None
    """The time limit, if the log has one."""
    start_value: float
    """Discounted, with no time limit unless the clock terminates episodes."""
    start_value_error: float
    """Its Monte Carlo standard error."""
    scale: float
    """The larger of |start value| and the standard deviation of the logged states' values."""
    episode_return: float | None = None
    """Undiscounted, within the horizon. None without one, as are the next two."""
    episode_return_error: float | None = None
    return_scale: float | None = None
    """The larger of |episode return| and the standard deviation of its expectation over starts."""
    probes: Array | None = None
    """Logged observations. None, as are the next two, with hidden state or a terminating clock."""
    values: FloatArray | None = None
    value_noise: float | None = None
    """The root mean square of the standard errors of `values`."""
    observed: bool
    """Whether the observation is the whole state, which includes a clock that terminates."""
    covered: bool
    """Whether the behavior amply reaches the target's states and actions, or, if these are
    continuous, their surroundings. It does not depend on the number of rows."""
    probabilities: Probabilities
    rows: int


def draw(family: str, seed: int, rows: int | None = None) -> Draw:
    """Draw a problem. `rows` sets the log's length, and leaves the task and policies as drawn."""
    tasks = families.TASKS | set_aside.TASKS
    if family not in tasks:
        raise ValueError(f"The family must be one of {', '.join(tasks)}, not {family!r}.")
    if rows is not None and rows < 1:
        raise ValueError(f"A log needs at least 1 row, not {rows}.")
    root = np.random.default_rng([zlib.crc32(family.encode()), seed])
    rng, log_rng, reward_rng, truth_rng = root.spawn(4)

    task = tasks[family](rng)
    if task.horizon and rng.random() < 0.16:
        task = Clocked(task, shown=not task.labels and rng.random() < 0.5)
    gamma = pick(rng, {0.9: 2, 0.95: 3, 0.98: 2, 0.99: 4})
    target = draw_target(task, rng)
    visited = record(task, target, 2 * PILOT_ROWS, rng, gamma)
    behavior = draw_behavior(target, task.observe(visited.state), rng)
    pilot = record(task, behavior, PILOT_ROWS, rng)
    covered = behavior.gap is None and covers(task, pilot, visited, rng)
    sample = task.observe(np.concatenate([pilot.next_state, visited.state]))
    layout = Labels(task.labels, rng) if task.labels else Columns(task, sample, rng)
    order = pick(rng, {None: 7, "return": 1, "length": 1, "start": 1})
    drawn_rows = _draw_rows(rng)

    logged = record(task, behavior, rows or drawn_rows, log_rng)
    rewards, noise = noisy_rewards(logged.reward, task.clicks, reward_rng)
    logged = logged._replace(reward=rewards)
    if order:
        logged = sort_episodes(logged, order)
    log = _columns(task, layout, logged, log_rng)
    probs, probabilities, note = _probabilities(target, behavior, logged, rng)

    chosen = truth_rng.integers(len(rewards), size=PROBES)
    discounted = Returns(task, target, gamma)
    values = discounted.at(logged.state[chosen], 0.01, truth_rng)
    start_value, error, scale = _over_starts(discounted, values.spread(), truth_rng)
    space = task.action_space
    parts = [
        f"{family} {seed}: {task.description}",
        noise,
        str(layout),
        f"{space.n} actions" if isinstance(space, Discrete) else f"{space.shape[0]}-d actions",
        "sampling target" if target.softness else "deterministic target",
        f"behavior is {behavior}",
        note,
        f"γ {gamma}, limit {task.horizon}",
        f"{len(rewards):,} rows" + (f" sorted by {order}" if order else ""),
    ]
    problem = Draw(
        name="; ".join(parts),
        log=log | probs,
        target=None if "target_prob" in probs else Target(target, layout),
        gamma=gamma,
        horizon=task.horizon,
        start_value=start_value,
        start_value_error=error,
        scale=scale,
        observed=task.observed,
        covered=covered,
        probabilities=probabilities,
        rows=len(rewards),
    )
    if task.observed and not isinstance(task, Clocked):
        probes = log["observation"][chosen]
        problem = replace(problem, probes=probes, values=values.values, value_noise=values.error)
    if task.horizon:
        whole = Returns(task, target, 1.0, task.horizon)
        spread = whole.at(task.start(PROBES // 2, truth_rng), 0.1, truth_rng).spread()
        mean, error, scale = _over_starts(whole, spread, truth_rng)
        problem = replace(
            problem, episode_return=mean, episode_return_error=error, return_scale=scale
        )
    return problem


def _draw_rows(rng: Generator) -> int:
    low, high = pick(rng, {(1e5, 1e5): 40, (2e3, 3e5): 57, (3e5, 1e6): 3})
    return round(log_uniform(rng, low, high))


def _over_starts(returns: Returns, spread: float, rng: Generator) -> tuple[float, float, float]:
    """The expected return, its standard error and its scale."""
    (mean,), error = returns.from_starts(spread, rng)
    return float(mean), error, max(abs(float(mean)), spread)


def _columns(task: Task, layout: Layout, logged: Rows, rng: Generator) -> dict[str, Array]:
    """Each state is encoded once, so that a next observation is the next row's observation."""
    episode = logged.episode()
    at = np.arange(len(episode)) + episode
    states = np.empty((at[-1] + 2, logged.state.shape[1]))
    owners = np.empty(len(states), np.int64)
    states[at], states[at + 1] = logged.state, logged.next_state
    owners[at] = owners[at + 1] = episode
    observations = layout.encode(task.observe(states), owners, rng)
    return {
        "observation": observations[at],
        "action": logged.action,
        "reward": logged.reward,
        "next_observation": observations[at + 1],
        "terminated": logged.terminated,
        "truncated": logged.truncated,
    }


def _probabilities(
    target: Follower, behavior: Behavior, logged: Rows, rng: Generator
) -> tuple[dict[str, FloatArray], Probabilities, str]:
    """The log's columns of probabilities, the kind of the behavior's, and words for both."""
    kind: Probabilities = pick(rng, {"exact": 6, "absent": 3, "wrong": 1})
    claimed, mistake = mistaken(behavior, target, rng) if kind == "wrong" else (behavior, None)
    note = f"probabilities {kind}" + (f" ({mistake})" if mistake else "")
    seen = target.task.observe(logged.state)
    mu = claimed.distribution(seen).probability(logged.action)
    columns = {} if kind == "absent" else {"behavior_prob": mu.value.clip(1e-30)}
    has_ratios = kind != "absent" and (target.softness or not behavior.gaussian)
    if (isinstance(target.task.action_space, Discrete) or has_ratios) and rng.random() < 0.25:
        columns["target_prob"] = target.distribution(seen).probability(logged.action).value
        note += ", only target_prob"
    return columns, kind, note
