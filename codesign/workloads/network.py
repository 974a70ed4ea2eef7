"""A network in real numbers: what every reader gives, and what quantisation takes."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from codesign.ir.graph import Graph, Layer, Parameters, Port, Tensor
from codesign.ir.quantise import Array, RealLayer, Scale

Shape = tuple[int, int, int]
Progress = Callable[[str], None]
Weights = Callable[[str, tuple[int, ...]], Array]  # gives the array of this name and shape

MAX_NAME_LENGTH = 64


@dataclass(frozen=True)
class Network:
    name: str
    layers: tuple[RealLayer, ...]
    shapes: Mapping[str, Shape]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    scales: Mapping[str, Scale] = field(default_factory=dict)  # those that are settled
    preprocess: Mapping[str, Any] | None = None
    labels: tuple[str, ...] | None = None

    def graph(self, parameters: Mapping[str, Parameters] | None = None) -> Graph:
        """The integer graph, with each layer's `parameters` by name, or else shapes alone."""
        tensors = {name: Tensor(shape) for name, shape in self.shapes.items()}
        for name, scale in self.scales.items():
            tensors[name] = Tensor(self.shapes[name], "int8", scale.step, scale.zero_point)
        layers = tuple(
            Layer(
                layer.name,
                layer.operator,
                layer.source,
                layer.output,
                layer.residual,
                parameters[layer.name] if parameters else None,
            )
            for layer in self.layers
        )
        return Graph(
            self.name, layers, tensors, self.inputs, self.outputs, self.preprocess, self.labels
        )


def with_tidy_names(network: Network) -> Network:
    """Gives every layer a name that is safe as a file's, and its output tensor the same."""
    old = [port.tensor for port in network.inputs] + [layer.output for layer in network.layers]
    wanted = [port.name for port in network.inputs] + [layer.name for layer in network.layers]
    names = dict(zip(old, _unique(map(safe_name, wanted)), strict=True))
    layers = tuple(
        replace(
            layer,
            name=names[layer.output],
            source=names[layer.source],
            output=names[layer.output],
            residual=None if layer.residual is None else names[layer.residual],
        )
        for layer in network.layers
    )
    return replace(
        network,
        layers=layers,
        shapes={names[name]: network.shapes[name] for name in old},
        scales={names[name]: network.scales[name] for name in old if name in network.scales},
        inputs=tuple(replace(port, tensor=names[port.tensor]) for port in network.inputs),
        outputs=tuple(replace(port, tensor=names[port.tensor]) for port in network.outputs),
    )


def safe_name(name: str) -> str:
    """ASCII letters, digits, dots, hyphens and underscores, starting with a letter."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-MAX_NAME_LENGTH:].strip("._-")
    return name if name[:1].isalpha() else f"unnamed{name}"


def _unique(names: Iterable[str]) -> list[str]:
    # Some file systems ignore case.
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        candidate = name
        while candidate.lower() in repeats:
            repeats[name.lower()] += 1
            candidate = f"{name}_{repeats[name.lower()]}"
        repeats[candidate.lower()] = 1
        result.append(candidate)
    return result
