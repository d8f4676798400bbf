"""What is asked of a sample, and the time limit that its episodes show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..common.arrays import Array, BoolArray
from .sample import Sample

FALSE_ALARM = 1e-6


class Objective(NamedTuple):
    """The expected sum of rewards, discounted by `gamma`, over at most `horizon` steps."""

    gamma: float
    horizon: int | None = None


class Limit(NamedTuple):
    """The step at which a sample's episodes all stop."""

    steps: int
    terminated: bool
    """Whether the data says so. Otherwise it says that they were cut off."""
    observed: bool
    """Whether the observation shows that the end has come."""

    @property
    def terminal(self) -> bool:
        """Whether the task ends there."""
        return self.terminated or self.observed


def find_limit(sample: Sample) -> Limit | None:
    """The length at which episodes plainly stop, if there is one.

    None is longer, and several are cut off there, or more terminate there than chance allows.
    """
    lengths = sample.step + 1 + ~np.isnan(sample.dropped_rewards)
    steps = int(lengths.max())
    at_limit = (lengths == steps) & sample.last & (sample.step >= 0)
    before = (lengths < steps) & (lengths >= steps / 2) & (sample.step >= 0)
    count = int(at_limit.sum())
    terminal = bool(sample.terminated[at_limit].sum() > 0.95 * count)
    # The longest episode ends somewhere, so it is no evidence.
    rate = ((sample.last & before).sum() + 1) / (before.sum() + 2)
    if count < 2 or (terminal and (count - 1) * np.log(rate) > np.log(FALSE_ALARM)):
        return None
    observed = terminal if steps == 1 else _shows(sample.observation, at_limit)
    return Limit(steps, terminal, observed)


def _shows(observations: Array, marked: BoolArray) -> bool:
    """Whether the marked rows share a few states, or values of a column, that no others have."""
    mixed = np.einsum("ij,j->i", observations, np.cos(np.arange(1, observations.shape[1] + 1)))
    for column in (*observations.T, mixed.round(9)):
        values = np.unique(column[marked])
        if len(values) <= max(marked.sum() / 5, 1) and not np.isin(column[~marked], values).any():
            return True
    return False


def stationary(sample: Sample, limit: Limit | None, gamma: float) -> Sample:
    """The rows under a discount with no horizon.

    A last step is a termination if the observation shows it, and otherwise only a cut.
    """
    terminated, reward = sample.terminated, sample.reward
    if limit is not None and limit.terminal:
        final = sample.last & (sample.step + ~np.isnan(sample.dropped_rewards) == limit.steps - 1)
        terminated = terminated | final if limit.observed else terminated & ~final
        reward = reward + gamma * np.nan_to_num(sample.dropped_rewards) * (final & limit.observed)
    return replace(
        sample, reward=reward, terminated=terminated, gamma_next=np.where(terminated, 0.0, gamma)
    )


def behavior_return(sample: Sample, horizon: int) -> float:
    """What the behavior earned within a horizon. An episode counts for as long as it is seen."""
    seen, dropped = sample.step >= 0, (sample.step >= 0) & ~np.isnan(sample.dropped_rewards)
    step = np.append(sample.step[seen], sample.step[dropped] + 1)
    rewards = np.append(sample.reward[seen], sample.dropped_rewards[dropped])
    counts = np.maximum(np.bincount(step), 1)
    ending = np.bincount(sample.step[seen], sample.terminated[seen], len(counts)) / counts
    alive = np.cumprod(np.append(1, 1 - ending[:-1]))
    return float((alive * np.bincount(step, rewards) / counts)[:horizon].sum())
