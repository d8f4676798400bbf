"""Loaded policies against SB3's own."""

import pickle
import random
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from wislstd.common.errors import WislstdError
from wislstd.common.spaces import from_rows, to_rows
from wislstd.policies import (
    act,
    describe,
    fingerprint,
    hidden_layers,
    is_deterministic,
    load_policy,
    make_behavior,
    needs_masks,
    target_probability,
)

THREE = spaces.Discrete(3)
DICT = spaces.Dict(
    [
        ("z", spaces.Box(-1, 1, (2, 2))),
        ("a", spaces.Discrete(4)),
        ("m", spaces.MultiBinary(2)),
        ("b", spaces.Box(0, 9, (1,), np.float64)),
    ]
)
ELU = {"activation_fn": torch.nn.ELU}
SDE = {"use_sde": True}
MODELS = {
    "ppo": ("PPO", {"actions": THREE}),
    "ppo-box": ("PPO", {}),
    "ppo-matrix": ("PPO", {"actions": spaces.Box(-1, 1, (2, 2))}),
    "ppo-sde": ("PPO", SDE),
    "ppo-sde-squashed": (
        "PPO",
        {**SDE, "policy_kwargs": {"squash_output": True, "use_expln": True, "full_std": False}},
    ),
    "ppo-relu": ("PPO", {"policy_kwargs": {"activation_fn": torch.nn.ReLU}}),
    "ppo-dict": ("PPO", {"actions": THREE, "observations": DICT}),
    "a2c-multi": ("A2C", {"actions": spaces.MultiDiscrete([2, 3]), "observations": THREE}),
    "trpo-binary": (
        "TRPO",
        {"actions": spaces.MultiBinary(3), "observations": spaces.MultiDiscrete([3, 4])},
    ),
    "dqn": ("DQN", {"actions": THREE}),
    "qrdqn": ("QRDQN", {"actions": THREE}),
    "sac": ("SAC", {}),
    "sac-sde": ("SAC", SDE),
    "sac-dict": ("SAC", {"observations": DICT}),
    "tqc": ("TQC", {}),
    "crossq": ("CrossQ", {}),
    "td3": ("TD3", {}),
    "ddpg": ("DDPG", {}),
    "ars": ("ARS", {}),
    "ars-discrete": ("ARS", {"actions": THREE}),
    "ars-linear": ("ARS", {"policy": "LinearPolicy"}),
}
# ELU has no NumPy form, so these run through torch.
for key in [
    "ppo-box",
    "ppo-dict",
    "a2c-multi",
    "trpo-binary",
    "dqn",
    "qrdqn",
    "sac-sde",
    "crossq",
    "td3",
    "ars",
]:
    MODELS[f"{key}-elu"] = (MODELS[key][0], MODELS[key][1] | {"policy_kwargs": ELU})
SAMPLING = [key for key in MODELS if not key.startswith(("dqn", "qrdqn", "td3", "ddpg", "ars"))]


def actions_of(policy, rows, masks=None):
    return policy.distribution(rows, masks).sample(np.random.default_rng(0)).reshape(len(rows), -1)


def predicted(model, rows, **keywords):
    observations = from_rows(model.observation_space, rows)
    return model.predict(observations, deterministic=True, **keywords)[0].reshape(len(rows), -1)


@pytest.mark.parametrize("key", MODELS)
def test_deterministic_actions_are_those_of_predict(key, make_model, draw_rows, tmp_path):
    name, settings = MODELS[key]
    model = make_model(name, **settings)
    model.save(tmp_path / "model")
    model.policy.set_training_mode(True)  # Batch norm must use its running statistics even so.
    policies = [load_policy(one) for one in (model, model.policy, tmp_path / "model.zip")]
    policies.append(pickle.loads(cloudpickle.dumps(policies[0])))
    rows = draw_rows(model.observation_space)
    for policy in policies:
        assert is_deterministic(policy)
        assert actions_of(policy, rows) == pytest.approx(predicted(model, rows), abs=1e-5)
    assert describe(policies[2]).replace("-", "").startswith(name)
    assert len({fingerprint(policy) for policy in policies}) == 1


@pytest.mark.parametrize("key", SAMPLING)
def test_stochastic_distributions_are_sb3s(key, make_model, draw_rows, rng):
    name, settings = MODELS[key]
    model = make_model(name, **settings)
    rows = draw_rows(model.observation_space)
    ours = load_policy(model, stochastic=True).distribution(rows)
    model.policy.set_training_mode(False)
    x = model.policy.obs_to_tensor(from_rows(model.observation_space, rows))[0]
    with torch.no_grad():
        if hasattr(model, "actor"):
            mean, log_std, extra = model.actor.get_action_dist_params(x)
            theirs = model.actor.action_dist.proba_distribution(mean, log_std, **extra)
        else:
            theirs = model.policy.get_distribution(x)
        if isinstance(model.action_space, spaces.Box):
            assert ours.mean == pytest.approx(theirs.distribution.loc.numpy(), abs=1e-4)
            assert ours.std == pytest.approx(theirs.distribution.scale.numpy(), rel=1e-4)
            assert ours.squashed == model.policy.squash_output
        else:
            actions = ours.sample(rng)
            expected = theirs.log_prob(torch.as_tensor(actions).float()).exp().numpy()
            assert ours.probability(actions).value == pytest.approx(expected, rel=1e-4)


