# mypy: disable-error-code="assignment"
"""A sweep's options: those of one run, some of them with several values, and their TOML form."""

import json
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import arg

from ..common.errors import WislstdError
from .options import Flag, OptionalPath, TrainOptions

__all__ = ["AUTO", "SweepOptions", "toml_arguments"]

AUTO = "auto"
TARGET = "target"
AXES = ("estimator", "features", "trace_decay", "ridge", "step_size", "behavior", "epsilon", "seed")
NOT_IN_FILES = ("config", "trust")


@dataclass(frozen=True, kw_only=True)
class SweepOptions(TrainOptions):
    """Try every combination of estimators, features, settings, behaviors and seeds."""

    estimator: tuple[str, ...] = ("wis-lstd",)
    """Any of wis-lstd, ois-lstd, td, gtd, etd, ois, wis, pdis, wdr, and auto: train's default."""
    features: tuple[str, ...] = (AUTO,)
    """Feature maps, as in train: tiles:tiles=10,tilings=8 fourier:order=7+network."""
    trace_decay: tuple[float, ...] = (0.0, 0.5, 0.75, 0.9)
    """Values of λ."""
    ridge: tuple[float, ...] = (0.01, 0.1, 1.0, 10.0, 100.0)
    """Values of the paper's ε, for wis-lstd and ois-lstd."""
    step_size: tuple[float, ...] = (0.003, 0.01, 0.03, 0.1, 0.3)
    """Step sizes, for td, gtd and etd."""
    correction: tuple[float, ...] = (1.0,)
    """For gtd: its second step size over its first."""
    behavior: tuple[str, ...] = (TARGET,)
    """Any of target, uniform, soft, soft:TEMPERATURE and other models."""
    epsilon: Annotated[tuple[float, ...], arg(help_behavior_hint="")] = ()
    """Shares of uniform actions to mix into each behavior; by default, as in train."""
    seed: tuple[int, ...] = (0,)
    """Each seed has its own experience."""
    curves: Annotated[Flag, arg(help="Solve only at the end, and skip the learning curves.")] = True
    config: OptionalPath = None
    """A TOML file of these options. The command line wins over it."""
    out: Path
    """A new folder for the tables, the plots and the dashboard."""
    resume: Flag = False
    """Continue the stopped sweep in --out. Its other options need not be repeated."""

    def __post_init__(self) -> None:
        for name in (*AXES, "correction"):
            values = getattr(self, name)
            values = tuple(dict.fromkeys(values if isinstance(values, list | tuple) else [values]))
            if not values and name != "epsilon":
                raise WislstdError(f"{name} needs at least one value.")
            object.__setattr__(self, name, values)
        for name in AXES:
            for value in getattr(self, name):
                self.single(**{name: value})
        if not all(0 < value < float("inf") for value in self.step_size + self.correction):
            raise WislstdError("Each step_size and correction must be above 0 and finite.")
        if self.log and (self.behavior != (TARGET,) or self.epsilon):
            raise WislstdError("A log has one behavior, its own. Leave out behavior and epsilon.")

    def single(self, **values: Any) -> TrainOptions:
        """The options of one run, with these values in place of the lists."""
        shared = {f.name: getattr(self, f.name) for f in fields(TrainOptions) if f.name not in AXES}
        return TrainOptions(**shared, **values)

    def behaviors(self) -> Iterator[TrainOptions]:
        """The options of one run for each behavior."""
        for name, epsilon in product(self.behavior, self.epsilon or [None]):
            yield self.single(behavior=None if name == TARGET else name, epsilon=epsilon)


def toml_arguments(path: Path) -> list[str]:
    """A TOML file as command-line arguments, so that one parser checks both."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise WislstdError(f"Cannot read {path}: {error}") from error
    defaults = {f.name: f.default for f in fields(SweepOptions) if f.name not in NOT_IN_FILES}
    arguments = []
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in defaults:
            raise WislstdError(f"{path} has the unknown key {key!r}. Use {', '.join(defaults)}.")
        flag = name.replace("_", "-")
        if isinstance(defaults[name], bool):
            if not isinstance(value, bool):
                raise WislstdError(f"{key} in {path} must be true or false, not {value!r}.")
            arguments += [f"--{'' if value else 'no-'}{flag}"] * (value != defaults[name])
            continue
        items = value if isinstance(value, list) else [value]
        texts = [json.dumps(one, default=str) if type(one) is dict else str(one) for one in items]
        if dashed := [text for text in texts if text.startswith("--")]:
            raise WislstdError(f"{key} in {path} cannot be {dashed[0]!r}.")
        arguments += [f"--{flag}", *texts]
    return arguments
