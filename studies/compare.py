"""Evaluating several targets on the same transitions."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from threading import Semaphore
from typing import Any

from ..agents.agent import PolicyEvaluationAgent
from ..agents.batches import log_batches
from ..agents.learner import Batch
from ..agents.problem import open_env
from ..common.archive import write_json
from ..common.errors import WislstdError
from ..common.parallel import ClusterError, Workers
from ..common.progress import shown
from ..experience import LogSource, collect_rounds
from ..fitting.model_prior import Models
from ..fitting.sample import SAMPLE_ROWS
from ..reporting import ranking, save_figure
from ..reporting.comparison import MEASURES, Comparison
from .ranking import ranked
from .run_folder import claimed
from .train import finish

Agents = dict[str, PolicyEvaluationAgent]


def compare(
    targets: Sequence[Any] | Mapping[str, Any],
    *,
    log: LogSource | None = None,
    env: Any = None,
    baseline: Any = None,
    steps: int = 100_000,
    columns: Mapping[str, Any] | None = None,
    estimate_behavior: bool = False,
    out: str | Path | None = None,
    truth: bool = True,
    **options: Any,
) -> Comparison:
    """Rank targets by episode return and by start value. One learned model serves them all.

    Args:
        targets: Anything that `PolicyEvaluationAgent` takes as a target, or the same by name.
        log: The behavior's transitions. Without one, a behavior takes `steps` steps in `env`.
        env: The environment. Beside a log, it gives the time limit and ground truth.
        baseline: The policy in service, or its name, for each other's gain over it.
        steps: The steps of a live comparison.
        columns: The log's names for our columns.
        estimate_behavior: Disregard any logged behavior probabilities, and estimate them.
        out: A new folder for comparison.json, comparison.png and a run for each target.
        truth: Whether to measure ground truth, where there is an environment.
        **options: As for `PolicyEvaluationAgent`.
    """
    named, baseline = _named(targets, baseline)
    if log is None and env is None:
        raise WislstdError("Give a log or an environment to compare the targets on.")
    folder, failures = None if out is None else Path(out), dict[str, str]()

    @contextmanager
    def apart(name: str) -> Iterator[None]:
        """One target's refusal stops no other, unless it is the last."""
        try:
            yield
        except ClusterError:
            raise
        except WislstdError as error:
            failures[name] = str(error)
            agents.pop(name, None)
            if len(failures) == len(named):
                raise WislstdError(next(iter(failures.values()))) from error

    with claimed(folder) if folder else nullcontext():
        behavior, epsilon = options.pop("behavior", None), options.pop("epsilon", None)
        if env is not None:
            env = open_env(env, options.pop("env_kwargs", None), next(iter(named.values())))
        agents: Agents = {}
        models = Models()
        for name, target in named.items():
            with apart(name):
                board = folder and folder / name
                agents[name] = agent = PolicyEvaluationAgent(
                    env, target, tensorboard_log=board, truth=truth, **options
                )
                agent.warns, agent.learner.models = False, models  # The table leads with reasons.
        _share_behavior(agents, behavior, epsilon, options.get("trust", False))
        if log is None:
            _collect(agents, steps)

        def read(agent: PolicyEvaluationAgent) -> Iterable[Batch]:
            given = columns, estimate_behavior, SAMPLE_ROWS, agent.settings.seed
            return () if log is None else log_batches(agent.problem, log, *given)

        for name, agent in [*agents.items()]:
            with apart(name):
                agent.begin()  # Here, since threads must not share the environment.
        with _fits(agents, read, options.get("workers") or Workers()) as fits:
            for name, wait in zip([*agents], fits, strict=True):
                with apart(name):
                    wait()
        results = {}
        for name, agent in [*agents.items()]:
            with apart(name):
                if folder:
                    results[name] = finish(agent, folder / name)
                else:
                    results[name] = agent.evaluate() if truth and env else agent.result()
    comparison = ranked(agents, results, baseline, failures)
    if folder:
        _write(comparison, folder)
    return comparison


