"""Ranking several targets on the same transitions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..agents.agent import PolicyEvaluationAgent
from ..agents.problem import ABOUT_LOG, open_env
from ..assessment.verdict import Z95, standard_error
from ..common.archive import write_json
from ..common.errors import WislstdError
from ..experience import Transitions, collect_rounds
from ..policies.compatibility import require_same_actions, require_same_observations
from ..reporting import Result, number, printable, ranking, save_figure, table
from .options import CompareOptions
from .run_folder import claimed
from .train import finish


@dataclass(frozen=True)
class Difference:
    """The start value of `higher` minus that of `lower`."""

    higher: str
    lower: str
    difference: float
    interval: tuple[float, float]
    separated: bool
    """Whether the interval leaves out 0."""


@dataclass(frozen=True, repr=False)
class Comparison:
    """The results by name, best first. The last two fields need ground truth."""

    results: dict[str, Result]
    differences: list[Difference]
    rank_correlation: float | None
    regret: float | None
    """The best true value minus that of the top choice."""

    def __repr__(self) -> str:
        rows = [
            [rank, name, one.start_value, " to ".join(map(number, one.interval)), one.verdict]
            + ([one.truth["start_value"]] if one.truth else [])
            for rank, (name, one) in enumerate(self.results.items(), 1)
        ]
        header = ["rank", "target", "start value", "95% interval", "verdict", "truth"]
        lines = [f"UNRELIABLE {n}: {why}" for n, one in self.results.items() for why in one.reasons]
        neighbors = set(itertools.pairwise(self.results))
        notes = [
            _sentence(pair) for pair in self.differences if (pair.higher, pair.lower) in neighbors
        ]
        if self.regret is not None:
            correlation, regret = number(self.rank_correlation), number(self.regret)
            notes.append(f"Rank correlation with the truth {correlation}; regret {regret}.")
        ranked = table(header[: len(rows[0])], rows)
        return "\n".join([*map(printable, lines), ranked, "", *map(printable, notes)])


def compare(options: CompareOptions) -> Comparison:
    """Write comparison.json, comparison.png and a run for each target into `options.out`."""
    out, total = options.out, None if options.log else options.steps
    with claimed(out):
        agents = dict(zip(_names(options.targets), _agents(options), strict=True))
        with tqdm(total=total, unit="step", unit_scale=True, disable=None) as bar:
            for batches in _shared_batches(list(agents.values()), options):
                for agent, batch in zip(agents.values(), batches, strict=True):
                    agent.add(batch)
                bar.update(len(batches[0]))
        unranked = {}
        for name, agent in agents.items():
            try:
                unranked[name] = finish(agent, out / name)
            except WislstdError as error:
                raise WislstdError(f"{name} cannot be evaluated. {error}") from error
    results = dict(sorted(unranked.items(), key=lambda item: -item[1].start_value))
    pairs = itertools.combinations(results, 2)
    differences = [_difference(high, low, agents, results) for high, low in pairs]

    estimates = [result.start_value for result in results.values()]
    truths = [result.truth["start_value"] for result in results.values() if result.truth]
    comparison = Comparison(
        results,
        differences,
        _rank_correlation(estimates, truths) if truths else None,
        max(truths) - truths[0] if truths else None,
    )
    intervals = [result.interval for result in results.values()]
    reliable = [not result.reasons for result in results.values()]
    figure = ranking(list(results), estimates, intervals, reliable, truths or None)
    save_figure(out / "comparison.png", figure)
    write_json(out / "comparison.json", asdict(comparison))
    return comparison


def _agents(options: CompareOptions) -> list[PolicyEvaluationAgent]:
    """One agent for each target, sharing the environment and the behavior."""
    arguments = options.problem_options()
    behavior, epsilon = arguments.pop("behavior"), arguments.pop("epsilon")
    env = options.env if options.log else options.env_id(options.targets[0])
    source = None if env is None else open_env(env, arguments["env_kwargs"], options.targets[0])
    agents = [
        PolicyEvaluationAgent(
            source,
            target,
            tensorboard_log=options.out / name,
            truth=options.truth,
            workers=options.workers(),
            **arguments,
            **options.settings(),
        )
        for name, target in zip(_names(options.targets), options.targets, strict=True)
    ]
    targets = [target for agent in agents if (target := agent.problem.target)]
    for target in targets[1:]:
        require_same_observations(target.observation_space, targets[0].observation_space)
        require_same_actions(target.action_space, targets[0].action_space)
    for agent in agents:
        agent.problem = agent.problem.acting(targets, behavior, epsilon, options.trust)
        agent.warns = False  # The table leads with it.
    return agents


def _shared_batches(
    agents: list[PolicyEvaluationAgent], options: CompareOptions
) -> Iterator[Sequence[Transitions]]:
    """The same rows for every agent, collected or read once, with each one's target_prob."""
    problems = [agent.problem for agent in agents]
    if not options.log:
        source, _, behavior = problems[0].live()
        targets = [problem.live()[1] for problem in problems]
        steps, seed = options.steps, options.seed
        yield from collect_rounds(source, behavior, targets, steps, seed, 0, options.workers())
        return
    batches = problems[0].read(options.log, options.column_map(), options.estimate_behavior)
    copies = zip(problems, itertools.tee(batches, len(problems)), strict=True)
    streams = [problem.prepared(copy, options.estimate_behavior) for problem, copy in copies]
    yield from zip(*streams, strict=True)
    for problem in problems:
        problem.origin.update({name: problems[0].origin[name] for name in ABOUT_LOG})


def _names(targets: Sequence[str]) -> list[str]:
    """The shortest tails of the paths that tell them apart, as folder names."""
    paths = [Path(target).resolve() for target in targets]
    if len(set(paths)) < max(len(paths), 2):
        raise WislstdError("Name two or more targets, each once.")
    for depth in range(1, max(len(path.parts) for path in paths)):
        names = ["-".join(path.parts[1:][-depth:]).removesuffix(".zip") for path in paths]
        if len(set(names)) == len(names) and all(name.strip(".") for name in names):
            return names
    return [f"target-{position}" for position in range(1, len(paths) + 1)]


def _difference(
    higher: str, lower: str, agents: dict[str, PolicyEvaluationAgent], results: dict[str, Result]
) -> Difference:
    """Both see the same start states, so that part of their errors is taken in pairs."""
    one, other = results[higher], results[lower]
    gap = one.start_value - other.start_value
    if one.reasons or other.reasons:
        ends = one.interval[0] - other.interval[1], one.interval[1] - other.interval[0]
        return Difference(higher, lower, gap, ends, separated=ends[0] > 0)
    learners = agents[higher].learner, agents[lower].learner
    paired = np.subtract(*(one.function()(one.statistics.start_states) for one in learners))
    margins = [result.diagnostics["fit_margin"] for result in (one, other)]
    margin = math.hypot(Z95 * standard_error(paired), *margins)
    return Difference(higher, lower, gap, (gap - margin, gap + margin), separated=gap > margin)


def _rank_correlation(estimates: list[float], truths: list[Any]) -> float | None:
    """Spearman's, which is undefined if either side is all ties."""
    from scipy.stats import spearmanr

    varied = np.ptp(estimates) and np.ptp(truths)
    return float(spearmanr(estimates, truths).statistic) if varied else None


def _sentence(pair: Difference) -> str:
    gap = f"{number(pair.difference)} (95% interval {' to '.join(map(number, pair.interval))})"
    if pair.separated:
        return f"{pair.higher} beats {pair.lower} by {gap}."
    return f"The data cannot separate {pair.higher} from {pair.lower}: they differ by {gap}."
