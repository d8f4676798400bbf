"""Acting and recording for a user who steps the environment, single or vector, themselves."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from ..common.errors import WislstdError
from ..common.spaces import to_rows
from ..experience import Recorder, Transitions, VectorRecorder
from ..experience.live.lockstep import env_actions
from ..policies import Choice, act
from ..policies.sb3.model import ModelPolicy
from .problem import Problem


class Loop:
    """Holds the steps of the user's loop until the agent takes them."""

    def __init__(self, problem: Problem, env: Any, rng: np.random.Generator) -> None:
        if problem.target is None:
            raise WislstdError("Stepping by hand needs a target.")
        self._problem, self._target, self._rng = problem, problem.target, rng
        self._vector = isinstance(env, VectorEnv)
        spaces = self._target.observation_space, self._target.action_space
        note = problem.note
        self.recorder = VectorRecorder(env, note) if self._vector else Recorder(*spaces, note)
        self._acted: tuple[Choice, Any, Any] | None = None
        """The latest choice, with the action and the mask as the user has them."""
        self._foreign = False
        """Whether some action did not come from `act`, so that its target_prob is still due."""

    def act(self, observation: Any, action_mask: Any) -> Any:
        """The behavior's action, whose probabilities the next `observe` uses."""
        _, target, behavior = self._problem.live()
        rows = to_rows(target.observation_space, self._batch(observation))
        masks = None if action_mask is None else np.array(self._batch(action_mask), bool)
        choice = act(behavior, [target], rows, self._rng, masks)
        space = target.action_space
        dtype = None if isinstance(target, ModelPolicy) else space.dtype  # SB3 keeps fractions.
        actions = np.array(env_actions(space, choice.action), dtype)
        self._acted = choice, actions, masks
        return actions.copy() if self._vector else actions.copy()[0]

    def observe(
        self, step: tuple[Any, ...], behavior_prob: Any, action_mask: Any, info: Any
    ) -> None:
        """`step` is observation, action, reward, next_observation, terminated and truncated."""
        target_prob: Any
        if behavior_prob is not None:
            target_prob, self._foreign = np.zeros(np.size(step[2])), True
        elif self._acted is not None and np.array_equal(self._acted[1].ravel(), np.ravel(step[1])):
            choice, _, masks = self._acted
            behavior_prob, target_prob = choice.behavior_prob, choice.target_probs[0]
            action_mask = masks if action_mask is None else action_mask
        else:
            raise WislstdError("This action did not come from act, so give its behavior_prob.")
        if self._problem.horizon is not None:
            step = (*step[:4], np.logical_or(*step[4:]), step[5])
        arguments = (*step, behavior_prob, target_prob, action_mask, *[info] * self._vector)
        self.recorder.add(*arguments)
        self._acted = None

    def take(self, finished_only: bool = False) -> Transitions | None:
        """The steps observed since the last call, or None if there are none.

        Args:
            finished_only: Leave an open episode for later, unless it has 2,000 rows or more.
        """
        recorder, foreign = self.recorder, self._foreign
        batch = recorder.take_finished() if finished_only or not len(recorder) else recorder.take()
        self._foreign = foreign and len(recorder) > 0
        if not batch:
            return None
        return self._problem.with_target_prob(batch) if foreign else batch

    def _batch(self, value: Any) -> Any:
        return value if self._vector else [value]
