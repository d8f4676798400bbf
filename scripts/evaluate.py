"""Score a saved run on fresh probes, and write its plots."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from wislstd.studies.options import WorkerOptions


@dataclass(frozen=True, kw_only=True)
class Options(WorkerOptions):
    """Score a saved run against ground truth on fresh probes, and write its plots."""

    run: Positional[Path]
    """The --out folder of a run, or a saved agent."""
    env: str | None = None
    """The environment, if the run has none."""
    target: str | None = None
    """The target, if the run has none or it has moved."""
    probes: int | None = None
    """The number of probe states; by default, as many as a few seconds allow."""
    trust: bool = False
    """Let the run's environment and model files execute their code."""


def run(options: Options) -> None:
    from wislstd.reporting.summary import files
    from wislstd.studies.evaluate import evaluate, output_folder

    names = ("env", "target", "probes", "trust")
    arguments = {name: getattr(options, name) for name in names}
    print(result := evaluate(options.run, workers=options.workers(), **arguments))
    if result.truth is None:
        print("The run has no environment, and so no ground truth. Pass --env and --target for it.")
    print(files(output_folder(options.run), "result.json and the plots"))


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["evaluate", *sys.argv[1:]])
