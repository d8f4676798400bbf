"""Turning the steps of a user's own loop into `Transitions`."""

import logging
from collections.abc import KeysView, Mapping
from functools import cache
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from ...common.arrays import Array, BoolArray, FloatArray
from ...common.errors import WislstdError
from ...common.spaces import Space, to_rows, width
from ..boundaries.repair import CONTINUED, Boundaries, Note, drop_unknown
from ..tables import (
    CUT,
    DONE,
    FILE,
    FOLLOWS,
    OPENS,
    STEP,
    STREAM,
    UNKNOWN,
    Table,
    ends,
    join,
    public,
    take,
)
from ..transitions import Transitions
from .lockstep import row_dtype

__all__ = ["Recorder", "VectorRecorder"]

NUMBERS = ("reward", "terminated", "truncated", "behavior_prob", "target_prob")
LONGEST_HELD = 2_000
"""An open episode with this many rows is handed over with the finished ones."""

logger = logging.getLogger(__name__)


class _Streams:
    """The steps of several environments, kept apart until they are taken."""

    def __init__(
        self, observation_space: Space, action_space: Space, count: int, note: Note | None
    ) -> None:
        self._observation_space, self._action_space = observation_space, action_space
        self._choices = None
        if isinstance(action_space, spaces.Discrete):
            self._choices = set(range(action_space.start, action_space.start + action_space.n))
        self._steps: list[dict[str, Array]] = []
        self._held: list[Table] = []
        self._boundaries = Boundaries(cache(note or logger.warning), numbered=True)
        self._resets_by_hand = 0
        """How many more ends were followed by a jump than by the last observation."""
        self._names: KeysView[str] = {}.keys()
        self._length = 0
        self._reached: Array = np.full((count, width(observation_space)), np.nan)
        self._ended: BoolArray = np.ones(count, bool)
        self._fresh = np.ones(count, bool)

    def __len__(self) -> int:
        return self._length

    def take(self) -> Transitions:
        """Hand over the rows added since the last call, episodes one after another.

        The batch stands alone: an open episode is flagged truncated at its last row, and its
        continuation comes in the next batch with `start` false.
        """
        if not self._length:
            raise WislstdError("No transitions have been added.")
        table = self._gathered()
        return self._handed_over(table, np.ones(self._length, bool))

    def take_finished(self) -> Transitions | None:
        """As `take`, but open episodes stay until they have 2,000 rows. None if all stay."""
        if not self._length:
            return None
        table = self._gathered()
        episode = np.append(0, ends(table)[:-1].cumsum())
        followed = np.append(table[STREAM][1:] == table[STREAM][:-1], False)
        over = (~table[CUT] | followed)[ends(table)]
        if not (ready := (over | (np.bincount(episode) >= LONGEST_HELD))[episode]).any():
            return None
        return self._handed_over(table, ready) or None

    def _gathered(self) -> Table:
        """Every row that is held, by stream, with each open episode cut off at its last row."""
        if steps := self._steps:
            new = {name: np.stack([step[name] for step in steps]) for name in steps[0]}
            real = new.pop("real")
            new = take(new, real) | {STREAM: np.nonzero(real)[1]}
            self._held, self._steps = [join([*self._held, new])], []
        (held,) = self._held
        self._held = [table := take(held, np.argsort(held[STREAM], kind="stable"))]
        terminated, truncated = table["terminated"] != 0, table["truncated"] != 0
        cut = np.append(table["start"][1:] | (table[STREAM][1:] != table[STREAM][:-1]), True)
        cut &= ~(terminated | truncated)
        return {**table, "terminated": terminated, "truncated": truncated | cut, CUT: cut}

    def _handed_over(self, table: Table, ready: BoolArray) -> Transitions:
        self._held, self._length = [take(self._held[0], ~ready)], int(np.sum(~ready))
        table = take(table, ready)
        for name in ("observation", "next_observation"):
            table[name] = table[name].astype(row_dtype(self._observation_space))
        if self._choices is not None:
            table["action"] = table["action"][:, 0].astype(np.int64)
        never = np.zeros(len(table[CUT]), bool)
        table |= {DONE: never, UNKNOWN: never, FILE: never.astype(int)}
        table[STEP] = np.where(table.pop("start"), 0, CONTINUED)
        mended = self._boundaries.mend(table)
        columns = public(next(drop_unknown([mended]), mended))
        if not np.any(columns.get("shortened")):
            columns.pop("shortened", None), columns.pop("dropped_reward", None)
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
            real = ~(self._ended & follows & ~ended & (self._resets_by_hand <= 0))
        if aliased and (~follows & ~self._ended).any():
            raise WislstdError(
                "The environment overwrote the observation in place. Copy it before stepping."
            )
        if (real & ((step["behavior_prob"] <= 0) | (step.get("target_prob", 0) < 0))).any():
            raise WislstdError("behavior_prob must be above 0, and target_prob 0 or more.")
        step |= {"real": real, "start": self._ended | ~follows, OPENS: self._fresh}
        step[FOLLOWS] = self._ended & follows
        if masks is not None:
            step["action_mask"] = np.array(masks, bool).reshape(count, -1)
        if self._length and step.keys() != self._names:
            raise WislstdError("Give target_prob and action_mask at every step, or at none.")
        if not self._length:
            self._steps, self._held, self._names = [], [], step.keys()
        if resets_next_step:
            after_end = self._ended & ~np.isnan(self._reached[:, 0])
            self._resets_by_hand += int(np.sum(after_end & ~follows) - np.sum(after_end & follows))
        self._steps.append(step)
        self._fresh = np.zeros(count, bool)
        self._length += int(np.count_nonzero(real))
        self._reached, self._ended = np.where(real[:, None], next_rows, np.nan), ended | ~real


class Recorder(_Streams):
    """Records one environment. A jump between two steps, as after a reset, is a truncation."""

    def __init__(
        self, observation_space: Space, action_space: Space, note: Note | None = None
    ) -> None:
        super().__init__(observation_space, action_space, 1, note)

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
    episode's last observation is taken for the automatic reset, unless most were by hand so far.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any], note: Note | None = None) -> None:
        if not isinstance(envs, VectorEnv):
            raise WislstdError(
                f"Expected a Gymnasium vector environment, not {type(envs).__name__}."
            )
        super().__init__(
            envs.single_observation_space, envs.single_action_space, envs.num_envs, note
        )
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
