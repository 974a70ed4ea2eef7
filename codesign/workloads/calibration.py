"""Finds the scales that a network doesn't state, by running it in floating point."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf

import numpy as np

from codesign.errors import BadInput
from codesign.ir.graph import Graph, Port
from codesign.ir.quantise import Array, RealLayer, Scale, quantise_layer
from codesign.ir.reference import evaluate
from codesign.workloads import operators
from codesign.workloads.network import Network
from codesign.workloads.samples import Sample

Ranges = Mapping[str, tuple[float, float]]  # by tensor; a layer's is taken before its activation


def needs_calibration(network: Network) -> bool:
    return any(port.tensor not in network.scales for port in network.inputs) or any(
        _stated_scale(network, layer) is None and not _only_selects(network, layer)
        for layer in network.layers
    )


def measure_ranges(network: Network, samples: Iterable[Sample]) -> Ranges:
    """The least and the greatest value of each tensor, over all samples."""
    ranges: dict[str, tuple[float, float]] = {}

    def observe(name: str, values: Array) -> None:
        if not np.isfinite(values).all():
            raise BadInput(
                f"{name!r} overflows float32 on the calibration inputs; check the weights and "
                "the preprocessing."
            )
        low, high = ranges.get(name, (0.0, 0.0))
        ranges[name] = min(low, float(values.min())), max(high, float(values.max()))

    layers = [
        replace(layer, weights=np.ascontiguousarray(layer.weights, np.float32))
        if layer.weights is not None
        else layer
        for layer in network.layers
    ]
    for sample in samples:
        values = {}
        for port in network.inputs:
            values[port.tensor] = _real_tensor(network, port, sample[port.name])
            observe(port.tensor, values[port.tensor])
        for layer in layers:
            with np.errstate(over="ignore", invalid="ignore"):
                result = _before_activation(layer, values)
            observe(layer.output, result)
            values[layer.output] = layer.activation(result) if layer.activation else result
    return ranges


def with_headroom(network: Network, ranges: Ranges, factor: float) -> Ranges:
    """Widens the ranges of layers, for real inputs that excite them more than the samples did."""
    widened = dict(ranges)
    for layer in network.layers:
        low, high = np.clip(np.array(ranges[layer.output]) * factor, *layer.output_range)
        widened[layer.output] = float(low), float(high)
    return widened


def with_scales(network: Network, ranges: Ranges) -> Network:
    """The network with a scale for every tensor, and for the argument of every activation."""
    scales = dict(network.scales)
    for port in network.inputs:
        if port.tensor not in scales:
            scales[port.tensor] = Scale.covering(*ranges[port.tensor])
    layers = []
    for layer in network.layers:
        scale = _stated_scale(network, layer)
        if scale is None and _only_selects(network, layer):
            scale = scales[layer.source]
        scale = scale or Scale.covering(*ranges[layer.output])
        if layer.activation:
            results = layer.activation(scale.real(np.arange(-128, 128)))
            layer = replace(layer, activation_scale=scale)
            scale = Scale.covering(float(results.min()), float(results.max()))
        scales.setdefault(layer.output, scale)
        layers.append(layer)
    return replace(network, layers=tuple(layers), scales=scales)


def integer_graph(network: Network) -> Graph:
    """Quantises a network that has all its scales."""
    scales = network.scales
    return network.graph(
        {
            layer.name: quantise_layer(
                layer,
                scales[layer.source],
                scales[layer.output],
                None if layer.residual is None else scales[layer.residual],
            )
            for layer in network.layers
        }
    )


def _stated_scale(network: Network, layer: RealLayer) -> Scale | None:
    return layer.activation_scale if layer.activation else network.scales.get(layer.output)


def _only_selects(network: Network, layer: RealLayer) -> bool:
    """Whether each result is one of the source's values, which the source's scale holds exactly."""
    copies = layer.operator == operators.copy(network.shapes[layer.source])
    return (copies or layer.operator.reduction == "max") and layer.residual is None


def _real_tensor(network: Network, port: Port, array: Array) -> Array:
    tensor = array.transpose(port.axes).reshape(network.shapes[port.tensor])
    if not port.dtype.startswith("float"):
        stored = tensor.astype(np.float64) - (128 if port.dtype == "uint8" else 0)
        tensor = network.scales[port.tensor].real(stored)
    return tensor.astype(np.float32)


def _before_activation(layer: RealLayer, values: Mapping[str, Array]) -> Array:
    operands = [values[layer.source].astype(np.float32, copy=False)]
    if layer.weights is not None:
        operands.append(layer.weights)
    result = evaluate(layer.operator, operands, 0 if layer.operator.reduction == "sum" else -inf)
    result *= layer.gain.astype(np.float32)
    result += layer.bias.astype(np.float32)
    if layer.residual is not None:
        result = np.clip(result, *layer.sum_range) + values[layer.residual]
    return np.clip(result, *layer.output_range)