def test_a_distribution_is_not_overwritten_by_the_next(make_model, draw_rows):
    policy = load_policy(make_model("PPO", THREE, policy_kwargs=ELU), stochastic=True)
    rows = draw_rows(policy.observation_space)
    first = policy.distribution(rows)
    before = first.probs.copy()
    policy.distribution(-rows)
    assert np.array_equal(first.probs, before)
    assert first.probs.sum(axis=1) == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("actions", [THREE, spaces.Box(-9, 9, (1,))])
def test_a_column_of_actions_is_the_same_as_a_vector(actions, make_model, draw_rows):
    policy = load_policy(make_model("PPO", actions), stochastic=True)
    rows, logged = draw_rows(policy.observation_space), np.arange(64) % 3
    one_by_one = [target_probability(policy, rows[[i]], logged[[i]])[0] for i in range(64)]
    for shaped in (logged, logged[:, None]):
        assert target_probability(policy, rows, shaped) == pytest.approx(one_by_one, rel=1e-4)


def test_gsde_noise_is_redrawn_on_every_row_and_call(make_model, rng):
    policy = load_policy(make_model("SAC", use_sde=True), stochastic=True)
    distribution = policy.distribution(np.ones((50, 3)))
    assert len(np.unique([distribution.sample(rng)[:, 0] for _ in range(2)])) == 100
    assert "redrawn" in describe(policy)


def test_dqn_explores_row_by_row_at_the_stated_rate(make_model, rng):
    model = make_model("DQN", THREE)
    model.exploration_rate = 0.3
    policy, rows = load_policy(model, stochastic=True), np.ones((20_000, 3))
    assert np.mean(actions_of(policy, rows) == predicted(model, rows)) == pytest.approx(0.8, 0.02)
    assert "ε = 0.3" in describe(policy)
    other = load_policy(model.policy, stochastic=True, exploration_rate=0.6)
    assert np.sort(other.distribution(rows[:1]).probs[0]) == pytest.approx([0.2, 0.2, 0.6])
    with pytest.raises(WislstdError, match="exploration_rate"):
        load_policy(model.policy, stochastic=True)


def test_td3_has_nothing_to_sample(make_model):
    assert is_deterministic(load_policy(make_model("TD3"), stochastic=True))


@pytest.mark.parametrize("extra", [{}, ELU])
@pytest.mark.parametrize("actions", [THREE, spaces.MultiDiscrete([3, 3]), spaces.MultiBinary(3)])
def test_maskable_ppo_takes_only_legal_actions(actions, extra, make_model, draw_rows, rng):
    model = make_model("MaskablePPO", actions, policy_kwargs=extra)
    rows = draw_rows(model.observation_space)
    masks = rng.random((64, 3 if actions is THREE else 6)) < 0.5
    masks[:, ::2] = True
    policy = load_policy(model)
    assert needs_masks(policy)
    expected = predicted(model, rows, action_masks=masks)
    assert np.array_equal(actions_of(policy, rows, masks), expected)
    sampling = load_policy(model, stochastic=True)
    taken = act(make_behavior([sampling], epsilon=0.9), [sampling], rows, rng, masks)
    log_prob = model.policy.evaluate_actions(
        torch.as_tensor(rows), torch.as_tensor(taken.action), masks
    )[1]
    assert taken.target_probs.min() > 0
    assert taken.target_probs[0] == pytest.approx(log_prob.exp().detach().numpy(), rel=1e-4)
    for bad, cause in [(None, "needs action masks"), (masks & False, "allows no action")]:
        with pytest.raises(WislstdError, match=cause):
            policy.distribution(rows, bad)


@pytest.mark.parametrize("extra", [{}, ELU])
def test_a_live_model_is_left_alone_and_copied(extra, make_model, noise_env, draw_rows, tmp_path):
    env = VecNormalize(DummyVecEnv([noise_env]))
    model = make_model("A2C", env=env, use_sde=True, policy_kwargs=extra).learn(10)
    model.save(tmp_path / "model")
    rows = draw_rows(model.observation_space)

    def state():
        noise = model.policy.action_dist.exploration_mat.tolist()
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()  # noqa: NPY002
        return pickle.dumps([noise, generators, model.policy.training, env.obs_rms, env.training])

    before = state()
    policy = load_policy(model, stochastic=True)
    load_policy(tmp_path / "model.zip", vecnormalize=env)  # Saved with a seed.
    actions = actions_of(policy, rows)
    assert state() == before
    model.learn(10)
    assert np.array_equal(actions_of(policy, rows), actions)
    assert not np.array_equal(actions_of(load_policy(model, stochastic=True), rows), actions)


