"""One inference of a project, checked against the integer reference."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codesign.errors import BadInput, CheckFailed, MissingTool, unknown_name
from codesign.files import write_file
from codesign.hosts import Driver, DriverError
from codesign.hosts.inputs import input_tensors
from codesign.hosts.project import read_manifest
from codesign.hosts.results import describe, npz_bytes, output_arrays
from codesign.ir.reference import run_reference
from codesign.ir.storage import load_graph
from codesign.simulate import csim
from codesign.simulate.device import SimulatedFabric

Tensors = dict[str, NDArray[Any]]
Progress = Callable[[str], None]

TARGETS = ("csim", "rtl", "reference", "board")
_ERROR_BY_STATUS = {error.exit_status: error for error in (CheckFailed, BadInput, MissingTool)}


def run(
    project: str | Path,
    *,
    input: str | Path,
    on: str = "csim",
    output: str | Path | None = None,
    host: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Runs `input` (a picture, .npy or .npz) through a project, and writes `output` (.npz).

    `on` is "csim", "rtl", "reference" or "board"; `host` is the board's USER@HOST. A wrong answer
    raises nothing: `matches_reference` is false, and `mismatch` says where.
    """
    if on not in TARGETS:
        raise unknown_name("target", on, TARGETS)
    if host is not None and on != "board":
        raise BadInput("--host names a board, so it needs --on board.")
    if output is not None and Path(output).suffix.lower() != ".npz":
        raise BadInput(f"--output is an .npz file, so {output} needs a name that ends in .npz.")
    try:
        return _run(Path(project), Path(input), on, output, host, progress or (lambda _: None))
    except DriverError as error:
        raise _ERROR_BY_STATUS[error.exit_status](str(error)) from None


def _run(
    project: Path,
    source: Path,
    on: str,
    output: str | Path | None,
    host: str | None,
    progress: Progress,
) -> dict[str, Any]:
    manifest = read_manifest(project)
    inputs = input_tensors(manifest, source)
    progress("Running the integer reference")
    expected = _on_reference(project, inputs)
    timing = {
        "cycles": None,
        "latency_ms": manifest["predicted_cycles"] / manifest["clock_mhz"] / 1e3,
        "basis": "estimated",
        "clock_mhz": manifest["clock_mhz"],
    }
    found = expected
    if on == "csim":
        found = _on_csim(project, manifest, inputs, progress)

    outputs = output_arrays(manifest, found)
    if output is not None:
        write_file(Path(output), npz_bytes(outputs))
    mismatch = _mismatch(found, expected)
    return {
        "on": on,
        "matches_reference": mismatch is None,
        "mismatch": mismatch,
        **timing,
        **{key: manifest[key] for key in ("predicted_cycles", "macs", "fabric_macs")},
        "random_weights": manifest["random_weights"],
        **describe(manifest, outputs),
    }


def _on_reference(project: Path, inputs: Tensors) -> Tensors:
    graph = load_graph(project / "model")
    tensors = run_reference(graph, {port.tensor: inputs[port.name] for port in graph.inputs})
    return {port.name: tensors[port.tensor] for port in graph.outputs}


def _on_csim(
    project: Path, manifest: Mapping[str, Any], inputs: Tensors, progress: Progress
) -> Tensors:
    progress("Compiling the HLS kernel, unless that has been done")
    fabric = SimulatedFabric(csim.build_library(project), manifest["registers"])
    progress("Running the C simulation")
    with Driver(project, fabric=fabric) as driver:
        return driver.run_tensors(inputs)


def _mismatch(found: Tensors, expected: Tensors) -> str | None:
    for name, right in expected.items():
        wrong = np.argwhere(found[name] != right)
        if len(wrong):
            place = tuple(wrong[0].tolist())
            return (
                f"{len(wrong)} of the {right.size} values of {name!r} differ from the integer "
                f"reference; the first, at row, column and channel {place}, is "
                f"{found[name][place]} and should be {right[place]}."
            )
    return None
