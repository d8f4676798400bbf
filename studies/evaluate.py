"""Scoring a saved run on fresh probes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agents.agent import load
from ..agents.monitor import pictures
from ..agents.problem import Problem
from ..common.errors import WislstdError
from ..common.parallel import Workers
from ..policies import fingerprint
from ..reporting import Result, save_figure
from .options import require_trust

FOLDER = "evaluation"


def evaluate(
    run: Path,
    *,
    env: str | None = None,
    target: str | None = None,
    probes: int | None = None,
    trust: bool = False,
    workers: Workers | None = None,
) -> Result:
    """Write result.json and the plots into the run's evaluation folder.

    `env` and `target` replace the saved ones. With no environment there is no truth.
    """
    agent = load(run, workers=workers)
    agent.warns = False  # The summary leads with it.
    origin: dict[str, Any] = agent.problem.origin
    if env is None:
        require_trust(origin["env"], trust)
    if env or origin["env"]:
        if not (target or origin["target"]):
            raise WislstdError(f"{run} does not record its target's file. Name it with --target.")
        names = ("stochastic", "vecnormalize", "exploration_rate", "behavior", "epsilon")
        problem = Problem.load(
            env or origin["env"],
            target or origin["target"],
            env_kwargs=origin["env_kwargs"] if env in (None, origin["env"]) else None,
            trust=trust,
            **{name: origin[name] for name in names},
        )
        if origin["target_fingerprint"] not in (None, fingerprint(problem.live()[1])):
            raise WislstdError(
                f"{problem.origin['target']} is not the target that {run} evaluated."
            )
        agent.problem = replace(problem, origin=origin)
        agent.evaluate(purpose="evaluate", n_probes=probes)
    elif target is not None:
        raise WislstdError(f"{run} does not record an environment. Name it with --env.")
    result, folder = agent.result(), output_folder(run)
    for name, figure in pictures(agent.learner, agent.truth).items():
        save_figure(folder / f"{name}.png", figure)
    result.write(folder / "result.json")
    return result


def output_folder(run: Path) -> Path:
    """Where the evaluation of a run, or of an agent's file, goes."""
    return (run.parent if run.is_file() else run) / FOLDER
