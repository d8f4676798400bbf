"""Turning snapshots and results into TensorBoard's curves and pictures."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..common.errors import WislstdError
from ..fitting.running import MAIN, Outcome
from ..fitting.sample import thinned
from ..reporting import Dashboard, Result, estimate_against_truth, imagined_states, value_surface
from ..reporting.dashboard import event_files
from ..truth import Truth
from .learner import Learner, Snapshot
from .scoring import scores

PLOTTED_STATES, CURVE_STARTS = 10_000, 2_000
HYPERPARAMETERS = (
    *("env", "target", "stochastic", "behavior", "epsilon", "steps", "gamma", "seed"),
    *("features", "trace_decay", "ridge", "emphasis"),
)
ALARM = "UNRELIABLE/reasons"
"""Its capitals put it first among TensorBoard's cards."""
FINAL, TRUTH = "final-fit", "truth"
"""Runs of their own, since a card overlays runs and not tags."""


class CurvePoint(NamedTuple):
    run: str
    tag: str
    step: int
    value: float


class Monitor:
    """The running WIS-LSTD's run is the folder itself, and each other run is a folder inside it.

    Attributes:
        history: Every point so far. Those of a loaded agent are written anew.
    """

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self.history: list[CurvePoint] = []
        self._boards: dict[str, Dashboard] = {}
        self._latest: dict[tuple[str, str], int] = {}
        self._clock: tuple[float, int] | None = None
        self._concluded: tuple[int, bool] | None = None
        self._require_unused()

    def start(self, rows: int) -> None:
        """Take the folder, if this is the first time, and measure throughput from now."""
        if self.folder is not None and not self._boards:
            self._require_unused()
            restored, self.history = self.history, []
            self._board(MAIN)
            for run, tag, step, value in restored:
                self._record(run, step, {tag: value})
        self._clock = time.perf_counter(), rows

    def show(self, learner: Learner, snapshots: Iterable[Snapshot], truth: Truth | None) -> None:
        """Record the running estimators' points, and the data so far."""
        if self.folder is None:
            return
        data, now = learner.statistics, time.perf_counter()
        for rows, outcomes in snapshots:
            self._score(rows, outcomes, thinned(data.start_states, CURVE_STARTS), truth)
        points = {
            "data/effective_sample_size": data.effective_steps(),
            "data/mean_ratio": data.mean_ratio()[0],
            "data/largest_ratio": data.largest_ratio,
            "data/episodes": data.episodes,
        }
        if self._clock is not None:
            points["time/steps_per_second"] = (data.rows - self._clock[1]) / (now - self._clock[0])
        self._clock = now, data.rows
        self._record(MAIN, data.rows, points)
        self._flush()

    def conclude(self, learner: Learner, result: Result, truth: Truth | None) -> None:
        """Record the last points, the final fit, the verdict, settings and pictures, once."""
        if self.folder is None or (learner.rows, truth is not None) == self._concluded:
            return
        rows, board, running = learner.rows, self._board(MAIN), learner.running
        self._concluded = rows, truth is not None
        (last,) = running.outcomes(running.variants[:1]).values()
        self._score(
            rows, {MAIN: last, **learner.baselines()}, learner.statistics.start_states, truth
        )
        if not learner.plain:
            self._record(FINAL, rows, _points(result.start_value, result.value_error, truth))
        if (earned := result.episode_return) is not None:
            names = "estimate", "low", "high", "reliable", "truth"
            known = earned["truth"] and earned["truth"]["mean"]
            values = earned["estimate"], *earned["interval"], not earned["reasons"], known
            self._record(
                MAIN, rows, {f"episode_return/{n}": v for n, v in zip(names, values, strict=True)}
            )
        points = {
            "start_value/low": result.interval[0],
            "start_value/high": result.interval[1],
            "fit/reliable": not result.reasons,
            "fit/effective_sample_size": result.diagnostics["effective_sample_size"],
            "fit/condition": result.diagnostics["condition"],
        }
        if result.reasons or (MAIN, ALARM) in self._latest:
            points[ALARM] = len(result.reasons)
        self._record(MAIN, rows, points)
        board.text("verdict", rows, str(result))
        shown = {name: result.settings[name] for name in HYPERPARAMETERS}
        board.hyperparameters({"verdict": result.verdict, **shown})
        for name, figure in pictures(learner, truth).items():
            board.figure(f"pictures/{name}", rows, figure)
        self._flush()

    def _score(
        self, rows: int, outcomes: Mapping[str, Outcome], starts: Any, truth: Truth | None
    ) -> None:
        for run, outcome in outcomes.items():
            start_value, value_error, failure = scores(outcome, starts, truth)
            if failure:
                self._board(run).text("failure", rows, failure)
            self._record(run, rows, _points(start_value, value_error, truth))
        if truth is not None:
            self._record(TRUTH, rows, {"start_value/estimate": truth.start_value})
            scales = {
                "start_value/truth": truth.start_value,
                "value_error/noise_floor": truth.noise,
                "value_error/constant_guess": truth.constant_error,
            }
            self._record(MAIN, rows, scales)

    def _record(self, run: str, step: int, points: Mapping[str, float | None]) -> None:
        """A curve gets one point for each step, and never goes back."""
        for tag, value in points.items():
            if value is not None and step > self._latest.get((run, tag), 0):
                self._latest[run, tag] = step
                self.history.append(CurvePoint(run, tag, step, float(value)))
                self._board(run).scalar(tag, step, value)

    def _board(self, run: str) -> Dashboard:
        if run not in self._boards:
            assert self.folder is not None
            self._boards[run] = Dashboard(self.folder if run == MAIN else self.folder / run)
        return self._boards[run]

    def _flush(self) -> None:
        for board in self._boards.values():
            board.flush()

    def _require_unused(self) -> None:
        if self.folder is not None and event_files(self.folder):
            raise WislstdError(f"{self.folder} holds another run's dashboard. Name a new folder.")


def _points(
    start: float | None, error: float | None, truth: Truth | None
) -> dict[str, float | None]:
    off = None if truth is None or start is None else abs(start - truth.start_value)
    return {"start_value/estimate": start, "start_value/error": off, "value_error/rmse": error}


def pictures(learner: Learner, truth: Truth | None) -> dict[str, Any]:
    """The figures of a fit, by name."""
    states = thinned(learner.sample.observation, PLOTTED_STATES)
    figures = {"value_surface": value_surface(states, learner.function(quick=True)(states))}
    if truth is not None:
        scatter = estimate_against_truth(learner.function()(truth.observations), truth.values)
        figures["estimate_against_truth"] = scatter
    if learner.fitted and (evidence := learner.fitted[1][0]).imagined is not None:
        figures["imagined_states"] = imagined_states(
            states, evidence.imagined, evidence.outside_columns
        )
    return figures
