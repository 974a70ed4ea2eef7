"""Small ONNX models with seeded weights: written by hand, at random, or shaped like a detector."""

from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Its buffers hold the pooling windows of real models.
ROOMY_ACCELERATOR = (
    "{m: 3, n: 16, k: 8, input_depth: 2048, weight_depth: 768, residual_depth: 1024, "
    "bus_bits: 64, epilogue_lanes: 4, packed: true, keep_depth: 8192}"
)


class Net:
    """`net.Relu(x)` appends a node and gives its output. An array among the inputs is stored."""

    def __init__(self, seed=0, opset=19):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.constants, self.inputs = [], [], []

    def input(self, *shape, name=None, dtype="float32"):
        name = name or "xyzw"[len(self.inputs)]
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def __getattr__(self, kind):
        if not kind[0].isupper():
            raise AttributeError(kind)

        def add(*inputs, name=None, outputs=1, domain=None, **attributes):
            name = name or f"{kind.lower()}{len(self.nodes)}"
            results = [f"{name}:{index}" for index in range(outputs)]
            names = [self._name(value) for value in inputs]
            self.nodes.append(
                helper.make_node(kind, names, results, name, None, domain, **attributes)
            )
            return results if outputs > 1 else results[0]

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, terms=None):
        return self.random.normal(0, (terms or prod(shape[1:])) ** -0.5, shape)

    def conv(self, x, outputs, taps=3, inputs=None, **attributes):
        """Padded to keep its size, unless the attributes say otherwise."""
        if inputs is None:
            inputs, rank = self.shape(x)[1], len(self.shape(x)) - 2
        else:
            rank = 2
        taps = [taps] * rank if isinstance(taps, int) else taps
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [count // 2 for count in taps] * 2)
        filters = self.weights(outputs, inputs // attributes.get("group", 1), *taps)
        return self.Conv(x, filters, self.random.normal(0, 0.2, outputs), **attributes)

    def dense(self, x, outputs, **attributes):
        inputs = self.shape(x)[-1]
        return self.MatMul(x, self.weights(inputs, outputs, terms=inputs), **attributes)

    def normalised(self, x):
        channels, uniform = self.shape(x)[1], self.random.uniform
        statistics = [uniform(low, 1.5, channels) for low in (-1.5, -1, -1, 0.5)]
        return self.BatchNormalization(x, *statistics)

    def shape(self, name):
        (value,) = self.model(name).graph.output
        return [size.dim_value for size in value.type.tensor_type.shape.dim]

    def model(self, *outputs):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(x, 1) for x in {node.domain for node in self.nodes} if x]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        for value in model.graph.output:
            value.MergeFrom(next((x for x in self.inputs if x.name == value.name), value))
        return onnx.shape_inference.infer_shapes(model, data_prop=True)

    def save(self, folder, *outputs, name="model"):
        onnx.save(self.model(*outputs), folder / f"{name}.onnx")
        return folder / f"{name}.onnx"


def random_model(seed, folder):
    """A few blocks of any kind that the reader lowers, with host operators among them."""
    net = Net(seed)
    random = net.random

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def some(low, high, count):
        return random.integers(low, high + 1, count).tolist()

    rank = pick(1, 2, 2, 2, 3)
    shape = [pick(1, 1, 1, 2), *some(1, 6, 1), *some(3, 4 if rank == 3 else 9, rank)]
    if pick(True, False, False):
        x = net.input(shape[0], *shape[2:], shape[1])
        x = net.Transpose(x, perm=[0, rank + 1, *range(1, rank + 1)])
    else:
        x = net.input(*shape)

    def groups_of(channels):
        return pick(1, *(count for count in range(1, channels + 1) if channels % count == 0))

    def convolution(x):
        _, channels, *lengths = net.shape(x)
        taps, dilations, pads = some(1, 3, rank), some(1, 2, rank), some(0, 2, 2 * rank)
        for axis, length in enumerate(lengths):
            reach = (taps[axis] - 1) * dilations[axis] + 1
            pads[axis] = max(pads[axis], reach - length - pads[rank + axis])
        window = pick(
            *[{"pads": pads, "dilations": dilations}] * 3,
            {"auto_pad": pick("SAME_UPPER", "SAME_LOWER")},
        )
        group = groups_of(channels)
        outputs = group * pick(1, 2, 3) if group > 1 else pick(1, 3, 4, 6, 9)
        return net.conv(x, outputs, taps, strides=some(1, 2, rank), group=group, **window)

    def transposed(x):
        channels, taps, strides = net.shape(x)[1], some(2, 4, rank), some(1, 3 - rank // 3, rank)
        group = groups_of(channels)
        filters = net.weights(channels, pick(1, 2, 3), *taps, terms=channels * 2 // group)
        return net.ConvTranspose(
            x,
            filters,
            random.normal(0, 0.2, filters.shape[1] * group),
            group=group,
            strides=strides,
            dilations=some(1, 2, rank),
            pads=[*some(0, 1, rank), *[0] * rank],
            output_padding=[pick(*range(stride)) for stride in strides],
        )

    def activation(x):
        return pick(
            net.Relu,
            net.Tanh,
            net.HardSwish,
            net.normalised,
            lambda x: net.Clip(x, -0.5, 1.5),
            lambda x: net.LeakyRelu(x, alpha=0.1),
            lambda x: net.Mul(x, net.Sigmoid(x)),
            lambda x: net.Sub(1.0, net.Mul(x, 0.5)),
        )(x)

    def pool(x):
        taps = [min(pick(2, 3), length) for length in net.shape(x)[2:]]
        pads = [pick(*range(count // 2 + 1)) for count in taps] * 2
        window = {"kernel_shape": taps, "strides": some(1, 2, rank), "pads": pads}
        window["ceil_mode"] = int(not any(pads) and min(taps) > 1 and pick(0, 1))
        if pick(True, False):
            return net.MaxPool(x, **window)
        return net.AveragePool(x, count_include_pad=int(any(pads) and pick(0, 1)), **window)

    def residual(x):
        return net.Add(*pick(list, reversed)([activation(net.conv(x, net.shape(x)[1])), x]))

    def concat(x):
        parts = [activation(net.conv(x, pick(1, 2, 5), pick(1, 3))), x]
        return net.Concat(*parts, *pick([], [x], [net.conv(parts[0], 3)]), axis=1)

    def split(x):
        first, second = net.Split(net.conv(x, 7, 1), pick([2, 5], [4, 3]), axis=1, outputs=2)
        third = residual(second)
        return net.Concat(*pick([first, second, third], [third, first]), axis=1)

    def resize(x):
        return net.Resize(
            x, "", [1.0, 1, *(pick(1, 1.5, 2, 3) for _ in range(rank))], mode="nearest"
        )

    def crop(x):
        start = pick(0, 1) if net.shape(x)[-1] > 1 else 0
        return net.Slice(x, [start], [99], [-1], [pick(1, 2)])

    def pad(x):
        pads = [0, 0, *some(0, 2, rank), 0, 0, *some(0, 2, rank)]
        return pick(convolution, pool)(net.Pad(x, pads))

    def excite(x):
        return net.Mul(x, net.Sigmoid(net.conv(net.GlobalAveragePool(x), net.shape(x)[1], 1)))

    def attention(x):
        batch, channels, *_ = shape = net.shape(x)
        tokens = net.Transpose(net.Reshape(x, [batch, channels, -1]), perm=[0, 2, 1])
        keys = net.Transpose(net.dense(tokens, 3), perm=[0, 2, 1])
        mixed = net.MatMul(net.Softmax(net.MatMul(net.dense(tokens, 3), keys)), tokens)
        return net.Reshape(net.Transpose(mixed, perm=[0, 2, 1]), shape)

    light = [convolution, convolution, activation, pool, residual, crop, lambda x: net.Erf(x)]
    heavy = [transposed, concat, split, resize, pad, excite, attention]
    x, outputs = convolution(x), []
    for _ in range(random.integers(2, 5)):
        _, channels, *lengths = net.shape(x)
        is_small = prod(lengths) <= 64 and channels <= 16
        x = pick(*light, *heavy * is_small)(x)
        if pick(True, False, False):
            x = activation(x)
        if random.random() < 0.1:
            outputs.append(x)
    if pick(True, False, False):
        x = net.Flatten(pick(net.GlobalMaxPool, net.Identity)(x))
        x = net.Gemm(x, net.weights(5, net.shape(x)[1]), random.normal(0, 0.2, 5), transB=1)
    return net.save(folder, *dict.fromkeys([x, *outputs]), name=f"random{seed}")


def detector(folder, side=640, classes=80):
    """YOLOv8n's layers, and its box decoding, as its own exporter writes them."""
    net, channels = Net(), {}
    x = net.input(1, 3, side, side, name="images")
    channels[x] = 3

    def sized(name, count):
        channels[name] = count
        return name

    def conv(x, outputs, taps=1, stride=1, plain=False):
        y = net.conv(x, outputs, taps, channels[x], strides=[stride] * 2)
        return sized(y if plain else net.Mul(y, net.Sigmoid(y)), outputs)

    def concat(*parts):
        return sized(net.Concat(*parts, axis=1), sum(channels[part] for part in parts))

    def c2f(x, outputs, depth=1, shortcut=False):
        half = outputs // 2
        parts = net.Split(conv(x, outputs), [half, half], axis=1, outputs=2)
        parts = [sized(part, half) for part in parts]
        for _ in range(depth):
            y = conv(conv(parts[-1], half, 3), half, 3)
            parts.append(sized(net.Add(parts[-1], y), half) if shortcut else y)
        return conv(concat(*parts), outputs)

    def doubled(x):
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return sized(net.Resize(x, "", [1.0, 1, 2, 2], **modes), channels[x])

    x, stages = conv(x, 16, 3, 2), []
    for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1)):
        stages.append(x := c2f(conv(x, width, 3, 2), width, depth, shortcut=True))
    pooled = [conv(x, 128)]
    for _ in range(3):
        pooled.append(sized(net.MaxPool(pooled[-1], kernel_shape=[5, 5], pads=[2] * 4), 128))
    top = conv(concat(*pooled), 256)
    middle = c2f(concat(doubled(top), stages[2]), 128)
    levels = [c2f(concat(doubled(middle), stages[1]), 64)]
    levels.append(c2f(concat(conv(levels[0], 64, 3, 2), middle), 128))
    levels.append(c2f(concat(conv(levels[1], 128, 3, 2), top), 256))

    heads = []
    for level in levels:
        branches = [conv(conv(conv(level, n, 3), n, 3), n, plain=True) for n in (64, classes)]
        heads.append(net.Reshape(concat(*branches), [1, 64 + classes, -1]))
    bins, scores = net.Split(net.Concat(*heads, axis=2), [64, classes], axis=1, outputs=2)
    bins = net.Softmax(net.Transpose(net.Reshape(bins, [1, 4, 16, -1]), perm=[0, 2, 1, 3]), axis=1)
    reaches = net.Conv(bins, np.arange(16.0).reshape(1, 16, 1, 1), name="dfl")
    before, after = net.Split(net.Reshape(reaches, [1, 4, -1]), [2, 2], axis=1, outputs=2)
    grids = [np.indices((side // step,) * 2)[::-1].reshape(2, -1) + 0.5 for step in (8, 16, 32)]
    steps = np.repeat([8.0, 16, 32], [grid.shape[1] for grid in grids])
    low, high = net.Sub(np.hstack(grids), before), net.Add(np.hstack(grids), after)
    boxes = net.Concat(net.Div(net.Add(low, high), 2.0), net.Sub(high, low), axis=1)
    result = net.Concat(net.Mul(boxes, steps), net.Sigmoid(scores), axis=1)
    return net.save(folder, result, name="detector")
