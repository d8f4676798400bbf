"""The options of whole jobs. They are the commands' options too, so this module stays light."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

from ..common.errors import WislstdError
from ..common.parallel import Workers
from ..common.settings import Settings


def _shown(metavar: str | None = None) -> Any:
    """How --help shows an option whose default goes without saying."""
    return arg(metavar=metavar, help_behavior_hint="")


Flag = Annotated[bool, _shown()]
OptionalPath = Annotated[str | None, _shown("PATH")]
OptionalFloat = Annotated[float | None, _shown()]

# --help lists the fields of a class's last base first.


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """Where the work runs. It never changes a result."""

    jobs: int = 1
    """Local workers; -1 for one on each core."""
    scheduler: Annotated[str | None, _shown("ADDRESS")] = None
    """A running Dask scheduler, whose workers are used instead."""

    def workers(self) -> Workers:
        return Workers(self.jobs, self.scheduler)


@dataclass(frozen=True, kw_only=True)
class _Acting:
    """To collect the data by running a behavior."""

    env: Annotated[str | None, _shown("ID")] = None
    """A Gymnasium id, or module:Id. Without a log, it defaults to an RL Zoo target's own."""
    steps: int = 100_000
    """Steps for the behavior to take."""
    stochastic: Flag = False
    """Evaluate the target's sampled actions instead of its most likely ones."""
    behavior: Annotated[str | None, _shown("NAME|PATH")] = None
    """uniform, soft, soft:TEMPERATURE or another model. By default, the target itself."""
    epsilon: OptionalFloat = None
    """The share of uniform actions that is mixed into the behavior; 0.3 by default."""


@dataclass(frozen=True, kw_only=True)
class _Logged:
    """To read the data from a log."""

    log: Annotated[tuple[str, ...], _shown("FILE ...")] = ()
    """Learn from these logs: a replay buffer, .npz, Parquet, CSV, JSON lines, HDF5 or Minari."""
    columns: Annotated[tuple[str, ...], _shown("OURS=THEIRS ...")] = ()
    """The log's names for our columns, such as reward=r behavior_log_prob=logp."""
    estimate_behavior: Flag = False
    """Disregard the log's behavior probabilities. Missing ones are always estimated."""


@dataclass(frozen=True, kw_only=True)
class _Loading:
    env_kwargs: Annotated[str, _shown("JSON")] = "{}"
    """The environment's arguments, such as '{"is_slippery": false}'. They add to a Zoo's."""
    exploration_rate: OptionalFloat = None
    """The ε of a stochastic DQN target; by default, its last in training."""
    trust: Flag = False
    """Let model files and saved runs execute their code. Only for files that you trust."""


@dataclass(frozen=True, kw_only=True)
class LiveOptions(WorkerOptions, _Loading, _Acting):
    """The environment, and how the policies act in it."""

    def env_id(self, target: str | None) -> str:
        """The environment that was named, or else the one that the target was trained on."""
        from ..policies import training_env_id

        if env := self.env or (target and training_env_id(target)):
            if not self.env:
                require_trust(env, self.trust)
            return env
        other = ", or a log with --log" if isinstance(self, _Logged) else ""
        raise WislstdError(f"Name the environment with --env{other}.")

    def problem_options(self) -> dict[str, Any]:
        """The keyword arguments of `Problem.load`."""
        names = ("stochastic", "behavior", "epsilon", "exploration_rate", "trust")
        kwargs = json_object("env_kwargs", self.env_kwargs)
        return {"env_kwargs": kwargs, **{name: getattr(self, name) for name in names}}


@dataclass(frozen=True, kw_only=True)
class _Other(WorkerOptions, _Loading):
    """Ground truth, loading and workers."""

    truth: Annotated[Flag, arg(help="Skip ground truth, which only scores the estimate.")] = True


@dataclass(frozen=True, kw_only=True)
class DataOptions(LiveOptions, _Other, Settings, _Logged, _Acting):
    """Where the transitions come from, and how they are fitted."""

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

    target: OptionalPath = None
    """An SB3 .zip or an RL Zoo agent's folder. A log with target_prob needs none."""
    vecnormalize: OptionalPath = None
    """The target's VecNormalize file, if it is not beside the model; none for no statistics."""


@dataclass(frozen=True, kw_only=True)
class _Run:
    out: Path
    """A new folder for the dashboard, the saved agent and result.json."""


@dataclass(frozen=True, kw_only=True)
class _Trained(TargetOptions, _Run):
    """What to evaluate, and where the results go."""

    resume: Flag = False
    """Continue the stopped run in --out. Its other options need not be repeated."""


@dataclass(frozen=True, kw_only=True)
class TrainOptions(DataOptions, _Trained):
    """Learn a target's value function, live or from a log."""


@dataclass(frozen=True, kw_only=True)
class _Compared:
    """What to compare, and where the results go."""

    targets: Annotated[tuple[str, ...], arg(metavar="PATH PATH ...")]
    """Two or more SB3 .zip files or RL Zoo folders."""
    out: Path
    """A new folder for the table, the plot and a run for each target."""
    baseline: OptionalPath = None
    """The policy in service. Each other target is called better, worse or "cannot tell"."""


@dataclass(frozen=True, kw_only=True)
class CompareOptions(DataOptions, _Compared):
    """Rank several targets on one log, or on one behavior's experience."""


@dataclass(frozen=True, kw_only=True)
class _Scored:
    run: Positional[Path]
    """The --out folder of a run, or a saved agent."""
    probes: Annotated[int | None, _shown()] = None
    """The number of probe states; by default, as many as a few seconds allow."""
    env: Annotated[str | None, _shown("ID")] = None
    """The environment, if the run has none."""
    env_kwargs: Annotated[str | None, _shown("JSON")] = None
    """Its arguments."""
    target: OptionalPath = None
    """The target, if the run has none or it has moved."""
    stochastic: Flag = False
    """For a run that had no target: the log's target_prob is that of its sampled actions."""
    trust: Flag = False
    """Let the run's environment and model files execute their code."""


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(WorkerOptions, _Scored):
    """Score a saved run against ground truth on fresh probes, and write its plots."""


_SHARED_GROUPS = {"live": _Acting, "log": _Logged, "estimate": Settings, "other": _Other}
HELP_GROUPS: dict[type, dict[str, type]] = {
    TrainOptions: {"main": _Trained, **_SHARED_GROUPS},
    CompareOptions: {"main": _Compared, **_SHARED_GROUPS},
}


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
