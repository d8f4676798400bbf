"""Logs of vector loops, against the steps that really happened in them."""

import numpy as np
import pandas as pd
import pytest

from wislstd import WislstdError
from wislstd.experience import Recorder, Transitions, read_log, write_log

TASKS = ["climb", "corridor", "ring", "drift", "stock", "bandit", "lake", "pole", "pendulum"]
LAYOUTS = ["steps by envs", "envs by steps", "alternating", "env", "episode", "env and episode"]


def read(log, **options):
    notes = []
    batches = list(read_log(log, behavior_optional=True, note=notes.append, **options))
    return Transitions.join(batches), notes


def without(log, *names):
    return {name: column for name, column in log.items() if name not in names}


def one_env(run):
    return {name: column[:, 0] for name, column in run.log.items()}


def with_done(log, name="done"):
    return without(log, "terminated", "truncated") | {name: log["terminated"] | log["truncated"]}


@pytest.mark.parametrize("style", ["clean", "next step", "same step"])
@pytest.mark.parametrize("task", TASKS)
def test_every_loop_in_every_layout_gives_the_steps_that_happened(vector_run, task, style):
    run = vector_run(task, style)
    for layout in LAYOUTS:
        assert run.errors(read(run.arranged(layout))[0]) == (0, 0), layout


@pytest.mark.parametrize("style", ["clean", "next step"])
@pytest.mark.parametrize("task", TASKS)
def test_next_observations_come_from_the_next_row(vector_run, task, style):
    run = vector_run(task, style)
    for layout in ("steps by envs", "env"):
        false, missing = run.errors(read(without(run.arranged(layout), "next_observation"))[0])
        assert false == 0
        assert missing <= 3  # An episode that the log's end cuts off in its first step.


@pytest.mark.parametrize("task", [*TASKS, "homing", "contexts", "taxi"])
def test_a_clean_log_is_never_changed_even_if_it_is_cut_without_resets(vector_run, task):
    log = one_env(vector_run(task, "clean"))
    for cuts in (False, np.arange(400) % 7 == 6):
        found, notes = read(log | {"truncated": log["truncated"] | cuts})
        assert (notes, len(found), found.start, found.shortened) == ([], 400, None, None)


def test_a_reward_wrapper_does_not_hide_the_rows_that_only_reset(vector_run):
    run = vector_run("pendulum", "next step")
    found, notes = read(run.log | {"reward": run.log["reward"] - 1})
    assert found.reward == pytest.approx(run.real["reward"] - 1)
    assert ["only resets" in note for note in notes] == [True]


def test_a_reset_row_under_the_id_of_the_episode_before_is_dropped(vector_run):
    run = vector_run("pole", "next step")
    log = run.arranged("episode")
    log["episode"] = np.append(log["episode"][:3], log["episode"][:-3])
    assert run.errors(read(log)[0]) == (0, 0)


def test_each_file_is_judged_by_its_own_rows(vector_run):
    runs = [vector_run("climb", style) for style in ("clean", "next step", "same step")]
    together = read([run.log for run in runs])[0]
    apart = Transitions.join([read(run.log)[0] for run in runs])
    np.testing.assert_equal(together.columns(), apart.columns())


@pytest.mark.parametrize("style", ["next step", "same step"])
def test_repairs_do_not_depend_on_where_batches_end(vector_run, style, monkeypatch):
    monkeypatch.setattr("wislstd.experience.logs.episodes.BATCH_ROWS", 149)
    run = vector_run("pendulum", style)
    assert run.errors(read(run.log)[0]) == (0, 0)


@pytest.mark.parametrize("placeholder", [np.nan, 0.0, "copy"])
def test_a_placeholder_is_not_where_a_cut_off_episode_went(vector_run, placeholder):
    log = one_env(vector_run("pendulum", "clean"))
    shown = log["observation"] if placeholder == "copy" else placeholder
    last = log["truncated"]
    found, _ = read(
        log | {"next_observation": np.where(last[:, None], shown, log["next_observation"])}
    )
    np.testing.assert_array_equal(found.next_observation, log["next_observation"][~last])
    np.testing.assert_array_equal(found.dropped_reward[found.shortened], log["reward"][last])