def _share_behavior(agents: Agents, behavior: Any, epsilon: float | None, trust: bool) -> None:
    targets = [target for agent in agents.values() if (target := agent.problem.target)]
    for agent in agents.values():
        agent.problem = agent.problem.acting(targets, behavior, epsilon, trust)


def _collect(agents: Agents, steps: int) -> None:
    first = next(iter(agents.values()))
    source, _, behavior = first.problem.live()
    targets = [agent.problem.live()[1] for agent in agents.values()]
    rounds = collect_rounds(source, behavior, targets, steps, first.settings.seed, 0, first.workers)
    for batches in shown(rounds, "Collecting"):
        for agent, batch in zip(agents.values(), batches, strict=True):
            agent.add(batch)


def _fits(
    agents: Agents, read: Callable[[PolicyEvaluationAgent], Iterable[Batch]], workers: Workers
) -> AbstractContextManager[list[Callable[[], None]]]:
    """For each agent, a call that waits until it has read its rows and fitted them."""
    readers = Semaphore(workers.count)  # The first then reach the model while the others read.

    def fit(agent: PolicyEvaluationAgent) -> None:
        with readers:
            for batch in read(agent):
                agent.add(batch)
        with suppress(WislstdError):  # It comes again, in full, when the result is asked for.
            agent.learner.estimate()

    return workers.threads(fit, agents.values())


def _write(comparison: Comparison, folder: Path) -> None:
    measure = "episode_return" if comparison.episode_return else "start_value"
    readings = comparison.readings(measure)
    keys = "estimate", "interval", "reasons", "truth"
    estimates, intervals, reasons, truths = ([one[k] for one in readings.values()] for k in keys)
    reliable, known = [not why for why in reasons], None if None in truths else truths
    figure = ranking(MEASURES[measure], list(readings), estimates, intervals, reliable, known)
    save_figure(folder / "comparison.png", figure)
    write_json(folder / "comparison.json", asdict(comparison))


def _named(
    targets: Sequence[Any] | Mapping[str, Any], baseline: Any
) -> tuple[dict[str, Any], str | None]:
    """The targets by name, the baseline among them, and the baseline's name."""
    given = dict(targets) if isinstance(targets, Mapping) else {}
    listed = list(given.values() if given else targets)
    if isinstance(baseline, str) and baseline in given:
        baseline = given[baseline]
    keys = list(map(_identity, listed))
    if baseline is not None and _identity(baseline) not in keys:
        listed.append(baseline)
        keys.append(_identity(baseline))
    if isinstance(targets, str) or len(set(keys)) < max(len(keys), 2):
        raise WislstdError("Name two or more targets, each once.")
    names = [*map(str, given), "baseline"][: len(listed)] if given else _names(listed, keys)
    if len(set(names)) < len(names) or any(Path(n).name != n or not n.strip(".") for n in names):
        raise WislstdError(f"The targets' names must differ, and be fit for folders: {names}.")
    chosen = None if baseline is None else names[keys.index(_identity(baseline))]
    return dict(zip(names, listed, strict=True)), chosen


def _identity(target: Any) -> Path | int:
    return Path(target).resolve() if isinstance(target, str | os.PathLike) else id(target)


def _names(targets: Sequence[Any], keys: Sequence[Path | int]) -> list[str]:
    """The shortest tails of the paths that tell them apart, and the names of functions."""
    parts = [
        key.parts[1:] if isinstance(key, Path) else (getattr(one, "__name__", type(one).__name__),)
        for one, key in zip(targets, keys, strict=True)
    ]
    for depth in range(1, max(map(len, parts)) + 1):
        names = ["-".join(one[-depth:]).removesuffix(".zip") for one in parts]
        if len(set(names)) == len(names) and all(name.strip(".") for name in names):
            return names
    return [f"target-{position}" for position in range(1, len(parts) + 1)]
