"""The automatic fit with a learned model as the prior, which WIS-LSTD(λ) corrects on real rows."""

from dataclasses import replace

import numpy as np

from ..common.arrays import FloatArray
from ..common.seeds import generator
from ..dynamics.regression import MEMBERS
from ..features import FeatureMap
from ..policies import Policy
from .actors import ActionCode, Lookahead, ScaledActor
from .clock import Clock
from .correction import RIVAL, Correction, Gap, Visits
from .estimate import Question
from .holdout import CrossFitted, Fit, Holdout
from .horizon import Objective
from .imagination import imagined_rows, imagined_values
from .model_free import RIDGE, ModelFree
from .model_prior import ModelPrior, Models, observed
from .sample import Sample
from .scaling import Scaler
from .value_function import Values

SHARPER = 0.75
"""If the model's held-out residuals are under this share of the best blend's TD errors, no fit of
values can rival its rollouts."""
NO_WORSE = 1.25
"""Otherwise its estimate stands if its standard error is within this factor of the blend's."""
FAR_APART, SOUND_RATIOS = 0.1, 0.02
"""Ratios that average 1 refute a model whose value is this share from theirs, beyond noise, if its
own correction moved it their way."""
VISITS = 1000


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
        model = models.fit(observed(sample, self.logged_actions, question.limit), scaler.grid, seed)
        actor = ScaledActor(policy, scaler, code)
        self.starts = sample.observation[data.starts]
        self.imagined, self.from_starts = imagined_rows(
            data, model, actor, question, seed, self.rng
        )
        self.values = imagined_values(self.imagined, seed, self.rng)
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
        # Two members show the spread of their errors so roughly that their whole gap counts.
        gaps = sums[:-1:MEMBERS] - sums[1::MEMBERS]
        sampling = MEMBERS * np.linalg.norm(found.workings.chosen.scores)
        noise = np.hypot(gaps.std() / len(gaps) ** 0.5, sampling)
        found.workings.gaps["members"] = Gap(float(gaps.mean()), float(noise))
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
