"""Turning the steps of a user's own loop into `Transitions`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from ...common.arrays import Array, BoolArray, FloatArray
from ...common.errors import WislstdError
from ...common.spaces import Space, to_rows, width
from ..transitions import Transitions
from .lockstep import row_dtype

__all__ = ["Recorder", "VectorRecorder"]

NUMBERS = ("reward", "terminated", "truncated", "behavior_prob", "target_prob")


class _Streams:
    """The steps of several environments, kept apart until they are taken."""

    def __init__(self, observation_space: Space, action_space: Space, count: int) -> None:
        self._observation_space, self._action_space = observation_space, action_space
        self._choices = None
        if isinstance(action_space, spaces.Discrete):
            self._choices = set(range(action_space.start, action_space.start + action_space.n))
        self._steps: list[dict[str, Array]] = []
        self._length = 0
        self._reached: Array = np.full((count, width(observation_space)), np.nan)
        self._ended: BoolArray = np.ones(count, bool)

    def __len__(self) -> int:
        return self._length

    def take(self) -> Transitions:
        """Hand over the rows added since the last call, episodes one after another.

        The batch stands alone: an open episode is flagged truncated at its last row, and its
        continuation comes in the next batch with `start` false.
        """
        if not self._length:
            raise WislstdError("No transitions have been added.")
        steps, self._steps, self._length = self._steps, [], 0
        table = {name: np.stack([step[name] for step in steps], 1) for name in steps[0]}
        real = table.pop("real")
        columns = {name: column[real] for name, column in table.items()}
        terminated, stream = columns["terminated"] != 0, np.nonzero(real)[0]
        cut = np.append(columns["start"][1:] | (stream[1:] != stream[:-1]), True)
        columns["terminated"] = terminated
        columns["truncated"] = (columns["truncated"] != 0) | (cut & ~terminated)
        for name in ("observation", "next_observation"):
            columns[name] = columns[name].astype(row_dtype(self._observation_space))
        if self._choices is not None:
            columns["action"] = columns["action"][:, 0].astype(np.int64)
        return Transitions(**columns)

    def _rows(self, observations: Any) -> FloatArray:
        return to_rows(self._observation_space, observations).astype(np.float64)

    def _add(
        self,
        rows: FloatArray,
        actions: Any,
        next_rows: FloatArray,
        numbers: list[Any],
        masks: Any,
        *,
        aliased: bool,
        resets_next_step: bool = False,
    ) -> None:
        """Add a row to each stream. `numbers` follows `NUMBERS`; a bad row changes nothing."""
        count = len(self._ended)
        step = {"observation": rows, "next_observation": next_rows}
        step["action"] = to_rows(self._action_space, actions).copy()
        try:
            for name, value in zip(NUMBERS, numbers, strict=True):
                if value is not None or name != "target_prob":
                    step[name] = np.array(value, np.float64).reshape(count)
        except (TypeError, ValueError) as error:
            raise WislstdError(f"{name} must be one number for each environment.") from error
        if any(len(column) != count for column in step.values()):
            raise WislstdError(f"Expected observations and actions of {count} environments.")
        if not np.isfinite(np.concatenate(list(step.values()), axis=None)).all():
            name = next(name for name, column in step.items() if not np.isfinite(column).all())
            raise WislstdError(f"{name} is NaN or infinite.")

        if self._choices is not None and not self._choices.issuperset(
            step["action"][:, 0].tolist()
        ):
            raise WislstdError(f"The action {actions} is not in {self._action_space}.")

        follows = (rows == self._reached).all(axis=1)
        ended = (step["terminated"] != 0) | (step["truncated"] != 0)
        real = np.ones(count, bool)
        if resets_next_step:  # The step after an episode's end only resets, unless the user did.
            real = ~(self._ended & follows & ~ended & (step["reward"] == 0))
        if aliased and (~follows & ~self._ended).any():
            raise WislstdError(
                "The environment overwrote the observation in place. Copy it before stepping."
            )
        if (real & ((step["behavior_prob"] <= 0) | (step.get("target_prob", 0) < 0))).any():
            raise WislstdError("behavior_prob must be above 0, and target_prob 0 or more.")
        step |= {"real": real, "start": self._ended | ~follows}
        if masks is not None:
            step["action_mask"] = np.array(masks, bool).reshape(count, -1)
        if self._steps and step.keys() != self._steps[0].keys():
            raise WislstdError("Give target_prob and action_mask at every step, or at none.")
        self._steps.append(step)
        self._length += int(np.count_nonzero(real))
        self._reached, self._ended = np.where(real[:, None], next_rows, np.nan), ended | ~real


class Recorder(_Streams):
    """Records one environment. A jump between two steps, as after a reset, is a truncation."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        super().__init__(observation_space, action_space, 1)

    def add(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: Any,
        truncated: Any,
        behavior_prob: Any,
        target_prob: Any = None,
        action_mask: Any = None,
    ) -> None:
        """Copy one transition."""
        self._add(
            self._rows([observation]),
            [action],
            self._rows([next_observation]),
            [reward, terminated, truncated, behavior_prob, target_prob],
            action_mask,
            aliased=_same_buffer(observation, next_observation),
        )


class VectorRecorder(_Streams):
    """Records a Gymnasium vector environment, in any autoreset mode.

    A reset by hand is seen as a jump in the observations. In NEXT_STEP mode, one that repeats an
    episode's last observation is taken for the automatic reset, so use DISABLED to reset by hand.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv):
            raise WislstdError(
                f"Expected a Gymnasium vector environment, not {type(envs).__name__}."
            )
        super().__init__(envs.single_observation_space, envs.single_action_space, envs.num_envs)
        # The metadata can be shared with other vector environments, so the attribute comes first.
        declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))

    def add(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: Any,
        truncated: Any,
        behavior_prob: Any,
        target_prob: Any = None,
        action_mask: Any = None,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        """Copy one step of every environment. Pass every step, with the `info` that it gave."""
        next_rows = self._rows(next_observation)
        ended = np.flatnonzero(np.logical_or(terminated, truncated))
        if self._mode is AutoresetMode.SAME_STEP and len(ended):
            if info is None or "final_obs" not in info:
                raise WislstdError("With SAME_STEP autoreset, pass info: it holds final_obs.")
            next_rows[ended] = self._rows([info["final_obs"][index] for index in ended])
        self._add(
            self._rows(observation),
            action,
            next_rows,
            [reward, terminated, truncated, behavior_prob, target_prob],
            action_mask,
            aliased=_same_buffer(observation, next_observation),
            resets_next_step=self._mode is AutoresetMode.NEXT_STEP,
        )


def _same_buffer(observation: Any, next_observation: Any) -> bool:
    return observation is next_observation and isinstance(observation, np.ndarray | dict)
