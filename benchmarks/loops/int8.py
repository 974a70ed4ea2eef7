"""An int8 2mm.c through explore, generate and C simulation, against the compiled C function."""

from pathlib import Path

import numpy as np

import codesign
from benchmarks.loops.calling import call, compiled
from benchmarks.loops.polybench import FOLDER, Kernel

PATH = FOLDER / "int8" / "2mm.c"


def mismatches(project: Path, kernel: Kernel, folder: Path) -> int:
    """How many elements of D differ, on random inputs over all of int8."""
    sizes, random = kernel.sizes, np.random.default_rng(2)
    shapes = {"A": ("NI", "NK"), "B": ("NK", "NJ"), "C": ("NJ", "NL")}
    inputs = {
        name: random.integers(-128, 128, [sizes[axis] for axis in axes], np.int8)
        for name, axes in shapes.items()
    }
    result = np.ones((sizes["NI"], sizes["NL"]), np.int32)
    called = call(compiled(kernel.text, folder), kernel.function, [*inputs.values(), result])
    assert called
    np.savez(folder / "in.npz", **inputs)
    codesign.run(project, input=folder / "in.npz", on="csim", output=folder / "out.npz")
    return int((np.load(folder / "out.npz")["D"] != called.arrays[-1].reshape(result.shape)).sum())


def report(folder: Path) -> bool:
    kernel = Kernel("2mm", PATH.read_text())
    front = codesign.explore(PATH, trials=40, jobs=1, out=folder / "run")
    codesign.generate(folder / "run", out=folder / "project")
    wrong = mismatches(folder / "project", kernel, folder)
    print(
        f"{front['trials']} trials gave {len(front['designs'])} designs. In C simulation of the "
        f"recommended one, {wrong} of {kernel.sizes['NI'] * kernel.sizes['NL']:,} results differ "
        "from the C function's."
    )
    return wrong == 0
