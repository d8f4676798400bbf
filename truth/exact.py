"""Exact values from a transition table, once sampled steps have borne the table out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve
from scipy.special import bdtr, bdtrc

from ..common.arrays import BoolArray, FloatArray
from ..common.errors import WislstdError
from ..common.seeds import generator
from ..experience import EnvSource
from ..policies import Policy, make_behavior, needs_masks, target_probability
from .episodes import Episode, behavior_actor, walk
from .rollouts import require_discount

__all__ = ["TransitionTable", "exact_values", "proved_table"]

PROOF_STEPS = 5_000
PROOF_EPSILONS = (0.1, 1.0)
"""The table is tried where the target goes, and everywhere else."""
IMPLAUSIBLE = 1e-9


class TransitionTable:
    """Gymnasium's `P[state][action]`, a list of (probability, next state, reward, terminated)."""

    def __init__(self, outcomes: Any, starts: FloatArray, n_actions: int) -> None:
        self.starts = starts
        self._chances: dict[tuple[Any, ...], float] = defaultdict(float)
        for state, action in np.ndindex(len(starts), n_actions):
            for chance, *outcome in outcomes[state][action]:
                self._chances[(state, action, *outcome)] += chance  # Outcomes repeat.

    def explains(self, episodes: Sequence[Episode]) -> bool:
        """Whether every start and outcome came about as often as the table says."""
        seen: Counter[tuple[Any, ...]] = Counter()
        for episode in episodes:
            states, actions = episode.rows[:, 0].tolist(), episode.actions.tolist()
            ends = [False] * (len(episode) - 1) + [episode.terminated]
            seen.update(zip(states[:-1], actions, states[1:], episode.rewards, ends, strict=True))
        tries = Counter(outcome[:2] for outcome in seen.elements())
        first = np.bincount([e.rows[0, 0] for e in episodes], minlength=len(self.starts))
        return (
            seen.keys() <= self._chances.keys()
            and _plausible(first, len(episodes), self.starts)
            and _plausible(
                [seen[outcome] for outcome in self._chances],
                [tries[outcome[:2]] for outcome in self._chances],
                list(self._chances.values()),
            )
        )

    def episode_return(self, target: Policy, horizon: int) -> float:
        """The expected sum of rewards over at most so many steps."""
        (moves, rewards, _), values = self._chain(target), np.zeros(len(self.starts))
        for _ in range(horizon):
            values = rewards + moves @ values
        return float(self.starts @ values)

    def values(self, target: Policy, gamma: float) -> FloatArray:
        """Solve v = r + γPv. At γ = 1, v is NaN where the target may never terminate."""
        (moves, rewards, endings), size = self._chain(target), len(self.starts)
        solvable = np.ones(size, bool)
        if gamma == 1:
            can_end = _leads_to(moves, endings > 0)
            solvable = ~_leads_to(moves, ~can_end)
        system = sparse.eye_array(size, format="csr") - gamma * moves
        values = np.full(size, np.nan)
        if solvable.any():
            values[solvable] = spsolve(system[solvable][:, solvable], rewards[solvable])
        return values

    def _chain(self, target: Policy) -> tuple[Any, Any, Any]:
        """The target's moves, mean rewards and chances of terminating."""
        size = len(self.starts)
        columns = map(np.array, zip(*self._chances, strict=True))
        state, action, following, reward, terminated = columns
        chance = np.array(list(self._chances.values()))
        chance *= target_probability(target, state[:, None], action)
        goes_on = (chance > 0) & (terminated == 0)  # Terminal states need not be absorbing.
        edges = (chance[goes_on], (state[goes_on], following[goes_on]))
        rewards, endings = (
            1.0 * np.bincount(state, chance * x, size) for x in (reward, terminated)
        )
        return sparse.csr_array(edges, shape=(size, size)), rewards, endings


def proved_table(source: EnvSource, target: Policy) -> TransitionTable | None:
    """The environment's table, if it has one that explains sampled steps."""
    states, actions = source.observation_space, source.action_space
    if not (isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete)):
        return None
    with source.copies(1) as (env,):
        # Wrappers forward neither attribute, which suits: they may change what the table says.
        outcomes, starts = getattr(env, "P", None), getattr(env, "initial_state_distrib", ())
    if outcomes is None or len(starts) != states.n or states.start or needs_masks(target):
        return None
    try:
        table = TransitionTable(outcomes, np.asarray(starts, np.float64), int(actions.n))
    except (LookupError, TypeError, ValueError):  # This P is something else.
        return None
    rng = generator(0, "truth/table")
    actors = [behavior_actor(make_behavior([target], epsilon=e), target) for e in PROOF_EPSILONS]
    episodes = [episode for actor in actors for episode in walk(source, actor, PROOF_STEPS, rng)]
    return table if table.explains(episodes) else None


def exact_values(source: EnvSource, target: Policy, gamma: float) -> FloatArray:
    """The target's value in each state of an environment that has a transition table.

    States that are terminal or never occupied get whatever their rows of the table imply. At
    γ = 1, states from which the target may never terminate get NaN.
    """
    require_discount(gamma)
    if (table := proved_table(source, target)) is None:
        raise WislstdError(
            f"{source.name} has no transition table that describes this target's steps. "
            "Use measure_truth."
        )
    return table.values(target, gamma)


def _plausible(counts: Any, tries: Any, chances: Any) -> bool:
    """Whether no count lies far out in either tail of its binomial distribution."""
    counts, chances = np.asarray(counts), np.minimum(chances, 1.0)
    tails = np.minimum(bdtr(counts, tries, chances), bdtrc(counts - 1, tries, chances))
    return not (tails < IMPLAUSIBLE).any()


def _leads_to(moves: Any, goals: BoolArray) -> BoolArray:
    """The states from which some path reaches one of the goals."""
    distances = dijkstra(
        sparse.csr_matrix(moves.T.tolil()), indices=np.flatnonzero(goals), min_only=True
    )
    return np.isfinite(distances)
