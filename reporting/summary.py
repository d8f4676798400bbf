"""Results as plain text."""

import json
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

WIDTH = 120
LABEL = 16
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
    """A result of format version 1 lacks some diagnostics."""
    settings, facts, earned = result["settings"], result["diagnostics"], result["episode_return"]
    for position, reason in enumerate(result["reasons"]):
        yield "" if position else "UNRELIABLE", reason
    if earned is None:
        yield "Episode return", "not given, since no time limit is known. --horizon sets one"
    else:
        meaning = f"the sum of rewards over at most {earned['horizon']:,} steps"
        yield "Episode return", f"{_judged(earned['estimate'], earned)}: {meaning}"
        own = [reason for reason in earned["reasons"] if reason not in result["reasons"]]
        yield from (("", reason) for reason in own)
    ending = f"over {end:,} steps" if (end := facts.get("values_end_at")) else "with no time limit"
    meaning = f"rewards discounted by {settings['gamma']:g}, {ending}"
    yield "Start value", f"{_judged(result['start_value'], result)}: {meaning}"
    yield from _against_truth(result)
    for position, (name, scores) in enumerate(result["baselines"].items()):
        text = scores["failure"] or f"start value {number(scores['start_value'])}"
        if scores["value_error"] is not None:
            text += f", value error {scores['value_error']:.3g}"
        yield "" if position else "Baselines", f"{name}: {text}"
    where = f", on {settings['env']}" if settings["env"] else ""
    yield "Target", (settings["target_description"] or "the log's target_prob") + where
    behavior = "the log's" if settings["log"] else settings["behavior_description"] or "yours"
    behavior += ", with probabilities estimated" * settings["behavior_estimated"]
    if facts.get("behavior_return") is not None:
        behavior += f"; its own episodes earned {number(facts['behavior_return'])}"
    yield "Behavior", behavior
    worth = facts.get("effective_steps", facts["effective_sample_size"]) or 0
    data = f"{settings['steps']:,} steps in {facts['episodes']:,} episodes"
    yield "Data", f"{data}, worth {worth:,.0f} effective steps; seed {settings['seed']}"
    parts = [
        f"{name.replace('_', ' ')} {settings[name]:g}"
        + " (chosen)" * (name in settings["automatic"])
        for name in ("trace_decay", "ridge", "emphasis")
    ]
    if facts["clipped_share"] > 0.01:
        parts.append(f"{facts['clipped_share']:.0%} of states clipped")
    yield "Fit", f"{settings['feature_description']}; {', '.join(parts)}"
    if assumptions := facts.get("assumptions"):
        yield "Assumes", "; ".join(assumptions)
    yield from (("Note", note) for note in settings.get("notes", ()))


def _judged(estimate: float, judged: Mapping[str, Any]) -> str:
    low, high = map(number, judged["interval"])
    return f"{number(estimate)}  (95% interval {low} to {high}, {judged['verdict']})"


def _against_truth(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    truth, earned = result["truth"], (result["episode_return"] or {}).get("truth")
    known = [
        f"{name} {number(one[key])}"
        + f" ± {one['standard_error']:.2g}" * (one["standard_error"] > 1e-9 * abs(one[key]))
        for name, key, one in (
            ("episode return", "mean", earned),
            ("start value", "start_value", truth),
        )
        if one is not None
    ]
    if known:
        yield "Truth", ", ".join(known)
    if truth is not None:
        scales = f"a constant guess has {number(truth['constant_error'], 3)}"
        scales += f"; the truth's own noise is {truth['noise']:.2g}" if truth["noise"] else ""
        yield "Value error", f"{number(result['value_error'], 3)}  ({scales})"
