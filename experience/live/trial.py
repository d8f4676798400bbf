"""A short seeded run of a model, to see whether this is the task that it was trained on."""

from dataclasses import replace

import numpy as np

from ...common.arrays import Array, FloatArray
from ...common.errors import WislstdError
from ...common.global_generators import preserved_global_generators
from ...policies import Policy
from ...policies.composite import Mixed, UniformPolicy
from ...policies.sb3.model import ModelPolicy
from ..transitions import Transitions
from .collection import collect
from .lockstep import action_mask
from .source import EnvSource

__all__ = ["trial_doubts", "trial_rows"]

TRIAL_STEPS = 1_000
LONGEST_EPISODES = 2_000
EPISODES = 8


def trial_rows(source: EnvSource, steps: int, *others: Policy) -> Array:
    """The observations that random legal actions lead to, taking turns with other policies."""
    with preserved_global_generators(), source.copies(1) as (env,):
        masked = action_mask(env, env.reset(seed=0)[1]) is not None
    parts = [UniformPolicy(source.observation_space, source.action_space, masked), *others]
    return _run(source, Mixed(parts, [1 / len(parts)] * len(parts)), steps).observation


def trial_doubts(source: EnvSource, model: ModelPolicy) -> list[str]:
    """Refuse a model whose normalisation is lost, and doubt one that earns far less than it did."""
    if (training := model.training) is None:
        return []
    if model.may_lack_normalization:
        rows = trial_rows(source, TRIAL_STEPS, model)
        if cause := model.lost_normalization(rows):
            raise WislstdError(cause)
    if not (training.has_returns and training.lengths.max() <= source.episode_steps):
        return []
    steps = min(source.episode_steps, int(2 * training.lengths.max()))
    if steps > LONGEST_EPISODES:
        return []
    greedy = replace(model, deterministic=True, epsilon=0.0)
    exploring = replace(model, deterministic=False, epsilon=training.epsilon)
    # Most models are cleared by one episode. Training's returns are those of an exploring policy.
    doubts = []
    for policy, count in ((greedy, 1), (greedy, EPISODES), (exploring, EPISODES)):
        returns, lengths = _episodes(source, policy, count * steps)
        if not (doubt := training.shortfall(returns, lengths)):
            return []
        doubts.append(doubt)
    return doubts[-1:]


def _run(source: EnvSource, policy: Policy, steps: int) -> Transitions:
    with preserved_global_generators():
        return collect(source, policy, [policy], steps, seed=0, round_number=2**31)[0]


def _episodes(source: EnvSource, policy: Policy, steps: int) -> tuple[FloatArray, Array]:
    """The returns and lengths of the episodes that were whole."""
    batch = _run(source, policy, steps)
    episode = np.append(0, batch.last[:-1].cumsum())
    returns, lengths = np.bincount(episode, batch.reward), np.bincount(episode)
    whole = batch.terminated[batch.last] | (lengths == source.episode_steps)
    return returns[whole].astype(np.float64), lengths[whole]
