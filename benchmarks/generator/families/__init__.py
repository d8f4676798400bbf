"""The families for development. Each is a class that draws its task's settings when it is built."""

from collections.abc import Callable

from numpy.random import Generator

from ..task import Task
from .bandit import Bandit
from .control import Linear, Navigation, Pendulum
from .customers import Hidden, Subscription
from .inventory import Inventory
from .operations import Heating, Queues
from .tabular import Tabular

TASKS: dict[str, Callable[[Generator], Task]] = {
    "tabular": Tabular,
    "linear": Linear,
    "navigation": Navigation,
    "pendulum": Pendulum,
    "bandit": Bandit,
    "inventory": Inventory,
    "subscription": Subscription,
    "hidden": Hidden,
    "queues": Queues,
    "heating": Heating,
}
