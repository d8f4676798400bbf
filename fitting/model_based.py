"""The automatic fit with a learned model as the prior.

WIS-LSTD(λ) on the target's imagined rows gives the model's values V̂. On the real rows, it then
fits the residual

    g = [r + γ V̂(s′)] − E_model[r̂ + γ V̂(ŝ′) | s, a]

whose value function is V − V̂ (the simulation lemma). Where the model is right, g is near 0: the
ratios add almost no noise, and V̂'s own roughness cancels.
"""

import hashlib
import threading
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.seeds import generator
from ..dynamics.model import Dynamics, Observed, fit_dynamics
from ..dynamics.regression import MEMBERS
from ..dynamics.rollouts import roll_out
from ..estimators.scan import forward_scan
from ..features import FeatureMap
from ..policies import Policy
from .actors import ActionCode, Lookahead, ScaledActor
from .automatic_features import slopes_metric, smooth, turned_tiles
from .clock import CLOCK_COLUMNS, Clock
from .correction import RIVAL, Correction, Gap, Visits
from .estimate import Question
from .holdout import CrossFitted, Fit, Holdout, stage
from .horizon import Limit, Objective
from .model_free import RIDGE, ModelFree
from .sample import Sample, cached_rows
from .scaling import Scaler
from .value_function import ValueFunction, Values
from .value_network import ValueNetworks

IMAGINED_ROWS = 150_000
"""From the starts, for 100,000 real rows. Half as many more begin at logged states."""
PILOT_ROLLOUTS, MAX_STEPS = 16, 1000
IMAGINED_DECAY, IMAGINED_RIDGE = 0.95, 10.0
"""Imagined rows are the target's own, so a long trace costs nothing."""
SHARPER = 0.75
"""If the model's held-out residuals are under this share of the best blend's TD errors, no fit of
values can rival its rollouts."""
NO_WORSE = 1.25
"""Otherwise its estimate stands if its standard error is within this factor of the blend's."""
FAR_APART, SOUND_RATIOS = 0.1, 0.02
"""Ratios that average 1 refute a model whose value is this share from theirs, beyond noise, if its
own correction moved it their way."""
VISITS = 1000


class Models:
    """Each set of rows is fitted once, however many targets and threads ask for it."""

    def __init__(self) -> None:
        self._fitted: dict[bytes, Dynamics] = {}
        self._lock = threading.Lock()

    def fit(self, data: Observed, grid: Array, seed: int) -> Dynamics:
        digest = hashlib.sha256(str(seed).encode())
        for column in data:
            digest.update(np.ascontiguousarray(column).data)
        with self._lock:
            if (key := digest.digest()) not in self._fitted:
                self._fitted[key] = fit_dynamics(data, grid, generator(seed, "model"))
        return self._fitted[key]


class Forecast(NamedTuple):
    """What a model expects of real rows."""

    reward: FloatArray
    ending: FloatArray
    values: list[FloatArray]
    """With no horizon, at each of two next states."""


@dataclass(frozen=True)
class ModelPrior:
    """A model with its values."""

    model: Dynamics
    code: ActionCode
    function: Values
    gamma: float
    clock: Clock | None = None

    def __call__(self, states: Array) -> FloatArray:
        return self.function(states)

    def residuals(self, rows: Sample, rng: np.random.Generator) -> FloatArray:
        """g."""
        return self.against(self.forecast(rows, rng), rows)

    def forecast(self, rows: Sample, rng: np.random.Generator) -> Forecast:
        """By the member that never saw the row, over a pair of opposite noises."""
        states = rows.observation[:, : -CLOCK_COLUMNS if self.clock else None]
        base, actions = self.clock.base if self.clock else self.function, self.code(rows.action)
        noise, parts = rng.integers(len(self.model.noises), size=len(rows)), []
        for first in range(0, len(rows), size := 2 * cached_rows(rows.width)):
            own = slice(first, first + size)
            outcomes = self.model(rows.folds[own], states[own], actions[own])
            values = [base(self.model.next_state(outcomes, noise[own] ^ side)) for side in (0, 1)]
            parts.append([outcomes.reward, outcomes.ending, *values])
        reward, ending, *values = np.hstack(parts)
        return Forecast(reward, ending, values)

    def against(self, forecast: Forecast, rows: Sample) -> FloatArray:
        """g, given the forecast of these rows. One forecast serves with and without a clock."""
        values, going_on = forecast.values, 1 - forecast.ending
        if (clock := self.clock) is not None:
            blank = np.empty((len(rows), 0))
            values = [self.function(clock.states(blank, rows.step + 1, one)) for one in values]
            going_on = going_on * (rows.step < clock.horizon - 1)
        real = rows.reward + rows.gamma_next * self.function(rows.states)[rows.following]
        return np.asarray(real - forecast.reward - self.gamma * going_on * np.mean(values, axis=0))


