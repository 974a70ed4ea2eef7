"""Built-in networks and file readers."""

from collections.abc import Mapping
from pathlib import Path

from codesign.ir.graph import Graph
from codesign.workloads.onnx_reader.file import TensorStore
from codesign.workloads.onnx_reader.model import read_model, read_onnx
from codesign.workloads.resnet import resnet_model
from codesign.workloads.selection import select_layers


def load_workload(
    workload: str | Path, *, sizes: Mapping[str, int] | None = None, layers: str | None = None
) -> Graph:
    """The shapes of a built-in network or a model file. Nothing is downloaded."""
    if workload in ("resnet", "resnet18"):
        model = resnet_model((2, 2, 2, 2), False, None)
        network = read_model(model, "resnet18", sizes or {}, TensorStore("resnet18", None, False))
    else:
        network = read_onnx(Path(workload), sizes or {}, False)
    return select_layers(network.graph(), layers)
