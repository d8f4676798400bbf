"""Off-policy evaluation problems drawn from a seed, each with its log and its ground truth.

    problem = generator.draw("inventory", seed=3)

Develop on `FAMILIES`. `SET_ASIDE` is for the final report only.
"""

from .drawing import FAMILIES, SET_ASIDE, Draw, draw

__all__ = ["FAMILIES", "SET_ASIDE", "Draw", "draw"]
