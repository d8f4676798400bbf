"""Model files, statistics files and RL Zoo folders."""

import base64
import io
import pickle
import shutil
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from wislstd.agents.problem import open_env
from wislstd.common.errors import WislstdError
from wislstd.experience import collect
from wislstd.policies import describe, fingerprint, load_policy, target_probability, training_env_id


class Marker:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def serialized(value):
    return {":serialized:": base64.b64encode(pickle.dumps(value)).decode()}


def torch_bytes(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def refusal(*arguments, **keywords):
    with pytest.raises(WislstdError) as caught:
        load_policy(*arguments, **keywords)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def normalized(make_model, noise_env, tmp_path):
    """A model trained under VecNormalize, saved as model.zip without its statistics."""
    model = make_model("A2C", env=VecNormalize(DummyVecEnv([noise_env]))).learn(10)
    model.save(tmp_path / "model.zip")
    return model


@pytest.fixture
def saved(make_model, tmp_path):
    make_model("A2C").learn(5).save(tmp_path / "model.zip")
    return tmp_path / "model.zip"


@pytest.mark.parametrize(
    "name",
    ["vecnormalize.pkl", "vec_normalize.pkl", "model_vecnormalize.pkl", "model/vecnormalize.pkl"],
)
def test_statistics_are_found_beside_the_model(name, normalized, draw_rows, rng, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    normalized.env.save(tmp_path / name)
    policy, rows = load_policy(tmp_path), draw_rows(normalized.observation_space)
    expected = normalized.predict(normalized.env.normalize_obs(rows), deterministic=True)[0]
    for _ in range(2):  # Saved with training=True, yet the statistics must not drift.
        assert policy.distribution(rows).sample(rng) == pytest.approx(expected, abs=1e-5)


def test_a_checkpoint_gets_its_own_statistics(normalized, tmp_path):
    normalized.save(tmp_path / "run_10_steps.zip")
    normalized.env.save(tmp_path / "run_vecnormalize_10_steps.pkl")
    expected = fingerprint(load_policy(normalized))
    assert fingerprint(load_policy(tmp_path / "run_10_steps.zip")) == expected


def test_a_model_that_needs_statistics_is_refused_without_them(normalized, tmp_path):
    assert "VecNormalize" in refusal(tmp_path / "model.zip")
    assert "VecNormalize" in refusal(stable_baselines3.A2C.load(tmp_path / "model.zip"))
    normalized.env.save(tmp_path / "elsewhere.pkl")
    policy = load_policy(tmp_path / "model.zip", vecnormalize=tmp_path / "elsewhere.pkl")
    assert fingerprint(policy) == fingerprint(load_policy(normalized))
    assert "raw" in describe(load_policy(tmp_path / "model.zip", vecnormalize="none"))


def test_off_policy_models_are_matched_to_statistics_by_their_last_input(make_model, tmp_path):
    plain = make_model("DQN", env=gymnasium.make("MountainCar-v0")).learn(50)
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("MountainCar-v0")]))
    make_model("DQN", env=env).learn(50).save(tmp_path / "normalized.zip")
    plain.save(tmp_path / "plain.zip")
    assert "VecNormalize" in refusal(tmp_path / "normalized.zip")
    env.save(tmp_path / "vecnormalize.pkl")
    assert "VecNormalize" in describe(load_policy(tmp_path / "normalized.zip"))
    assert "raw" in describe(load_policy(tmp_path / "plain.zip"))
    assert "several models" in refusal(tmp_path)


def test_another_models_statistics_are_not_picked_up(saved, noise_env):
    VecNormalize(DummyVecEnv([noise_env])).save(saved.with_name("vecnormalize.pkl"))
    assert "raw" in describe(load_policy(saved))


