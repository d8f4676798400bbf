"""The options of whole jobs. They are the commands' options too, so this module stays light."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..common.errors import WislstdError
from ..common.parallel import Workers
from ..common.settings import Settings


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """Where the work runs. It never changes a result."""

    jobs: int = 1
    """Local processes; -1 for one on each core."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, whose workers are used instead."""

    def workers(self) -> Workers:
        return Workers(self.jobs, self.scheduler)


@dataclass(frozen=True, kw_only=True)
class LiveOptions(WorkerOptions):
    """The environment, and how the policies act in it."""

    env: str | None = None
    """A Gymnasium id, or module:Id. Without a log, it defaults to an RL Zoo target's own."""
    env_kwargs: str = "{}"
    """The environment's arguments, as JSON."""
    steps: int = 100_000
    """Steps for the behavior to take."""
    stochastic: bool = False
    """Evaluate the target's sampled actions instead of its most likely ones."""
    behavior: str | None = None
    """uniform, soft, soft:TEMPERATURE or another model. By default, the target itself."""
    epsilon: float | None = None
    """The share of uniform actions that is mixed into the behavior; 0.3 by default."""
    exploration_rate: float | None = None
    """The ε of a stochastic DQN target; by default, its last in training."""
    trust: bool = False
    """Let model files and saved runs execute their code. Only for files that you trust."""

    def env_id(self, target: str | None) -> str:
        """The environment that was named, or else the one that the target was trained on."""
        from ..policies import training_env_id

        if env := self.env or (target and training_env_id(target)):
            if not self.env:
                require_trust(env, self.trust)
            return env
        raise WislstdError("Name the environment with --env, or a log with --log.")

    def problem_options(self) -> dict[str, Any]:
        """The keyword arguments of `Problem.load`."""
        names = ("stochastic", "behavior", "epsilon", "exploration_rate", "trust")
        kwargs = json_object("env_kwargs", self.env_kwargs)
        return {"env_kwargs": kwargs, **{name: getattr(self, name) for name in names}}


@dataclass(frozen=True, kw_only=True)
class DataOptions(LiveOptions, Settings):
    """Where the transitions come from, and how they are fitted."""

    log: tuple[str, ...] = ()
    """Learn from these logs (.npz, Parquet, CSV or Minari) instead of running the behavior."""
    columns: tuple[str, ...] = ()
    """The log's names for our columns, such as reward=r behavior_log_prob=logp."""
    estimate_behavior: bool = False
    """Estimate behavior probabilities that were never logged. Discrete actions only."""
    truth: bool = True
    """Score the estimate against ground truth, where there is an environment."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps < 1:
            raise WislstdError(f"steps must be 1 or more, not {self.steps}.")
        if self.log and self.steps != LiveOptions.steps:
            raise WislstdError("--steps is for live runs. All of a log is learned.")
        if not self.log and (self.columns or self.estimate_behavior):
            raise WislstdError("--columns and --estimate-behavior need --log.")

    def settings(self) -> dict[str, Any]:
        """The fields of `Settings`."""
        return {field.name: getattr(self, field.name) for field in fields(Settings)}

    def column_map(self) -> dict[str, str]:
        """Our column names, with the log's."""
        if wrong := [pair for pair in self.columns if "=" not in pair]:
            raise WislstdError(f"--columns takes pairs such as reward=r, not {wrong[0]!r}.")
        return dict(pair.partition("=")[::2] for pair in self.columns)


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    """One target."""

    target: str | None = None
    """An SB3 .zip or an RL Zoo agent's folder. A log with target_prob needs none."""
    vecnormalize: str | None = None
    """The target's VecNormalize file, if it is not beside the model; none for no statistics."""


@dataclass(frozen=True, kw_only=True)
class TrainOptions(DataOptions, TargetOptions):
    """Learn a target's value function, live or from a log."""

    out: Path
    """A new folder for the dashboard, the saved agent and result.json."""
    resume: bool = False
    """Continue the stopped run in --out. Its other options need not be repeated."""


@dataclass(frozen=True, kw_only=True)
class CompareOptions(DataOptions):
    """Rank several targets on one log, or on one behavior's experience."""

    targets: tuple[str, ...]
    """Two or more SB3 .zip files or RL Zoo folders."""
    out: Path
    """A new folder for the table, the plot and a run for each target."""


def json_object(name: str, text: str) -> dict[str, Any]:
    """The value of an option that takes a JSON object."""
    try:
        return {**json.loads(text)}
    except (TypeError, ValueError) as error:
        raise WislstdError(f"--{name.replace('_', '-')} must be a JSON object: {error}") from error


def require_trust(saved_env: str | None, trust: bool) -> None:
    """Refuse an environment id from a file if making it would import a module."""
    if saved_env and ":" in saved_env and not trust:
        raise WislstdError(
            f"The saved environment {saved_env!r} imports a module. Name it with --env, or pass "
            "--trust."
        )
