"""Learn a target's value function, live or from a log."""

import sys

from wislstd.studies.options import TrainOptions

Options = TrainOptions


def run(options: TrainOptions) -> None:
    from wislstd.reporting.summary import files
    from wislstd.studies.train import train

    print(train(options))
    print(files(options.out, "result.json, agent.npz and the dashboard", dashboard=True))


if __name__ == "__main__":
    from wislstd.scripts.main import main

    main(["train", *sys.argv[1:]])
