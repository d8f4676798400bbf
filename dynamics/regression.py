"""The two kinds of predictor in a model: a mean with its spread, and the chance of an event."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ..common.arrays import Array, BoolArray, FloatArray, IntArray
from ..common.network import Layer, Network, forward
from ..common.training import new_network, train

MEMBERS = 2
"""Member k never sees the rows of fold k, so every row has a held-out prediction."""
LEAST_SPREAD = 1e-3
"""As a share of what a linear fit leaves unexplained."""
ROUNDING = 1e-5
LINEAR_ROWS = 20_000
LOGIT_GAIN = 4.0
"""Sharp boundaries need large logits, which a short training would not reach."""


@dataclass(frozen=True)
class Regression:
    """A linear fit, and networks for the mean and the spread of what it leaves."""

    linear: Layer
    scale: Array
    networks: list[Network]

    def __call__(self, member: int, inputs: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of each column."""
        mean = self.linear(inputs)
        if not self.networks:
            return mean, np.zeros_like(mean)
        rest, log_spread = np.split(forward(self.networks[member], inputs), 2, axis=1)
        spread = np.exp(log_spread.clip(max=5)) + LEAST_SPREAD
        return mean + self.scale * rest, self.scale * spread

    @classmethod
    def fit(
        cls,
        inputs: Array,
        targets: Array,
        used: BoolArray,
        fold: IntArray,
        hidden: list[int],
        updates: int,
        rng: np.random.Generator,
    ) -> Self:
        """Fit the rows that are `used`. Inputs and targets are float32, and of a size near 1."""
        rows = np.flatnonzero(used)
        rows = rows[:: len(rows) // LINEAR_ROWS + 1]
        x, y = np.c_[inputs[rows], np.ones(len(rows))], targets[rows].astype(np.float64)
        ridge = np.diag([1e-3] * inputs.shape[1] + [1e-9])
        solution = np.linalg.solve(x.T @ x + ridge, x.T @ y)
        scale = np.sqrt(((y - x @ solution) ** 2).sum(axis=0) / max(len(rows), 1))
        # Where rare events are all that is left, they must not swamp the other columns.
        scale = np.where(scale > ROUNDING, np.maximum(scale, y.std(axis=0) / 3 if len(y) else 0), 0)
        weight, scale = solution.astype(np.float32), scale.astype(np.float32)
        linear, networks = Layer(weight[:-1], weight[-1], "identity"), []
        if scale.any():
            rest = targets - linear(inputs)
            rest /= np.where(scale > 0, scale, np.inf)
            sizes = [inputs.shape[1], *hidden, 2 * len(scale)]
            networks = [new_network(sizes, "silu", rng) for _ in range(MEMBERS)]
            networks = train(networks, (inputs, rest), 1.0 * used, fold, _likelihood, updates, rng)
        return cls(linear, scale, networks)


@dataclass(frozen=True)
class Classifier:
    """The chance of an event. Where held-out rows do not bear the networks out, it is constant."""

    networks: list[Network]
    slope: float
    intercept: float

    def __call__(self, member: int, inputs: Array) -> FloatArray:
        return np.asarray(expit(self.slope * self._logits(member, inputs) + self.intercept))

    @classmethod
    def fit(
        cls,
        inputs: Array,
        events: BoolArray,
        fold: IntArray,
        hidden: list[int],
        updates: int,
        rng: np.random.Generator,
    ) -> Self:
        """Events and the rows just before them are drawn more often, and weigh less for it."""
        if events.all() or not events.any():
            return cls([], 0.0, 50.0 if events.all() else -50.0)
        usual = float(np.log(events.mean() / (1 - events.mean())))

        def loss(outputs: Any, targets: Any) -> tuple[Any, Any]:
            from torch.nn.functional import softplus

            logits = LOGIT_GAIN * outputs[..., 0] + usual
            losses = (softplus(logits) - logits * targets[..., 0]) * targets[..., 1]
            return losses, losses

        near = events | np.roll(events, -1) | np.roll(events, -2)
        chances = 1 + near / near.mean()
        targets = np.column_stack([events, chances.max() / chances])
        networks = [new_network([inputs.shape[1], *hidden, 1], "silu", rng) for _ in range(MEMBERS)]
        found = cls(train(networks, (inputs, targets), chances, fold, loss, updates, rng), 0, 0)
        logits = np.empty(len(events))
        for member in range(MEMBERS):
            logits[fold == member] = found._logits(member, inputs[fold == member])

        def deviance(line: FloatArray) -> tuple[float, FloatArray]:
            z = line[0] * logits + line[1]
            errors = expit(z) - events
            return np.logaddexp(0, z).sum() - z @ events, np.array([errors @ logits, errors.sum()])

        limits = [(0, 4 * LOGIT_GAIN), (None, None)]
        slope, intercept = minimize(deviance, [LOGIT_GAIN, usual], jac=True, bounds=limits).x
        return replace(found, slope=float(slope), intercept=float(intercept))

    def _logits(self, member: int, inputs: Array) -> FloatArray:
        if not self.networks:
            return np.zeros(len(inputs))
        return forward(self.networks[member], inputs)[:, 0].astype(np.float64)


def _likelihood(outputs: Any, targets: Any) -> tuple[Any, Any]:
    """The Gaussian loss, weighted by a power of the spread (β-NLL; Seitzer et al., 2022).

    It fits means whatever the noise, and where there is none, acts much like an absolute error.
    """
    mean, log_spread = outputs.chunk(2, dim=2)
    spread = log_spread.clamp(max=5).exp() + LEAST_SPREAD
    losses = 0.5 * ((targets - mean) / spread).square() + spread.log()
    return (losses * spread.detach() ** 1.2).mean(dim=2), losses.clamp(max=20).mean(dim=2)
