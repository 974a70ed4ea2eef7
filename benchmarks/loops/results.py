"""Whether the scheduled loops give the input's results."""

import ctypes
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import codesign
from benchmarks.loops import nests
from benchmarks.loops.calling import agree, backwards, call, compiled
from benchmarks.loops.polybench import Kernel

MODES = ("off", "on", "extra", "auto", "hls")


def outcomes(
    path: Path,
    function: str,
    arguments: Sequence[Any],
    modes: Sequence[str],
    returns: Any = None,
    **options: Any,
) -> Iterator[tuple[str, str]]:
    """Each mode, and "same", "WRONG", or "input" if it is the same for having kept the order."""
    folder, out = path.parent, path.with_name("scheduled.c")
    expected = call(compiled(path.read_text(), folder), function, arguments, returns=returns)
    verdicts: dict[str, bool] = {}
    for mode in modes:
        # Small tiles, so that these small loops have many.
        how = {"target": "hls", "trick": "on"} if mode == "hls" else {"trick": mode, "tile": 5}
        result = codesign.loops(path, out=out, **how, **options)
        text = out.read_text()
        if text not in verdicts:
            forms = [(text, ("-fopenmp",))] + [(backwards(text), ())] * ("#pragma omp" in text)
            runs = (
                call(compiled(form, folder, *flags), function, arguments, returns=returns)
                for form, flags in forms
            )
            verdicts[text] = all(expected and run and agree(expected, run) for run in runs)
        yield (
            mode,
            "WRONG" if not verdicts[text] else "input" if result["schedule"] == "input" else "same",
        )


def of_kernel(kernel: Kernel, modes: Sequence[str], folder: Path) -> dict[str, str]:
    return dict(outcomes(kernel.saved(folder), kernel.function, kernel.arguments(), modes))


def of_nest(seed: int, modes: Sequence[str], folder: Path) -> dict[str, str]:
    path, arguments = folder / "nest.c", nests.arguments(seed)
    path.write_text(nests.random_nest(seed))
    found: dict[str, str] = {}
    for group, sizes in (({*modes} - {"hls"}, {}), ({*modes} & {"hls"}, {"n": arguments[0].value})):
        try:
            if group:
                found |= outcomes(
                    path,
                    "nest",
                    arguments,
                    sorted(group),
                    ctypes.c_uint32,
                    sizes=sizes,
                    time_limit_s=2,
                )
        except codesign.BadInput as error:
            if "no iterations" not in str(error):
                raise
            found |= dict.fromkeys(group, "input")
    return found


def report(names: Sequence[str], nest_count: int, folder: Path) -> bool:
    os.environ["OMP_WAIT_POLICY"] = "passive"  # nothing is timed, so spare a busy machine
    reals = [Kernel.load(name).small() for name in names]
    groups = {
        "PolyBench, double": ((k.name, of_kernel(k, MODES, folder)) for k in reals),
        "PolyBench, unsigned": (
            (k.name, of_kernel(k, MODES, folder)) for k in map(Kernel.on_integers, reals) if k
        ),
        "Random nests": ((f"seed {n}", of_nest(n, MODES, folder)) for n in range(nest_count)),
    }
    print("Kernels with the input's results; in brackets, those that kept the input's order.\n")
    print(f"| | {' | '.join(MODES)} |\n|---|{'---|' * len(MODES)}")
    wrong = []
    for title, cases in groups.items():
        tally = Counter[tuple[str, str]]()
        for name, found in cases:
            tally.update(found.items())
            wrong += [f"{title}: {name}, {mode}" for mode in found if found[mode] == "WRONG"]
        total = tally.total() // len(MODES)
        cells = (f"{total - tally[m, 'WRONG']} of {total} ({tally[m, 'input']})" for m in MODES)
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    print(*wrong, sep="\n")
    return not wrong
