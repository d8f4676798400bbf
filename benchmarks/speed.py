"""Every speed figure, as ratios. Run it on an idle machine.

python benchmarks/speed.py
"""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import asdict

import tyro
from timing import Row

BY_KERNEL = ("estimators", "features", "agent")
ONCE = ("commands", "sweeps")
KERNEL_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
CONFIGURATIONS = [(native, threads) for native in (False, True) for threads in (1, 2)]


def measure(part: str, native: bool, threads: int) -> list[Row]:
    """One part's rows, from a process of its own, since BLAS reads its settings once."""
    variables = {k: v for k, v in os.environ.items() if not (native and k in KERNEL_VARIABLES)}
    variables |= dict.fromkeys(THREAD_VARIABLES, str(threads))
    output = subprocess.check_output([sys.executable, __file__, "--child", part], env=variables)
    *_, kernel, rows = output.decode().splitlines()
    print(f"{part}: kernel {kernel}, {threads} threads", file=sys.stderr)
    return [Row(**row) for row in json.loads(rows)]


def main(parts: tuple[str, ...] = BY_KERNEL + ONCE, child: str | None = None) -> None:
    """Print a Markdown table for each part. A ratio that misses its target is bold.

    Args:
        parts: Which to run.
        child: Measure this part in this process, and print it as JSON.
    """
    if child is not None:
        from threadpoolctl import threadpool_info

        rows = [asdict(row) for row in importlib.import_module(f"speed_{child}").rows()]
        print(*{pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
        print(json.dumps(rows))
        return
    for part in parts:
        settings = CONFIGURATIONS if part in BY_KERNEL else CONFIGURATIONS[:1]
        names = [f"{'Native' if native else 'Default'}, {count}" for native, count in settings]
        columns = [measure(part, *setting) for setting in settings]
        print(f"\n| Work | Against | Target | {' | '.join(names)} |\n{'|---' * (3 + len(names))}|")
        for same in zip(*columns, strict=True):
            first = same[0]
            work = first.work + ": times faster" * first.faster
            print(f"| {work} | {first.against} | {first.goal} | {' | '.join(map(str, same))} |")
        sys.stdout.flush()


if __name__ == "__main__":
    tyro.cli(main)
