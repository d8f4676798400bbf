"""One run: learn, checkpoint, and leave a dashboard, a saved agent and result.json."""

import time
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ..agents.agent import PolicyEvaluationAgent, load
from ..agents.saving import AGENT_FILE, RESULT_FILE
from ..common.errors import WislstdError
from ..reporting import Result
from ..reporting.dashboard import event_files
from .options import TrainOptions
from .run_folder import begun, is_begun, resumed

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.05
"""The most of a run's time that checkpoints may take."""


def train(options: TrainOptions) -> Result:
    """Run the job, or with `resume`, what is left of it."""
    out = options.out
    if options.resume and is_begun(out):
        options = resumed(options)
        if (out / RESULT_FILE).exists():
            return Result.read(out / RESULT_FILE)
    elif options.resume and not (options.target or options.log):
        raise WislstdError(f"{out} holds no run to resume.")
    with begun(options, progress=AGENT_FILE):
        for events in event_files(out):
            events.unlink()  # The checkpoint holds their points, and none from after it.
        make = partial(load, out) if (out / AGENT_FILE).exists() else PolicyEvaluationAgent
        agent = make(
            options.env if options.log else options.env_id(options.target),
            options.target,
            vecnormalize=options.vecnormalize,
            tensorboard_log=out,
            truth=options.truth,
            workers=options.workers(),
            **options.problem_options(),
            **options.settings(),
        )
        agent.warns = False  # The summary leads with it.
        _learn(agent, options)
        return finish(agent, out)


def finish(agent: PolicyEvaluationAgent, out: Path) -> Result:
    """Save the agent, and then the result, which marks the run as complete."""
    result = agent.result()
    agent.save(out)
    result.write(out / RESULT_FILE)
    return result


def _learn(agent: PolicyEvaluationAgent, options: TrainOptions) -> None:
    done, total = agent.num_timesteps, None if options.log else options.steps
    due: float | None = None
    with tqdm(initial=done, total=total, unit="step", unit_scale=True, disable=None) as bar:

        def progress(rows: int) -> None:
            nonlocal due
            bar.update(rows)
            began = time.monotonic()
            due = due or began + CHECKPOINT_SECONDS
            if began >= due:
                agent.checkpoint(options.out)
                now = time.monotonic()
                due = now + max(CHECKPOINT_SECONDS, (now - began) / CHECKPOINT_SHARE)

        if options.log:
            agent.learn_from_log(
                options.log,
                columns=options.column_map(),
                estimate_behavior=options.estimate_behavior,
                skip=done,
                progress=progress,
            )
        else:
            agent.learn(options.steps - done, progress)
