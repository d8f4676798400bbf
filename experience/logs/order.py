"""What the rows themselves show about their order, where no column says it."""

import numpy as np

from ...common.arrays import Array, BoolArray, IntArray
from ...common.errors import WislstdError
from ..boundaries.dependence import Cells, information, keys, support, with_actions
from ..tables import CUT, FILE, Table, ends, take
from ..transitions import count_steps

__all__ = ["environments", "require_sequence", "require_single_steps", "time_axis"]

MOST_ENVIRONMENTS = 4096
MOST_GUESSED = 64
SAMPLE_ROWS = 20_000
LONGEST_LIMIT = 2_000
PLAIN_JUMP = 5


def time_axis(name: str, ended: BoolArray, seen: Array | None, following: Array | None) -> int:
    """Which of two leading axes counts the steps. Padding after an episode's end is refused."""
    if seen is None:
        return 0
    if following is not None and following.shape == seen.shape:
        linked = (following[:-1] == seen[1:]), (following[:, :-1] == seen[:, 1:])
        scores = [one.all(axis=2).mean() if one.size else 0 for one in linked]
    else:
        labels = Cells(rows := seen.reshape(-1, seen.shape[2]))(rows).reshape(-1, *seen.shape[:2])
        pairs = (labels[:, :-1], labels[:, 1:]), (labels[:, :, :-1], labels[:, :, 1:])
        scores = [information(*(a.reshape(len(a), -1) for a in pair)).mean() for pair in pairs]
    if ended[-1].all() != ended[:, -1].all():
        axis = int(ended[:, -1].all())
    elif abs(scores[0] - scores[1]) > 0.05:
        axis = int(scores[1] > scores[0])
    else:
        axis = int(ended.shape[1] > ended.shape[0])
    seen, ended = np.moveaxis(seen, axis, 1), np.moveaxis(ended[:500, :500], axis, 1)
    over = ended.cumsum(axis=1)[:, :-2] > 0
    moves = (seen[:, :-1] != seen[:, 1:]).any(axis=2)
    if over.sum() > 2 and not moves[:, 1:][over].any() and moves[:, :-1][~over].any():
        raise WislstdError(f"{name}: episodes go on after their end. Remove the padding.")
    return axis


def environments(head: Table) -> int:
    """The number of environments whose rows alternate, if next observations prove it; else 1."""
    open_rows = ~ends(head) & (head[FILE] == np.roll(head[FILE], -1))
    if "episode" in head:
        open_rows &= head["episode"] == np.roll(head["episode"], -1)
    gaps = (head["next_observation"][:-1] != head["observation"][1:]).any(axis=1)
    if not (gaps & open_rows[:-1]).any():
        return 1
    left, entered = keys(head["next_observation"]), keys(head["observation"])
    for count in range(2, min(len(left) // 4, MOST_ENVIRONMENTS) + 1):
        rows = ~ends(head)[:-count] & (head[FILE][:-count] == head[FILE][count:])
        if rows.any() and (left[:-count] == entered[count:])[rows].all():
            return count
    return 1


def require_sequence(name: str, head: Table, *, flags_limits: bool) -> None:
    """Refuse rows without next observations if the next row is plainly not where they led."""
    head = take(head, slice(SAMPLE_ROWS))
    if (last := ends(head)).all() or len(last) < 100:
        return
    labels = (cells := Cells(head["observation"]))(head["observation"])
    causes = with_actions(labels, head["action"]) if cells.tabular else labels

    def told(lag: int) -> float:
        rows = np.flatnonzero(~last[:-lag])
        some = slice(None, None, len(labels) // 5 + 1)
        return float(information(causes[some, rows], labels[some, rows + lag]).mean())

    # In one environment, no later state depends more on a state than the next one does.
    farther = max(map(told, range(2, min(MOST_GUESSED, len(last) // 20) + 1)))
    if _end_together(head) or farther > (1.2 if cells.tabular else 2) * told(1) + 0.1:
        raise WislstdError(
            f"{name} has no next_observation, and its rows seem to alternate among several "
            "environments. Add an env column, or shape the arrays (steps, environments)."
        )

    inner, score = np.flatnonzero(~last[:-1]), np.zeros(len(last))
    for rows, known in ((inner[::2], inner[1::2]), (inner[1::2], inner[::2])):
        score[rows] = support(causes[:, :-1], labels[:, 1:], rows, known).sum(axis=0)
    inside = inner[1:][np.diff(inner) == 1]

    def jump(rows: IntArray) -> float:
        """If rows tell next to nothing, by how many standard errors less than those before."""
        if len(rows) < 3 or (found := score[rows].mean()) > (usual := score[rows - 1].mean()) / 5:
            return 0.0
        return float((usual - found) * np.sqrt(len(rows) / 2) / (score[inner].std() + 1e-9))

    if jump(before_end := inside[last[inside + 1] & (inside + 2 < len(last))]) > PLAIN_JUMP:
        flagged = support(causes[:, :-1], labels[:, 1:], before_end + 1, inner).sum(axis=0)
        if flagged.mean() > max(score[before_end].mean(), 0):
            raise WislstdError(f"{name} seems to flag each episode's first row. Flag its last.")
    if not flags_limits:
        length = count_steps(np.append(True, last[:-1]), np.ones(len(last), int))[inside]
        limits = range(2, min(length.max(initial=0), LONGEST_LIMIT) + 1)
        jumps = [jump(inside[length % limit == 0]) for limit in limits]
        if max(jumps, default=0) > PLAIN_JUMP:
            raise WislstdError(
                f"{name} has no truncated column, yet its observations jump every "
                f"{limits[np.argmax(jumps)]} steps, as at a time limit. Add that column."
            )


def _end_together(head: Table) -> bool:
    """Environments that start together end in neighboring rows."""
    last, cut_off = ends(head), head["truncated"] & ~head[CUT]
    runs = np.diff(np.flatnonzero(np.diff(last, prepend=False)))[::2]
    at_limit = np.sum(cut_off[1:] & last[:-1]) > max(0.4 * cut_off.sum(), 1) and last.mean() < 0.3
    return bool(at_limit or (len(runs) > 4 and runs.min() == runs.max() > 1))


def require_single_steps(name: str, head: Table) -> None:
    """Refuse rows with no flags if each seems to lead to the next, as a bandit's never do."""
    rows, action = head["observation"][:SAMPLE_ROWS], head["action"][:SAMPLE_ROWS]
    labels = Cells(rows)(rows)
    before, after = labels[:, :-1], labels[:, 1:]
    is_sorted = (np.sum(before != after, axis=1) <= labels.max(axis=1)).any()
    alone = information(before, after)
    acted = information(with_actions(labels, action)[:, :-1], after)
    smooth = len(labels) > 1 and np.median(alone) > 1
    if len(action) >= 100 and not is_sorted and (smooth or (acted - alone).max() > 0.05):
        raise WislstdError(
            f"{name} has no column 'terminated', and each row seems to lead to the next. Add the "
            "flags of its episodes: all true, if each row is a decision of its own."
        )