@pytest.mark.parametrize(
    ("name", "columns"), [("dones", None), ("dones", {"terminated": "dones"}), ("terminals", None)]
)
def test_timeouts_are_taken_out_of_dones(vector_run, name, columns):
    run = vector_run("drift", "clean")
    timeouts = run.log["truncated"] & ~run.log["terminated"]
    found, notes = read(with_done(run.log, name) | {"timeouts": timeouts}, columns=columns)
    assert run.errors(found) == (0, 0)
    assert "timeout" in notes[0]


@pytest.mark.parametrize("style", ["clean", "next step", "same step"])
@pytest.mark.parametrize("task", ["climb", "pendulum", "corridor", "lake", "bandit"])
def test_a_time_limit_inside_done_shows_in_the_lengths(vector_run, task, style):
    run = vector_run(task, style)
    assert run.errors(read(with_done(run.log))[0]) == (0, 0)


def test_done_can_be_declared_the_end_of_the_task(vector_run):
    log = with_done(one_env(vector_run("climb", "clean")))
    found, notes = read(log, columns={"terminated": "done"})
    assert (found.terminated.tolist(), notes) == (log["done"].tolist(), [])


def test_what_the_rows_do_not_settle_is_refused_with_its_cause(vector_run):
    run = vector_run("pendulum", "clean", 1000)
    log = without(one_env(run), "next_observation")
    flags = log["truncated"]
    padded = without(vector_run("corridor", "clean").arranged("envs by steps"), "next_observation")
    padded = {name: column * (np.arange(400) < 4) for name, column in padded.items()}
    for wrong, cause in [
        (without(run.arranged("alternating"), "next_observation"), "alternate among"),
        (without(log, "truncated"), "jump every 50 steps"),
        (log | {"truncated": np.roll(flags, 1) & (np.arange(1000) > 0)}, "first row"),
        (without(log, "terminated", "truncated"), "lead to the next"),
        (without(log, "terminated", "truncated") | {"end_of_day": flags}, "no column 'terminated'"),
        (padded, "padding"),
    ]:
        with pytest.raises(WislstdError, match=cause):
            read(wrong)


def test_first_rows_that_may_or_may_not_only_reset_are_refused(vector_run):
    log = one_env(vector_run("contexts", "next step"))
    with pytest.raises(WislstdError, match="whether it only resets"):
        read({name: column[5:] for name, column in log.items()})


@pytest.mark.parametrize("style", ["next step", "same step"])
@pytest.mark.parametrize("task", ["climb", "pendulum"])
def test_a_recorder_makes_the_same_repairs(vector_run, task, style):
    run, batches = vector_run(task, style, 400, 1), []
    recorder = Recorder(run.envs.single_observation_space, run.envs.single_action_space)
    for number, row in enumerate(zip(*one_env(run).values(), strict=True), 1):
        recorder.add(*row, 0.5)
        if number in (204, 205, 217, 218, 400):
            batches.append(recorder.take())
    assert run.errors(Transitions.join(batches)) == (0, 0)


@pytest.mark.parametrize("suffix", [".npz", ".parquet", ".csv"])
def test_boundaries_survive_joining_and_writing(vector_run, suffix, tmp_path):
    plain = read(one_env(vector_run("climb", "clean")))[0][:45]
    lost = Transitions(**plain[40:].columns(), start=np.zeros(5, bool))
    shortened = read(one_env(vector_run("climb", "same step")))[0][:29]
    batches = [plain[:20], plain[20:30], lost, shortened]
    lost.truncated[-1] = True
    write_log(path := tmp_path / f"log{suffix}", iter(batches))
    for found in (Transitions.join(batches), read(path)[0]):
        assert found.step.tolist() == [*range(30), *[-1] * 5, *range(29)]
        assert np.flatnonzero(found.start).tolist() == [0, 35]
        assert np.flatnonzero(found.shortened).tolist() == [63]
        assert found.dropped_reward.tolist() == [0] * 63 + [1]


def test_other_columns_called_start_and_step_are_ignored(vector_run, tmp_path):
    log = pd.DataFrame(one_env(vector_run("climb", "clean")))
    log.assign(start="Monday", step=log.index + 1).to_csv(path := tmp_path / "log.csv")
    found, _ = read(path)
    assert (len(found), found.start, found.step) == (400, None, None)
