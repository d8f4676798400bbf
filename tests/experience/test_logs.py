"""Reading and writing logs. Each test starts from `arrays`, a log built by hand."""

import io
import json
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces

from wislstd.common.errors import WislstdError
from wislstd.experience import (
    Transitions,
    log_space,
    read_log,
    write_log,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"
SUFFIXES = [".npz", ".parquet", ".csv"]
BOX = spaces.Box(-10, 10, (2,))
LENGTHS = [5, 1, 9, 4, 6]


@pytest.fixture(params=[3, 50_000], ids=["small blocks", "one block"])
def _blocks(request, monkeypatch):
    monkeypatch.setattr("wislstd.experience.logs.arrays.BATCH_ROWS", request.param)


@pytest.fixture
def arrays():
    """Five episodes: terminated, terminated, truncated, both, and unfinished."""
    random = np.random.default_rng(0)
    paths = [random.normal(size=(n + 1, 2)).astype(np.float32) for n in LENGTHS]
    rows = np.arange(25)
    return {
        "observation": np.concatenate([path[:-1] for path in paths]),
        "action": random.integers(3, size=25),
        "reward": random.normal(size=25),
        "next_observation": np.concatenate([path[1:] for path in paths]),
        "terminated": np.isin(rows, [4, 5, 18]),
        "truncated": np.isin(rows, [14, 18]),
        "behavior_prob": random.choice([0.1, 0.8], 25),
        "target_prob": random.choice([0.0, 1.0], 25),
    }


def read(source, **options):
    return Transitions.join(list(read_log(source, **options))).columns()


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


def frame(arrays):
    columns = {}
    for name, column in arrays.items():
        parts = {f"{name}_{i}": part for i, part in enumerate(column.T)}
        columns.update({name: column} if column.ndim == 1 else parts)
    return pd.DataFrame(columns)


def take(arrays, rows):
    return {name: column[rows] for name, column in arrays.items()}


def with_ids(arrays):
    return {**arrays, "episode": np.repeat(np.arange(5), LENGTHS)}


def interleaved(arrays):
    step = np.concatenate([np.arange(n) for n in LENGTHS])
    return take(with_ids(arrays), np.argsort(step, kind="stable"))


def finished(arrays):
    return {**arrays, "truncated": arrays["truncated"] | (np.arange(25) == 24)}


# Formats


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_written_log_reads_back_exactly(arrays, tmp_path, suffix):
    arrays["action_mask"] = np.random.default_rng(1).random((25, 3)) < 0.7
    log, path = Transitions(**arrays), tmp_path / f"log{suffix}"
    assert write_log(path, [log[:7], log[7:7], log[7:]], BOX) == 25
    assert_same(read(path), arrays)
    assert log_space(path) == (None if suffix == ".csv" else BOX)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_whole_numbers_are_discrete_only_if_they_were_integers(arrays, tmp_path, suffix, dtype):
    arrays["observation"] = arrays["next_observation"] = np.full((25, 1), -2, dtype)
    arrays["action"] = arrays["action"].astype(dtype)[:, None]
    write_log(path := tmp_path / f"log{suffix}", [Transitions(**arrays)])
    found = read(path)
    assert found["observation"].dtype == found["action"].dtype == dtype


def test_other_programs_files_and_frames_give_the_same_numbers(arrays, tmp_path):
    cells = pd.DataFrame({name: list(column) for name, column in arrays.items()})
    np.savez(tmp_path / "plain.npz", **arrays)
    frame(arrays).to_csv(tmp_path / "float32.csv")
    frame(arrays).to_csv(tmp_path / "tabs.tsv", sep="\t")
    frame(arrays).to_parquet(tmp_path / "flat.parquet", row_group_size=4)
    cells.to_parquet(tmp_path / "lists.parquet")
    lists = {name: column.tolist() for name, column in arrays.items()}
    for source in [*tmp_path.iterdir(), arrays, lists, frame(arrays), cells, pa.table(cells)]:
        assert_same(read(source), arrays)


def test_continuous_actions_keep_their_fractions_and_densities(arrays):
    arrays["action"], arrays["behavior_prob"] = np.linspace(-1, 1, 25), np.full(25, 2.5)
    assert_same(read(arrays), {**arrays, "action": arrays["action"][:, None]})


def test_dict_observations_follow_the_order_of_the_space(arrays, tmp_path):
    space = spaces.Dict([("z", spaces.Box(-9, 9, (1,))), ("a", spaces.Box(-9, 9, (1,)))])
    split = {
        name: {"a": arrays[name][:, 1:], "z": arrays[name][:, :1]}
        for name in ("observation", "next_observation")
    }
    cells = {name: [{"a": r[1:], "z": r[:1]} for r in arrays[name]] for name in split}
    pd.DataFrame({**arrays, **cells}).to_parquet(path := tmp_path / "structs.parquet")
    assert_same(read({**arrays, **split}, observation_space=space), arrays)
    assert_same(read(path, observation_space=space), arrays)


def test_columns_can_be_mapped_and_log_probabilities_say_so(arrays):
    table = frame(arrays).rename(
        columns={"reward": "r", "observation_0": "x", "observation_1": "v", "action": "Actions"}
    )
    table["logp"] = np.log(table.pop("behavior_prob"))
    table["target_log_prob"] = np.where(table.pop("target_prob"), 0, -np.inf)
    found = read(table, columns={"reward": "r", "behaviour_log_prob": "logp", "observation": "x,v"})
    np.testing.assert_allclose(found.pop("behavior_prob"), arrays.pop("behavior_prob"))
    assert_same(found, arrays)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_version_1_files_still_read(suffix):
    assert_same(
        read(FIXTURES / f"log-v1{suffix}"),
        {
            "observation": [[0, 0.5], [1, 1.5], [0, -0.5]],
            "action": [1, 0, 1],
            "reward": [0, 1, 0],
            "next_observation": [[1, 1.5], [2, 2.5], [1, -1.5]],
            "terminated": [False, True, False],
            "truncated": [False, False, False],
            "behavior_prob": [0.75, 0.25, 0.75],
            "target_prob": [1, 0, 1],
        },
    )


@pytest.mark.parametrize(
    "name", ["acrobot-ppo", "mountaincar-dqn", "mountaincar-dqn-uniform", "pendulum-sac"]
)
def test_real_logs_pass_unchanged(shared, name):
    path = shared / "logs" / f"{name}.npz"
    assert_same(read(path), dict(np.load(path)))


def test_an_npz_log_needs_no_heavy_library():
    code = (
        "import sys; from wislstd.experience import read_log; list(read_log(sys.argv[1]));"
        "assert not {'torch', 'pyarrow', 'pandas', 'minari'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, FIXTURES / "log-v1.npz"], check=True)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(WislstdError, match=r"wislstd\[tables\]"):
        read(FIXTURES / "log-v1.parquet")


# Spreadsheets


def _semicolons(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "change",
    [
        _semicolons,
        lambda text: "\ufeff" + text.upper().replace("\n", "\r\n"),
        lambda text: text.replace("_", " ").replace(",", ", ").replace("-", "−"),
        lambda text: "Rewards, by action\n\n" + text,
        lambda text: "sep=;\n" + _semicolons(text),
        lambda text: text.replace("\n", "\n\n,,,,,,,,,\n  \n"),
        lambda text: text.replace("\n", ",\n"),
    ],
)
def test_a_spreadsheets_csv_reads_like_a_clean_one(arrays, tmp_path, change):
    path = tmp_path / "log.CSV"
    path.write_bytes(change(frame(arrays).to_csv(index=False)).encode())
    assert_same(read(path), arrays)


@pytest.mark.parametrize("cell", ["1.234", "n/a", ""])
def test_an_unclear_cell_is_refused_with_its_line(arrays, tmp_path, monkeypatch, cell):
    monkeypatch.setattr("wislstd.experience.logs.csv.BLOCK_BYTES", 512)
    arrays["reward"][20] = 777
    lines = _semicolons(frame(arrays).to_csv(index=False)).replace("777,0", cell).splitlines()
    lines = ["A title", *lines[:3], "", " ", *lines[3:9], " ", *lines[9:]]
    (path := tmp_path / "log.csv").write_text("\n".join(lines))
    with pytest.raises(WislstdError, match=r"log.csv, column 'reward', row 23 \(line 26\)"):
        read(path)


# Episodes


@pytest.mark.usefixtures("_blocks")
def test_interleaved_episodes_are_put_in_order(arrays):
    assert_same(read(interleaved(arrays)), finished(arrays))


@pytest.mark.usefixtures("_blocks")
def test_an_episode_id_marks_ends_that_have_no_flag(arrays):
    log = interleaved(arrays)
    del log["truncated"]
    assert np.flatnonzero(read(log)["truncated"]).tolist() == [14, 24]


@pytest.mark.usefixtures("_blocks")
def test_an_episode_id_gives_the_next_observation(arrays):
    log = interleaved(arrays)
    del log["next_observation"]
    arrays["next_observation"][arrays["terminated"]] = arrays["observation"][arrays["terminated"]]
    arrays["truncated"][[13, 23]] = True
    arrays["shortened"] = np.isin(np.arange(25), [13, 23])
    arrays["dropped_reward"] = arrays["shortened"] * np.roll(arrays["reward"], -1)
    assert_same(read(log), take(arrays, np.setdiff1d(np.arange(25), [14, 24])))


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("cut", [3, 5, 10])
def test_episodes_continue_into_the_next_file(arrays, cut):
    for log, expected in [(arrays, arrays), (interleaved(arrays), finished(arrays))]:
        assert_same(read([take(log, slice(cut)), take(log, slice(cut, None))]), expected)


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("form", [dict, with_ids, interleaved])
def test_a_files_unfinished_episode_is_truncated(arrays, form):
    found = read([form(arrays), form(arrays)])
    assert_same(take(found, slice(25)), finished(arrays))
    assert_same(take(found, slice(25, 49)), take(arrays, slice(24)))


def test_files_that_reuse_ids_are_not_joined_without_evidence(arrays):
    log = with_ids(arrays)
    del log["next_observation"]
    assert_same(take(read([log, log]), slice(23, None)), read(log))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_memory_does_not_grow_with_the_log(tmp_path, suffix):
    def peak(n_rows):
        step = np.arange(n_rows)
        columns = {"observation": step % 7, "action": step % 2, "reward": step % 3}
        # Four episodes at a time, and none of them ever gets a flag.
        columns |= {"episode": step // 400 * 4 + step % 4, "terminated": step < 0}
        table, path = pd.DataFrame(columns), tmp_path / f"{n_rows}{suffix}"
        table.to_parquet(path) if suffix == ".parquet" else table.to_csv(path)
        tracemalloc.start()
        n_read = sum(map(len, read_log(path, behavior_optional=True)))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert n_read == n_rows * 99 // 100
        return size

    assert peak(600_000) < 1.3 * peak(300_000)


# Refusals


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("reward", np.nan, "NaN"),
        ("observation", np.inf, "inf"),
        ("behavior_prob", 0, "zero"),
        ("behavior_prob", -0.2, "behavior_log_prob"),
        ("behavior_prob", 1.5, "above 1"),
        ("target_prob", -1, "negative"),
        ("next_observation", 3, "gap"),
        ("action", 3, r"Discrete\(3\)"),
    ],
)
def test_a_bad_cell_is_refused_by_file_column_and_row(
    arrays, tmp_path, suffix, column, value, cause
):
    arrays[column][8] = value
    write_log(path := tmp_path / f"log{suffix}", [Transitions(**arrays)])
    with pytest.raises(WislstdError, match=f"log{suffix}, column '{column}(_0)?', row 8.*{cause}"):
        read(path, action_space=spaces.Discrete(3))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"observation_space": spaces.Box(-9, 9, (3,))}, "has 2 numbers a row"),
        ({}, {"observation_space": spaces.MultiDiscrete([4, 4])}, "not in the observation space"),
        ({}, {"action_space": spaces.Box(-1, 1, (1,))}, "not in the action space"),
        ({}, {"columns": {"reward": "r"}}, "no column 'r'"),
        ({}, {"columns": {"gain": "reward"}}, "Cannot map"),
        ({}, {"columns": {"behavior_log_prob": "behavior_prob"}}, "not logarithms"),
        ({"behavior_prob": None}, {}, "no column 'behavior_prob'"),
        ({"terminated": None}, {}, "no column 'terminated'"),
        ({"next_observation": np.zeros(25)}, {}, "has 1 numbers a row"),
        ({"rewards": np.zeros(25)}, {}, "several columns"),
        ({"reward": np.zeros(24)}, {}, "24 rows"),
        ({"reward": np.zeros((25, 2))}, {}, "should have 1"),
        ({"reward": [0] * 24 + [None]}, {}, "row 24: 'None' is not a number"),
        ({"observation": [[0, 0]] * 24 + [[0]]}, {}, "row 24: it has 1 numbers"),
        ({"terminated": np.full(25, 2)}, {}, "neither true nor false"),
        ({"episode": np.zeros(25)}, {}, "row 5: .* after its end"),
        ({"episode": np.full(25, np.nan)}, {}, "id is missing"),
    ],
)
def test_a_log_that_cannot_be_right_is_refused(arrays, change, options, message):
    log = {name: column for name, column in {**arrays, **change}.items() if column is not None}
    with pytest.raises(WislstdError, match=message):
        read(log, **options)


