"""Training a few small networks side by side with torch, without touching its global state."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .network import Layer, Network
from .progress import shown

BATCH = 512
LEARNING_RATE = 0.035
"""It rises for 20 updates, and falls to 0 in a straight line."""
CHECKS, CHECKED_ROWS = 8, 2048
REBASE_EVERY, MAX_ROTATED = 40, 160


class Loss(NamedTuple):
    """Two functions of outputs and targets, each of shape (networks, rows, columns)."""

    slope: Callable[[Array, Array], Array]
    """Of what is descended, with respect to the outputs."""
    value: Callable[[Array, Array], Array]
    """What held-out rows are judged by."""


def new_network(sizes: Sequence[int], activation: str, rng: np.random.Generator) -> Network:
    """Random hidden layers, and an output of 0."""
    *hidden, last = itertools.pairwise(sizes)
    draws = [(rng.normal(0, (2 / m) ** 0.5, (m, n)), rng.normal(0, 0.3, n)) for m, n in hidden]
    layers = [Layer(weight, bias, activation) for weight, bias in draws]
    return [*layers, Layer(np.zeros(last), np.zeros(last[1]), "identity")]


def updates_for(rows: int, most: int) -> int:
    """`most` at 100,000 rows. Fewer rows bear more passes each, but fewer updates in all."""
    return max(round(most * min(rows / 100_000, 1) ** 0.6), 25)


def train(
    networks: Sequence[Network],
    data: tuple[Array, Array],
    weights: Array,
    fold: Array,
    loss: Loss,
    updates: int,
    rng: np.random.Generator,
) -> list[Network]:
    """Train network k outside fold k, and return it as it was when it did best on that fold.

    `data` holds the inputs and the targets. Its rows are drawn in proportion to their weights.
    """
    import torch

    def draw(held_out: bool, size: int) -> Array:
        masks = [(fold == k) == held_out for k in range(len(networks))]
        shares = [weights * mask if weights @ mask else weights + 1e-9 for mask in masks]
        counts = [rng.multinomial(size, share / share.sum()) for share in shares]
        return np.array([rng.permutation(np.arange(len(fold)).repeat(n)) for n in counts])

    def predicted(rows: Array) -> tuple[Any, Array]:
        inputs, targets = (np.asarray(side.take(rows, axis=0), np.float32) for side in data)
        x = torch.from_numpy(inputs)
        for layer, table in zip(networks[0], tables, strict=True):
            x = torch.baddbmm(table[:, -1:], x, table[:, :-1])
            if layer.activation != "identity":
                x = getattr(torch.nn.functional, layer.activation)(x)
        return x, targets

    with _one_thread(torch), torch.inference_mode(False), torch.enable_grad():
        arrays = [[np.vstack([one.weight, one.bias]) for one in network] for network in networks]
        stacks = [np.array(stack, np.float32) for stack in zip(*arrays, strict=True)]
        tables = [torch.from_numpy(stack).requires_grad_() for stack in stacks]
        optimizer, best = _RotatedAdam(tables), [stack.copy() for stack in stacks]
        batches = draw(False, updates * BATCH).reshape(len(networks), updates, BATCH)
        checked, lowest = draw(True, CHECKED_ROWS), np.full(len(networks), np.inf)
        for step in shown(range(updates), "Fitting a network"):
            outputs, targets = predicted(batches[:, step])
            slope = torch.from_numpy(loss.slope(outputs.detach().numpy(), targets))
            gradients = torch.autograd.grad(outputs, tables, slope)
            with torch.no_grad():
                rate = LEARNING_RATE * min(1 - step / updates, (step + 1) / 20)
                optimizer.step(step, gradients, rate)
                if (step + 1) * CHECKS % updates < CHECKS or not step:
                    outputs, targets = predicted(checked)
                    errors = loss.value(outputs.numpy(), targets).mean(axis=(1, 2))
                    for kept, stack in zip(best, stacks, strict=True):
                        kept[errors <= lowest] = stack[errors <= lowest]
                    lowest = np.fmin(lowest, errors)
    return [
        [Layer(t[k, :-1], t[k, -1], one.activation) for t, one in zip(best, network, strict=True)]
        for k, network in enumerate(networks)
    ]


class _RotatedAdam:
    """torch's Adam, in the principal axes of each layer's gradients (SOAP; Vyas et al., 2024).

    On these small regressions it reaches plain Adam's error in under half the time.
    """

    def __init__(self, tables: list[Any]) -> None:
        self._tables = tables
        self._first, self._second = ([t.new_zeros(t.shape) for t in tables] for _ in range(2))
        self._counts = [table.new_zeros(()) for table in tables]
        self._grams: list[dict[int, Any]] = [
            {side: 0.0 for side in (1, 2) if table.shape[side] <= MAX_ROTATED} for table in tables
        ]
        self._axes: list[dict[int, Any]] = [{} for _ in tables]

    def step(self, number: int, gradients: Sequence[Any], rate: float) -> None:
        from torch.optim.adam import adam  # The optimizer classes take seconds to import.

        for i, (gradient, grams) in enumerate(zip(gradients, self._grams, strict=True)):
            for side in grams if number % 2 == 0 else ():
                product = gradient @ gradient.mT if side == 1 else gradient.mT @ gradient
                grams[side] = 0.95 * grams[side] + product
            if number % REBASE_EVERY == 0 or number in (2, 6, 14):
                self._rebase(i)
        rotated = list(map(_rotated, gradients, self._axes))
        moves = [table.new_zeros(table.shape) for table in self._tables]
        adam(
            moves, rotated, self._first, self._second, [], self._counts, fused=True, amsgrad=False,
            beta1=0.9, beta2=0.99, lr=rate, weight_decay=0.0, eps=1e-10, maximize=False,
        )  # fmt: skip
        for table, move, axes in zip(self._tables, moves, self._axes, strict=True):
            table += _rotated(move, {side: one.mT for side, one in axes.items()})

    def _rebase(self, i: int) -> None:
        import torch

        old = self._axes[i]
        grams = {side: gram.double().nan_to_num() for side, gram in self._grams[i].items()}
        self._axes[i] = {side: torch.linalg.eigh(gram)[1].float() for side, gram in grams.items()}
        turn = {side: axes.mT @ self._axes[i][side] for side, axes in old.items()}
        self._first[i] = _rotated(self._first[i], turn)
        self._second[i] = _rotated(self._second[i], {side: t**2 for side, t in turn.items()})


def _rotated(table: Any, axes: dict[int, Any]) -> Any:
    table = axes[1].mT @ table if 1 in axes else table
    return (table @ axes[2] if 2 in axes else table).contiguous()


@contextmanager
def _one_thread(torch: Any) -> Iterator[None]:
    """On small batches, more threads only wait for each other, and would change the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
