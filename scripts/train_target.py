"""Train an SB3 policy to use as a target, and save it with its statistics and TensorBoard logs."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wislstd.studies.options import json_object


@dataclass(frozen=True, kw_only=True)
class Options:
    """Train an SB3 policy to use as a target."""

    env: str
    """A Gymnasium id, or module:Id."""
    out: Path
    """A new folder. Give it to other commands as --target."""
    algorithm: str = "ppo"
    """ppo, a2c, dqn, sac, td3, ddpg, or contrib's trpo, qrdqn, tqc, crossq, ars, maskableppo."""
    steps: int = 100_000
    """Environment steps to train for."""
    seed: int = 0
    """The same seed gives the same model."""
    normalize: bool = False
    """Train under VecNormalize, and save its statistics."""
    n_envs: int = 1
    """Copies of the environment to train on."""
    hyperparameters: str = "{}"
    """The algorithm's arguments as JSON, such as '{"learning_rate": 0.001}'."""
    env_kwargs: str = "{}"
    """The environment's arguments as JSON."""


def run(options: Options) -> None:
    from wislstd.studies.train_target import train_target

    objects = {
        name: json_object(name, getattr(options, name))
        for name in ("hyperparameters", "env_kwargs")
    }
    arguments: dict[str, Any] = vars(options) | objects
    print(f"Saved {train_target(**arguments)}")


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["train-target", *sys.argv[1:]])
