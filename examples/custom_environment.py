"""Value a hand-written ordering rule in an environment of your own."""

import gymnasium as gym

import wislstd


class Shop(gym.Env):
    """Order 0 to 4 items a day, for 30 days. Each costs 1, sells for 3, and costs 0.1 to hold."""

    observation_space, action_space = gym.spaces.Discrete(11), gym.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day = 0, 0
        return self.stock, {}

    def step(self, action):
        stock = min(self.stock + int(action), 10)
        sold = min(stock, self.np_random.poisson(2))
        self.stock, self.day = stock - sold, self.day + 1
        return self.stock, 3.0 * sold - action - 0.1 * self.stock, False, self.day == 30, {}


def top_up(stock):
    """Order up to four items."""
    return max(4 - stock, 0)


agent = wislstd.PolicyEvaluationAgent(Shop, top_up, behavior="uniform")
result = agent.learn(30_000).evaluate(n_starts=400, n_probes=20)
print(result)
