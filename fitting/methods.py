"""The one choice among the methods that fit a sample."""

from typing import Protocol

from threadpoolctl import threadpool_limits

from ..common.settings import Settings
from .automatic import fit_staged, fit_tabular
from .estimate import Estimate
from .feature_choice import FeatureChoice
from .sample import Sample
from .target import Target


class Method(Protocol):
    """A pure function of its arguments. Of the settings, it reads γ, λ, the emphasis and seed."""

    def __call__(self, sample: Sample, target: Target, settings: Settings, /) -> Estimate: ...


def fit(sample: Sample, target: Target, settings: Settings) -> Estimate:
    """The automatic fit."""
    tabular = FeatureChoice(sample.states, target, settings.seed).tabular
    method: Method = fit_tabular if tabular else fit_staged
    # One thread: the products are small, and the result must not depend on the number of cores.
    with threadpool_limits(1):
        return method(sample, target, settings)
