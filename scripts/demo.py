"""The main job, on a small policy that ships with the package."""

import itertools
import sys
from dataclasses import dataclass
from pathlib import Path

from wislstd.scripts import train

TARGET = Path(__file__).with_name("demo_target.zip")


@dataclass(frozen=True)
class Options:
    """Evaluate a small DQN policy on MountainCar-v0."""

    out: Path | None = None
    """A new folder; by default, the first free one of runs/demo, runs/demo-2 and so on."""
    steps: int = 100_000
    """Steps for the behavior to take."""


def run(options: Options) -> None:
    names = (Path("runs", "demo" + f"-{n}" * (n > 1)) for n in itertools.count(1))
    out = options.out or next(name for name in names if not name.exists())
    train.run(train.Options(env="MountainCar-v0", target=str(TARGET), steps=options.steps, out=out))


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["demo", *sys.argv[1:]])
