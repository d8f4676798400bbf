"""Run the behavior and write its transitions as a log."""

import sys
from dataclasses import dataclass
from pathlib import Path

from wislstd.studies.options import LiveOptions, TargetOptions


@dataclass(frozen=True, kw_only=True)
class _Log:
    out: Path
    """A new file, ending in .npz, .parquet or .csv."""


@dataclass(frozen=True, kw_only=True)
class Options(LiveOptions, TargetOptions, _Log):
    """Run the behavior and write its transitions as a log."""

    seed: int = 0
    """With the same seed, train collects the same transitions."""


def run(options: Options) -> None:
    from tqdm import tqdm

    from wislstd.agents.problem import Problem
    from wislstd.experience import collect_rounds, round_sizes, write_log

    env, arguments = options.env_id(options.target), options.problem_options()
    problem = Problem.load(env, options.target, vecnormalize=options.vecnormalize, **arguments)
    source, target, behavior = problem.live()
    steps, workers = options.steps, options.workers()
    rounds = collect_rounds(source, behavior, [target], steps, options.seed, workers=workers)
    shown = tqdm(rounds, total=len([*round_sizes(steps)]), unit="round", disable=None)
    rows = write_log(options.out, (batch for (batch,) in shown), source.observation_space)
    print(f"Wrote {rows:,} transitions to {options.out}")


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["collect", *sys.argv[1:]])
