"""Rank several targets on the same transitions."""

import sys

from wislstd.studies.options import CompareOptions

Options = CompareOptions


def run(options: CompareOptions) -> None:
    from wislstd.reporting.summary import files
    from wislstd.studies.compare import compare

    env = options.env if options.log else options.env_id(options.targets[0])
    comparison = compare(
        options.targets,
        log=options.log or None,
        env=env,
        baseline=options.baseline,
        steps=options.steps,
        columns=options.column_map(),
        estimate_behavior=options.estimate_behavior,
        out=options.out,
        truth=options.truth,
        workers=options.workers(),
        **options.problem_options(),
        **options.settings(),
    )
    print(comparison, end="\n\n")
    contents = "comparison.json, comparison.png and a run for each target"
    print(files(options.out, contents, dashboard=True))


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["compare", *sys.argv[1:]])
