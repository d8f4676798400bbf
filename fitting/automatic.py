"""The automatic fit: stages from smooth to fine, chosen on one half of a sample by the other."""

import math
from typing import NamedTuple

import numpy as np

from ..common.seeds import generator
from ..common.settings import Settings
from .coverage import measure_coverage
from .estimate import Estimate, Trial
from .evidence import Evidence, Influence, root_mean_square, systematic_share
from .feature_choice import FeatureChoice
from .holdout import Holdout
from .network import Smoother
from .sample import Sample
from .stages import PLAIN_SAMPLE_SHARE, Fit, blend, blend_shares, traced_errors
from .target import Target

# Ridges count in rows: the weights and the interest both average 1.
TABULAR_RIDGE = 1e-3
OCCUPANCY_RIDGE = 2.0
PLAIN_RIDGE = 10.0
CORRECTING_RIDGE = 30.0
FINE_RIDGES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0)
SLACK = 1.05
"""Held-out errors favor smooth fits, and are those of half the data. So the smallest ridge within
this factor of the best is taken, and the fine fit gets at least `FINE_SHARE` of the blend."""
FINE_SHARE = 0.5
# Weights of the three signs of approximation error, calibrated on the accuracy benchmark.
PER_HANDOVER, PER_DISAGREEMENT, PER_HALVING = 0.13, 1 / 3, 1 / 2
LEAST_SYSTEMATIC = 0.35
WORTH_REFITTING = 0.1
"""Below this share of the guess, the costly Fourier fit stays that of the first half."""
AMPLE_ROWS, MAX_ROUNDS = 100_000, 5
"""A smaller sample gets more rounds of the stages, and a wider allowance for its residuals."""
EXTRA_ROUNDS, SETTLED = 2, 0.025
"""Rounds are added while the stages move the network's start value by this share of the scale."""


def fit_tabular(sample: Sample, target: Target, settings: Settings) -> Estimate:
    """A feature for each state."""
    choice = FeatureChoice(sample.states, target, settings.seed)
    tuner = _Tabular(Holdout(sample, settings, tabular=True), choice)
    return tuner.whole(tuner.plain(tuner.data.middle))


def fit_staged(sample: Sample, target: Target, settings: Settings) -> Estimate:
    """Stages from smooth to fine."""
    choice = FeatureChoice(sample.states, target, settings.seed)
    tuner = _Staged(Holdout(sample, settings, tabular=False), choice)
    return tuner.whole(tuner.first_half())


class _Tabular:
    def __init__(self, data: Holdout, choice: FeatureChoice) -> None:
        self.data, self.features = data, choice.named("one-hot")

    def plain(self, rows: int) -> Fit:
        return self.data.stage(rows, self.data.constant, self.features).fit(TABULAR_RIDGE)

    def whole(self, half: Fit) -> Estimate:
        data = self.data
        stage = data.stage(data.size, data.constant, self.features)
        fit, influence = stage.fit(TABULAR_RIDGE), Influence(stage, TABULAR_RIDGE)
        # If observations hide part of the state, long returns differ by more than their noise.
        long = data.stage(data.size, fit, self.features, data.long_decay)
        gap = abs(data.start_value(long.fit(TABULAR_RIDGE)) - data.start_value(fit))
        noise = Influence(long, TABULAR_RIDGE).sampling_error(fit, half, data.middle)
        evidence = Evidence(
            rows=data.size,
            value_spread=float(fit.values.std()),
            sampling_error=influence.sampling_error(fit, half, data.middle),
            approximation_error=max(gap - 2 * noise, 0.0),
            step_error=data.step_error(half),
            condition=stage.estimator.condition,
            unseen_share=influence.unseen_share(),
        )
        return Estimate(
            function=fit.function,
            description=str(self.features),
            finest_ridge=TABULAR_RIDGE,
            trials=[Trial(str(self.features), data.score(half), data.start_value(fit), 1.0)],
            evidence=evidence,
            features=self.features,
            trace_decay=data.trace_decay,
            emphasis=data.emphasis,
            ridge=TABULAR_RIDGE,
        )


class _Members(NamedTuple):
    """The fits to some rows. The first three make the guess, and `blended` the result."""

    waves: Fit
    network: Fit
    coarse: Fit
    corrected: Fit
    fine: Fit

    @property
    def blended(self) -> tuple[Fit, ...]:
        return self[2:]


