"""Reproduce the WIS-LSTD paper's random-walk study."""

import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """Reproduce the paper's random-walk study: its published errors, and the 11-state walk."""

    out: Path = Path("runs/paper")
    """A new folder for the tables and the figure."""
    runs: int = 100
    """Independent runs of the 11-state walk."""


def run(options: Options) -> None:
    from wislstd.studies.reproduce import reproduce

    print(reproduce(options.out, options.runs))
    print(f"The tables and the figure are in {options.out}")


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["reproduce", *sys.argv[1:]])
