"""Chooses the scales that a network doesn't state, and quantises it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from codesign.ir.graph import Graph
from codesign.ir.quantise import Array, RealLayer, Scale, quantise_layer, quantise_weights
from codesign.ir.evaluation import evaluate
from codesign.workloads import operators
from codesign.workloads.network import Network
from codesign.workloads.profiling import Profile, profile
from codesign.workloads.samples import Sample

Ranges = Mapping[str, tuple[float, float]]  # by tensor; a layer's is taken before its activation

SYNTHETIC_HEADROOM = 1.25


def needs_calibration(network: Network) -> bool:
    return any(port.tensor not in network.scales for port in network.inputs) or any(
        _stated_scale(network, layer) is None and not _only_selects(network, layer)
        for layer in network.layers
    )


def calibrate(network: Network, samples: Iterable[Sample], *, synthetic: bool) -> Network:
    """The network with all its scales, and with biases that make up for rounding its weights."""
    seen = profile(network, samples)
    ranges = {name: (pairs.min(), pairs.max()) for name, pairs in seen.extremes.items()}
    if synthetic:
        ranges |= _ranges_for_real_inputs(network, seen)
    network = with_scales(network, ranges)
    layers = tuple(
        _with_corrected_bias(layer, network.scales[layer.source], seen.means[layer.source])
        for layer in network.layers
    )
    return replace(network, layers=layers)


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
            scale = Scale.covering(results.min(), results.max())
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


def _ranges_for_real_inputs(network: Network, seen: Profile) -> Ranges:
    """A little beyond a typical synthetic sample's extremes: the wildest one means little."""
    outputs = {port.tensor for port in network.outputs}
    ranges = {}
    for layer in network.layers:
        pairs = seen.extremes[layer.output]
        if layer.output in outputs:
            # A synthetic picture shows no class, so a photograph's best score is far above its.
            low, high = pairs.min() * SYNTHETIC_HEADROOM, pairs.max() * SYNTHETIC_HEADROOM
            high = max(high, -pairs.min())
        else:
            low, high = pairs.mean(axis=0) * SYNTHETIC_HEADROOM
        low, high = np.clip((low, high), *layer.output_range)
        ranges[layer.output] = low, high
    return ranges


def _with_corrected_bias(layer: RealLayer, source: Scale, mean_input: Array) -> RealLayer:
    """Rounded weights shift each channel's mean, since inputs after a ReLU don't average zero."""
    rounded, steps = quantise_weights(layer, source)
    if rounded is None or layer.weights is None:
        return layer
    by_channel = (len(steps), -1)
    error = rounded.reshape(by_channel) * steps[:, None]
    error -= layer.weights.reshape(by_channel) * layer.gain[:, None]
    shift = evaluate(layer.operator, [mean_input, error.reshape(rounded.shape).astype(np.float32)])
    return replace(layer, bias=layer.bias - shift.mean(axis=(0, 1)))
