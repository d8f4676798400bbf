"""Score a saved run on fresh probes, and write its plots."""

import sys

from wislstd.studies.options import EvaluateOptions

Options = EvaluateOptions


def run(options: EvaluateOptions) -> None:
    from wislstd.reporting.summary import files
    from wislstd.studies.evaluate import evaluate, output_folder

    print(result := evaluate(options))
    if result.truth is None:
        print("The run has no environment, and so no ground truth. Pass --env and --target for it.")
    print(files(output_folder(options.run), "result.json and the plots"))


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["evaluate", *sys.argv[1:]])
