"""Progress bars for long steps. They show only on a terminal, and only after a second."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def shown(items: Iterable[Item], what: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar that goes when they are done."""
    from tqdm import tqdm

    return tqdm(items, what, total, leave=False, disable=None, delay=1)
