"""What convolution and pooling share: a window that slides over a channels-first input."""

from collections.abc import Sequence

from codesign.workloads.onnx_reader.builder import Builder, Node
from codesign.workloads.onnx_reader.values import Unsupported, View, check_size
from codesign.workloads.operators import Window


def feature_map(builder: Builder, node: Node) -> View:
    """The node's first input, checked to be stored with its channels last."""
    view = node.view(0)
    if len(view.shape) not in (3, 4):
        raise Unsupported(f"it is {len(view.shape) - 2}-D, and only 1-D and 2-D are supported")
    batch, channels, *lengths = view.shape
    if batch != 1:
        raise Unsupported(f"its batch is {batch}; export the model with a batch of 1")
    rows, columns = [1, *lengths][-2:]
    builder.require(view.transposed((0, *range(2, len(view.shape)), 1)), (rows, columns, channels))
    return view


def channels_first(output: View, source: View) -> View:
    """A layer's output in the layout of its `feature_map`."""
    view = output.transposed((0, 3, 1, 2))
    return view if len(source.shape) == 4 else view.reshaped((1, view.shape[1], view.shape[3]))


def sliding_windows(node: Node, source: View, taps: Sequence[int]) -> tuple[Window, Window]:
    """The windows along rows and columns. A 1-D input is one row."""
    lengths = source.shape[2:]
    rank = len(lengths)
    strides = node.attributes.get("strides") or [1] * rank
    dilations = node.attributes.get("dilations") or [1] * rank
    pads = node.attributes.get("pads") or [0] * 2 * rank
    if min(*taps, *strides, *dilations) < 1 or min(pads) < 0:
        raise Unsupported("its filter, strides and dilations must be positive, and pads at least 0")
    auto_pad = node.attributes.get("auto_pad", b"NOTSET")
    windows, padded = [Window()], []
    for length, count, stride, dilation, before, after in zip(
        lengths, taps, strides, dilations, pads[:rank], pads[rank:], strict=True
    ):
        span = (count - 1) * dilation + 1
        if auto_pad in (b"SAME_UPPER", b"SAME_LOWER"):
            total = max(0, (length - 1) // stride * stride + span - length)
            before = (total + (auto_pad == b"SAME_LOWER")) // 2
            after = total - before
        elif auto_pad == b"VALID":
            before = after = 0
        slack = before + length + after - span
        if slack < 0:
            raise Unsupported(f"its window of {span} is longer than its input of {length}")
        outputs = slack // stride + 1
        # Rounding up adds a window, unless that would start in the padding.
        if node.attributes.get("ceil_mode") and slack % stride:
            outputs += outputs * stride < before + length
        windows.append(Window(outputs, count, stride, dilation, before))
        padded.append(before + length + after)
    check_size((*padded, source.shape[1]))
    return windows[-2], windows[-1]
