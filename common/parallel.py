"""Where independent jobs run: in this process, in local processes or on a Dask cluster."""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

from .errors import WislstdError

__all__ = ["Workers"]

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """An ordered `map` through joblib."""

    jobs: int = 1
    """Local processes: 1 stays in this process, and -1 uses every core."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, whose workers are used instead."""

    def __post_init__(self) -> None:
        if self.jobs < 1 and self.jobs != -1:
            raise WislstdError(f"jobs must be 1 or more, or -1 for every core, not {self.jobs}.")

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order, starting at the first request.

        Workers run ahead of a slow reader, and their results wait in memory.
        """
        if self.jobs == 1 and self.scheduler is None:
            yield from map(function, items)
            return
        import cloudpickle
        from joblib import Parallel, delayed, parallel_config

        with ExitStack() as stack:
            backend: dict[str, Any] = {"backend": "loky", "inner_max_num_threads": 1}
            if self.scheduler is not None:
                backend = {"backend": "dask", "client": stack.enter_context(self._connect())}
            with parallel_config(**backend):
                jobs = -1 if self.scheduler else self.jobs
                parallel = Parallel(jobs, return_as="generator", batch_size=1, max_nbytes=None)
            # Jobs travel as bytes. joblib would otherwise scatter their arguments to one Dask
            # worker, and lose them with it.
            code = cloudpickle.dumps(function)
            yield from parallel(delayed(_run)(code, cloudpickle.dumps(item)) for item in items)

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError as error:
            raise WislstdError("A scheduler needs Dask: pip install 'wislstd[dask]'.") from error
        try:
            return Client(self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise WislstdError(f"No Dask scheduler answers at {self.scheduler}: {error}") from error


def _run(code: bytes, argument: bytes) -> Any:
    """Run one job on one thread, since the other cores have workers of their own."""
    from threadpoolctl import threadpool_limits

    function, item = pickle.loads(code), pickle.loads(argument)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    with threadpool_limits(1):
        return function(item)
