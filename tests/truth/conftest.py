import numpy as np
import pytest
from gymnasium import spaces

from wislstd.experience import EnvSource
from wislstd.policies import Categorical, PointMass, make_behavior
from wislstd.truth import batches, measure


class Rule:
    """A deterministic policy, from a function of rows."""

    deterministic = True

    def __init__(self, source, choose, fingerprint=None):
        self.observation_space, self.action_space = source.observation_space, source.action_space
        self.choose, self.fingerprint = choose, fingerprint

    def distribution(self, rows, masks=None):
        actions = self.choose(rows)
        if isinstance(self.action_space, spaces.Box):
            shape = (len(rows), *self.action_space.shape)
            return PointMass(np.broadcast_to(actions, shape), self.action_space)
        return Categorical(np.eye(self.action_space.n)[np.broadcast_to(actions, len(rows))])


@pytest.fixture
def task():
    """Build (source, target, behavior) from an environment and the target's rule."""

    def build(env, choose=lambda rows: 0, kwargs=None, fingerprint=None, epsilon=0.3):
        source = EnvSource(env, kwargs)
        target = Rule(source, choose, fingerprint)
        return source, target, make_behavior([target], epsilon=epsilon)

    return build


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(batches, "STEP_BUDGET", 20_000)
    monkeypatch.setattr(measure, "WALK_STEPS", 1_000)
