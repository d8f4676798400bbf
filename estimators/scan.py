"""The backward scan that turns transitions into importance weights and weighted returns.

With γ′ = γ_{k+1} and λ′ = λ_{k+1}, and λ′ = 0 where the episode or the data ends:

    c_k = ρ_k γ′ λ′                      d_k = ρ_k γ′ (1 − λ′)
    w_k = ρ_k (1 − γ′λ′) + c_k w_{k+1}
    y_k = w_k R_{k+1} + c_k y_{k+1}
    h_k = d_k φ_{k+1} + c_k h_{k+1}
"""

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import FloatArray
from ..common.compiled import compiled
from ..common.errors import WislstdError


def scan(trace: FloatArray, terms: FloatArray) -> FloatArray:
    """s_k = terms_k + trace_k s_{k+1}, with s = 0 past the end. `terms` is (T,) or (T, K)."""
    sums = np.array(terms, np.float64, order="C")
    if len(trace) != len(sums):
        raise WislstdError(f"Expected arrays of one length, not {len(trace)} and {len(sums)}.")
    _scan_in_place(np.ascontiguousarray(trace), sums[:, None] if sums.ndim == 1 else sums)
    return sums


def forward_scan(trace: FloatArray, terms: FloatArray) -> FloatArray:
    """s_k = terms_k + trace_{k−1} s_{k−1}: the transpose of `scan`."""
    return scan(np.roll(trace, 1)[::-1], terms[::-1])[::-1]


def coefficients(
    rho: FloatArray, gamma_next: ArrayLike, lambda_next: ArrayLike, last: ArrayLike
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """c, d and w, each (T,). If the last row is not `last`, later rows count as 0 in w."""
    decay = np.where(last, 0.0, np.multiply(gamma_next, lambda_next))
    trace = rho * decay
    return trace, rho * np.subtract(gamma_next, decay), scan(trace, rho * (1 - decay))


def importance_weights(
    rho: ArrayLike, gamma_next: ArrayLike, lambda_next: ArrayLike, last: ArrayLike
) -> FloatArray:
    """w, shape (T,): the weight that WIS-LSTD(λ) gives each row. Only `rho` must be an array."""
    return _closed(rho, gamma_next, lambda_next, last)[2]


def effective_sample_size(weights: ArrayLike) -> float:
    """(Σw)² / Σw², and 0 if no row has weight or the weights overflowed."""
    weights = np.asarray(weights, np.float64)
    if not 0 < (peak := weights.max(initial=0.0)) < np.inf:
        return 0.0
    scaled = weights / peak  # The scale cancels, and the squares cannot overflow.
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def weighted_returns(
    rho: ArrayLike,
    gamma_next: ArrayLike,
    lambda_next: ArrayLike,
    last: ArrayLike,
    reward: ArrayLike,
    next_values: ArrayLike,
) -> tuple[FloatArray, FloatArray]:
    """w and y + h·θ, which is w times each row's off-policy λ-return.

    `next_values` holds φ_{k+1}·θ, shape (T,), or (T, K) for K value functions at once.
    The second result has the same shape.
    """
    trace, bootstrap, weight = _closed(rho, gamma_next, lambda_next, last)
    terms = weight * np.asarray(reward) + bootstrap * np.asarray(next_values).T
    return weight, scan(trace, terms.T)


def emphasis(
    rho: ArrayLike, last: ArrayLike, decay: float, carry: float = 0.0
) -> tuple[FloatArray, float]:
    """The interest i_k = 1 + decay ρ_{k−1} i_{k−1}, which is 1 at each episode's start.

    Returns:
        i, shape (T,), and the `carry` to pass with the next batch of the same stream.
    """
    trace = np.where(last, 0.0, decay * np.asarray(rho, np.float64))
    if not len(trace):
        return trace, carry
    terms = np.ones(len(trace))
    terms[0] += carry
    interest = forward_scan(trace, terms)
    return interest, float(trace[-1] * interest[-1]) if trace[-1] else 0.0


def _closed(
    rho: ArrayLike, gamma_next: ArrayLike, lambda_next: ArrayLike, last: ArrayLike
) -> tuple[FloatArray, FloatArray, FloatArray]:
    rho = np.asarray(rho, np.float64)
    ends = np.full(len(rho), last, bool)
    ends[-1:] = True
    return coefficients(rho, gamma_next, lambda_next, ends)


@compiled
def _scan_in_place(trace: FloatArray, sums: FloatArray) -> None:
    for k in range(len(sums) - 2, -1, -1):
        if trace[k] != 0:  # A cut must also stop an overflow, and 0 × ∞ would not.
            for j in range(sums.shape[1]):
                sums[k, j] += trace[k] * sums[k + 1, j]