class _Staged:
    """Coarse tiles; a smooth guess; coarse tiles on top of that; fine tiles on top of those."""

    def __init__(self, data: Holdout, choice: FeatureChoice) -> None:
        self.data, self.choice, self.rng = data, choice, generator(choice.seed, "tuning")
        self.smoother = Smoother(data.sample.observation, choice.scale, self.rng)
        self.coarse, self.waves = choice.coarse_tiles, choice.waves()
        self.condition: float | None = None
        self.scores: dict[float, float] = {}

    def plain(self, rows: int) -> Fit:
        data = self.data
        decay = min(data.trace_decay, data.sample.largest_trace_decay(PLAIN_SAMPLE_SHARE))
        return data.stage(rows, data.constant, self.coarse, decay).fit(PLAIN_RIDGE)

    def first_half(self) -> Fit:
        """Make every choice."""
        data, rows = self.data, self.data.middle
        coarse = data.stage(rows, self.plain(rows), self.coarse).fit(PLAIN_RIDGE)
        guesses = self._waves(rows), self._network(rows, coarse), coarse
        self.guess_shares = blend_shares([data.held_out(fit) for fit in guesses])
        corrected = self._corrected(rows, guesses)
        self.fine = self.choice.fine_tiles(self.smoother.metric())
        stage = data.stage(rows, corrected, self.fine)
        for ridge in FINE_RIDGES:
            self.scores[ridge] = data.score(fit := stage.fit(ridge))
            if self.scores[ridge] > SLACK * min(self.scores.values()):
                break
            self.ridge, self.halves = ridge, _Members(*guesses, corrected, fit)
        best = blend_shares([data.held_out(fit) for fit in self.halves.blended])
        self.shares = (1 - FINE_SHARE) * best + [0, 0, FINE_SHARE]
        return blend(self.halves.blended, self.shares)

    def whole(self, half: Fit) -> Estimate:
        """Fit all rows with those choices."""
        data, rows = self.data, self.data.size
        stage = data.stage(rows, self.halves.coarse, self.coarse)
        waves = self._waves(rows) if self.guess_shares[0] > WORTH_REFITTING else self.halves.waves
        coarse, fit = stage.fit(PLAIN_RIDGE), half
        # Each stage shrinks toward the one before, which holds a small sample back the most.
        least = min(max(round(AMPLE_ROWS / rows), 1), MAX_ROUNDS)
        for done in range(1, least + EXTRA_ROUNDS + 1):
            guesses = waves, self._network(rows, fit), coarse
            corrected = self._corrected(rows, guesses)
            fine = data.stage(rows, corrected, self.fine).fit(self.ridge)
            members = _Members(*guesses, corrected, fine)
            fit = blend(members.blended, self.shares)
            value, guessed = data.start_value(fit), data.start_value(members.network)
            if done >= least and abs(value - guessed) <= SETTLED * max(
                abs(value), fit.values.std()
            ):
                break
        return Estimate(
            function=fit.function,
            description=f"a smooth guess, then coarse {self.coarse}, then fine {self.fine}",
            finest_ridge=self.ridge,
            trials=self._trials(members),
            evidence=self._evidence(Influence(stage, OCCUPANCY_RIDGE), members, fit, half),
            features=self.coarse,
            trace_decay=data.trace_decay,
            emphasis=data.emphasis,
            ridge=CORRECTING_RIDGE,
        )

    def _waves(self, rows: int) -> Fit:
        stage = self.data.stage(rows, self.data.constant, self.waves)
        fit, self.condition = stage.fit(PLAIN_RIDGE), stage.estimator.condition
        return fit

    def _network(self, rows: int, latest: Fit) -> Fit:
        data, sample = self.data, self.data.sample
        returns = latest.values[: data.size] + traced_errors(sample, latest.values)
        return Fit.of(
            self.smoother.fit(returns[:rows], (sample.rho * data.interest)[:rows]), sample
        )

    def _corrected(self, rows: int, guesses: tuple[Fit, ...]) -> Fit:
        guess = blend(guesses, self.guess_shares)
        return self.data.stage(rows, guess, self.coarse).fit(CORRECTING_RIDGE)

    def _trials(self, members: _Members) -> list[Trial]:
        data, fine = self.data, "fine tiles on those, ridge {:g}".format
        mix = "{:.0%} Fourier, {:.0%} network, {:.0%} tiles".format(*self.guess_shares)
        names = [str(self.waves), "a small network", "coarse tiles"]
        names += [f"coarse tiles on a guess of {mix}", fine(self.ridge)]
        made = zip(names, self.halves, members, [0.0, 0.0, *self.shares.tolist()], strict=True)
        trials = [Trial(name, data.score(a), data.start_value(b), s) for name, a, b, s in made]
        return trials + [
            Trial(fine(r), score) for r, score in self.scores.items() if r != self.ridge
        ]

    def _evidence(self, influence: Influence, members: _Members, fit: Fit, half: Fit) -> Evidence:
        data, sample, middle = self.data, self.data.sample, self.data.middle
        coverage = measure_coverage(sample, self.choice.scale, self.rng)
        errors = traced_errors(sample, half.values)[middle:]
        residual = root_mean_square(errors, influence.shares()[middle:])
        residual *= max(AMPLE_ROWS / data.size, 1) ** 0.15  # A fit to few rows hides its roughness.
        smooth = self.choice.named("random-fourier:n_features=128")
        share = systematic_share(sample[middle:], half.function, smooth)
        residual *= max(share, LEAST_SYSTEMATIC)
        # Each time that the value passes from one trajectory to another, part of that is lost.
        handovers = coverage.jumps + (1 - data.trace_decay) * coverage.lifetime
        approximation = math.hypot(
            PER_HANDOVER * residual * math.sqrt(handovers),
            PER_DISAGREEMENT * np.ptp([data.start_value(member) for member in members.blended]),
            PER_HALVING * (data.start_value(fit) - data.start_value(half)),
        )
        return Evidence(
            rows=data.size,
            value_spread=float(fit.values.std()),
            sampling_error=influence.sampling_error(fit, half, middle),
            approximation_error=approximation,
            step_error=data.step_error(half),
            condition=self.condition,
            edge_share=coverage.edge_share,
            outlives=coverage.lifetime * float(np.mean(1 - sample.gamma_next)),
        )
