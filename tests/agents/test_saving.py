import zipfile
from pathlib import Path

import numpy as np
import pytest

import wislstd
from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.common.archive import read_archive, write_archive
from wislstd.scripts.demo import TARGET

LAKE, CAR, STATES = "FrozenLake-v1", "MountainCar-v0", np.arange(16)
CAR_STATES = [[-0.5, 0.0], [-0.9, 0.02], [0.3, 0.04]]


@pytest.fixture
def saved(lake_file, tmp_path):
    PolicyEvaluationAgent(LAKE, lake_file).learn(300).save(tmp_path / "saved")
    return tmp_path / "saved/agent.npz"


def rewrite(path, change, version=2):
    change(content := read_archive(path, "agent", 2))
    write_archive(path, "agent", version, content)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": "fourier:order=3+network", "epsilon": 0.2, "stochastic": True},
        {"features": "tiles:tiles=6", "ridge": 1.0, "estimator": ("gtd", "ois-lstd", "wdr")},
    ],
    ids=["automatic", "dense", "baselines"],
)
def test_a_loaded_agent_predicts_reports_and_goes_on_as_the_original(options, tmp_path):
    agent = PolicyEvaluationAgent(CAR, TARGET, gamma=0.95, **options).learn(1500)
    agent.save(tmp_path)
    alone = wislstd.load(tmp_path)
    assert np.array_equal(alone.predict(CAR_STATES), agent.predict(CAR_STATES))
    assert alone.result() == agent.result()
    continued = wislstd.load(tmp_path, CAR, TARGET).learn(500)
    assert continued.result() == agent.learn(500).result()


def test_a_file_of_version_1_still_loads_and_learns():
    """It holds 300 steps on a lake without slipping, where the target takes six to the goal."""
    path, route = Path(__file__).parents[1] / "fixtures/agent-v1.npz", [14, 13, 9, 8, 4, 0]
    exact = pytest.approx(0.9 ** np.arange(6), abs=1e-3)
    agent = wislstd.load(path)
    assert agent.predict(route) == exact
    assert agent.result().baselines["wdr"]["start_value"] == pytest.approx(0.9**5, abs=1e-3)
    table = np.eye(4)[[1, 0, 0, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 2, 2, 0]]
    continued = wislstd.load(path, LAKE, lambda states: table[states]).learn(200)
    assert continued.num_timesteps == 500
    assert continued.predict(route) == exact


def test_a_runs_folder_loads_but_is_not_saved_over(command, lake_file, tmp_path):
    arguments = "--env", LAKE, "--target", lake_file, "--steps", 3000
    result = command("train", *arguments, out=tmp_path)
    agent = wislstd.load(tmp_path)
    assert agent.predict([0])[0] == pytest.approx(result["start_value"])
    with pytest.raises(WislstdError, match="holds another run"):
        agent.save(tmp_path)


def test_an_agent_saves_over_its_own_file_and_no_other(saved, lake, lake_file):
    wislstd.load(saved, LAKE, lake_file).learn(100).save(saved.parent)
    with pytest.raises(WislstdError, match="holds another run"):
        PolicyEvaluationAgent(LAKE, lake).learn(50).save(saved.parent)
    assert wislstd.load(saved).num_timesteps == 400


def test_another_target_or_other_settings_are_refused(saved, lake_file):
    with pytest.raises(WislstdError, match="not the policy"):
        wislstd.load(saved, LAKE, lake_file, stochastic=True)
    with pytest.raises(WislstdError, match=r"saved with gamma 0\.99"):
        wislstd.load(saved, gamma=0.5)


def test_a_newer_format_is_refused(saved):
    rewrite(saved, lambda content: None, version=3)
    with pytest.raises(WislstdError, match="Upgrade wislstd"):
        wislstd.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content.pop("learner"),
        lambda content: content["origin"].clear(),
        lambda content: content["settings"].update(gamma="high"),
        lambda content: content["learner"]["fitted"][0]["value"]["estimator"].update(n_features=3),
        lambda content: content.update(curves=[["../elsewhere", "tag", 1, 0.0]]),
    ],
)
def test_wrong_contents_are_refused_in_one_line(saved, change):
    rewrite(saved, change)
    with pytest.raises(WislstdError, match=r"^[^\n]*agent\.npz[^\n]*$"):
        wislstd.load(saved)


def test_damaged_bytes_are_refused_or_change_nothing(saved):
    whole, expected = saved.read_bytes(), wislstd.load(saved).predict(STATES)
    for size in (0, 10, len(whole) // 2, len(whole) - 5):
        saved.write_bytes(whole[:size])
        with pytest.raises(WislstdError, match="Cannot read"):
            wislstd.load(saved)
    for position in [*range(0, len(whole), 499), *range(len(whole) - 100, len(whole))]:
        saved.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            values = wislstd.load(saved).predict(STATES)
        except WislstdError:
            continue
        assert np.array_equal(values, expected)


def test_a_pickle_is_never_loaded(saved, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "marker",)

    with zipfile.ZipFile(saved, "a") as archive, archive.open("extra.npy", "w") as member:
        np.save(member, np.array([Marker()]))
    with pytest.raises(WislstdError, match="pickled"):
        wislstd.load(saved)
    assert not (tmp_path / "marker").exists()


def test_a_saved_file_cannot_import_a_module_or_grant_trust(saved, command, tmp_path, monkeypatch):
    (tmp_path / "marking_module.py").write_text("open(__file__ + '.marker', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    rewrite(saved, lambda content: content["origin"].update(env=f"marking_module:{LAKE}", trust=1))
    wislstd.load(saved).result()
    with pytest.raises(SystemExit, match="imports a module"):
        command("evaluate", saved)
    assert not (tmp_path / "marking_module.py.marker").exists()
    command("evaluate", saved, "--trust")
    assert (tmp_path / "marking_module.py.marker").exists()
