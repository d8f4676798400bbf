"""Compiled loops over features. Indices are cast to unsigned, which spares numba a sign test."""

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.compiled import compiled

NEGLIGIBLE = 1e-20
"""An entry of h below this share of h's sum is far under rounding error, and is dropped."""


@compiled
def gather(indices: IntArray, vector: FloatArray) -> FloatArray:
    """Φx, for binary Φ given by its indices."""
    values = np.empty(len(indices))
    for k in range(len(indices)):
        total = 0.0
        for j in range(indices.shape[1]):
            total += vector[np.uint64(indices[k, j])]
        values[k] = total
    return values


@compiled
def spread(indices: IntArray, values: FloatArray, out: FloatArray) -> None:
    """out += Φᵀ values, for binary Φ given by its indices."""
    for k in range(len(indices)):
        value = values[k]
        for j in range(indices.shape[1]):
            out[np.uint64(indices[k, j])] += value


@compiled
def spread_rows(indices: IntArray, values: FloatArray, out: FloatArray) -> None:
    """The same for values of shape (T, m), added to the last m columns of `out`."""
    for k in range(len(indices)):
        for feature in indices[k]:
            target = out[feature, out.shape[1] - values.shape[1] :]
            for j in range(len(target)):
                target[j] += values[k, j]


@compiled
def dense_differences(
    phi: FloatArray,
    phi_next: FloatArray,
    table: FloatArray,
    panel: IntArray,
    h: FloatArray,
    out: FloatArray,
) -> None:
    """Fill `out` with i_k (w_k φ_k − h_k) for k in `panel`.

    `table` holds w, c, d and i, and `h` carries the scan from one panel to the one before it.
    """
    for row in range(len(panel) - 1, -1, -1):
        k = panel[row]
        w, c, d, interest = table[k, 0], table[k, 1], table[k, 2], table[k, 3]
        here, after, target = phi[k], phi_next[k], out[row]
        for j in range(len(h)):
            h[j] = d * after[j] + c * h[j]
        for j in range(len(h)):
            target[j] = interest * (w * here[j] - h[j])


@compiled
def sparse_differences(
    indices: IntArray, next_indices: IntArray, table: FloatArray, n_binary: int
) -> tuple[FloatArray, IntArray, IntArray]:
    """All rows i_k (w_k φ_k − h_k) for binary features, as CSR arrays with the last row first."""
    size, active = indices.shape
    values, columns = np.empty(4 * active * size), np.empty(4 * active * size, np.uint32)
    starts = np.zeros(size + 1, np.int64)
    h, listed = np.zeros(n_binary), np.zeros(n_binary, np.bool_)
    support, place = np.empty(n_binary + 1, np.uint32), np.empty(n_binary, np.uint64)
    count, end, total = 0, 0, 0.0
    for k in range(size - 1, -1, -1):
        w, c, d, interest = table[k, 0], table[k, 1], table[k, 2], table[k, 3]
        if w != 0:
            total = d + c * total
            floor, alive = NEGLIGIBLE * total, 0
            for j in range(count):
                feature = support[j]
                decayed = c * h[feature]
                stays = decayed > floor
                h[feature], listed[feature] = decayed if stays else 0.0, stays
                support[np.uint64(alive)] = feature
                alive += stays
            count = alive
            for j in range(active):
                h[np.uint64(next_indices[k, j])] += d
                for feature in (np.uint32(next_indices[k, j]), np.uint32(indices[k, j])):
                    support[np.uint64(count)] = feature
                    count += not listed[feature]
                    listed[feature] = True
            if end + count > len(values):
                values = np.concatenate((values, values))
                columns = np.concatenate((columns, columns))
            for j in range(count):
                feature, at = support[j], np.uint64(end + j)
                values[at], columns[at], place[feature] = -interest * h[feature], feature, at
            for j in range(active):
                values[place[np.uint64(indices[k, j])]] += interest * w
            end += count
        starts[size - k] = end
    return values[:end], columns[:end], starts


@compiled
def scatter(
    indices: IntArray, values: FloatArray, columns: IntArray, starts: IntArray, out: FloatArray
) -> None:
    """out += Φᵀ D, for binary Φ and the D of `sparse_differences`."""
    for row in range(len(indices)):
        for j in range(indices.shape[1]):
            target = np.uint64(indices[len(indices) - 1 - row, j])
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                out[target, columns[at]] += values[at]
