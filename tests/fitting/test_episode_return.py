"""The mean episode return under a time limit, and tasks in which time matters."""

import json

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from wislstd import PolicyEvaluationAgent
from wislstd.experience import EnvSource
from wislstd.policies import load_policy
from wislstd.scripts.demo import TARGET
from wislstd.truth import measure_return

DAYS, SHELF = 30, 8
DEMAND = np.array([0.2, 0.4, 0.3, 0.1])


class Shop(gym.Env):
    """Order 0 or 3 items a day. Each sale pays 2, and each item ordered costs 1."""

    observation_space, action_space = gym.spaces.Discrete(SHELF + 1), gym.spaces.Discrete(2)

    def __init__(self, flag="truncated", series=False):
        self.flag, self.prices = flag, [2.0] * (DAYS if series else 10**5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = self.day = 0
        return 0, {}

    def step(self, action):
        stock = min(self.stock + 3 * action, SHELF)
        sold = min(stock, int(np.searchsorted(DEMAND.cumsum(), self.np_random.random())))
        reward = self.prices[self.day] * sold - 3 * action
        self.stock, self.day = int(stock - sold), self.day + 1
        over = self.day == DAYS
        return (
            self.stock,
            reward,
            over and self.flag == "terminated",
            over and self.flag == "truncated",
            {},
        )


def restock(stock):
    return 1 * (stock < 2)


def shop_value(gamma, steps):
    values = np.zeros(SHELF + 1)
    for _ in range(steps):
        stock = np.minimum(
            np.arange(SHELF + 1) + 3 * (order := restock(np.arange(SHELF + 1))), SHELF
        )
        sold = np.minimum(stock[:, None], np.arange(4))
        values = (2 * sold + gamma * values[stock[:, None] - sold]) @ DEMAND - 3 * order
    return values[0]


def holds(judged, truth, within=0.05):
    low, high = judged["interval"]
    return judged["verdict"] == "reliable" and truth * (1 - within) < low < truth < high < truth * (
        1 + within
    )


@pytest.mark.parametrize("flag", ["truncated", "terminated"])
@pytest.mark.parametrize("source", ["live", "log", "ratios"])
def test_a_month_in_a_shop_is_worth_its_thirty_days(flag, source):
    agent = PolicyEvaluationAgent(Shop(flag), restock).learn(60_000)
    if source != "live":
        sample, names = (
            agent.learner.sample,
            ["observation", "next_observation", "action", "reward"],
        )
        names += ["terminated", *["behavior_prob", "target_prob"] * (source == "ratios")]
        log = {name: getattr(sample, name) for name in names} | {"truncated": sample.last}
        agent = PolicyEvaluationAgent(target=restock if source == "log" else None).learn_from_log(
            log
        )
    result = agent.result()
    assert result.episode_return["horizon"] == DAYS
    assert holds(result.episode_return, shop_value(1, DAYS))
    assert holds(vars(result), shop_value(0.99, DAYS if flag == "terminated" else 3000))
    assert ("over 30 steps" if flag == "terminated" else "with no time limit") in str(result)


def test_an_environment_that_cannot_go_past_its_series_still_gets_its_truth(tmp_path):
    agent = PolicyEvaluationAgent(Shop(series=True), restock, tensorboard_log=tmp_path)
    result = agent.learn(9000).result()
    known = result.episode_return["truth"]
    assert known["mean"] == pytest.approx(shop_value(1, DAYS), abs=4 * known["standard_error"])
    assert result.truth is None
    assert "cannot step on" in str(result)


@pytest.mark.parametrize("horizon", [5, 120])
def test_a_horizon_may_be_shorter_or_longer_than_the_logs_episodes(horizon):
    result = PolicyEvaluationAgent(Shop(), restock, horizon=horizon).learn(60_000).result()
    assert holds(result.episode_return, shop_value(1, horizon))


def test_the_interval_grows_with_the_horizon(spring, fitted):
    results = [fitted(spring().data(500), horizon=horizon).result() for horizon in (20, 400)]
    floor = 2 * 0.1**2 / 0.19  # The mean of ‖x‖² in the long run.
    for result in results:
        steps = result.episode_return["horizon"]
        truth = -(2 - floor) * (1 - 0.81**steps) / 0.19 - floor * steps
        assert result.episode_return["interval"][0] < truth < result.episode_return["interval"][1]
    short, long = (np.ptp(result.episode_return["interval"]) for result in results)
    assert long > 2 * short


def test_with_no_horizon_the_summary_says_so():
    result = (
        PolicyEvaluationAgent("CliffWalking-v1", lambda s: 0 * s + 1, gamma=0.9)
        .learn(3000)
        .result()
    )
    assert result.episode_return is None
    assert "no time limit is known" in str(result)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_without_a_discount_a_lasting_target_is_valued_up_to_the_time_limit(env):
    def rule(x):
        return (x @ [0.1, 0.5, 10, 2] > 0).astype(int) if x.shape[1] == 4 else -0.2 * x[:, 2:]

    agent = PolicyEvaluationAgent(env, rule, gamma=1, env_kwargs={"max_episode_steps": 40})
    result = agent.learn(10_000).evaluate(n_starts=400, n_probes=4)
    assert result.start_value == result.episode_return["estimate"]
    assert result.start_value == pytest.approx(result.truth["start_value"], rel=0.08)
    assert result.diagnostics["values_end_at"] == 40


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4"])
def test_the_truth_is_the_exact_finite_horizon_value(name):
    env = gym.make(name)
    table, steps = env.unwrapped.P, env.spec.max_episode_steps
    count, values = env.action_space.n, np.zeros(len(table))
    for _ in range(steps):
        values = np.array([
            sum(p * (r + values[to] * (not end)) for a in row for p, to, r, end in row[a]) / count
            for row in table.values()
        ])  # fmt: skip
    source = EnvSource(name)
    spaces = {"observation_space": source.observation_space, "action_space": source.action_space}
    uniform = load_policy(lambda s: np.full((len(s), count), 1 / count), **spaces)
    truth = measure_return(source, uniform, steps, 0)
    assert truth == (pytest.approx(env.unwrapped.initial_state_distrib @ values), 0)


def test_the_truth_is_what_sb3_reports():
    from stable_baselines3 import DQN

    env = Monitor(gym.make("MountainCar-v0"))
    env.reset(seed=0)
    mean, spread = evaluate_policy(DQN.load(TARGET), env, n_eval_episodes=40)
    truth = measure_return(EnvSource("MountainCar-v0"), load_policy(TARGET), 200, 0, n_starts=200)
    assert truth.mean == pytest.approx(
        mean, abs=4 * np.hypot(spread / 40**0.5, truth.standard_error)
    )


def test_it_reaches_the_result_file_and_the_dashboard(command, lake_file, curves, tmp_path):
    arguments = "--env", "FrozenLake-v1", "--target", lake_file, "--steps", 5000, "--horizon", 40
    earned = command("train", *arguments, out=tmp_path)["episode_return"]
    assert earned.keys() == {"estimate", "horizon", "interval", "verdict", "reasons", "truth"}
    assert earned["interval"][0] < earned["truth"]["mean"] < earned["interval"][1]
    assert curves(tmp_path)["episode_return/estimate"] == [
        (5000, pytest.approx(earned["estimate"]))
    ]
    command("evaluate", tmp_path)
    assert json.loads((tmp_path / "evaluation/result.json").read_text())["episode_return"] == earned


@pytest.mark.parametrize(("longest", "horizon"), [(150, 200), (260, None)])
def test_a_zoo_targets_time_limit_serves_a_log_that_never_outlasts_it(longest, horizon, tmp_path):
    (folder := tmp_path / "MountainCar-v0_1" / "MountainCar-v0").mkdir(parents=True)
    (folder / "args.yml").write_text("env: MountainCar-v0")
    (folder / "config.yml").write_text("{}")
    folder.with_suffix(".zip").write_bytes(TARGET.read_bytes())
    rng, ends = np.random.default_rng(0), np.cumsum([90, 120, longest])
    states = rng.uniform(-0.05, 0.05, (ends[-1] + 1, 2))
    log = {"observation": states[:-1], "next_observation": states[1:]}
    log |= {"action": rng.integers(3, size=ends[-1]), "reward": -np.ones(ends[-1])}
    log["terminated"] = np.isin(np.arange(ends[-1]) + 1, ends)
    earned = PolicyEvaluationAgent(target=folder.parent).learn_from_log(log).result().episode_return
    assert (earned and earned["horizon"]) == horizon
