"""One set of transitions, as each format's own library writes it."""

import json
import pickle
import shutil
from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.experience import Transitions, read_log, write_log

D4RL = {
    "observation": "observations",
    "action": "actions",
    "reward": "rewards",
    "next_observation": "next_observations",
    "terminated": "terminals",
    "truncated": "timeouts",
}
PAIR = spaces.Box(-9, 9, (1,))


def read(log, **options):
    return Transitions.join(list(read_log(log, behavior_optional=True, **options)))


def cells(log):
    return pd.DataFrame({name: list(column) for name, column in log.items()})


def d4rl(log, path):
    with h5py.File(path, "w") as file:
        file.update({D4RL.get(name, name): column for name, column in log.items()})
        file["infos/qpos"], file["metadata/algorithm"] = log["observation"], "SAC"


def parts(log, path):
    path.mkdir()
    for number, first in enumerate(range(0, len(log["reward"]), 101)):
        cells(log)[first : first + 101].to_parquet(path / f"part-{number}.parquet")
    (path / "_SUCCESS").touch()


def partitions(log, path):
    ended = log["terminated"] | log["truncated"]
    table = cells(log).assign(episode=ended.cumsum() - ended)
    table.to_parquet(path, partition_cols=["episode"])


def decimals(log, path):
    table = cells(log)
    table["reward"] = [Decimal(f"{reward:.17f}") for reward in log["reward"]]
    table.to_parquet(path)


def printed(show):
    def write(log, path):
        shown = {name: list(map(show, log[name])) for name in ("observation", "next_observation")}
        cells(log | shown).to_csv(path)

    return write


WRITERS = {
    "d4rl.hdf5": d4rl,
    "lines.jsonl.gz": lambda log, path: cells(log).to_json(
        path, orient="records", lines=True, double_precision=15
    ),
    "parts": parts,
    "partitions": partitions,
    "decimals.parquet": decimals,
    "numpy.csv.gz": printed(np.asarray),
    "lists.csv": printed(lambda row: row.tolist()),
    "scalars.csv": printed(lambda row: list(np.atleast_1d(row))),
    "repr.csv.bz2": printed(lambda row: repr(np.atleast_1d(row))),
    "infos.npz": lambda log, path: np.savez(path, infos=[{"a": 1}] * len(log["reward"]), **log),
    "dict.pkl": lambda log, path: path.write_bytes(pickle.dumps(log)),
}


def flat(run):
    log = run.arranged("one after another")
    log["behavior_prob"], log["target_prob"] = np.full(1200, 0.25), 1.0 * (log["action"] == 1)
    return log


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows_and_the_same_estimate(vector_run, name, tmp_path):
    log = flat(vector_run("drift", "clean"))
    WRITERS[name](log, path := tmp_path / name)
    for column, values in read(path).columns().items():
        np.testing.assert_allclose(values, log[column], atol=1e-7, err_msg=column)

    log = flat(vector_run("ring", "clean"))
    WRITERS[name](log, path := tmp_path / f"ring-{name}")
    one, other = (PolicyEvaluationAgent().learn_from_log(each).result() for each in (log, path))
    assert one.start_value == pytest.approx(other.start_value, abs=1e-9)


@pytest.mark.parametrize("style", ["clean", "next step", "same step"])
@pytest.mark.parametrize("layout", ["steps by envs", "alternating", "episode"])
def test_every_kind_of_loop_gives_the_true_value(vector_run, layout, style):
    log = vector_run("climb", style).arranged(layout)
    log |= {"behavior_prob": 0 * log["reward"] + 0.5, "target_prob": 1.0 * log["action"]}
    result = PolicyEvaluationAgent(gamma=0.99).learn_from_log(log).result()
    assert result.start_value == pytest.approx(0.99**9 / 0.01, rel=1e-3)


def episodes(run):
    ends = np.flatnonzero(run.real["step"][1:] == 0) + 1
    split = zip(*(np.split(column, ends) for column in run.real.values()), strict=True)
    return [dict(zip(run.real, columns, strict=True)) for columns in split]


def test_d3rlpy_files_of_both_versions(vector_run, tmp_path):
    run = vector_run("drift", "clean", 400, 1)
    with h5py.File(tmp_path / "v1.h5", "w") as file:
        file.update(
            {D4RL[n]: run.real[n] for n in ("observation", "action", "reward", "terminated")}
        )
        file["episode_terminals"] = 1.0 * (run.real["terminated"] | run.real["truncated"])
        file["discrete_action"], file["version"] = True, "1.0"
    with h5py.File(tmp_path / "v2.h5", "w") as file:
        file["columns"] = ["observations", "actions", "rewards", "terminated"]
        file["num_episodes"], file["version"] = len(episodes(run)), "2.1"
        for i, episode in enumerate(episodes(run)):
            file[f"observations_{i}"] = episode["observation"]
            file[f"actions_{i}"] = episode["action"][:, None]
            file[f"rewards_{i}"] = episode["reward"][:, None]
            file[f"terminated_{i}"] = episode["terminated"][-1]
    for path in tmp_path.iterdir():
        assert run.errors(read(path)) == (0, 0)


def test_imitations_trajectories(vector_run, tmp_path):
    run = vector_run("pendulum", "clean")
    seen = [np.vstack([one["observation"], one["next_observation"][-1:]]) for one in episodes(run)]
    np.savez(
        path := tmp_path / "demonstrations.npz",
        obs=np.concatenate(seen),
        acts=run.real["action"],
        rews=run.real["reward"],
        infos=[{}] * 1200,
        terminal=np.ones(24, bool),
        indices=np.arange(50, 1200, 50),
    )
    assert run.errors(read(path)) == (0, 0)


