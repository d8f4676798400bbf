"""A new policy, valued from an old one's log through a learned model."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import wislstd
from wislstd import PolicyEvaluationAgent
from wislstd.dynamics import regression
from wislstd.scripts.demo import TARGET

GAMMA, STEPS = 0.9, 25


def regulator_log(noise=0.0, hazard=0.0, episodes=400):
    """x′ = x + a + noise pays −x². The behavior pulls back gently, with noise on its action."""
    rng = np.random.default_rng(0)
    x, alive, rows = rng.uniform(-1, 1, episodes), np.ones(episodes, bool), []
    for step in range(STEPS):
        action = -0.2 * x + 0.3 * rng.normal(size=episodes)
        following = x + action + noise * (rng.exponential(size=episodes) - 1)
        ends, cut = rng.random(episodes) < hazard, np.full(episodes, step == STEPS - 1)
        rows.append((alive, x, action, -(x**2), following, ends, cut & ~ends))
        x, alive = following, alive & ~ends
    alive, *columns = (np.stack(column, 1) for column in zip(*rows, strict=True))
    names = "observation", "action", "reward", "next_observation", "terminated", "truncated"
    return {name: column[alive] for name, column in zip(names, columns, strict=True)}


def exact(log, gain, noise=0.0, hazard=0.0, gamma=GAMMA, steps=1000):
    """The value of a = −gain x over the log's own starts."""
    starts = np.append(True, (log["terminated"] | log["truncated"])[:-1])
    square, total = np.mean(log["observation"][starts] ** 2), 0.0
    for step in range(steps):
        total -= (gamma * (1 - hazard)) ** step * square
        square = (1 - gain) ** 2 * square + noise**2
    return total


def pulling(gain):
    def pull(observations):
        return -gain * observations

    pull.__name__ = f"gain-{gain}"
    return pull


@pytest.mark.parametrize(("noise", "hazard", "tolerance"), [(0, 0, 0.02), (0.2, 0.04, 0.1)])
def test_continuous_actions_need_no_probabilities(noise, hazard, tolerance):
    log = regulator_log(noise, hazard, episodes=800)
    result = PolicyEvaluationAgent(target=pulling(0.5), gamma=GAMMA).learn_from_log(log).result()
    value, earned = exact(log, 0.5, noise, hazard), result.episode_return
    assert result.start_value == pytest.approx(value, rel=tolerance)
    assert result.interval[0] < value < result.interval[1] < value * 0.7
    assert earned["horizon"] == STEPS
    assert earned["estimate"] == pytest.approx(
        exact(log, 0.5, noise, hazard, 1, STEPS), rel=1.5 * tolerance
    )
    assert "the behavior acted on the logged observation alone" in str(result)


def test_a_target_that_leaves_the_data_is_unreliable_and_pictured(events, tmp_path):
    agent = PolicyEvaluationAgent(target=pulling(-0.3), gamma=0.95, tensorboard_log=tmp_path)
    result = agent.learn_from_log(regulator_log(episodes=200)).result()
    assert "of its time outside the data" in result.reasons[0]
    assert "pictures/imagined_states" in events(tmp_path).Tags()["images"]


def test_one_model_tells_close_targets_apart_and_a_broken_one_stops_no_other(monkeypatch):
    from wislstd.fitting import model_prior

    def broken(observations):
        return np.ones((len(observations), 3))

    fits, fit = [], model_prior.fit_dynamics
    monkeypatch.setattr(model_prior, "fit_dynamics", lambda *given: fits.append(1) or fit(*given))
    log, (weak, middle, strong) = regulator_log(), map(pulling, (0.35, 0.4, 0.45))
    found = wislstd.compare([weak, strong, broken], log=log, baseline=middle, gamma=GAMMA)
    assert (len(fits), list(found.failures)) == (1, ["broken"])
    assert found["episode_return"]["order"] == ["gain-0.45", "gain-0.4", "gain-0.35"]
    one, other, _ = found.results.values()
    assert one.interval[0] < other.interval[1]  # Their own intervals overlap.
    assert all(pair["separated"] for pair in found.differences)
    for gain, decision in ((0.45, "better"), (0.35, "worse")):
        told = found.baseline["gains"][f"gain-{gain}"]["episode_return"]
        true_gain = exact(log, gain, gamma=1, steps=STEPS) - exact(log, 0.4, gamma=1, steps=STEPS)
        assert told["decision"] == decision
        assert told["interval"][0] < true_gain < told["interval"][1]
    assert found.episode_return["behavior"] == pytest.approx(log["reward"].sum() / 400)
    assert str(found).index("By episode return") < str(found).index("By start value")


