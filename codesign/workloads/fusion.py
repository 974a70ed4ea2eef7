"""Folds pointwise layers into the epilogue of the layer before them."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace

import numpy as np

from codesign.ir.quantise import UNBOUNDED, RealLayer, Scale
from codesign.workloads.network import Network


def fuse(network: Network, pointwise: Container[str]) -> Network:
    """`pointwise` holds the outputs of the layers that may be folded.

    Each of those does one thing: it scales and shifts, adds a residual, clips, or activates.
    """
    live, readers = _live_layers(network)
    layers: list[RealLayer] = []
    writer: dict[str, int] = {}
    for layer in live:
        if layer.output in pointwise:
            if layer.residual and writer.get(layer.residual, -1) > writer.get(layer.source, -1):
                layer = replace(layer, source=layer.residual, residual=layer.source)
            if layer.source in writer and readers[layer.source] == 1:
                place = writer[layer.source]
                if merged := _merge(layers[place], layer, network.scales.get(layer.source)):
                    layers[place] = replace(merged, output=layer.output)
                    writer[layer.output] = place
                    continue
        writer[layer.output] = len(layers)
        layers.append(layer)
    return replace(network, layers=tuple(layers))


def _live_layers(network: Network) -> tuple[list[RealLayer], Counter[str]]:
    """The layers that an output depends on, and how often each tensor is read."""
    readers = Counter(port.tensor for port in network.outputs)
    live = []
    for layer in reversed(network.layers):
        if readers[layer.output]:
            live.append(layer)
            readers.update(filter(None, (layer.source, layer.residual)))
    return live[::-1], readers


def _merge(first: RealLayer, second: RealLayer, between: Scale | None) -> RealLayer | None:
    """Both as one layer, if its epilogue has room. The model rounds to `between`, if given."""
    if first.activation:
        return None
    if second.activation:
        return replace(first, activation=second.activation, activation_scale=between)
    if second.residual:
        if first.residual:
            return None
        return replace(
            first,
            sum_range=first.output_range,
            sum_scale=between,
            residual=second.residual,
            output_range=UNBOUNDED,
        )
    if second.weights is not None:
        if first.weights is None or first.residual or first.output_range != UNBOUNDED or between:
            return None
        return replace(
            first, gain=first.gain * second.gain, bias=first.bias * second.gain + second.bias
        )
    bounds = second.output_range
    if between:
        return replace(first, activation=lambda x: np.clip(x, *bounds), activation_scale=between)
    low, high = np.clip(first.output_range, *bounds)
    return replace(first, output_range=(float(low), float(high)))