class ModelBased:
    """The real rows decide whether the model is used. If not, its values are one more candidate."""

    def __init__(
        self,
        data: Holdout,
        scaler: Scaler,
        policy: Policy,
        question: Question,
        seed: int,
        models: Models,
    ) -> None:
        self.data, self.gamma, self.seed = data, question.gamma, seed
        sample, self.rng = data.sample, generator(seed, "model-based")
        code = ActionCode(policy.action_space)
        self.logged_actions = code(sample.action)
        model = models.fit(
            _observed(sample, self.logged_actions, question.limit), scaler.grid, seed
        )
        actor = ScaledActor(policy, scaler, code)
        self.starts = sample.observation[data.starts]
        self.imagined, self.from_starts = self._imagine(model, actor, question)
        self.values = _imagined_values(self.imagined, seed, self.rng)
        self.prior = ModelPrior(model, code, self.values.functions[0], self.gamma)
        self.forecast = self.prior.forecast(sample, self.rng)
        self.residuals = self.prior.against(self.forecast, sample)

        self.at_real_states = alone = Fit.of(self.values.functions, sample)
        both = Fit(alone.functions * 2, alone.values.repeat(2, axis=0))
        self.free = free = ModelFree(data, self.gamma, seed, both)
        self.trials, self.spread, self.function = free.trials, free.spread, free.function
        wrong, rough = (
            data.size_of(errors)
            for errors in (sample.traced(self.residuals), data.held_out(free.fit)[1])
        )
        self.unrivaled = sample.by_kernel or wrong < SHARPER * rough
        self.description = "a learned model, corrected by WIS-LSTD"
        if sample.by_kernel:  # The other candidates are then the values of a blurred target.
            self.function = self.prior.function
        self.sharpened: Values | None = None
        if wrong < SHARPER * rough and actor.can_be_saved:
            self.sharpened = Lookahead(model, actor, self.values.functions[0], self.gamma)

    def without_horizon(self) -> Correction:
        features = self.free.correcting_features(self.data.sample.observation)
        rows = self.imagined[: self.from_starts]
        errors = self.imagined.td_errors(self.values.values[0])[: len(rows)]
        found = self._corrected(self.data, self.prior, self.residuals, features, rows, errors)
        return found if self.unrivaled else self._better(found, self.free.without_horizon())

    def with_horizon(self, objective: Objective) -> Correction:
        base, values = CrossFitted(self.values.functions), self.values.values[0]
        clock = Clock.of(objective, base, self.gamma, values)
        imagined = clock.timed(self.imagined, self.rng, values)
        function = clock.backward(self.imagined, imagined, imagined.rho, -2)
        clock = clock.covering(self.data.sample, function)
        prior = replace(self.prior, function=function, gamma=objective.gamma, clock=clock)
        data = self.data.on(clock.timed(self.data.sample, self.rng, self.at_real_states.values[0]))
        rows = imagined[: self.from_starts]
        errors = rows.td_errors(function(rows.states))
        features = self.free.correcting_features(data.sample.observation)
        residuals = prior.against(self.forecast, data.sample)
        found = self._corrected(data, prior, residuals, features, rows, errors)
        del data, imagined, rows
        return found if self.unrivaled else self._better(found, self.free.with_horizon(objective))

    def _better(self, modeled: Correction, free: Correction) -> Correction:
        """The model's estimate, unless it is clearly the noisier, or logged ratios refute it."""
        ours, theirs = (float(one.start_values(self.starts).mean()) for one in (modeled, free))
        gap = Gap(theirs - ours, float(np.linalg.norm(free.scores - modeled.scores)))
        sample, pull = self.data.sample, modeled.workings.chosen.shift
        sound = not sample.estimated and abs(sample.rho.mean() - 1) < SOUND_RATIOS
        refuted = sound and gap.excess > FAR_APART * abs(ours) and gap.size * pull > 0
        if not refuted and np.linalg.norm(modeled.scores) <= NO_WORSE * np.linalg.norm(free.scores):
            modeled.workings.gaps[RIVAL] = gap
            return modeled
        self.description = self.free.description
        free.workings.visits = None if refuted else modeled.workings.visits
        free.workings.gaps[RIVAL] = Gap(-gap.size, gap.error)
        return free

    def _corrected(
        self,
        data: Holdout,
        prior: ModelPrior,
        residuals: FloatArray,
        features: FeatureMap,
        rollouts: Sample,
        errors: FloatArray,
    ) -> Correction:
        """Each rollout's discounted TD errors add up to its return minus V̂ at its start."""
        found = Correction.fit(data, self.starts, prior, residuals, features, RIDGE, prior.clock)
        discount = rollouts.discounts()
        sums = np.bincount(np.cumsum(rollouts.start) - 1, discount * errors)
        found.offset = float(sums.mean())
        parts = np.bincount(np.arange(len(sums)) % len(self.starts), sums - found.offset) / len(
            sums
        )
        found.scores[data.sample.clusters[data.starts][: len(parts)]] += parts
        found.offset_error = float(np.linalg.norm(parts))
        rows = self.rng.choice(len(rollouts), VISITS, p=discount / discount.sum())
        states = self.imagined.observation[rows]
        actions, sway = np.asarray(rollouts.action)[rows], self._reward_sway()
        found.workings.visits = Visits(states, actions, self.logged_actions, sway)
        halves = (sums[:-1:MEMBERS] - sums[1::MEMBERS]) / 2
        noise = np.hypot(
            halves.std() / len(halves) ** 0.5, np.linalg.norm(found.workings.chosen.scores)
        )
        found.workings.gaps["members"] = Gap(float(halves.mean()), float(noise))
        return found

    def _reward_sway(self) -> float:
        """Rewards are smooth in a continuous action, so its effect elsewhere is a guide.

        That is the change in the model's reward with another row's action, over the change with
        its state too.
        """
        if not (sample := self.data.sample).by_kernel:
            return 1.0
        own, other = generator(self.seed, "sway").integers(len(sample), size=(2, VISITS))
        inputs = sample.folds[own], sample.observation[own], self.logged_actions[other]
        rewards, swapped = self.forecast.reward, self.prior.model(*inputs).reward
        part, whole = (np.abs(one - rewards[own]).mean() for one in (swapped, rewards[other]))
        return float(min(part / (whole or 1.0), 1))

    def _imagine(
        self, model: Dynamics, actor: ScaledActor, question: Question
    ) -> tuple[Sample, int]:
        """The target's rows in the model, and how many of them begin at the starts."""
        sample, memory = self.data.sample, round(1 / max(1 - self.gamma, 1 / MAX_STEPS))
        steps = max(min(3 * memory, MAX_STEPS), question.horizon or 1)
        budget = IMAGINED_ROWS * min(len(sample) / 100_000, 1) ** 0.6 / max(sample.width / 50, 1)

        def rollouts(states: Array, length: int, purpose: str) -> Sample:
            act = actor.sampling(sample, generator(self.seed, purpose, 0))
            rows = roll_out(model, act, states, length, generator(self.seed, purpose, 1))
            return Sample.of_columns(
                observation=rows.state,
                next_observation=rows.next_state,
                action=rows.action,
                reward=rows.reward,
                rho=np.ones(len(rows.reward)),
                gamma_next=self.gamma * (1 - rows.ending),
                terminated=rows.ending == 1,
                last=np.append(rows.step[1:] == 0, True),
                start=rows.step == 0,
                step=rows.step if purpose == "starts" else np.full(len(rows.step), -1),
            )

        def from_starts(count: int, purpose: str) -> Sample:
            return rollouts(self.starts[np.arange(count) % len(self.starts)], steps, purpose)

        length = len(from_starts(PILOT_ROLLOUTS, "pilot")) / PILOT_ROLLOUTS
        count = max(round(budget / length), PILOT_ROLLOUTS)
        if 2 * count > len(self.starts):  # Every start can have its turn, and equally often.
            count = max(round(count / len(self.starts)), 1) * len(self.starts)
        first, brief = from_starts(count, "starts"), memory // 2 + 1
        logged = self.rng.integers(len(sample), size=round(budget / 2 / min(brief, length)) + 1)
        second = rollouts(sample.observation[logged], brief, "logged states")
        return Sample.join([first, second]), len(first)


