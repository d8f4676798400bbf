"""Running a command as a process, for its time and its memory."""

import os
import subprocess
import sys
from typing import NamedTuple


def command(*arguments) -> list[str]:
    words = [str(int(word) if isinstance(word, float) else word) for word in arguments]
    return [sys.executable, "-m", "wislstd.scripts.main", *words]


class Cost(NamedTuple):
    """Of a process."""

    seconds: float
    cpu: float
    gigabytes: float
    output: str


def measured(arguments: list[str], variables=None) -> Cost:
    # A child's peak starts at its parent's size, so a small process in between measures it.
    relay = (
        "import resource, subprocess, sys, time; began = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    environment = os.environ | (variables or {})
    output = subprocess.check_output([sys.executable, "-c", relay, *arguments], env=environment)
    *printed, last = output.decode().splitlines()
    seconds, cpu, peak = map(float, last.split())
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, cpu, peak * unit / 1e9, "\n".join(printed))
