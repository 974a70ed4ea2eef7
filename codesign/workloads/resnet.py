"""ResNet-18 and ResNet-50 as ONNX models, with their weights named as in PyTorch."""

from dataclasses import dataclass, field
from typing import Any

import onnx
from onnx import helper

from codesign.workloads.network import Weights

PICTURE_SHAPE = (1, 3, 224, 224)
CLASSES = 1000


def resnet_model(
    blocks: tuple[int, ...], bottleneck: bool, weights: Weights | None
) -> onnx.ModelProto:
    """`blocks` counts those of each stage. Without `weights`, the model has only their shapes."""
    net = _Writer(weights)
    x = net.relu(net.normalised_conv("input", "conv1", "bn1", 64, taps=7, stride=2))
    x = net.node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, count in enumerate(blocks):
        for index in range(count):
            stride = 2 if stage > 0 and index == 0 else 1
            x = _block(net, x, f"layer{stage + 1}.{index}", 64 << stage, stride, bottleneck)
    x = net.node("Flatten", "flatten", [net.node("GlobalAveragePool", "avgpool", [x])])
    matrix = net.parameter("fc.weight", CLASSES, net.channels[x])
    inputs = [x, matrix, net.parameter("fc.bias", CLASSES)]
    net.nodes.append(helper.make_node("Gemm", inputs, ["logits"], "fc", transB=1))
    graph = helper.make_graph(
        net.nodes,
        "resnet",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, PICTURE_SHAPE)],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, (1, CLASSES))],
        net.parameters,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _block(net: "_Writer", x: str, name: str, width: int, stride: int, bottleneck: bool) -> str:
    if bottleneck:
        convolutions = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
    else:
        convolutions = [(width, 3, stride), (width, 3, 1)]
    # The shortcut goes first, so that the addition lands in the block's last convolution, whose
    # longer sums hide the loading of the residual.
    shortcut, outputs = x, convolutions[-1][0]
    if stride > 1 or net.channels[x] != outputs:
        path = f"{name}.downsample"
        shortcut = net.normalised_conv(x, f"{path}.0", f"{path}.1", outputs, 1, stride)
    for number, shape in enumerate(convolutions, start=1):
        x = net.normalised_conv(x, f"{name}.conv{number}", f"{name}.bn{number}", *shape)
        if number == len(convolutions):
            x = net.node("Add", f"{name}.add", [x, shortcut])
        x = net.relu(x)
    return x


@dataclass
class _Writer:
    weights: Weights | None
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    parameters: list[onnx.TensorProto] = field(default_factory=list)
    channels: dict[str, int] = field(default_factory=lambda: {"input": PICTURE_SHAPE[1]})

    def node(self, kind: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = self.channels[inputs[0]]
        return name

    def parameter(self, name: str, *shape: int) -> str:
        if self.weights:
            tensor = onnx.numpy_helper.from_array(self.weights(name, shape), name)
        else:
            tensor = onnx.TensorProto(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
            tensor.data_location = onnx.TensorProto.EXTERNAL
        self.parameters.append(tensor)
        return name

    def relu(self, x: str) -> str:
        return self.node("Relu", f"{x}.relu", [x])

    def normalised_conv(
        self, x: str, conv: str, norm: str, outputs: int, taps: int, stride: int
    ) -> str:
        filters = self.parameter(f"{conv}.weight", outputs, self.channels[x], taps, taps)
        name = conv.removesuffix(".0")
        x = self.node("Conv", name, [x, filters], strides=[stride] * 2, pads=[taps // 2] * 4)
        self.channels[x] = outputs
        statistics = [
            self.parameter(f"{norm}.{part}", outputs)
            for part in ("weight", "bias", "running_mean", "running_var")
        ]
        return self.node("BatchNormalization", norm, [x, *statistics])