def test_dict_statistics_apply_to_their_keys_in_any_order(make_model, noise_env, draw_rows):
    env = VecNormalize(DummyVecEnv([lambda: noise_env(DICT)]), norm_obs_keys=["b"], clip_obs=1.0)
    model = make_model("A2C", observations=DICT, env=env).learn(20)
    observations = from_rows(DICT, draw_rows(DICT))
    expected = model.predict(env.normalize_obs(observations), deterministic=True)[0]
    for space in (DICT, spaces.Dict(sorted(DICT.items()))):
        policy = load_policy(model, observation_space=space)
        assert actions_of(policy, to_rows(space, observations)) == pytest.approx(expected, abs=1e-5)


def test_hidden_layers_give_the_actors_latent(make_model, noise_env, draw_rows):
    env = VecNormalize(DummyVecEnv([noise_env]), clip_obs=1.0)
    model = make_model("A2C", env=env).learn(10)
    rows, network = draw_rows(model.observation_space), hidden_layers(load_policy(model))
    x = np.clip((rows - network.shift) / network.scale, -network.clip, network.clip)
    for layer in network.layers:
        x = getattr(np, layer.activation)(x @ layer.weight + layer.bias)
    latent = model.policy.mlp_extractor.forward_actor(torch.as_tensor(env.normalize_obs(rows)))
    assert x == pytest.approx(latent.detach().numpy(), abs=1e-5)
    assert hidden_layers(load_policy(make_model("ARS", policy="LinearPolicy"))) is None


def test_the_fingerprint_changes_with_anything_that_changes_actions(make_model, noise_env):
    model, statistics = make_model("PPO"), VecNormalize(DummyVecEnv([noise_env]))
    policies = [
        load_policy(model),
        load_policy(model, stochastic=True),
        load_policy(model, vecnormalize=statistics),
        load_policy(make_model("PPO", seed=1)),
        load_policy(make_model("PPO", policy_kwargs={"activation_fn": torch.nn.ReLU})),
        load_policy(make_model("PPO", spaces.Box(-1, 1, (2,)))),
    ]
    policies += [make_behavior(policies[:1], epsilon=epsilon) for epsilon in (0.1, 0.2)]
    assert len({fingerprint(policy) for policy in policies} - {None}) == len(policies)


def test_custom_code_loads_only_when_trusted(make_model, draw_rows, tmp_path):
    class Squares(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 3)

        def forward(self, x):
            return x**2

    class Subclass(ActorCriticPolicy):
        pass

    for settings in [
        {"policy_kwargs": {"features_extractor_class": Squares}},
        {"policy": Subclass},
    ]:
        model = make_model("PPO", **settings)
        model.save(tmp_path / "model.zip")
        with pytest.raises(WislstdError, match=r"custom code.*trust"):
            load_policy(tmp_path / "model.zip")
        rows = draw_rows(model.observation_space)
        for policy in (load_policy(model), load_policy(tmp_path / "model.zip", trust=True)):
            assert actions_of(policy, rows) == pytest.approx(predicted(model, rows), abs=1e-5)
            assert fingerprint(policy) is None


def test_a_class_that_acts_in_its_own_way_is_refused(make_model):
    class Contrary(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return 2 - super()._predict(observation, deterministic)

    with pytest.raises(WislstdError, match=r"Contrary\.predict"):
        load_policy(make_model("PPO", THREE, policy=Contrary))


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("RecurrentPPO", {"policy": "MlpLstmPolicy"}, "Recurrent"),
        ("PPO", {"actions": spaces.Discrete(3, start=-1)}, "start"),
        ("PPO", {"observations": spaces.Discrete(3, start=1)}, "start"),
        ("A2C", {"observations": spaces.Box(0, 255, (4, 4, 1), np.uint8)}, "Image"),
    ],
)
def test_unsupported_models_are_refused_by_name(name, settings, cause, make_model, tmp_path):
    model = make_model(name, **settings)
    model.save(tmp_path / "model.zip")
    for source in (model, tmp_path / "model.zip"):
        with pytest.raises(WislstdError, match=cause):
            load_policy(source, trust=True)


def test_a_live_frame_stack_is_refused(make_model, noise_env):
    with pytest.raises(WislstdError, match="VecFrameStack"):
        load_policy(make_model("PPO", env=VecFrameStack(DummyVecEnv([noise_env]), 2)))


def test_spaces_must_match_except_for_observation_bounds(make_model, caplog):
    model = make_model("PPO", spaces.Box(-1, 1, (1,)))
    with pytest.raises(WislstdError, match="action space"):
        load_policy(model, action_space=spaces.Box(-2, 2, (1,)))
    with pytest.raises(WislstdError, match="observation space"):
        load_policy(model, observation_space=spaces.Box(-3, 3, (4,)))
    load_policy(model, observation_space=spaces.Box(-9, 9, (3,)))
    assert "other observation bounds" in caplog.text


def test_observations_that_are_not_valid_get_no_action(make_model):
    with pytest.raises(WislstdError, match="NaN"):
        load_policy(make_model("DQN", THREE)).distribution(np.full((1, 3), np.nan))
    with pytest.raises(WislstdError, match="outside"):
        load_policy(make_model("DQN", THREE, THREE)).distribution(np.array([[-1]]))


def test_importing_policies_does_not_import_torch():
    code = "import sys, wislstd.policies; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
