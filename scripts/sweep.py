"""Try estimators, features and settings over several seeds."""

import argparse
import sys
from pathlib import Path

from wislstd.studies.sweep_options import SweepOptions, toml_arguments

Options = SweepOptions


def expand(arguments: list[str]) -> list[str]:
    """The options of a --config file, and then the command line's, since later ones win."""
    parser = argparse.ArgumentParser("wislstd sweep", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", type=Path)
    config = parser.parse_known_args(arguments)[0].config
    return [*toml_arguments(config), *arguments] if config else arguments


def run(options: SweepOptions) -> None:
    from wislstd.reporting.summary import files
    from wislstd.studies.sweep import sweep

    print(sweep(options), end="\n\n")
    print(files(options.out, "results.csv, curves.csv and the plots", dashboard=True))


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["sweep", *sys.argv[1:]])
