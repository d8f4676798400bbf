"""Where independent jobs run: in this process, in local processes or on a Dask cluster."""

import logging
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from .errors import WislstdError
from .threads import one_thread

__all__ = ["ClusterError", "Workers"]

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
JOBS_AHEAD = 4
"""For each of a cluster's threads."""


class ClusterError(WislstdError):
    """The scheduler cannot be reached. Nothing is wrong with the job."""


@dataclass(frozen=True)
class Workers:
    """An ordered `map` through joblib or Dask."""

    jobs: int = 1
    """Local processes: 1 stays in this process, and -1 uses every core."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, whose workers are used instead."""

    def __post_init__(self) -> None:
        if self.jobs < 1 and self.jobs != -1:
            raise WislstdError(f"jobs must be 1 or more, or -1 for every core, not {self.jobs}.")

    @property
    def count(self) -> int:
        """Of local jobs."""
        return self.jobs if self.jobs > 0 else os.cpu_count() or 1

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order, starting at the first request.

        Workers run ahead of a slow reader, and their results wait in memory.
        """
        if self.jobs == 1 and self.scheduler is None:
            yield from map(function, items)
            return
        import cloudpickle

        # Jobs travel as bytes, which no library scatters to one worker and then loses with it.
        code, arguments = cloudpickle.dumps(function), map(cloudpickle.dumps, items)
        if self.scheduler is not None:
            yield from self._on_cluster(code, arguments)
            return
        from joblib import Parallel, delayed, parallel_config

        with parallel_config(backend="loky", inner_max_num_threads=1):
            parallel = Parallel(self.jobs, return_as="generator", batch_size=1, max_nbytes=None)
        yield from parallel(delayed(_run)(code, argument) for argument in arguments)

    @contextmanager
    def threads(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[list[Callable[[], Result]]]:
        """For jobs that share memory: a call for each item, which returns its result.

        With one job, that call does the work. Otherwise threads do, twice as many as the jobs,
        since they often wait for each other.
        """
        if self.jobs == 1:
            yield [partial(function, item) for item in items]
            return
        pool = ThreadPoolExecutor(2 * self.count)
        try:
            with one_thread():
                yield [pool.submit(function, item).result for item in items]
        finally:
            pool.shutdown(cancel_futures=True)

    def _on_cluster(self, code: bytes, arguments: Iterator[bytes]) -> Iterator[Any]:
        """Through Dask's own client, since joblib's waits for ever on a scheduler that died."""
        with self._connect() as client:
            try:
                futures = (client.submit(_run, code, one, pure=False) for one in arguments)
                running = deque(
                    islice(futures, JOBS_AHEAD * max(sum(client.nthreads().values()), 1))
                )
                while running:
                    result = running.popleft().result()
                    running.extend(islice(futures, 1))
                    yield result
            except Exception as error:
                lost = (
                    isinstance(error, CancelledError) or type(error).__name__ == "CommClosedError"
                )
                if client.status == "running" and not lost:
                    raise
                silenced = logging.root.manager.disable
                logging.disable(logging.ERROR)  # Dask logs tracebacks as it gives up reconnecting.
                try:
                    client.close()
                finally:
                    logging.disable(silenced)
                raise ClusterError(f"Lost the Dask scheduler at {self.scheduler}.") from error

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError as error:
            raise WislstdError("A scheduler needs Dask: pip install 'wislstd[dask]'.") from error
        try:
            return Client(self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {self.scheduler}: {error}."
            ) from error


def _run(code: bytes, argument: bytes) -> Any:
    """Run one job on one thread, since the other cores have workers of their own."""
    from threadpoolctl import threadpool_limits

    function, item = pickle.loads(code), pickle.loads(argument)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    with threadpool_limits(1):
        return function(item)
