"""The paper's WIS-LSTD(λ) recursion, line by line: the tests' oracle and the benchmark's rival."""

import numba
import numpy as np


def recursion(phi, reward, phi_next, rho, gamma_next, lambda_next, last):
    """A without its ridge, and b. Every argument is an array with a leading time axis."""
    n = phi.shape[1]
    A, b = np.zeros((n, n)), np.zeros(n)
    e, u, V, decay = np.zeros(n), np.zeros(n), np.zeros((n, n)), 0.0
    for t in range(len(phi)):
        e = rho[t] * (decay * e + phi[t])
        b += reward[t] * e + (rho[t] - 1) * u
        A += np.outer(e, phi[t] - gamma_next[t] * phi_next[t]) + (rho[t] - 1) * V
        decay = 0.0 if last[t] else gamma_next[t] * lambda_next[t]
        u = decay * (rho[t] * u + reward[t] * e)
        V = decay * (rho[t] * V + np.outer(e, phi[t] - phi_next[t]))
    return A, b


@numba.njit
def compiled_recursion(phi, reward, phi_next, rho, gamma_next, lambda_next, last):
    """The same, with A and V rewritten in one pass and no n × n temporaries."""
    n = phi.shape[1]
    A, b = np.zeros((n, n)), np.zeros(n)
    e, u, V, decay = np.zeros(n), np.zeros(n), np.zeros((n, n)), 0.0
    for t in range(len(phi)):
        ratio = rho[t]
        e = ratio * (decay * e + phi[t])
        b += reward[t] * e + (ratio - 1) * u
        decay = 0.0 if last[t] else gamma_next[t] * lambda_next[t]
        u = decay * (ratio * u + reward[t] * e)
        discounted, plain = phi[t] - gamma_next[t] * phi_next[t], phi[t] - phi_next[t]
        for i in range(n):
            trace = e[i]
            for j in range(n):
                old = V[i, j]
                A[i, j] += trace * discounted[j] + (ratio - 1) * old
                V[i, j] = decay * (ratio * old + trace * plain[j])
    return A, b
