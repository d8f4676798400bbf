"""Acting and recording for a user who steps the environment, single or vector, themselves."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from ..common.errors import WislstdError
from ..common.seeds import generator
from ..common.spaces import from_rows, to_rows
from ..experience import Recorder, Transitions, VectorRecorder
from ..policies import Choice, act
from .problem import Problem


class Loop:
    """Holds the steps of the user's loop until the agent takes them."""

    def __init__(self, problem: Problem, env: Any, seed: int) -> None:
        if problem.target is None:
            raise WislstdError("Stepping by hand needs a target.")
        self._problem, self._target, self._rng = problem, problem.target, generator(seed, "loop")
        self._vector = isinstance(env, VectorEnv)
        spaces = self._target.observation_space, self._target.action_space
        self.recorder = VectorRecorder(env) if self._vector else Recorder(*spaces)
        self._choice: Choice | None = None

    def act(self, observation: Any, action_mask: Any) -> Any:
        """The behavior's action, whose probabilities the next `observe` uses."""
        _, target, behavior = self._problem.live()
        rows = to_rows(target.observation_space, self._batch(observation))
        masks = None if action_mask is None else np.array(self._batch(action_mask), bool)
        self._choice = act(behavior, [target], rows, self._rng, masks)
        actions = from_rows(target.action_space, self._choice.action.reshape(len(rows), -1).copy())
        return actions if self._vector else actions[0]

    def observe(
        self, step: tuple[Any, ...], behavior_prob: Any, action_mask: Any, info: Any
    ) -> None:
        """`step` is observation, action, reward, next_observation, terminated and truncated."""
        target_prob = None
        if behavior_prob is None:
            choice, taken = self._choice, np.ravel(step[1])
            if choice is None or not np.array_equal(
                choice.action.ravel().astype(taken.dtype), taken
            ):
                raise WislstdError("This action did not come from act, so give its behavior_prob.")
            behavior_prob, target_prob = choice.behavior_prob, choice.target_probs[0]
        arguments = (*step, behavior_prob, target_prob, action_mask, *[info] * self._vector)
        self.recorder.add(*arguments)
        self._choice = None

    def take(self) -> Transitions:
        """The steps observed since the last call."""
        batch = self.recorder.take()
        return self._problem.with_target_prob(batch) if batch.target_prob is None else batch

    def _batch(self, value: Any) -> Any:
        return value if self._vector else [value]
