"""Errors, intervals and verdicts with default settings, on generated and Gymnasium tasks.

python benchmarks/accuracy.py --jobs 2
"""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import generator
import numpy as np
import tyro
from accuracy_plot import plot
from readings import Reading, drawn, live
from tasks import CACHE, TASKS

from wislstd import Workers
from wislstd.common.archive import write_json
from wislstd.reporting.comparison import MEASURES


def share(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.0%})" if flags else "-"


def figures(readings: list[Reading]) -> dict[str, str]:
    """The headline figures of one measure."""
    reliable = [one for one in readings if one.reliable]
    easy = [one for one in readings if one.easy]
    found = {
        "Called reliable": share([one.reliable for one in readings]),
        "Reliable, and the interval holds the truth": share([one.holds for one in reliable]),
        "Reliable, yet off by over 10%": share([abs(one.error) > 0.1 for one in reliable]),
        "Unreliable, and the interval holds the truth": share(
            [one.holds for one in readings if not one.reliable]
        ),
        "Median error when reliable": f"{np.median([abs(one.error) for one in reliable]):.1%}",
        "Called reliable, of easy tasks": share([one.reliable for one in easy]),
    }
    # The factor by which these intervals could shrink, and still hold 95% of the truths.
    needed = [one.needed for one in easy if one.reliable]
    spare = f"{1 / np.quantile(needed, 0.95):.1f} times" if needed else "-"
    return found | {"Their width, over the width that their errors needed": spare}


def by_family(readings: list[Reading]) -> Iterator[str]:
    """Both measures together."""
    yield "| Family | Reliable | Of which hold | Unreliable that hold |\n" + "|---" * 4 + "|"
    for family in dict.fromkeys(one.family for one in readings):
        own = [one for one in readings if one.family == family]
        held = [share([r.holds for r in own if r.reliable == kind]) for kind in (True, False)]
        yield f"| {family} | {share([one.reliable for one in own])} | {' | '.join(held)} |"


def run(job: tuple[str, int]) -> list[Reading]:
    logging.disable(logging.WARNING)
    name, seed = job
    tasks = {task.name: task for task in TASKS}
    return live(tasks[name], seed) if name in tasks else drawn(name, seed)


def main(
    jobs: int = 1,
    first_seed: int = 2000,
    seeds: int = 23,
    set_aside: bool = True,
    gymnasium: bool = True,
    out: Path = CACHE,
) -> None:
    """Print the tables, and write accuracy.json and accuracy.png.

    Args:
        jobs: Worker processes.
        first_seed: While changing the method, use seeds below 2000 and --no-set-aside.
        seeds: The draws from each family. Each Gymnasium task is run once.
        set_aside: Whether to include the families that the method was not developed on.
        gymnasium: Whether to include the Gymnasium tasks.
        out: The folder for the files.
    """
    families = generator.FAMILIES + generator.SET_ASIDE * set_aside
    work = [*itertools.product(families, range(first_seed, first_seed + seeds))]
    work += [(task.name, first_seed) for task in TASKS if gymnasium]
    readings = [one for found in Workers(jobs).map(run, work) for one in found]
    write_json(out / "accuracy.json", list(map(asdict, readings)))
    columns = [figures([one for one in readings if one.measure == name]) for name in MEASURES]
    print(f"| | {' | '.join(MEASURES.values())} |\n|---|---|---|")
    for label in columns[0]:
        print(f"| {label} | {' | '.join(column[label] for column in columns)} |")
    print("", *by_family(readings), sep="\n")
    plot(readings, out / "accuracy.png")


if __name__ == "__main__":
    tyro.cli(main)
