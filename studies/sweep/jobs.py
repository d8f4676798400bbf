"""Running a sweep: collect once for each behavior and seed, fit in groups, and save each group."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ...agents.batches import log_batches
from ...agents.learner import Batch
from ...agents.problem import Problem
from ...common.archive import read_archive, write_archive
from ...common.errors import WislstdError
from ...common.memory import require_memory
from ...common.parallel import Workers
from ...common.paths import location
from ...common.settings import Settings
from ...common.spaces import width
from ...experience import Transitions, collect_rounds, log_space
from ...fitting.ratios import with_ratios
from ...fitting.running import PILOT_ROWS, Variant
from ...fitting.sample import SAMPLE_ROWS
from ...fitting.target import Target
from ...truth import Truth
from ..options import TrainOptions
from ..run_folder import begun, is_begun, resumed
from ..sweep_options import AUTO, TARGET, SweepOptions
from .cells import Job, Score, failed, groups
from .files import write_files
from .results import Behavior, Series, SweepResult

__all__ = ["sweep"]

PARTS = "parts"
FORMAT_VERSION = 1
WINDOW_BYTES = 5e8
"""The experience that is collected ahead of fitting."""
WORKING_COPIES = 4
"""A job holds its rows as transitions, as steps, and as the states of a stretch."""


class _Run(NamedTuple):
    """One body of experience."""

    behavior: int
    seed: int


def sweep(options: SweepOptions) -> SweepResult:
    """Run the sweep, or with `resume`, what is left of it, and write its files."""
    if options.resume and is_begun(options.out):
        saved = resumed(options)  # A target that is an object cannot come from the folder.
        options = replace(saved, target=saved.target or options.target)
    grid = groups(options)
    with begun(options, progress=PARTS):
        job = _Sweep.prepare(options, grid)
        job.finish()
    result = job.result()
    write_files(result, options.out)
    if all(point.failure for series in result.series for point in series.finals):
        first = result.series[0].finals[0].failure
        raise WislstdError(f"Every cell in {options.out} failed. The first: {first}")
    return result


@dataclass(frozen=True)
class _Sweep:
    options: SweepOptions
    grid: list[list[Variant]]
    problems: list[Problem]
    behaviors: list[Behavior]
    log: Batch | None

    @classmethod
    def prepare(cls, options: SweepOptions, grid: list[list[Variant]]) -> "_Sweep":
        """Open every input before measuring any truth, so that a refusal comes at once."""
        env = options.env if options.log else options.env_id(options.target)
        singles = list(options.behaviors())
        problems = [
            Problem.load(env, one.target, vecnormalize=one.vecnormalize, **one.problem_options())
            for one in singles
        ]
        source = problems[0].source
        if source is not None and source.feature_map is not None and options.features != (AUTO,):
            raise WislstdError("The environment's wrapper gives the features. Do not set both.")
        log = _read(problems[0], options) if options.log else None
        if log is None:
            _require_room(options.steps * _row_bytes(problems[0]))

        def described(one: TrainOptions, problem: Problem) -> Behavior:
            truth: Truth | None = None
            if options.truth and source is not None:
                truth = problem.truth(options.gamma, options.seed[0], options.workers())
            name = "log" if options.log else location(one.behavior) or TARGET
            return Behavior(name, one.epsilon, truth)

        return cls(options, grid, problems, list(map(described, singles, problems)), log)

    def finish(self) -> None:
        """Fit and save every group that is not saved yet."""
        todo = [(run, number) for run in self._runs() for number in range(len(self.grid))]
        total, todo = len(todo), [part for part in todo if self._load(*part) is None]
        runs = list(dict.fromkeys(run for run, _ in todo))
        size = len(runs)
        if self.log is None:
            size = int(WINDOW_BYTES / (self.options.steps * _row_bytes(self.problems[0])))
        with tqdm(initial=total - len(todo), total=total, unit="group", disable=None) as bar:
            for first in range(0, len(runs), size := max(size, 1)):
                for _ in self._fit(runs[first : first + size], todo):
                    bar.update()

    def result(self) -> SweepResult:
        """What the saved groups hold."""
        series, doubts = [], []
        for index, behavior in enumerate(self.behaviors):
            for number, group in enumerate(self.grid):
                curves: list[dict[int, list[Score]]] = [{} for _ in group]
                for seed in self.options.seed:
                    points, found = self._load(_Run(index, seed), number) or ([], [])
                    doubts += found
                    for by_seed, curve in zip(curves, points, strict=True):
                        by_seed[seed] = curve
                series += [Series(behavior, *pair) for pair in zip(group, curves, strict=True)]
        return SweepResult(series, doubts[:1])

    def _runs(self) -> list[_Run]:
        return [_Run(i, seed) for i in range(len(self.problems)) for seed in self.options.seed]

    def _fit(self, runs: list[_Run], todo: list[tuple[_Run, int]]) -> Iterator[None]:
        """Yield after saving each group of these runs."""
        data = dict(zip(runs, self._experience(runs), strict=True))
        parts, jobs = [], []
        for run, number in (part for part in todo if part[0] in data):
            if isinstance(rows := data[run], Batch):
                parts.append((run, number))
                jobs.append(self._job(run, number, rows))
            else:
                self._save(run, number, [[rows]] * len(self.grid[number]), [])
                yield
        for outcome, part in zip(self.options.workers().map(Job.run, jobs), parts, strict=True):
            self._save(*part, *outcome)
            yield

    def _experience(self, runs: list[_Run]) -> Iterable[Batch | Score]:
        if self.log is not None:
            return [self.log] * len(runs)
        live = [problem.live() for problem in self.problems]
        workers, steps = live[0][0].usable(self.options.workers()), self.options.steps
        # A lone run spreads its rounds over the workers instead.
        outer, inner = (Workers(), workers) if len(runs) == 1 else (workers, None)

        def collect(run: _Run) -> Batch | Score:
            source, target, behavior = live[run.behavior]
            try:
                rounds = collect_rounds(source, behavior, [target], steps, run.seed, workers=inner)
                return _joined(list(with_ratios((batch for (batch,) in rounds), lambda: target)))
            except Exception as error:  # Recorded, so that the other runs are not lost.
                return failed(error, steps)

        return outer.map(collect, runs)

    def _job(self, run: _Run, number: int, data: Batch) -> Job:
        options, problem = self.options, self.problems[run.behavior]
        target = (
            Target.of(problem.target) if problem.target else Target(space=log_space(options.log))
        )
        return Job(
            group=self.grid[number],
            data=data,
            settings=Settings(
                gamma=options.gamma,
                horizon=options.horizon,
                emphasis=options.emphasis,
                curve_every=options.curve_every,
                seed=run.seed,
            ),
            target=target,
            pilot_rows=SAMPLE_ROWS if options.log else PILOT_ROWS,
            wrapper_features=None if problem.source is None else problem.source.feature_map,
            truth=self.behaviors[run.behavior].truth,
            curves=options.curves,
        )

    def _path(self, run: _Run, number: int) -> Path:
        return self.options.out / PARTS / f"behavior{run.behavior}-seed{run.seed}-{number}.npz"

    def _save(self, run: _Run, number: int, curves: list[list[Score]], doubts: list[str]) -> None:
        target = self.problems[0].origin["target_fingerprint"]
        content = {"target": target, "curves": curves, "doubts": doubts}
        write_archive(self._path(run, number), "sweep part", FORMAT_VERSION, content)

    def _load(self, run: _Run, number: int) -> tuple[list[list[Score]], list[str]] | None:
        if not (path := self._path(run, number)).exists():
            return None
        saved = read_archive(path, "sweep part", FORMAT_VERSION)
        if saved["target"] != self.problems[0].origin["target_fingerprint"]:
            raise WislstdError(f"The target has changed since {self.options.out} was begun.")
        return [[Score(*point) for point in curve] for curve in saved["curves"]], saved["doubts"]


def _read(problem: Problem, options: SweepOptions) -> Batch:
    batches, held = [], 0
    given = options.log, options.column_map(), options.estimate_behavior
    for batch in log_batches(problem, *given, SAMPLE_ROWS, options.seed[0]):
        batch.transitions.rho  # noqa: B018 (Refuses a log without target probabilities.)
        _require_room(held := held + sum(c.nbytes for c in batch.transitions.columns().values()))
        batches.append(batch)
    return _joined(batches)


def _joined(batches: Sequence[tuple[Any, ...]]) -> Batch:
    return Batch(Transitions.join([one[0] for one in batches]), max(one[1] for one in batches))


def _row_bytes(problem: Problem) -> int:
    source = problem.live()[0]
    return 8 * (2 * width(source.observation_space) + width(source.action_space) + 4)


def _require_room(data_bytes: int) -> None:
    advice = "Sweep on fewer rows, then use train, which streams."
    require_memory(WORKING_COPIES * data_bytes, "One seed's experience", advice)
