"""Each mode's scheduling and running time, beside the input's, all at -O3 on two threads.

A time is the shortest of as many calls as fill LEAST_S, on the wall clock. A mode that writes the
same loops as another shares its time, and one that hands back the input has the input's.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import codesign
from benchmarks.loops.calling import Called, agree, call, compiled
from benchmarks.loops.polybench import Kernel

MODES = ("off", "on", "extra", "auto")
FLAGS = ("-O3", "-fopenmp")
LEAST_S = 0.25
PATIENCE = 1.5  # times the input's, after which a run is stopped
TIME_LIMIT_S = 3
SLOWEST, MEAN = 1 / 1.05, 2


def _row(kernel: Kernel, folder: Path) -> tuple[list[str], float]:
    """The kernel's cells, and how many times faster it is under auto."""
    path, out, arguments = kernel.saved(folder), folder / "scheduled.c", kernel.arguments()

    def run(text: str, limit_s: float) -> Called | None:
        library = compiled(text, folder, *FLAGS)
        return call(
            library, kernel.function, arguments, limit_s=limit_s, least_s=LEAST_S, stride=37
        )

    before = run(kernel.text, 120)
    assert before
    runs: dict[str, Called | None] = {kernel.text: before}
    scheduling, running = [], []
    for mode in MODES:
        result = codesign.loops(path, out=out, trick=mode, time_limit_s=TIME_LIMIT_S)
        text = out.read_text()
        if text not in runs:
            runs[text] = run(text, PATIENCE * before.seconds + 0.1)
        after = runs[text]
        assert after is None or agree(before, after), f"{kernel.name} is wrong under {mode}"
        is_late = mode != "auto" and result["candidates"][1]["schedule_ms"] is None
        scheduling.append("limit" if is_late else f"{result['schedule_ms']:,.0f}")
        running.append(f"{1e3 * after.seconds:,.0f}" if after else "stopped")
    gain = before.seconds / after.seconds if after else 1 / PATIENCE
    mib = sum(each.nbytes for each in arguments if isinstance(each, np.ndarray)) / 2**20
    head = [kernel.name, f"{mib:.0f}" if mib > 1 else f"{mib:.1f}", *scheduling]
    return [
        *head,
        f"{1e3 * before.seconds:,.0f}",
        *running,
        result["schedule"],
        f"{gain:.2f}",
    ], gain


def report(names: Sequence[str], folder: Path) -> bool:
    os.environ["OMP_NUM_THREADS"] = "2"
    os.environ.pop("CFLAGS", None)
    titles = ["Kernel", "MiB", *(f"isl {m}" for m in MODES), "Input", *MODES, "auto chose", "Gain"]
    print(f"| {' | '.join(titles)} |")
    print(re.sub(r"--:(?=\|--:\|$)", "---", f"|---|{'--:|' * (len(titles) - 1)}"))
    gains = {}
    for name in names:
        cells, gains[name] = _row(Kernel.load(name), folder)
        print(f"| {' | '.join(cells)} |", flush=True)
    mean, least = geometric_mean(gains.values()), min(gains, key=gains.__getitem__)
    print(
        f"\nUnder `auto` the geometric mean is {mean:.2f}×, "
        f"and the least gain is {gains[least]:.2f}× ({least})."
    )
    return mean >= MEAN and gains[least] >= SLOWEST
