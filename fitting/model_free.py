"""The automatic fit from ratios alone: a blend of WIS-LSTD(λ) fits, from smooth to fine."""

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.seeds import generator
from ..features import Concatenation, FeatureMap
from .automatic_features import slopes_metric, smooth, turned_tiles
from .clock import CLOCK_COLUMNS, Clock
from .correction import Correction
from .feature_choice import FeatureChoice
from .holdout import CrossFitted, Fit, Holdout, Trial
from .horizon import Objective
from .running import QUICK_FEATURES
from .target import Target
from .value_function import Values
from .value_network import ValueNetworks

# Ridges count in rows: the weights and the interest both average 1.
RIDGE, STAGE_RIDGE = 1.0, 3.0
ROUNDS = 3
"""Of fitting a network to returns and correcting it. Each carries values further back in time."""
WORTH_REFINING = 0.15
"""The share of the blend below which the network, and all that is finer, is given up."""
ROWS_PER_CORRECTING_TILE, MAX_CORRECTING_TILES = 400, 150
ROWS_PER_COARSE_TILE, MAX_COARSE_TILES = 100, 600
ROWS_PER_FINE_TILE = 16


class ModelFree:
    """Held-out returns decide the blend, in which plain WIS-LSTD(λ) is always a candidate."""

    sharpened: Values | None = None

    def __init__(self, data: Holdout, gamma: float, seed: int, prior: Fit | None = None) -> None:
        """`prior` is a learned model's values, which then take the place of the network."""
        self.data, self.gamma, self.rng = data, gamma, generator(seed, "model-free")
        sample, short = data.sample, data.short
        constant = data.constant(sample.best_constant())
        plain = FeatureChoice(sample.observation, Target(), seed).quick(QUICK_FEATURES)
        fits = {
            f"plain WIS-LSTD on {plain}": data.stage(constant, plain, short, RIDGE),
            "plain WIS-LSTD on smooth features": data.stage(
                constant, smooth(sample.width, seed), short, RIDGE
            ),
        }
        if prior is not None:
            fits["the learned model's values"] = prior
        self.fit, self.trials = data.blend(fits)
        if prior is None:
            self._refine(fits)
        self.function: Values = (self.fit.functions[0] + self.fit.functions[1]) * 0.5
        self.metric = slopes_metric(self.function, sample.observation)
        self.spread = data.spread(self.fit)
        self.description = "a blend of " + ", ".join(_shares(self.trials))

    def without_horizon(self) -> Correction:
        data, sample = self.data, self.data.sample
        residuals = sample.td_errors(data.held_out_values(self.fit))
        features = self.correcting_features(sample.observation)
        starts, prior = sample.observation[data.starts], CrossFitted(self.fit.functions)
        return Correction.fit(data, starts, prior, residuals, features, RIDGE)

    def with_horizon(self, objective: Objective) -> Correction:
        sample = self.data.sample
        values = self.data.held_out_values(self.fit)
        clock = Clock.of(objective, CrossFitted(self.fit.functions), self.gamma, values)
        weights = sample.rho * self.data.interest
        table = clock.backward(sample, clock.timed(sample, self.rng, values), weights, -2)
        clock, prior = clock.covering(sample, table), CrossFitted([table])
        data = self.data.on(timed := clock.timed(sample, self.rng, values))
        starts = sample.observation[data.starts]
        features = self.correcting_features(timed.observation)
        residuals = timed.td_errors(table(timed.states))
        return Correction.fit(data, starts, prior, residuals, features, RIDGE, clock)

    def correcting_features(self, states: Array) -> FeatureMap:
        """Tiles that each hold many rows, so that the correction needs next to no ridge."""
        most = min(len(self.data.sample) / ROWS_PER_CORRECTING_TILE, MAX_CORRECTING_TILES)
        return tiles_and_clock(states, self.metric, most, self.rng)

    def _refine(self, fits: dict[str, Fit]) -> None:
        data, sample, long = self.data, self.data.sample, self.data.long
        networks, latest = ValueNetworks(sample.observation, sample.folds, 2, self.rng), self.fit
        coarse = min(len(sample) / ROWS_PER_COARSE_TILE, MAX_COARSE_TILES)
        for _ in range(ROUNDS):
            # A network's returns bootstrap from the function of the same half.
            own = np.where(sample.at_states(sample.folds), latest.values[0], latest.values[1])
            returns = own[: len(sample)] + sample.traced(sample.td_errors(own))
            network = Fit.of(networks.fit(returns, sample.rho * data.interest), sample)
            metric = slopes_metric(network.functions[0], sample.observation)
            tiles = turned_tiles(sample.observation, metric, (20, coarse), 8, self.rng)
            latest = data.stage(network, tiles, long, STAGE_RIDGE)
            fits |= {"a small network": network, "coarse tiles on that network": latest}
            self.fit, self.trials = data.blend(fits)
            if sum(trial.share for trial in self.trials[2:]) < WORTH_REFINING:
                return
        counts = coarse * 2 / 3, len(sample) / ROWS_PER_FINE_TILE
        tiles = turned_tiles(sample.observation, metric, counts, 16, self.rng)
        fits["fine tiles on those"] = data.stage(latest, tiles, long, STAGE_RIDGE)
        self.fit, self.trials = data.blend(fits)
        if self.trials[-1].share >= WORTH_REFINING:
            # Errors are then roughness and not noise. A long trace has the least bias from that.
            data.decays = [long]


def tiles_and_clock(
    states: Array, metric: FloatArray, most: float, rng: np.random.Generator
) -> FeatureMap:
    """Coarse tiles. States on a clock also get tiles of their base value and the time left."""
    if not (extra := states.shape[1] - len(metric)):
        return turned_tiles(states, metric, (4, most), 8, rng)
    timing = np.zeros((states.shape[1], CLOCK_COLUMNS))
    timing[-2, 0], timing[-1, 1] = 1 / (states[:, -2].max() or 1), 1
    maps = [
        turned_tiles(states, np.pad(metric, [(0, extra), (0, 0)]), (4, most), 6, rng),
        turned_tiles(states, 12**0.5 * timing, (4, most / 2), 4, rng),
    ]
    return Concatenation(maps)


def _shares(trials: list[Trial]) -> list[str]:
    ranked = sorted(trials, key=lambda trial: -trial.share)
    return [f"{trial.share:.0%} {trial.name}" for trial in ranked if trial.share]
