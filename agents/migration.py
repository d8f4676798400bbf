"""Saved agents of format version 1, as version 2."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..common.network import HiddenLayers
from ..common.settings import Settings
from ..common.spaces import space_from_json
from ..estimators import ESTIMATORS
from ..experience.transitions import LOST, count_steps
from ..features import features_from_config
from ..fitting.feature_choice import FeatureChoice
from ..fitting.running import MAIN, Running, Variant, needs_values
from ..fitting.sample import Sample
from ..fitting.statistics import Statistics
from ..fitting.target import Target
from ..fitting.value_function import ValueFunction
from .records import encoded


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """The sample has no actions. The values that the file holds stand until more rows come."""
    old, settings = content["learner"], Settings(**content["settings"])
    tally, tuned, stream = old["tally"], old["tuned"], old["stream"]
    samples = list(map(_sample, old["sample"]))
    starts, steps, ended = tally.pop("starts"), tally.pop("steps"), tally.pop("ends_episode")
    statistics = Statistics(
        rows=steps["seen"],
        episodes=starts["seen"],
        starts=starts["columns"].get("observation"),
        stride=starts["stride"],
        next_step=0 if ended else int(samples[0].step[-1]) + 1 or LOST,
        **tally,
    )
    automatic = not (
        (settings.features, content["features"], settings.ridge) != ("auto", None, None)
        or ESTIMATORS.keys() - {MAIN} & {*settings.estimator}
    )
    # Rows beyond the sample live on only in the stream's A and b.
    streamed = statistics.rows > sum(map(len, samples))

    stored: dict[str, Any] = {}
    running = None
    if stream:
        running = _running(stream, settings)
        if len(rest := samples[0][running.rows :]):
            running.add(rest)
        for name in filter(needs_values, settings.estimator):
            robust = Running([Variant(name)])
            robust.estimators[Variant(name)].restore(stream[name])
            if isinstance(value := robust.outcomes()[Variant(name)], float):
                stored[name] = value
    elif samples and settings.ridge is not None:
        running = _unstarted(content, settings, samples[0])
    if automatic and tuned:
        function: Any = ValueFunction.from_config(tuned["function"])
        if running and streamed:
            function = running.function()
        stored[MAIN] = replace(function, limits=statistics.value_bounds(settings.gamma))
    learner = {
        "plain": streamed or not automatic,
        "statistics": vars(statistics),
        "sample": [sample.columns() for sample in samples],
        **dict.fromkeys(("fitted", "robust", "time_limit", "trained_limit", "cut_at")),
        "doubts": [],
        "rows_in_order": statistics.rows,
        "running": running and running.state(),
        "stored": encoded(stored),
    }
    return content | {"learner": learner}


def _sample(columns: dict[str, Any]) -> Sample:
    first = np.append(True, columns["last"][:-1])
    step = count_steps(first, np.where(columns["start"], 0, LOST))
    return Sample.of_columns(**columns, step=step)


def _running(stream: dict[str, Any], settings: Settings) -> Running:
    plan = dict(stream["plan"])
    if isinstance(plan["features"], int):
        plan["features"] = plan["base"]["terms"][plan["features"]]["features"]
    names = [name for name in dict.fromkeys([MAIN, *settings.estimator]) if not needs_values(name)]
    rates = plan["trace_decay"], plan["ridge"], settings.step_size
    return Running.from_state(
        {
            **{name: plan[name] for name in ("base", "features", "emphasis", "penalized")},
            **{name: stream[name] for name in ("rows", "carry")},
            "variants": [(name, None, *rates) for name in names],
            "estimators": [stream[name] for name in names],
        }
    )


def _unstarted(content: dict[str, Any], settings: Settings, sample: Sample) -> Running:
    """The paper's estimator, saved before its first solve. Tiles were sized by the rows."""
    space = content["space"] and space_from_json(content["space"])
    network = content["network"] and HiddenLayers.from_dict(content["network"])
    tiles = int(np.clip(len(sample.states) / 250, 1, 400))
    choice = FeatureChoice(sample.states, Target(None, space, network), settings.seed, tiles)
    features = content["features"] and features_from_config(content["features"])
    running = Running.of(settings, features or choice.named(settings.features), sample)
    running.add(sample)
    return running
