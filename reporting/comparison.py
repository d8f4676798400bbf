"""Several targets' results side by side, as they are returned, printed and saved."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from .result import Result
from .summary import number, printable, table

MEASURES = {"episode_return": "episode return", "start_value": "start value"}


@dataclass(frozen=True, repr=False)
class Comparison:
    """The fields are the keys of comparison.json. Those up to `regret` are of the start value."""

    results: dict[str, Result]
    """By name, best first."""
    differences: list[dict[str, Any]]
    rank_correlation: float | None
    regret: float | None
    episode_return: dict[str, Any] | None
    """Its `horizon`, `order`, `differences`, `rank_correlation`, `regret` and `behavior`."""
    baseline: dict[str, Any] | None
    """Its `name`, and the `gains` of each other target by each measure."""
    failures: dict[str, str]
    """The targets that could not be evaluated, with the cause."""

    def __getitem__(self, key: str) -> Any:
        return asdict(self)[key]

    def readings(self, measure: str) -> dict[str, dict[str, Any]]:
        """Each target's `estimate`, `interval`, `verdict`, `reasons` and `truth`, best first."""
        if measure == "start_value":
            return {name: reading(one, measure) for name, one in self.results.items()}
        order = self.episode_return["order"] if self.episode_return else []
        return {name: reading(self.results[name], measure) for name in order}

    def __repr__(self) -> str:
        doubts = {
            f"UNRELIABLE {name}: {why}": None
            for name, one in self.results.items()
            for why in one.reasons or (one.episode_return or {}).get("reasons", ())
        }
        failed = [f"FAILED {name}: {why}" for name, why in self.failures.items()]
        blocks = [
            [*doubts, *failed],
            *map(list, map(self._ranking, MEASURES)),
            list(self._advice()),
        ]
        return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)

    def _ranking(self, measure: str) -> Iterator[str]:
        if not (readings := self.readings(measure)):
            return
        first = next(iter(self.results.values()))
        facts = self.episode_return if measure == "episode_return" else vars(self)
        assert facts is not None
        if measure == "episode_return":
            yield f"By episode return, the sum of rewards over at most {facts['horizon']:,} steps:"
        else:
            yield f"By start value, with rewards discounted by {first.settings['gamma']:g}:"
        header = ["rank", "target", MEASURES[measure], "95% interval", "verdict", "truth"]
        rows = [
            [rank, name, one["estimate"], _span(one["interval"]), one["verdict"], one["truth"]]
            for rank, (name, one) in enumerate(readings.items(), 1)
        ]
        shown = len(header) - (facts["regret"] is None)
        yield from table(header[:shown], [row[:shown] for row in rows]).splitlines()
        neighbors = set(itertools.pairwise(readings))
        for pair in facts["differences"]:
            if (pair["higher"], pair["lower"]) in neighbors:
                yield _sentence(pair)
        if facts["regret"] is not None:
            correlation, regret = number(facts["rank_correlation"]), number(facts["regret"])
            yield f"Rank correlation with the truth {correlation}; regret {regret}."
        if facts.get("behavior") is not None:
            yield f"The behavior itself earned {number(facts['behavior'])}."

    def _advice(self) -> Iterator[str]:
        if self.episode_return is None:
            yield "No time limit is known, so there is no episode return. --horizon sets one."
        elif self.episode_return["order"] != list(self.results):
            yield "The two rankings disagree: the discount favors rewards that come early."
        for name, gains in self.baseline["gains"].items() if self.baseline else ():
            measure, gain = next(iter(gains.items()))
            assert self.baseline is not None
            yield (
                f"{name} against {self.baseline['name']}: {gain['decision']}. It gains "
                f"{number(gain['gain'])} in {MEASURES[measure]} "
                f"(95% interval {_span(gain['interval'])})."
            )


def reading(result: Result, measure: str) -> dict[str, Any]:
    """One of a result's two numbers, in one form. Its truth is a number or None."""
    if measure == "start_value":
        known = result.truth and result.truth["start_value"]
        return vars(result) | {"estimate": result.start_value, "truth": known}
    earned = result.episode_return or {}
    return earned | {"truth": earned["truth"] and earned["truth"]["mean"]}


def _span(interval: tuple[float, float]) -> str:
    return " to ".join(map(number, interval))


def _sentence(pair: Mapping[str, Any]) -> str:
    gap = f"{number(pair['difference'])} (95% interval {_span(pair['interval'])})"
    if pair["separated"]:
        return f"{pair['higher']} beats {pair['lower']} by {gap}."
    return f"The data cannot separate {pair['higher']} from {pair['lower']}: they differ by {gap}."
