"""isl's scheduling time, in CPU milliseconds, as the bounds grow."""

from collections.abc import Sequence
from pathlib import Path

import codesign
from benchmarks.loops.polybench import Kernel

KERNELS = ("3mm", "lu")
BOUNDS = (10**2, 10**3, 10**4, 10**5, 10**6)
LIMIT_S = 5
FLAT, TENTH = 1.5, 10


def schedule_ms(path: Path, trick: str) -> float | None:
    """The least of a few, or None past the time limit."""
    times: list[float] = []
    while len(times) < 6 and sum(times) < 50:
        result = codesign.loops(
            path, out=path.with_name("out.c"), trick=trick, time_limit_s=LIMIT_S
        )
        if result["candidates"][1]["schedule_ms"] is None:
            return None
        times.append(result["schedule_ms"])
    return min(times)


def report(names: Sequence[str], folder: Path) -> bool:
    print(f"| Kernel | Trick | {' | '.join(f'{n:,}' for n in BOUNDS)} |")
    print(f"|---|---|{'--:|' * len(BOUNDS)}")
    verdicts, is_met = [], True
    for kernel in map(Kernel.load, names):
        times: dict[str, list[float | None]] = {"off": [], "on": [], "extra": []}
        for bound in BOUNDS:
            sizes = {name: bound + bound // 10 * n for n, name in enumerate(kernel.sizes)}
            path = kernel.resized(sizes).saved(folder)
            for trick, row in times.items():
                row.append(schedule_ms(path, trick))
        for trick, row in times.items():
            cells = (f"over {LIMIT_S} s" if ms is None else f"{ms:,.0f}" for ms in row)
            print(f"| {kernel.name} | {trick} | {' | '.join(cells)} |", flush=True)
        on, off = ([ms or 1e3 * LIMIT_S for ms in times[trick]] for trick in ("on", "off"))
        gains = [slow / quick for slow, quick in zip(off, on, strict=True)]
        verdicts.append(
            f"{kernel.name}: `on` varies by {max(on) / min(on):.2f}×, and is quicker than `off` by "
            f"{', '.join(f'{gain:.1f}×' for gain in gains)}."
        )
        is_met &= max(on) / min(on) <= FLAT and min(gains[1:]) >= TENTH
    print("", *verdicts, f"Targets: within {FLAT}×, and {TENTH}× from {BOUNDS[1]:,} up.", sep="\n")
    return is_met
