"""What the rows themselves show about their order, where no column says it."""

import numpy as np

from ...common.arrays import Array, BoolArray
from ...common.errors import WislstdError
from ..boundaries.dependence import Cells, information, keys, support, with_actions
from ..tables import CUT, FILE, Table, ends
from ..transitions import count_steps

__all__ = ["environments", "require_sequence", "require_single_steps", "time_axis"]

MOST_ENVIRONMENTS = 4096
MOST_GUESSED = 64
SAMPLE_ROWS = 20_000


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
    rows, last = head["observation"][:SAMPLE_ROWS], ends(head)[:SAMPLE_ROWS]
    if last.all() or len(last) < 100:
        return
    labels = (cells := Cells(rows))(rows)
    causes = with_actions(labels, head["action"][:SAMPLE_ROWS]) if cells.tabular else labels

    def told(lag: int) -> float:
        rows = np.flatnonzero(~last[:-lag])
        return float(information(causes[:, rows], labels[:, rows + lag]).mean())

    # Environments that start together end in neighboring rows.
    cut_off = head["truncated"] & ~head[CUT]
    together = np.sum(cut_off[1:] & ends(head)[:-1]) > max(0.4 * cut_off.sum(), 1)
    runs = np.diff(np.flatnonzero(np.diff(last, prepend=False)))[::2]
    together = (together and last.mean() < 0.3) or (len(runs) > 4 and runs.min() == runs.max() > 1)
    near, lags = told(1), range(2, min(MOST_GUESSED, len(last) // 20) + 1)
    if together or max(map(told, lags)) > (1.2 if cells.tabular else 2) * near + 0.1:
        raise WislstdError(
            f"{name} has no next_observation, and its rows seem to alternate among several "
            "environments. Add an env column, or shape the arrays (steps, environments)."
        )

    inner = np.flatnonzero(~last[:-1])
    score = np.zeros(len(last))
    for half in (0, 1):
        rows, known = inner[half::2], inner[1 - half :: 2]
        score[rows] = support(causes[:, :-1], labels[:, 1:], rows, known).sum(axis=0)

    def jump(total: Array, count: Array) -> BoolArray:
        """Whether rows with this total score tell no more than a reset would."""
        mean, usual = total / np.maximum(count, 1), score[inner]
        noise = usual.std() / np.sqrt(np.maximum(count, 1))
        found: BoolArray = (mean < 0.2 * usual.mean()) & (usual.mean() - mean > 6 * noise)
        return found & (count >= 3)

    before_end = inner[last[inner + 1]]
    before_end = before_end[before_end + 2 < len(last)]
    if len(before_end) >= 3 and jump(score[before_end].sum(), np.array(len(before_end))):
        flagged = support(causes[:, :-1], labels[:, 1:], before_end + 1, inner).sum(axis=0)
        if flagged.mean() > max(score[before_end].mean(), 0):
            raise WislstdError(
                f"{name} seems to flag each episode's first row. Flag its last row instead."
            )
    if not flags_limits:
        length = count_steps(np.append(True, last[:-1]), np.zeros(len(last), int))[inner] + 1
        totals, counts = np.bincount(length, score[inner]), np.bincount(length)
        limits = range(2, len(counts))
        sums = np.array([(totals[n::n].sum(), counts[n::n].sum()) for n in limits]).reshape(-1, 2)
        if (found := jump(*sums.T)).any():
            raise WislstdError(
                f"{name} has no truncated column, yet its observations jump every "
                f"{limits[found.argmax()]} steps, as at a time limit. Add that column."
            )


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
