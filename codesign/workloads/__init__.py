"""Built-in networks and file readers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from codesign.files import read_yaml
from codesign.ir.graph import Graph
from codesign.workloads import formats
from codesign.workloads.calibration import calibrate, integer_graph, needs_calibration, with_scales
from codesign.workloads.catalogue import read_network
from codesign.workloads.network import Network, Progress
from codesign.workloads.preprocessing import describe, takes_pictures
from codesign.workloads.samples import (
    Sample,
    calibration_files,
    is_picture,
    read_samples,
    synthetic_samples,
)
from codesign.workloads.selection import select_layers
from codesign.workloads.synthetic import with_random_weights


def load_workload(
    workload: str | Path, *, sizes: Mapping[str, int] | None = None, layers: str | None = None
) -> Graph:
    """The shapes of a built-in network or a model file. Nothing is downloaded."""
    if formats.reads(workload):
        return formats.shapes_graph(workload, sizes or {}, layers)
    return select_layers(read_network(workload, sizes or {}, False, _quiet).graph(), layers)


def quantise_workload(
    workload: str | Path,
    *,
    sizes: Mapping[str, int] | None = None,
    layers: str | None = None,
    calibration: Path | None = None,
    preprocess: Path | None = None,
    random_weights: bool = False,
    progress: Progress | None = None,
) -> Graph:
    """The layers of `load_workload`, with the integers that run them."""
    progress = progress or _quiet
    if formats.reads(workload):
        if calibration or preprocess:
            progress("This workload is in integers already, so it is not calibrated or preprocessed")
        return formats.runnable_graph(workload, sizes or {}, layers, random_weights)
    settings = None if preprocess is None else read_yaml(Path(preprocess))
    files = [] if calibration is None else calibration_files(Path(calibration))
    network = read_network(workload, sizes or {}, not random_weights, progress)
    select_layers(network.graph(), layers)  # a bad range is refused before the slow part
    if random_weights:
        network = with_random_weights(network)
    if settings is not None:
        network = replace(network, preprocess=describe(settings, network.inputs[0], preprocess))
    if needs_calibration(network):
        if not files or any(map(is_picture, files)):
            network = _with_some_preprocessing(network, progress)
        network = calibrate(network, _samples(network, files, progress), synthetic=not files)
    else:
        if files:
            progress(f"{network.name} has its own scales, so {calibration} is not used")
        network = with_scales(network, {})
    return select_layers(integer_graph(network), layers)


def _with_some_preprocessing(network: Network, progress: Progress) -> Network:
    port = network.inputs[0]
    if network.preprocess or not takes_pictures(port):
        return network
    progress(f"Assuming that {port.name!r} is a plain picture; --preprocess describes any other")
    return replace(network, preprocess=describe({}, port, network.name))


def _samples(network: Network, files: list[Path], progress: Progress) -> Iterator[Sample]:
    for number, path in enumerate(files, start=1):
        progress(f"Calibrating on file {number} of {len(files)}")
        yield from read_samples(network, path)
    if not files:
        kind = "synthetic pictures" if network.preprocess else "noise"
        progress(f"Calibrating on {kind}; --calibration takes real inputs")
        yield from synthetic_samples(network)


def _quiet(message: str) -> None:
    """Reports nothing."""
