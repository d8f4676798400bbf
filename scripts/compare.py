"""Rank several targets on the same transitions."""

import sys

from wislstd.studies.options import CompareOptions

Options = CompareOptions


def run(options: CompareOptions) -> None:
    from wislstd.reporting.summary import files
    from wislstd.studies.compare import compare

    print(compare(options))
    contents = "comparison.json, comparison.png and a run for each target"
    print(files(options.out, contents, dashboard=True))


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["compare", *sys.argv[1:]])
