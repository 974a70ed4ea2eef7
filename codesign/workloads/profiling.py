"""Runs a network in floating point, and notes what its tensors hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from codesign.errors import BadInput
from codesign.ir.graph import Port
from codesign.ir.quantise import Array, RealLayer
from codesign.ir.evaluation import evaluate
from codesign.workloads.network import Network
from codesign.workloads.samples import Sample


@dataclass(frozen=True)
class Profile:
    """Both are by tensor."""

    extremes: Mapping[str, Array]  # each sample's least and greatest value, before any activation
    means: Mapping[str, Array]  # element by element, over the samples


def profile(network: Network, samples: Iterable[Sample]) -> Profile:
    extremes = defaultdict(list)
    sums = {name: np.zeros(shape, np.float32) for name, shape in network.shapes.items()}
    layers = [_with_float_weights(layer) for layer in network.layers]
    for sample in samples:
        values = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for port in network.inputs:
                result = values[port.tensor] = _real_tensor(network, port, sample[port.name])
                extremes[port.tensor].append((result.min(), result.max()))
            for layer in layers:
                result = _before_activation(layer, values)
                extremes[layer.output].append((result.min(), result.max()))
                values[layer.output] = layer.activation(result) if layer.activation else result
            for name, value in values.items():
                sums[name] += value
    for name, pairs in extremes.items():
        if not np.isfinite(pairs).all():
            raise BadInput(
                f"{name!r} overflows float32 on the calibration inputs; check the weights and "
                "the preprocessing."
            )
    return Profile(
        {name: np.array(pairs, np.float64) for name, pairs in extremes.items()},
        {name: sums[name] / len(pairs) for name, pairs in extremes.items()},
    )


def _with_float_weights(layer: RealLayer) -> RealLayer:
    if layer.weights is None:
        return layer
    return replace(layer, weights=np.ascontiguousarray(layer.weights, np.float32))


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
