"""Which of a source's columns holds which of ours."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ...common.errors import WislstdError
from .source import Selection, Source

__all__ = ["VECTORS", "ColumnMap", "ColumnNames"]

ColumnMap: TypeAlias = Mapping[str, str | Sequence[str]]

VECTORS = ("observation", "next_observation", "action", "action_mask")
SPELLINGS = {
    "observation": ["obs"],
    "next_observation": ["next_obs"],
    "action": [],
    "action_mask": [],
    "reward": [],
    "terminated": ["termination", "terminal"],
    "truncated": ["truncation", "timeout"],
    "behavior_prob": ["behavior_probability", "behavior_probabilities"],
    "behavior_log_prob": ["log_behavior_prob"],
    "target_prob": ["target_probability", "target_probabilities"],
    "target_log_prob": ["log_target_prob"],
    "episode": ["episode_id"],
}


def _plain(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()).replace("behaviour", "behavior")


OURS = {
    _plain(spelling) + plural: name
    for name, others in SPELLINGS.items()
    for spelling in (name, *others)
    for plural in ("", "s")
}


class ColumnNames:
    """Finds our columns by their usual names, or by those that the user mapped them to."""

    def __init__(self, columns: ColumnMap | None) -> None:
        self._mapped: dict[str, list[str]] = {}
        for ours, theirs in (columns or {}).items():
            if _plain(ours) not in OURS:
                raise WislstdError(
                    f"Cannot map a column to {ours!r}. Choose from: {', '.join(SPELLINGS)}."
                )
            names = theirs.split(",") if isinstance(theirs, str) else list(theirs)
            self._mapped[OURS[_plain(ours)]] = names

    def knows(self, column: str) -> bool:
        """Whether a cell looks like the name of a column that would be read."""
        mapped = {_plain(name) for names in self._mapped.values() for name in names}
        return any(name in OURS or name in mapped for name in (_plain(column), _split(column)[0]))

    def select(self, source: Source, *, behavior_optional: bool) -> Selection:
        """Match the source's columns to ours, and refuse it if a necessary one is missing."""
        selection = {
            ours: [column for name in names for column in _named(source, ours, name)]
            for ours, names in self._mapped.items()
        }
        taken = {column for columns in selection.values() for column in columns}
        free = [column for column in source.columns if column not in taken]
        for ours in SPELLINGS:
            stems = {stem for stem, name in OURS.items() if name == ours}
            if ours not in selection and (found := _matches(source, free, ours, stems)):
                selection[ours] = found
        for who in ("behavior", "target"):
            plain, log = f"{who}_prob", f"{who}_log_prob"
            if plain in selection and log in selection:
                del selection[plain if log in self._mapped else log]

        needed = {"observation": "", "action": "", "reward": "", "terminated": ""}
        if "episode" not in selection:
            needed["next_observation"] = ", or an episode column from which to derive it"
        if not behavior_optional and "behavior_log_prob" not in selection:
            needed["behavior_prob"] = (
                ", or to behavior_log_prob; for discrete actions it can also be estimated"
            )
        for ours, alternative in needed.items():
            if ours not in selection:
                raise _missing(source, ours, f"Map a column to {ours}{alternative}.")
        return selection


def _named(source: Source, ours: str, name: str) -> list[str]:
    if source.columns.count(name) == 1:
        return [name]
    if found := _matches(source, source.columns, ours, {_plain(name)}):
        return found
    raise _missing(source, name, f"Check what {ours} is mapped to.")


def _matches(source: Source, columns: Sequence[str], ours: str, stems: set[str]) -> list[str]:
    """The one column with such a name, or a vector's numbered columns in order."""
    whole = [column for column in columns if _plain(column) in stems]
    numbered = sorted(
        (index, column)
        for column, (stem, index) in zip(columns, map(_split, columns), strict=True)
        if ours in VECTORS and stem in stems and index is not None and column not in whole
    )
    found = whole + [column for _, column in numbered]
    indices = [index for index, _ in numbered]
    if (whole and len(found) > 1) or len(set(indices)) < len(indices):
        raise WislstdError(
            f"{source.name} has several columns for {ours}: {_listed(found)}. "
            "Remove the others, or map the right one."
        )
    if indices and (absent := set(range(min(indices[0], 1), indices[-1])[:10_000]) - {*indices}):
        raise _missing(source, f"{ours}_{min(absent)}", "Number the columns without gaps.")
    return found


def _split(column: str) -> tuple[str, int | None]:
    """The stem and the index of a name such as `Observation [2]`."""
    match = re.fullmatch(r"(.*\D)(\d{1,9})\W*", column)
    return (_plain(match[1]), int(match[2])) if match else (_plain(column), None)


def _missing(source: Source, name: str, advice: str) -> WislstdError:
    return WislstdError(
        f"{source.name} has no column {name!r}; it has {_listed(source.columns)}. {advice}"
    )


def _listed(columns: Sequence[str]) -> str:
    shown = ", ".join(repr(column[:40]) for column in columns[:30]) or "none"
    return shown + (", …" if len(columns) > 30 else "")
