"""The paper's supervised estimators: OIS and WIS for a mean, OIS-LS and WIS-LS for a linear fit."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import ActiveFeatures, FloatArray
from ..common.errors import WislstdError
from .lstd import LSTD, OISLSTD, WISLSTD


class LeastSquares:
    """LSTD with γ = 0, where each sample is an episode and its output the reward."""

    _estimator: ClassVar[type[LSTD]]

    def __init__(self, ridge: ArrayLike = 0.0) -> None:
        self.ridge = ridge
        self.coef_: FloatArray | None = None

    def fit(self, phi: ArrayLike | ActiveFeatures, outputs: ArrayLike, rho: ArrayLike) -> Self:
        """Fit features, shape (samples, n), to outputs Y with importance ratios ρ."""
        estimator = self._estimator(_width(phi), self.ridge)
        estimator.update_batch(phi, outputs, phi, rho, gamma_next=0.0, lambda_next=0.0)
        self.coef_ = estimator.solve()
        return self

    def predict(self, phi: ArrayLike | ActiveFeatures) -> FloatArray:
        """φ·θ for each row."""
        if self.coef_ is None or _width(phi) != len(self.coef_):
            raise WislstdError("Call fit first, with as many features as predict is given.")
        return (phi if isinstance(phi, ActiveFeatures) else np.asarray(phi, float)) @ self.coef_


class OISLS(LeastSquares):
    """θ = (Σ φφᵀ + ridge I)⁻¹ Σ ρYφ. Unbiased with no ridge, if the truth is linear in φ."""

    _estimator = OISLSTD


class WISLS(LeastSquares):
    """θ = (Σ ρφφᵀ + ridge I)⁻¹ Σ ρYφ. Biased but consistent, and usually far less noisy."""

    _estimator = WISLSTD


def ois(outputs: ArrayLike, rho: ArrayLike) -> float:
    """Ordinary importance sampling: Σ ρY / n."""
    return _mean(OISLS(), outputs, rho)


def wis(outputs: ArrayLike, rho: ArrayLike) -> float:
    """Weighted importance sampling: Σ ρY / Σ ρ."""
    return _mean(WISLS(), outputs, rho)


def _mean(model: LeastSquares, outputs: ArrayLike, rho: ArrayLike) -> float:
    return float(model.fit(np.ones((np.size(outputs), 1)), outputs, rho).predict([[1.0]])[0])


def _width(phi: ArrayLike | ActiveFeatures) -> int:
    if isinstance(phi, ActiveFeatures):
        return phi.n_binary + (0 if phi.dense is None else phi.dense.shape[-1])
    return int(np.atleast_1d(phi).shape[-1])
