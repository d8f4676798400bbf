"""Results as plain text."""

import json
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

WIDTH = 100
LABEL = 13
FIRST_CARDS = [
    {"plugin": "scalars", "tag": t} for t in ("value_error/rmse", "start_value/estimate")
]
LINK = "http://localhost:6006/?smoothing=0&pinnedCards=" + quote(
    json.dumps(FIRST_CARDS, separators=(",", ":")), safe=":,/"
)


def summary(result: Mapping[str, Any]) -> str:
    """The fields of a `Result` as a few labelled lines. An unreliable result leads with that."""
    lines = []
    for label, text in _entries(result):
        first = label.ljust(LABEL)
        lines += textwrap.wrap(
            printable(text),
            WIDTH,
            initial_indent=first,
            subsequent_indent=" " * (LABEL + 2),
            break_long_words=False,
            break_on_hyphens=False,
        )
    return "\n".join(lines)


def files(folder: Path, contents: str, dashboard: bool = False) -> str:
    """The lines that say where a job's files are, and how to open its dashboard."""
    lines = ["Files".ljust(LABEL) + f"{contents} are in {folder}"]
    if dashboard:
        lines.append("Dashboard".ljust(LABEL) + f"tensorboard --logdir {shlex.quote(str(folder))}")
        lines.append("  then open".ljust(LABEL) + LINK)
    return "\n".join(map(printable, lines))


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Aligned columns. Numbers get four significant digits, and None is a dash."""
    cells = [[printable(number(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(lines)


def number(value: Any, digits: int = 4) -> str:
    """A value for people to read."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.{digits}g}"
    return "-" if value is None else str(value)


def printable(text: str) -> str:
    """Text without control characters, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def _entries(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    settings, facts = result["settings"], result["diagnostics"]
    for position, reason in enumerate(result["reasons"]):
        yield "" if position else "UNRELIABLE", reason
    low, high = map(number, result["interval"])
    interval = f"95% interval {low} to {high}, {result['verdict']}"
    yield "Start value", f"{number(result['start_value'])}  ({interval})"
    if (truth := result["truth"]) is not None:
        error = result["start_value"] - truth["start_value"]
        value = number(truth["start_value"])
        if (noise := truth["standard_error"] or 0) > 1e-9 * abs(truth["start_value"]):
            value += f" ± {noise:.2g}"
        yield "Truth", f"{value}, so the estimate is off by {error:+.3g}"
        yield "", truth["method"]
        scales = f"a constant guess has {number(truth['constant_error'], 3)}"
        scales += f"; the truth's own noise is {truth['noise']:.2g}" if truth["noise"] else ""
        yield "Value error", f"{number(result['value_error'], 3)}  ({scales})"
    for position, (name, scores) in enumerate(result["baselines"].items()):
        text = scores["failure"] or f"start value {number(scores['start_value'])}"
        if scores["value_error"] is not None:
            text += f", value error {scores['value_error']:.3g}"
        yield "" if position else "Baselines", f"{name}: {text}"
    if settings["env"]:
        yield "Environment", settings["env"]
    yield "Target", settings["target_description"] or "the log's target_prob"
    behavior = "the log's" if settings["log"] else settings["behavior_description"] or "yours"
    if settings["behavior_estimated"]:
        behavior += ", with probabilities estimated from it, whose error the interval leaves out"
    yield "Behavior", behavior
    data = f"{settings['steps']:,} steps in {facts['episodes']:,} episodes"
    data += f", effective sample size {facts['effective_sample_size'] or 0:,.0f}"
    yield "Data", f"{data}, gamma {settings['gamma']:g}, seed {settings['seed']}"
    clipped = f"; {facts['clipped_share']:.1%} of states clipped" if facts["clipped_share"] else ""
    yield "Features", settings["feature_description"] + clipped
    parts = [
        f"{name.replace('_', ' ')} {settings[name]:g}"
        + " (chosen)" * (name in settings["automatic"])
        for name in ("trace_decay", "ridge", "emphasis")
    ]
    yield "Fit", ", ".join(parts)
    made = [trial for trial in result["trials"] if trial["start_value"] is not None]
    for position, trial in enumerate(made if len(made) > 1 else []):
        marks = f"held-out error {number(trial['held_out_error'], 3)}, start value "
        yield (
            "" if position else "Tried",
            f"{trial['name']}: {marks}{number(trial['start_value'])}",
        )
