"""A graph on disk: its structure as JSON, and its arrays end to end in one binary file."""

import hashlib
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from codesign.errors import BadInput
from codesign.files import check_format, read_json
from codesign.ir.graph import Graph, Layer, Parameters, Port, Tensor
from codesign.ir.operator import Operator

FORMAT = 1
STRUCTURE, ARRAYS = "graph.json", "arrays.bin"
ARRAY_TYPES = {"weights": "i1", "bias": "<i4", "multiplier": "<i4", "shift": "<i4", "table": "i1"}


def graph_files(graph: Graph) -> dict[str, bytes]:
    """The files that hold `graph`, by name. Equal graphs give equal bytes."""
    arrays = bytearray()
    layers = [
        {
            "name": layer.name,
            "compute": str(layer.operator),
            "sizes": layer.operator.sizes,
            "source": layer.source,
            "output": layer.output,
            "residual": layer.residual,
            "parameters": layer.parameters and _store_parameters(layer.parameters, arrays),
        }
        for layer in graph.layers
    ]
    structure = {
        "format": FORMAT,
        "name": graph.name,
        "inputs": [asdict(port) for port in graph.inputs],
        "outputs": [asdict(port) for port in graph.outputs],
        "tensors": {name: asdict(graph.tensors[name]) for name in sorted(graph.tensors)},
        "layers": layers,
        "arrays_sha256": hashlib.sha256(arrays).hexdigest(),
        "preprocess": graph.preprocess and dict(sorted(graph.preprocess.items())),
        "labels": graph.labels,
    }
    text = json.dumps(structure, indent=1, default=np.generic.item) + "\n"
    return {STRUCTURE: text.encode(), ARRAYS: bytes(arrays)}


def load_graph(folder: Path) -> Graph:
    """The graph whose `graph_files` are in `folder`."""
    structure = read_json(folder / STRUCTURE)
    check_format(structure.get("format"), FORMAT, folder / STRUCTURE)
    try:
        arrays = (folder / ARRAYS).read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read {folder / ARRAYS}: {error.strerror}.") from None
    if hashlib.sha256(arrays).hexdigest() != structure.get("arrays_sha256"):
        raise BadInput(f"{folder / ARRAYS} is damaged; generate the project again.")
    try:
        tensors, labels = structure["tensors"], structure["labels"]
        return Graph(
            name=structure["name"],
            layers=tuple(_load_layer(layer, arrays) for layer in structure["layers"]),
            tensors={name: Tensor(**_with_tuples(tensor)) for name, tensor in tensors.items()},
            inputs=tuple(Port(**_with_tuples(port)) for port in structure["inputs"]),
            outputs=tuple(Port(**_with_tuples(port)) for port in structure["outputs"]),
            preprocess=structure["preprocess"],
            labels=None if labels is None else tuple(labels),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(f"{folder / STRUCTURE} is damaged; generate the project again.") from None


def _store_parameters(parameters: Parameters, arrays: bytearray) -> dict[str, Any]:
    """Appends the arrays to `arrays`, and describes each by its place there."""
    record = {field.name: getattr(parameters, field.name) for field in fields(parameters)}
    for name, dtype in ARRAY_TYPES.items():
        if (array := record[name]) is not None:
            record[name] = {"offset": len(arrays), "shape": array.shape}
            arrays += array.astype(dtype).tobytes()
    return record


def _load_layer(record: dict[str, Any], arrays: bytes) -> Layer:
    parameters = None
    if record["parameters"] is not None:
        values = _with_tuples(record["parameters"])
        for name, dtype in ARRAY_TYPES.items():
            if (place := values[name]) is not None:
                values[name] = np.ndarray(place["shape"], dtype, arrays, place["offset"])
        parameters = Parameters(**values)
    operator = Operator.parse(record["compute"], record["sizes"])
    return Layer(
        record["name"], operator, record["source"], record["output"], record["residual"], parameters
    )


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in record.items()}