def _observed(sample: Sample, actions: Array, limit: Limit | None) -> Observed:
    """Without the steps that end by a clock which the observation does not show."""
    rows = np.arange(len(sample))
    if limit is not None and limit.terminal and not limit.observed:
        rows = rows[sample.step != limit.steps - 1]
    columns = sample.following, actions, sample.reward, sample.terminated, sample.folds
    return Observed._make([sample.states, rows, *(column[rows] for column in columns)])


def _imagined_values(rows: Sample, seed: int, rng: np.random.Generator) -> Fit:
    """WIS-LSTD(λ) on tiles, on top of a network that was regressed on the returns."""
    few, base = rows[np.flatnonzero(rows.episode % 4 == 0)], ValueFunction(rows.best_constant())
    errors = few.td_errors(base(few.states))
    fit = Fit.of([base + stage(few, errors, smooth(rows.width, seed), IMAGINED_DECAY, RIDGE)], rows)
    networks = ValueNetworks(rows.observation, np.sign(rows.episode % 10), 1, rng)
    # Rollouts soon run together, so their first steps say the most.
    weights = (1 + forward_scan((~rows.last).astype(float), np.ones(len(rows))) / 10) ** -0.5
    for _ in range(2):
        returns = fit.values[0, : len(rows)] + rows.traced(rows.td_errors(fit.values[0]))
        fit = Fit.of(networks.fit(returns, weights), rows)
    metric = slopes_metric(fit.functions[0], rows.observation)
    tiles = turned_tiles(rows.observation, metric, (20, min(len(rows) / 500, 250)), 8, rng)
    added = stage(rows, rows.td_errors(fit.values[0]), tiles, IMAGINED_DECAY, IMAGINED_RIDGE)
    return fit + Fit.of([added], rows)
