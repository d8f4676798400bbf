import json

import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from wislstd.common.errors import WislstdError
from wislstd.experience import log_space, read_log

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SPACE = spaces.Dict({"cell": spaces.Discrete(9), "speed": spaces.Box(-9, 9, (1,))})


@pytest.fixture
def create(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(infos, data_format="hdf5", seen=3):
        episodes = [
            EpisodeBuffer(
                observations={
                    "cell": np.arange(seen),
                    "speed": np.float32([[0], [0.5], [1]])[:seen],
                },
                actions=np.array([1, 0]),
                rewards=[0.0, 1.0],
                terminations=[False, ends],
                truncations=[False, False],
                infos=infos,
            )
            for ends in (False, True)
        ]
        minari.create_dataset_from_buffers(
            "toy/walk-v0",
            episodes,
            observation_space=SPACE,
            action_space=spaces.Discrete(2),
            data_format=data_format,
        )
        return tmp_path / "toy/walk-v0"

    return create


@pytest.mark.parametrize(
    ("mu", "data_format"),
    [([0.25, 0.75], "hdf5"), ([np.nan, 0.25, 0.75], "hdf5"), ([np.nan, 0.25, 0.75], "arrow")],
)
def test_probabilities_line_up_with_their_actions(create, mu, data_format):
    folder = create({"policy": {"mu": mu}}, data_format)
    for source in (folder, folder / "data", "toy/walk-v0"):
        (log,) = read_log(source, columns={"behavior_prob": "policy/mu"})
        assert log.behavior_prob.tolist() == [0.25, 0.75] * 2
        assert log.action.tolist() == [1, 0] * 2
        assert log.reward.tolist() == [0, 1] * 2
        assert log.observation.tolist() == [[0, 0], [1, 0.5]] * 2
        assert log.next_observation.tolist() == [[1, 0.5], [2, 1]] * 2
        assert log.truncated.tolist() == [False, True, False, False]
        assert log.terminated.tolist() == [False, False, False, True]
        assert log_space(source) == SPACE


def test_masks_line_up_with_their_observations(create):
    folder = create({"action_mask": np.array([[0, 1], [1, 0], [0, 0]])})
    (log,) = read_log(folder, behavior_optional=True)
    assert log.action_mask.tolist() == [[False, True], [True, False]] * 2


def test_missing_or_misshapen_probabilities_are_refused(create):
    folder = create({"mu": np.full(5, 0.5)})
    with pytest.raises(WislstdError, match=r"no column 'behavior_prob'.*'mu'"):
        read_log(folder)
    with pytest.raises(WislstdError, match="5 rows for 2 steps"):
        list(read_log(folder, columns={"behavior_prob": "mu"}))


def test_keys_are_put_in_the_targets_order(create):
    space = spaces.Dict([("speed", SPACE["speed"]), ("cell", SPACE["cell"])])
    (log,) = read_log(create({}), observation_space=space, behavior_optional=True)
    assert log.next_observation.tolist() == [[0.5, 1], [1, 2]] * 2


def test_an_episode_without_its_last_observation_is_refused_by_its_number(create):
    with pytest.raises(WislstdError, match="episode 0 has 2 observations for 2 steps"):
        list(read_log(create({}, seen=2), behavior_optional=True))


def test_a_dataset_without_spaces_is_refused_rather_than_built(create):
    path = create({}) / "data/metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["observation_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(WislstdError, match="does not store its spaces"):
        read_log(path.parent)
