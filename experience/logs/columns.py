"""Which of a source's columns holds which of ours."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from gymnasium import spaces

from ...common.errors import WislstdError
from ...common.spaces import Space, column_paths, width
from ..boundaries.repair import Note
from .source import Selection, Source

__all__ = ["FLAGS", "VECTORS", "ColumnMap", "ColumnNames"]

ColumnMap: TypeAlias = Mapping[str, str | Sequence[str]]

VECTORS = ("observation", "next_observation", "action", "action_mask")
FLAGS = ("terminated", "truncated", "done")
SPELLINGS = {
    "observation": ["obs"],
    "next_observation": ["next_obs"],
    "action": [],
    "action_mask": [],
    "reward": [],
    "terminated": ["termination", "terminal"],
    "truncated": ["truncation", "timeout"],
    "done": [],
    "behavior_prob": ["behavior_probability", "behavior_probabilities"],
    "behavior_log_prob": ["log_behavior_prob"],
    "target_prob": ["target_probability", "target_probabilities"],
    "target_log_prob": ["log_target_prob"],
    "episode": ["episode_id"],
    "env": ["env_id", "env_index", "env_idx"],
    "start": [],
    "step": [],
    "shortened": [],
    "dropped_reward": [],
}
LAST_RESORTS = {
    "observation": ["state", "context"],
    "next_observation": ["next_state", "new_obs", "obs_next", "observation_next"],
    "action": ["act", "arm"],
    "reward": ["rew"],
    "truncated": ["TimeLimit.truncated", "infos/TimeLimit.truncated"],
    "done": ["is_done", "episode_terminal"],
}
"""Names that are tried only if no column has a usual one."""
PART = re.compile(r"(next[\W_]*)?(?:observations?|obs)[\W_]+(.+)", re.IGNORECASE)
SEQUENTIAL = re.compile(
    r"done|termina|trunc|timeout|^next|next\d*$|episode|traj|^is(last|first)|^end"
)
"""Names that a log of single steps would have no use for."""


def _plain(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()).replace("behaviour", "behavior")


def _stems(spellings: Sequence[str]) -> set[str]:
    return {_plain(spelling) + plural for spelling in spellings for plural in ("", "s")}


OURS = {stem: name for name, others in SPELLINGS.items() for stem in _stems([name, *others])}


class ColumnNames:
    """Finds our columns by their usual names, or by those that the user mapped them to."""

    def __init__(self, columns: ColumnMap | None, note: Note) -> None:
        self._note = note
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

    def select(self, source: Source, space: Space | None, *, behavior_optional: bool) -> Selection:
        """Match the source's columns to ours, and refuse it if a necessary one is missing."""
        selection = {
            ours: [column for name in names for column in _named(source, ours, name)]
            for ours, names in self._mapped.items()
        }
        taken = {column for columns in selection.values() for column in columns}
        free = [column for column in source.columns if column not in taken]
        for ours, others in SPELLINGS.items():
            if ours in selection or (ours == "done" and {*FLAGS[:2]} <= selection.keys()):
                continue
            if found := _matches(source, free, ours, _stems([ours, *others])):
                selection[ours] = found
        if "observation" not in self._mapped:
            self._add_named_parts(source, selection, free, space)
        for ours, others in LAST_RESORTS.items():
            if ours not in selection and (found := _matches(source, free, ours, _stems(others))):
                selection[ours] = found
        selection = {ours: columns for ours, columns in selection.items() if columns}
        for who in ("behavior", "target"):
            plain, log = f"{who}_prob", f"{who}_log_prob"
            if plain in selection and log in selection:
                del selection[plain if log in self._mapped else log]
        if "truncated" in selection and "terminated" in selection:
            selection.pop("done", None)
            if _plain(selection["terminated"][0]) in _stems(["done"]):
                selection["done"] = selection.pop("terminated")

        for ours in ("observation", "action", "reward"):
            if ours not in selection:
                raise _missing(source, ours, f"Map a column to {ours}.")
        if not ({"terminated", "done"} & selection.keys() or "truncated" in self._mapped):
            unread = set(source.columns) - taken - {*selection["observation"]}
            if {"next_observation", "truncated", "episode"} & selection.keys() or any(
                SEQUENTIAL.search(_plain(column)) for column in unread
            ):
                advice = "Map a column to terminated, or to done if it includes time limits."
                raise _missing(source, "terminated", advice)
        if not (behavior_optional or {"behavior_prob", "behavior_log_prob"} & selection.keys()):
            raise _missing(
                source,
                "behavior_prob",
                "Map a column to behavior_prob, or to behavior_log_prob; for discrete actions it "
                "can also be estimated.",
            )
        return selection

    def _add_named_parts(
        self, source: Source, selection: dict[str, list[str]], free: list[str], space: Space | None
    ) -> None:
        """Use columns such as `observation_speed` where they must be parts, and name the rest."""
        base = selection.get("observation", [])
        used = {column for columns in selection.values() for column in columns}
        now: dict[str, str] = {}
        later: dict[str, str] = {}
        for column in free:
            if column not in used and (match := PART.fullmatch(column)):
                (later if match[1] else now)[_plain(match[2])] = column
        names = [name for name in now if not re.search(r"^next\d*$|next$", name)]
        if base and (
            _split(base[0])[1] is None or (space is not None and width(space) <= len(base))
        ):
            names = []
        elif later or "next_observation" in selection:
            names = [name for name in names if name in later or not (base or later)]
        elif base and space is None:
            names = []
        if isinstance(space, spaces.Dict) and not base:
            names = _in_key_order(source, names, space)
        for ours, columns in (("observation", now), ("next_observation", later)):
            if names and names[0] in columns and ours not in self._mapped:
                selection[ours] = [*selection.get(ours, []), *(columns[name] for name in names)]
        if names and not isinstance(space, spaces.Dict):
            self._note(f"The observation is read from {_listed(selection['observation'])}.")
        if left := [column for name, column in now.items() if name not in names and name != "next"]:
            self._note(f"Not read: {_listed(left)}. Map observation to every column that it has.")


def _in_key_order(source: Source, names: list[str], space: Space) -> list[str]:
    """The names of a Dict's parts, whole or numbered, in the space's order."""
    paths = column_paths(space)
    spelled = [_plain("".join(map(str, path[:end]))) for path in paths for end in (-1, None)]
    ordered = [name for name in dict.fromkeys(spelled) if name in names]
    if names and not ordered:
        raise _missing(source, f"observation_{paths[0][0]}", "Map observation to its columns.")
    return ordered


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