def test_rollouts_sharpen_values_and_are_saved_without_the_target(tmp_path):
    agent = PolicyEvaluationAgent("MountainCar-v0", TARGET).learn(20_000)
    result = agent.evaluate(n_starts=200, n_probes=100)
    assert result.value_error < result.truth["constant_error"] / 6
    assert result.start_value == pytest.approx(result.truth["start_value"], rel=0.02)
    agent.save(tmp_path)
    probes = agent.truth.observations
    assert np.array_equal(wislstd.load(tmp_path).predict(probes), agent.predict(probes))
    assert agent.predict(probes[0]) == pytest.approx(agent.predict(probes)[:1], abs=0.01)


def test_a_live_behavior_that_never_takes_the_targets_action_is_judged():
    env = gym.make("Pendulum-v1", max_episode_steps=20)
    agent = PolicyEvaluationAgent(env, lambda x: -0.2 * x[:, 2:], behavior="uniform", gamma=GAMMA)
    result = agent.learn(10_000).evaluate(n_starts=1000, n_probes=2)
    assert result.interval[0] < result.truth["start_value"] < result.interval[1]
    assert result.start_value == pytest.approx(result.truth["start_value"], rel=0.08)


def drifting(rng, episodes, hazard=0.05):
    """x drifts toward the action and pays x. A second column is noise. Endings are by chance."""
    lengths = rng.geometric(hazard, episodes)
    x, rows = rng.normal(0, 0.3, (episodes, 2)), []
    for step in range(lengths.max()):
        action = 1 * (rng.random(episodes) < 0.7)
        following = 0.7 * x + np.c_[0.3 * action, 0 * action] + rng.normal(0, 0.25, x.shape)
        rows.append((x, action, x[:, 0], following, lengths == step + 1))
        x = following
    kept = np.arange(lengths.max()) < lengths[:, None]
    names = "observation", "action", "reward", "next_observation", "terminated"
    log = {n: np.stack(c, 1)[kept] for n, c in zip(names, zip(*rows, strict=True), strict=True)}
    return log | {
        "behavior_prob": np.where(log["action"], 0.7, 0.3),
        "target_prob": 1.0 * log["action"],
    }


@pytest.mark.parametrize(
    "target",
    [None, pytest.param(lambda x: np.ones(len(x), int), marks=pytest.mark.slow)],
    ids=["ratios", "model"],
)
def test_a_noisy_task_is_no_worse_than_with_plain_tiles(target):
    """Most of one log's error is luck in the mean reward, so three logs are pooled."""
    stay, errors, widths = 0.99 * 0.95, [], []
    start = 1 / (1 - stay) - 1 / (1 - 0.7 * stay)
    for seed in range(3):
        log = drifting(np.random.default_rng(seed), 1000)
        truth = start + (probes := log["observation"][::50])[:, 0] / (1 - 0.7 * stay)
        agent = PolicyEvaluationAgent(target=target)
        plain = PolicyEvaluationAgent(features="tiles", trace_decay=0.5, ridge=0.1)
        errors.append([one.learn_from_log(log).predict(probes) - truth for one in (agent, plain)])
        low, high = agent.result().interval
        assert low < start < high
        widths.append(high - low)
    error, plain_error = np.sqrt(np.mean(np.hstack(errors) ** 2, axis=1))
    assert error < 1.25 * plain_error
    assert min(widths) < 0.4 * start
    assert max(widths) < start


def test_a_corridor_with_no_noise_is_exact():
    place = np.tile(np.arange(5) / 5, 300)
    log = {"observation": place, "next_observation": place + 0.2, "action": np.ones(1500, int)}
    log |= {"reward": 1.0 * (place > 0.7), "terminated": place > 0.7}
    log |= {"behavior_prob": np.ones(1500), "target_prob": np.ones(1500)}
    result = PolicyEvaluationAgent().learn_from_log(log).result()
    assert result.interval == pytest.approx((0.99**4, 0.99**4), abs=2e-3)


def test_a_skewed_column_does_as_well_as_a_plain_one(spring, fitted):
    from dataclasses import replace

    data = spring(width=1).data(600)
    names = "observation", "next_observation"
    skewed = replace(data, **{name: np.exp(6 * getattr(data, name)) for name in names})
    probes = np.linspace(-1.5, 1.5, 50)[:, None]
    errors = fitted(skewed).predict(np.exp(6 * probes)) - spring(width=1).values(probes)
    assert np.sqrt(np.mean(errors**2)) < 0.15 * spring(width=1).values(probes).std()


def test_the_likelihoods_slope_is_what_torch_derives():
    rng = np.random.default_rng(0)
    outputs, targets = 3 * rng.normal(size=(2, 50, 6)), rng.normal(size=(2, 50, 3))
    mean, log_spread = (tensor := torch.tensor(outputs, requires_grad=True)).chunk(2, dim=2)
    spread = log_spread.clamp(max=5).exp() + regression.LEAST_SPREAD
    losses = -torch.distributions.Normal(mean, spread).log_prob(torch.tensor(targets))
    (losses * spread.detach() ** 1.2).sum().backward()
    assert regression._likelihood_slope(outputs, targets) == pytest.approx(tensor.grad, rel=1e-5)
