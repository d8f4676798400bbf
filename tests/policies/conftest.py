import json
import zipfile

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

OBSERVATIONS = spaces.Box(-3, 3, (3,))
BOX = spaces.Box(np.float32([-2, 0.1]), np.float32([2, 0.7]))


class Noise(gymnasium.Env):
    """Observations are drawn from their space, whatever the action."""

    def __init__(self, observation_space=OBSERVATIONS, action_space=BOX):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, self.np_random.random() < 0.2, False, {}

    def action_masks(self):
        return np.ones(self.action_space.n, bool)


@pytest.fixture(scope="session")
def noise_env():
    return Noise


@pytest.fixture(scope="session")
def make_model():
    """An untrained model, with its weights and statistics shaken so that it is not trivial."""
    import sb3_contrib
    import stable_baselines3
    import torch

    def make(
        name, actions=BOX, observations=OBSERVATIONS, *, seed=0, env=None, shake=0.3, **settings
    ):
        algorithm = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
        kind = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
        if issubclass(algorithm, stable_baselines3.common.off_policy_algorithm.OffPolicyAlgorithm):
            settings["buffer_size"] = 100
        if settings.setdefault("policy", kind) != "LinearPolicy":
            settings["policy_kwargs"] = {"net_arch": [8, 8], **settings.get("policy_kwargs", {})}
        env = env or Noise(observations, actions)
        model = algorithm(env=env, seed=seed, device="cpu", **settings)
        with torch.no_grad():
            for key, tensor in model.policy.state_dict().items():
                if tensor.is_floating_point():
                    tensor += shake * (torch.rand_like if "var" in key else torch.randn_like)(
                        tensor
                    )
        return model

    return make


@pytest.fixture(scope="session")
def draw_rows():
    from wislstd.common.spaces import to_rows

    def draw(space, n=64):
        space.seed(0)
        return to_rows(space, [space.sample() for _ in range(n)])

    return draw


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def rewrite():
    """Change members of a model's .zip, and entries of its `data`."""

    def change(path, members=(), data=()):
        with zipfile.ZipFile(path) as archive:
            content = {name: archive.read(name) for name in archive.namelist()}
        content["data"] = json.dumps(json.loads(content["data"]) | dict(data))
        with zipfile.ZipFile(path, "w") as archive:
            for name, member in (content | dict(members)).items():
                archive.writestr(name, member)

    return change
