"""Running a command as a process, for its time and its memory."""

import os
import subprocess
import sys


def command(*arguments) -> list[str]:
    words = [str(int(word) if isinstance(word, float) else word) for word in arguments]
    return [sys.executable, "-m", "wislstd.scripts.main", *words]


def measured(arguments: list[str], variables=None) -> tuple[float, float, str]:
    """A process's wall seconds, peak gigabytes and output."""
    # A child's peak starts at its parent's size, so a small process in between measures it.
    relay = (
        "import resource, subprocess, sys, time; began = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True); print(time.perf_counter() - began, "
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    environment = os.environ | (variables or {})
    output = subprocess.check_output([sys.executable, "-c", relay, *arguments], env=environment)
    *printed, last = output.decode().splitlines()
    seconds, peak = map(float, last.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, "\n".join(printed)
