"""Holding BLAS to one thread, for work that is many small products."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_lock, _limit, _holders = threading.Lock(), ExitStack(), list[None]()


@contextmanager
def one_thread() -> Iterator[None]:
    """More would change the rounding, and NumPy's and SciPy's would spin on each other's cores.

    The limit is the whole process's, so it lasts until the last thread has left.
    """
    with _lock:
        if not _holders:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limit.close()
