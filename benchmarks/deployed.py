"""New policies valued from an old policy's log, beside d3rlpy's FQE. Run it on an idle machine.

python benchmarks/deployed.py
"""

import json
import tempfile
from pathlib import Path

import tyro
from fqe import ONE_THREAD, fqe
from processes import command, measured
from tasks import SHARED

from wislstd.reporting.comparison import MEASURES


def run(*arguments: object) -> tuple[float, dict]:
    """A command's CPU seconds on one thread, and the JSON that it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = measured(command(*arguments, "--out", folder), ONE_THREAD).cpu
        (path,) = {*Path(folder).glob("result.json"), *Path(folder).glob("comparison.json")}
        return seconds, json.loads(path.read_bytes())


def cell(found: dict, estimate: float, truth: float) -> str:
    low, high = found["interval"]
    marks = ", unreliable" * bool(found["reasons"]) + ", missed" * (not low <= truth <= high)
    return f"{estimate / truth - 1:+.1%} of {truth:.1f}{marks}".replace("-", "−")


def main(with_fqe: tuple[str, ...] = ("acrobot-from-a2c", "pendulum-from-ppo")) -> None:
    """Print a Markdown row for each pairing, and then each log's times and separated pairs.

    Args:
        with_fqe: The logs to run FQE on, which takes minutes for each.
    """
    print(
        "| Log | Target | Episode return | Start value | FQE's start value |\n" + "|---" * 5 + "|"
    )
    notes = []
    for name, truths in json.loads((SHARED / "logs/deployed-truth.json").read_bytes()).items():
        log, targets = SHARED / "logs" / f"{name}.npz", [SHARED / "zoo" / one for one in truths]
        ours, found = run("compare", "--log", log, "--targets", *targets)
        known, theirs = {one.replace("/", "-"): truth for one, truth in truths.items()}, 0.0
        for target, (key, truth) in zip(targets, known.items(), strict=True):
            result, value = found["results"][key], truth["start_value"]
            earned, rival = result["episode_return"], ""
            if name in with_fqe:
                estimate, seconds = fqe(log, target)
                rival, theirs = f"{estimate / value - 1:+.1%}".replace("-", "−"), theirs + seconds
            cells = [cell(earned, earned["estimate"], truth["episode_return"])]
            cells += [cell(result, result["start_value"], value), rival]
            print(f"| `{name}` | {target.parent.name.upper()} | {' | '.join(cells)} |", flush=True)
        one = run("train", "--log", log, "--target", targets[0])[0]
        notes.append(f"{name}: CPU seconds {one:.0f} for one, {ours:.0f} for all, FQE {theirs:.0f}")
        for measure, ranking in zip(MEASURES, (found["episode_return"], found), strict=True):
            for pair in ranking["differences"]:
                high, low = (known[pair[side]][measure] for side in ("higher", "lower"))
                gap = f"{(high - low) / abs(high):+.1%}"
                notes.append(f"  {measure}: true gap {gap}, separated {pair['separated']}")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
