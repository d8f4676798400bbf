"""Every speed figure, as ratios. Run it on an idle machine.

python benchmarks/speed.py
"""

import importlib

import tyro

PARTS = ("estimators", "features", "agent", "logs", "commands", "sweeps")


def main(parts: tuple[str, ...] = PARTS) -> None:
    """Print a Markdown table of these parts."""
    print("| Work | Against | Ratio |\n|---|---|---|")
    for part in parts:
        for row in importlib.import_module(f"speed_{part}").rows():
            print(row, flush=True)


if __name__ == "__main__":
    tyro.cli(main)
