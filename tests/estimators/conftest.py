import runpy
from pathlib import Path

import numpy as np
import pytest

from wislstd.common.arrays import ActiveFeatures


class Stream(dict):
    """The arguments of `update_batch`, by name."""

    @property
    def size(self):
        return len(self["reward"])

    @property
    def n(self):
        return self[:1].dense()["phi"].shape[1]

    def __getitem__(self, key):
        if isinstance(key, str):
            return super().__getitem__(key)
        return Stream({name: column[key] for name, column in self.items()})

    def dense(self):
        arrays = {k: v.toarray() for k, v in self.items() if isinstance(v, ActiveFeatures)}
        return Stream(self | arrays)

    def feed(self, estimator, blocks=1):
        """Give the rows in randomly cut blocks, the short ones a row at a time."""
        edges = np.sort(np.random.default_rng(blocks).integers(0, self.size + 1, blocks - 1))
        for start, stop in zip([0, *edges], [*edges, self.size], strict=True):
            if stop - start > 5:
                estimator.update_batch(**self[start:stop])
            else:
                for k in range(start, stop):
                    estimator.update(**self[k])
        return estimator


@pytest.fixture
def stream():
    """Random transitions. With `endless`, no episode ends and no trace is cut."""

    def make(form="dense", size=200, seed=0, *, endless=False, n_binary=10):
        rng = np.random.default_rng(seed)
        last = (rng.random(size) < 0.05) & (not endless)
        terminated = last & (rng.random(size) < 0.5)
        states = rng.normal(size=(2 * size + 1, 5))
        if form != "dense":
            indices = rng.integers(0, n_binary - 1, (len(states), 3))  # Some twice, one never.
            states = ActiveFeatures(indices, n_binary, states[:, :2] if form == "mixed" else None)
        here = np.arange(size) + np.cumsum(last) - last
        return Stream(
            phi=states[here],
            reward=rng.normal(size=size),
            phi_next=states[here + 1],
            rho=rng.uniform(0.5, 1.5, size) * ((rng.random(size) > 0.2) | endless),
            gamma_next=rng.uniform(0.8, 1, size) * ~terminated,
            lambda_next=rng.uniform(0.5, 1, size),
            last=last,
        )

    return make


@pytest.fixture(scope="session")
def recursions():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "recursion.py"))


@pytest.fixture
def sums(recursions):
    """A without its ridge, and b, from the paper's recursion."""
    return lambda data: recursions["recursion"](**data.dense())


@pytest.fixture
def walk():
    """Sample (state, action, next state) from behavior[s, a] and moves[s, a, s′]."""

    def sample(behavior, moves, size):
        rng, state, steps = np.random.default_rng(0), 0, []
        table = np.cumsum((behavior[:, :, None] * moves).reshape(len(moves), -1), axis=1)
        for draw in rng.random(size).tolist():
            action, following = divmod(int(table[state].searchsorted(draw)), len(moves))
            steps.append((state, action, following))
            state = following
        return np.array(steps).T

    return sample
