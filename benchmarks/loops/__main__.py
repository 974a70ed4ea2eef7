"""C loop nests: their results, scheduling times and running times, as Markdown.

python -m benchmarks.loops results [KERNEL...] [--nests 12]   the same answers in every mode
python -m benchmarks.loops scheduling [KERNEL...]             isl's time as the bounds grow
python -m benchmarks.loops speed [KERNEL...]                  every mode against the input at -O3
python -m benchmarks.loops int8                               2mm.c from search to C simulation

Each exits with 1 if its target is missed. Only `speed` needs a quiet machine.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.loops import int8, results, scheduling, speed
from benchmarks.loops.polybench import NAMES


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=("results", "scheduling", "speed", "int8"))
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--nests", type=int, default=12)
    given = parser.parse_args()
    if unknown := {*given.kernels} - {*NAMES}:
        parser.error(f"{min(unknown)} is not one of {', '.join(NAMES)}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            "results": lambda: results.report(given.kernels or NAMES, given.nests, folder),
            "scheduling": lambda: scheduling.report(given.kernels or scheduling.KERNELS, folder),
            "speed": lambda: speed.report(given.kernels or NAMES, folder),
            "int8": lambda: int8.report(folder),
        }
        return 0 if parts[given.part]() else 1


if __name__ == "__main__":
    sys.exit(main())