def test_a_bandit_log_with_text_categories(tmp_path):
    rng = np.random.default_rng(0)
    segment, action = rng.choice(["new", "18-25", "gold"], 3000), rng.integers(2, size=3000)
    log = pd.DataFrame({"observation": segment, "action": action})
    log = log.assign(reward=action * (1 + 3 * (segment == "gold")), behavior_prob=0.5)
    log["target_prob"] = 1.0 * action
    log.to_csv(tmp_path / "log.csv")
    log.astype({"observation": "category"}).to_parquet(tmp_path / "log.parquet")
    log.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    for source in (log, *tmp_path.iterdir()):
        agent = PolicyEvaluationAgent().learn_from_log(source)
        agent.learn_from_log(log[segment != "18-25"])  # The labels keep their numbers.
        assert agent.problem.origin["categories"] == {"observation_0": ["18-25", "gold", "new"]}
        assert agent.predict([0, 1, 2]) == pytest.approx([1, 4, 1], abs=0.01)


@pytest.mark.parametrize(
    ("column", "options", "cause"),
    [
        (["a", "b"], {"observation_space": spaces.Discrete(2)}, "numbers that the target has"),
        (["n/a", "0.5"], {}, "row 1: '0.5' is neither"),
        (["1,234.5", "2,345.5"], {}, "row 0: '1,234.5' is neither"),
        (["(1.5)", "2.5"], {}, "row 1: '2.5' is neither"),
        (["[0.1 ... 0.2]"] * 2, {}, r"'\.\.\.'"),
    ],
)
def test_text_that_is_no_category_is_refused(column, options, cause):
    with pytest.raises(WislstdError, match=cause):
        read({"observation": column, "action": [0, 1], "reward": [0, 1]}, **options)


def test_named_parts_of_an_observation_are_used_or_named():
    log = {"observation_0": [1.0], "observation_1": [2.0], "observation_speed": [3.0]}
    log |= {"action": [0], "reward": [0], "terminated": [True]}
    following = {f"next_{name}": [0.0] for name in log if name.startswith("obs")}
    assert read(log | following).observation.tolist() == [[1, 2, 3]]
    assert read(log, observation_space=spaces.Box(-9, 9, (3,))).observation.tolist() == [[1, 2, 3]]
    assert read(log, note=(notes := []).append).observation.tolist() == [[1, 2]]
    assert "Not read: 'observation_speed'" in notes[0]


def test_dict_keys_are_put_in_the_targets_order_in_every_format(tmp_path):
    written, wanted = (spaces.Dict([(key, PAIR) for key in keys]) for keys in ("az", "za"))
    log = {"action": np.zeros(1, int), "reward": np.ones(1), "terminated": np.ones(1, bool)}
    rows = dict.fromkeys(["observation", "next_observation"], np.array([[1.0, 2.0]]))
    batch = Transitions(**log, **rows, truncated=np.zeros(1, bool), behavior_prob=np.ones(1))
    for suffix in ("npz", "parquet", "csv"):
        write_log(tmp_path / f"ours.{suffix}", [batch], written)
    table = pd.DataFrame(log).assign(observation=[{"a": [1.0], "z": [2.0]}])
    table.to_csv(tmp_path / "dicts.csv")
    table.to_json(tmp_path / "dicts.jsonl", orient="records", lines=True)
    with h5py.File(tmp_path / "groups.hdf5", "w") as file:
        file.update(log | {"observations/a": [[1.0]], "observations/z": [[2.0]]})
    for path in tmp_path.iterdir():
        assert read(path, observation_space=wanted).observation.tolist() == [[2, 1]], path.name


def test_rows_that_would_count_twice_are_refused(vector_run, tmp_path):
    log = flat(vector_run("drift", "clean"))
    (folder := tmp_path / "logs").mkdir()
    np.savez(path := folder / "log.npz", **log)
    (tmp_path / "link.npz").symlink_to(path)
    d4rl(log, tmp_path / "log.hdf5")
    copies = tmp_path / "link.npz", shutil.copy(path, tmp_path), tmp_path / "log.hdf5"
    for again in (path, folder, *copies):
        with pytest.raises(WislstdError, match="count twice"):
            read([path, again])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.parquet", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("log.json", json.dumps([{"reward": 1}], indent=1).encode(), "line 1 is not a JSON object"),
        ("log.hdf5", b"", "Cannot read"),
        ("log.csv.gz", b"reward\n1\n", "Cannot read"),
        ("log.pkl", pickle.dumps(pd.DataFrame({"a": [1]})), "holds a DataFrame"),
    ],
    ids=range(5),
)
def test_a_file_that_is_no_log_is_refused_with_its_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(WislstdError, match=cause) as refusal:
        read(tmp_path / name)
    assert "\n" not in str(refusal.value)


def test_a_wide_float32_log_is_not_copied():
    seen = np.random.default_rng(0).random((201, 300), np.float32)
    log = {"observation": seen[:-1], "next_observation": seen[1:], "terminated": np.zeros(200)}
    log |= {"action": np.zeros(200), "reward": np.zeros(200)}
    (batch,) = read_log(log, observation_space=spaces.Box(0, 1, (300,)), behavior_optional=True)
    assert np.shares_memory(batch.observation, seen)
