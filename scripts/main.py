"""The `wislstd` command. Only the chosen subcommand is imported, so that it starts quickly."""

import atexit
import gc
import importlib
import io
import logging
import sys
from collections.abc import Sequence

from wislstd.common.errors import WislstdError

COMMANDS = {
    "train": "Learn a target's value function, live or from a log",
    "evaluate": "Score a saved run on fresh probes, and write its plots",
    "compare": "Rank several targets on the same transitions",
    "collect": "Run the behavior and write a log",
    "sweep": "Try estimators, features and settings over several seeds",
    "train-target": "Train an SB3 policy to use as a target",
    "reproduce": "Reproduce the paper's random-walk study",
    "demo": "Evaluate a small policy that ships with wislstd",
}
USAGE = "\n".join(
    [
        "usage: wislstd COMMAND [OPTIONS]\n",
        "Off-policy evaluation of Stable-Baselines3 policies with WIS-LSTD(lambda).\n",
        *(f"  {name:<14}{purpose}" for name, purpose in COMMANDS.items()),
        "\n`wislstd COMMAND --help` lists a command's options.",
    ]
)
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A refusal is one line on standard error, and exit status 1."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        print(USAGE)
        return
    if name not in COMMANDS:
        sys.exit(f"wislstd: error: {name!r} is not a command.\n\n{USAGE}")
    import tyro

    atexit.register(gc.freeze)  # Collecting torch's and numba's objects would take a second.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every encoding has λ or ±.
    command = importlib.import_module(f"wislstd.scripts.{name.replace('-', '_')}")
    logging.basicConfig(format="note: %(message)s")
    style = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone, tyro.conf.OmitArgPrefixes)
    options = None
    try:
        rest = getattr(command, "expand", list)(rest)
        form = _grouped(command.Options) if {"-h", "--help"} & {*rest} else command.Options
        options = tyro.cli(form, args=rest, prog=f"wislstd {name}", config=style)
        command.run(options)
    except (WislstdError, OSError, MemoryError) as error:
        from wislstd.reporting import printable

        sys.exit(f"wislstd: error: {printable(_explained(error, options))}")
    except KeyboardInterrupt:
        advice = " Pass --resume to continue." if hasattr(command.Options, "resume") else ""
        print(f"Stopped.{advice}", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _grouped(options: type) -> type:
    """The same options under headings, for --help."""
    from dataclasses import make_dataclass

    from wislstd.studies.options import HELP_GROUPS

    if options not in HELP_GROUPS:
        return options
    groups = HELP_GROUPS[options].items()
    return make_dataclass(options.__name__, groups, namespace={"__doc__": options.__doc__})


def _explained(error: Exception, options: object) -> str:
    """The message, with the way to go on where the fault is not the job's."""
    from wislstd.common.archive import NO_ROOM
    from wislstd.common.parallel import ClusterError

    again = "run the same command " + ("with --resume." if hasattr(options, "resume") else "again.")
    if isinstance(error, ClusterError):
        return f"{error} Start it, and {again}"
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        path = error.filename or getattr(options, "out", None) or getattr(options, "run", "the run")
        return f"Cannot write {path}: {error.strerror}. Make room, and {again}"
    return str(error) or "Out of memory."


if __name__ == "__main__":
    main()
