"""One inference of a project, checked against the integer reference."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codesign.errors import BadInput, CheckFailed, MissingTool, unknown_name
from codesign.files import write_file
from codesign.hosts import Driver, DriverError
from codesign.hosts.board import check_overlay
from codesign.hosts.inputs import input_tensors
from codesign.hosts.project import read_manifest
from codesign.hosts.results import describe, npz_bytes, output_arrays
from codesign.ir.reference import run_reference
from codesign.ir.storage import load_graph
from codesign.simulate import csim
from codesign.simulate.device import SimulatedFabric
from codesign.toolchain.remote import run_on_board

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
    found, timing = expected, _timing_of(manifest)
    if on == "csim":
        found = _on_csim(project, manifest, inputs, progress)
    elif on == "rtl":
        found, cycles = _on_rtl(project, manifest, inputs, progress)
        timing = _timing_of(manifest, cycles)
    elif on == "board":
        found, measured = _on_board(project, manifest, inputs, host, progress)
        timing |= {key: measured[key] for key in ("latency_ms", "clock_mhz")}
        timing["basis"] = "measured"

    outputs = output_arrays(manifest, found)
    if output is not None:
        write_file(Path(output), npz_bytes(outputs))
    mismatch = _mismatch(found, expected)
    if timing["basis"] != "estimated" and mismatch is None:  # a wrong answer's time means nothing
        from codesign.api.record import record_result

        figures = {key: value for key, value in timing.items() if value is not None}
        record_result(project, {"workload": manifest["workload"], "backend": on, **figures})
    return {
        "on": on,
        "matches_reference": mismatch is None,
        "mismatch": mismatch,
        **timing,
        **{key: manifest[key] for key in ("predicted_cycles", "macs", "fabric_macs")},
        "random_weights": manifest["random_weights"],
        **describe(manifest, outputs),
    }


def _timing_of(manifest: Mapping[str, Any], cycles: int | None = None) -> dict[str, Any]:
    """The time that simulated `cycles` stand for or, without them, the predicted time."""
    clock_mhz = manifest["clock_mhz"]
    return {
        "cycles": cycles,
        "latency_ms": (manifest["predicted_cycles"] if cycles is None else cycles)
        / clock_mhz
        / 1e3,
        "basis": "estimated" if cycles is None else "simulated",
        "clock_mhz": clock_mhz,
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


def _on_rtl(
    project: Path, manifest: Mapping[str, Any], inputs: Tensors, progress: Progress
) -> tuple[Tensors, int]:
    from codesign.simulate import verilator

    progress("Compiling the Verilog, unless that has been done")
    registers = {**manifest["registers"], **verilator.COUNTERS}
    fabric = SimulatedFabric(verilator.build_library(project), registers)
    progress(f"Simulating about {manifest['predicted_cycles']:,} cycles")
    with Driver(project, fabric=fabric) as driver:
        return driver.run_tensors(inputs), fabric.read("cycles")


def _on_board(
    project: Path,
    manifest: Mapping[str, Any],
    inputs: Tensors,
    host: str | None,
    progress: Progress,
) -> tuple[Tensors, dict[str, Any]]:
    if host is not None:
        check_overlay(project, manifest)  # here, before the copy and the password
        return run_on_board(project, host, inputs, progress)
    with Driver(project) as driver:
        found = driver.run_tensors(inputs)
        return found, {"latency_ms": driver.latency_ms, "clock_mhz": driver.clock_mhz}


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
