from dataclasses import asdict

import gymnasium as gym
import numpy as np
import pytest

from wislstd.truth import measure, measure_truth

pytestmark = pytest.mark.usefixtures("small_budget")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WISLSTD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def run(task):
    def run(env="CartPole-v1", kwargs=None, name="left", epsilon=0.3, **options):
        options = {"gamma": 0.9, "seed": 0, "n_starts": 4, "n_probes": 4} | options
        problem = task(env, kwargs=kwargs, fingerprint=name, epsilon=epsilon)
        return asdict(measure_truth(*problem, **options))

    return run


def test_the_second_call_steps_nothing(run, folder, monkeypatch):
    first = run()
    monkeypatch.setattr(measure, "walk", None)
    np.testing.assert_equal(run(), first)


def test_everything_that_truth_depends_on_is_in_the_key(run, folder):
    changes = [{}, {"kwargs": {"sutton_barto_reward": True}}, {"kwargs": {"max_episode_steps": 5}}]
    changes += [{"name": "other"}, {"epsilon": 0.5}, {"gamma": 0.8}, {"seed": 1}, {"exact": False}]
    changes += [{"purpose": "evaluate"}, {"n_starts": 5}, {"n_probes": 5}]
    for change in changes:
        run(**change)
    assert len(list(folder.rglob("*.npz"))) == len(changes)


def test_nothing_is_cached_that_has_no_full_fingerprint(run, folder):
    run(name=None)
    run(gym.wrappers.TransformReward(gym.make("CartPole-v1"), abs))
    run(cache=False)
    assert not folder.exists()


def test_a_corrupt_or_unwritable_cache_is_no_error(run, folder, monkeypatch):
    first = run()
    (path,) = folder.rglob("*.npz")
    path.write_bytes(path.read_bytes()[:100])
    np.testing.assert_equal(run(), first)
    monkeypatch.setenv("WISLSTD_CACHE", str(path))  # A file, where a folder is needed.
    np.testing.assert_equal(run(), first)
