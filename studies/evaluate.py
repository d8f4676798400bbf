"""Scoring a saved run on fresh probes."""

from pathlib import Path
from typing import Any

from ..agents.agent import PolicyEvaluationAgent
from ..agents.monitor import pictures
from ..agents.saving import RESULT_FILE, Saved
from ..common.errors import WislstdError
from ..reporting import Result, save_figure
from .options import EvaluateOptions, json_object, require_trust

FOLDER = "evaluation"


def evaluate(options: EvaluateOptions) -> Result:
    """Write result.json and the plots into the run's evaluation folder.

    With no environment, saved or given, there is no truth.
    """
    run, saved = options.run, Saved.read(options.run)
    env, target = options.env or saved.origin["env"], options.target or saved.origin["target"]
    if options.env is None:
        require_trust(env, options.trust)
    if env and not target:
        raise WislstdError(f"{run} does not record its target's file. Name it with --target.")
    if options.target and not env:
        raise WislstdError(f"{run} does not record an environment. Name it with --env.")
    given: dict[str, Any] = {"trust": options.trust, "workers": options.workers()}
    if options.stochastic:
        given["stochastic"] = True
    if options.env_kwargs is not None:
        given["env_kwargs"] = json_object("env_kwargs", options.env_kwargs)
    agent = PolicyEvaluationAgent.restored(saved, env, env and target, **given)
    agent.warns = False  # The summary leads with it.
    # The result is about the behavior that gave the data, whichever one finds the probes.
    agent.problem.origin["behavior_description"] = saved.origin["behavior_description"]
    result = agent.evaluate(purpose="evaluate", n_probes=options.probes) if env else agent.result()
    for name, figure in pictures(agent.learner, agent.truth).items():
        save_figure(output_folder(run) / f"{name}.png", figure)
    result.write(output_folder(run) / RESULT_FILE)
    return result


def output_folder(run: Path) -> Path:
    """Where the evaluation of a run, or of an agent's file, goes."""
    return (run.parent if run.is_file() else run) / FOLDER