def test_statistics_that_only_scale_rewards_change_nothing(saved, noise_env, tmp_path):
    VecNormalize(DummyVecEnv([noise_env]), norm_obs=False).save(tmp_path / "s.pkl")
    policy = load_policy(saved, vecnormalize=tmp_path / "s.pkl")
    assert fingerprint(policy) == fingerprint(load_policy(saved))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("normalize: true", "VecNormalize"),
        ("normalize: \"{'norm_obs': True}\"", "VecNormalize"),
        ("frame_stack: 4", "frame_stack"),
        ("env_wrapper: [a.TimeFeatureWrapper, a.FrameSkip]", "FrameSkip"),
        ("[", "settings file"),
    ],
)
def test_zoo_settings_that_cannot_be_met_are_refused(config, cause, saved, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.yml").write_text(config)
    shutil.copy(saved, tmp_path / "best_model.zip")
    assert cause in refusal(tmp_path)
    assert cause in refusal(tmp_path / "best_model.zip")


@pytest.mark.parametrize(
    "key", ["policy_class", "policy_kwargs", "observation_space", "_last_obs", "lr_schedule", None]
)
def test_code_in_a_model_file_is_not_run(key, saved, rewrite, tmp_path):
    marker = Marker(tmp_path / "marker")
    if key is None:
        rewrite(saved, members={"policy.pth": torch_bytes(marker)})
    else:
        rewrite(saved, data={key: serialized({"x": marker} if "kwargs" in key else marker)})
    if key in ("_last_obs", "lr_schedule"):
        load_policy(saved)
    else:
        refusal(saved)
    assert not marker.path.exists()


def test_code_in_a_statistics_file_is_not_run(normalized, tmp_path):
    normalized.env.extra = marker = Marker(tmp_path / "marker")
    normalized.env.save(tmp_path / "vecnormalize.pkl")
    assert fingerprint(load_policy(tmp_path)) == fingerprint(load_policy(normalized))
    assert not marker.path.exists()
    pickle.loads((tmp_path / "vecnormalize.pkl").read_bytes())
    assert marker.path.exists()


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("name", ["model.zip", "vecnormalize.pkl"])
def test_empty_and_cut_off_files_are_named(name, share, normalized, tmp_path):
    normalized.env.save(tmp_path / "vecnormalize.pkl")
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    assert name in refusal(tmp_path)


def test_missing_and_mismatched_files_are_named(saved, noise_env, tmp_path):
    assert "No model at" in refusal(tmp_path / "absent.zip")
    assert "absent.pkl" in refusal(saved, vecnormalize=tmp_path / "absent.pkl")
    VecNormalize(DummyVecEnv([lambda: noise_env(spaces.Box(0, 1, (1,)))])).save(tmp_path / "s.pkl")
    assert "shape is (1,), not (3,)" in refusal(saved, vecnormalize=tmp_path / "s.pkl")
    (tmp_path / "s.pkl").write_bytes(pickle.dumps([1, 2]))
    assert "does not hold VecNormalize" in refusal(saved, vecnormalize=tmp_path / "s.pkl")


def test_a_model_may_be_unpacked_packed_again_or_compiled(saved, tmp_path):
    expected = fingerprint(load_policy(saved))
    with zipfile.ZipFile(saved) as archive:
        archive.extractall(folder := tmp_path / "unpacked")
    again = shutil.make_archive(tmp_path / "again", "zip", tmp_path, "unpacked")
    model = stable_baselines3.A2C.load(saved)
    model.policy = torch.compile(model.policy)
    for source in (folder, again, model, model.policy):
        assert fingerprint(load_policy(source)) == expected


def test_layers_that_sb3_1_7_shared_still_act(saved, rewrite, draw_rows, rng):
    sizes = {"shared_net.0": (3, 5), "policy_net.0": (5, 4), "value_net.0": (5, 6)}
    sizes = {f"mlp_extractor.{name}": size for name, size in sizes.items()}
    layers = {name: torch.nn.Linear(*size) for name, size in sizes.items()}
    layers |= {"action_net": torch.nn.Linear(4, 2), "value_net": torch.nn.Linear(6, 1)}
    state = {f"{n}.{k}": v for n, layer in layers.items() for k, v in layer.state_dict().items()}
    members = {"policy.pth": torch_bytes(state | {"log_std": torch.zeros(2)})}
    rewrite(saved, members, {"policy_kwargs": {"net_arch": [5, {"pi": [4], "vf": [6]}]}})
    policy, (shared, own, _, head, _) = load_policy(saved, stochastic=True), layers.values()
    rows = draw_rows(policy.observation_space)
    expected = head(own(shared(torch.as_tensor(rows)).tanh()).tanh()).detach().numpy()
    assert policy.distribution(rows).mean == pytest.approx(expected, abs=1e-5)


def test_what_is_not_a_model_is_refused_with_its_cause(saved, make_model, noise_env, tmp_path):
    make_model("A2C").policy.save(tmp_path / "policy.pt")
    assert "policy.save()" in refusal(tmp_path / "policy.pt")
    outer = shutil.make_archive(tmp_path / "outer", "zip", tmp_path, saved.name)
    assert "holds model.zip" in refusal(outer)
    VecNormalize(DummyVecEnv([noise_env])).save(statistics := tmp_path / "s.pkl")
    model = make_model("A2C", observations=spaces.Dict(a=spaces.Box(-3, 3, (3,))))
    assert "for another model" in refusal(model, vecnormalize=statistics)
    saved.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    assert "Git LFS pointer" in refusal(saved)


def test_every_weight_must_be_in_its_place(make_model, saved, rewrite):
    weights = make_model("A2C").policy.state_dict()
    missing = {key: value for key, value in weights.items() if key != "action_net.bias"}
    for state, key in [(missing, "action_net.bias"), (weights | {"spare": torch.ones(1)}, "spare")]:
        rewrite(saved, members={"policy.pth": torch_bytes(state)})
        assert key in refusal(saved)


def test_a_network_too_large_for_memory_is_refused_before_it_is_built(saved, rewrite):
    rewrite(saved, data={"policy_kwargs": {"net_arch": {"pi": [10**6, 10**6], "vf": []}}})
    assert "GB" in refusal(saved)


@pytest.mark.filterwarnings("ignore")
def test_zoo_agents_act_as_sb3_predicts(shared, draw_rows, rng):
    folders = sorted((shared / "zoo").glob("*/*_1"))
    assert folders
    for folder in folders:
        name, env_id = folder.parent.name.upper(), training_env_id(folder)
        env = open_env(env_id, None, folder)
        both = {"observation_space": env.observation_space, "action_space": env.action_space}
        policy = load_policy(folder, **both)
        algorithm = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
        unused = {"lr_schedule": 0, "clip_range": 0.1, "learning_rate": 0, "buffer_size": 1}
        unused |= {"exploration_schedule": 0, "train_freq": 1}
        model = algorithm.load(folder / f"{env_id}.zip", custom_objects=both | unused)
        rows = inputs = draw_rows(env.observation_space, 200)
        if "mujoco" in str(gymnasium.spec(env.name).entry_point):  # Its space has no bounds to use.
            rows = inputs = collect(env, policy, [policy], 200, 0, 0)[0].observation
        if (file := folder / env_id / "vecnormalize.pkl").exists():
            inputs = WithoutGym(io.BytesIO(file.read_bytes())).load().normalize_obs(rows)
        expected = model.predict(inputs, deterministic=True)[0]
        assert policy.distribution(rows).sample(rng) == pytest.approx(expected, abs=1e-5), folder
        assert target_probability(policy, rows, expected).all(), folder


class WithoutGym(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith(("gym", "numpy.random")):
            methods = dict.fromkeys(["__init__", "__setstate__"], lambda *_: None)
            return type(name, (), methods)
        return super().find_class(module, name)


@pytest.mark.parametrize(
    ("log", "agent"),
    [
        ("pendulum-sac", "sac/Pendulum-v1_1"),
        ("acrobot-ppo", "ppo/Acrobot-v1_1"),
        ("mountaincar-dqn", "dqn/MountainCar-v0_1"),
    ],
)
def test_real_logs_get_the_probabilities_that_were_recorded(log, agent, shared):
    with np.load(shared / "logs" / f"{log}.npz") as data:
        policy = load_policy(shared / "zoo" / agent)
        probs = target_probability(policy, data["observation"], data["action"])
        assert np.array_equal(probs, data["target_prob"])