def test_logs_that_do_not_match_are_refused(arrays, tmp_path):
    write_log(path := tmp_path / "log.npz", [Transitions(**arrays)], BOX)
    with pytest.raises(WislstdError, match="has observation space Box"):
        read(path, observation_space=spaces.MultiDiscrete([2, 2]))
    with pytest.raises(WislstdError, match="no transitions"):
        read(take(arrays, slice(0)))
    del arrays["target_prob"]
    with pytest.raises(WislstdError, match=r"Only one .* target_prob"):
        read([path, arrays])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cut_off_file_is_refused_in_one_line(tmp_path, suffix):
    path = tmp_path / f"log{suffix}"
    path.write_bytes((FIXTURES / f"log-v1{suffix}").read_bytes()[:-20])
    with pytest.raises(WislstdError, match=r"^Cannot read .*\Z"):
        read(path)


def test_a_newer_version_is_refused(arrays, tmp_path):
    header = json.dumps({"version": 2})
    table = pa.table(frame(arrays)).replace_schema_metadata({"wislstd_log": header})
    pq.write_table(table, tmp_path / "log.parquet")
    np.savez(tmp_path / "log.npz", **arrays)
    with zipfile.ZipFile(tmp_path / "log.npz", "a") as archive:
        archive.comment = f"wislstd_log {header}".encode()
    for path in tmp_path.iterdir():
        with pytest.raises(WislstdError, match="version 2, newer"):
            read(path)


def test_pickles_and_huge_headers_are_refused_unread(arrays, tmp_path):
    np.savez(tmp_path / "pickle.npz", **{**arrays, "reward": arrays["reward"].astype(object)})
    with pytest.raises(WislstdError, match="pickled"):
        read(tmp_path / "pickle.npz")
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(member := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        for name in arrays:
            archive.writestr(f"{name}.npy", member.getvalue())
    with pytest.raises(WislstdError, match=r"would need .* GB"):
        read(tmp_path / "huge.npz")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_write_leaves_a_whole_new_file_or_nothing(arrays, tmp_path, suffix):
    def interrupted():
        yield Transitions(**arrays)
        raise KeyboardInterrupt

    path = tmp_path / f"log{suffix}"
    with pytest.raises(KeyboardInterrupt):
        write_log(path, interrupted())
    assert not list(tmp_path.iterdir())
    path.write_text("precious")
    with pytest.raises(WislstdError, match="already exists"):
        write_log(path, [Transitions(**arrays)])
    assert path.read_text() == "precious"
