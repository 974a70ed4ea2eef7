"""Walks a model's nodes, and either gives its network or lists all that stands in the way."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import onnx

from codesign.errors import BadInput, unknown_name
from codesign.workloads.fusion import fuse
from codesign.workloads.network import Network, safe_name, with_tidy_names
from codesign.workloads.onnx_reader import (
    activations,
    arithmetic,
    layout,
    pools,
    products,
    quantised,
)
from codesign.workloads.onnx_reader.builder import Builder, Node, NodeReader, numpy_type
from codesign.workloads.onnx_reader.file import TensorStore, load_model, running_order
from codesign.workloads.onnx_reader.values import Unsupported, Value, View

READERS: dict[str, NodeReader] = {
    **activations.READERS,
    **arithmetic.READERS,
    **layout.READERS,
    **pools.READERS,
    **products.READERS,
    **quantised.READERS,
}
INPUT_TYPES = ("float32", "float16", "float64", "int8", "uint8")
# What a node raises if it breaks ONNX's own rules for its inputs and attributes.
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def read_onnx(path: Path, sizes: Mapping[str, int], need_weights: bool) -> Network:
    store = TensorStore(str(path), path.parent, need_weights)
    return read_model(load_model(path), safe_name(path.stem), sizes, store)


def read_model(
    model: onnx.ModelProto, name: str, sizes: Mapping[str, int], store: TensorStore
) -> Network:
    walk = _Walk(model, sizes, store)
    for node in running_order(model.graph, store.where):
        walk.read_node(node)
    return walk.network(name)


class _Walk:
    def __init__(
        self, model: onnx.ModelProto, sizes: Mapping[str, int], store: TensorStore
    ) -> None:
        self.model = model
        self.where = store.where
        self.builder = Builder(store)
        self.stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self.inputs = {x.name: x for x in model.graph.input if x.name not in self.stored}
        self.sizes = self._bind_sizes(sizes)
        self.values: dict[str, Value] = {}
        self.refusals: dict[str, list[str]] = defaultdict(list)  # names, by kind and reason
        for name, declared in self.inputs.items():
            try:
                self.values[name] = self.builder.model_inputs[name] = self._view(declared)
            except Unsupported as reason:
                self.refusals[f"Input: {reason}"].append(name)

    def read_node(self, node: onnx.NodeProto) -> None:
        kind = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        try:
            if kind not in READERS:
                raise Unsupported("the accelerator has no such operator")
            # A node whose input has no known shape, after an earlier refusal, can't be judged.
            if all(name in self.values or name in self.stored for name in node.input if name):
                self.values[node.output[0]] = READERS[kind](self.builder, self._node(node))
            if any(name in self._used for name in node.output[1:]):
                raise Unsupported("only its first output is supported")
        except Unsupported as reason:
            self._refuse(node, f"{kind}: {reason}")
        except MALFORMED as error:
            self._refuse(node, f"{kind}: its inputs or attributes are malformed ({error})")

    def network(self, name: str) -> Network:
        builder, outputs = self.builder, []
        for output in () if self.refusals else self.model.graph.output:
            try:
                view = self.values.get(output.name)
                if not isinstance(view, View) or view.tensor not in builder.layers:
                    raise Unsupported("no layer computes it")
                outputs.append(builder.output_port(output.name, view))
            except Unsupported as reason:
                self.refusals[f"Output: {reason}"].append(output.name)
        if self.refusals:
            lines = [
                f"  {reason}: {', '.join(map(repr, names))}"
                for reason, names in self.refusals.items()
            ]
            advice = "Replace these, or cut them off with onnx.utils.extract_model."
            raise BadInput("\n".join([f"{self.where} has unsupported parts:", *lines, advice]))
        inputs = tuple(builder.ports[name] for name in self.inputs if name in builder.ports)
        layers = tuple(builder.layers.values())
        network = Network(name, layers, builder.shapes, inputs, tuple(outputs), builder.scales)
        return with_tidy_names(fuse(network, builder.pointwise))

    def _node(self, node: onnx.NodeProto) -> Node:
        for name in node.input:
            if name and name not in self.values:
                self.values[name] = self.builder.store.constant(self.stored[name])
        return Node(
            _layer_name(node),
            [self.values[name] if name else None for name in node.input],
            {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute},
            node.output[0],
        )

    def _refuse(self, node: onnx.NodeProto, reason: str) -> None:
        """Notes the reason, and carries on with the shapes that ONNX infers for the outputs."""
        self.refusals[reason].append(node.name or node.output[0])
        if not any(isinstance(self.values.get(name), View) for name in node.input):
            return
        for name in node.output:
            if name in self._inferred and name not in self.values:
                with suppress(Unsupported):
                    self.values[name] = self._view(self._inferred[name])

    @cached_property
    def _used(self) -> set[str]:
        names = {name for node in self.model.graph.node for name in node.input if name}
        return names | {output.name for output in self.model.graph.output}

    @cached_property
    def _inferred(self) -> dict[str, onnx.ValueInfoProto]:
        try:
            graph = onnx.shape_inference.infer_shapes(self.model).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, *MALFORMED):
            return {}
        return {value.name: value for value in graph.value_info}

    def _bind_sizes(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """The user's sizes, and 1 for each symbol that leads an input's shape."""
        shapes = [value.type.tensor_type.shape.dim for value in self.inputs.values()]
        symbols = {size.dim_param for shape in shapes for size in shape if size.dim_param}
        for name, size in sizes.items():
            if size < 1:
                raise BadInput(f"The size {name!r} is {size}, but it must be at least 1.")
            if not symbols:
                raise BadInput(f"{self.where} has no symbolic sizes, so {name!r} cannot be set.")
            if name not in symbols:
                raise unknown_name("size", name, symbols, self.where)
        batches = {shape[0].dim_param: 1 for shape in shapes if shape and shape[0].dim_param}
        if unbound := sorted(symbols - set(batches) - set(sizes)):
            options = " ".join(f"--size {name}=N" for name in unbound)
            raise BadInput(f"{self.where} has symbolic sizes; set them with {options}.")
        return batches | dict(sizes)

    def _view(self, declared: onnx.ValueInfoProto) -> View:
        tensor = declared.type.tensor_type
        dtype = "undefined"
        with suppress(KeyError):
            dtype = numpy_type(tensor.elem_type).name
        if dtype not in INPUT_TYPES:
            raise Unsupported(f"its type is {dtype}, not a float, int8 or uint8")
        shape = [
            size.dim_value if size.HasField("dim_value") else self.sizes.get(size.dim_param, -1)
            for size in tensor.shape.dim
        ]
        if len(shape) > 1 and shape[0] == -1:  # some exporters leave the batch unnamed
            shape[0] = 1
        if not shape:
            raise Unsupported("it has no shape")
        return View.whole(declared.name, shape, dtype)


def _layer_name(node: onnx.NodeProto) -> str:
    """Shortens what exporters write: '/layer1/layer1.0/conv1/Conv' becomes 'layer1.0.conv1'."""
    scopes = [scope for scope in str(node.name).split(";")[0].split("/") if scope]
    if len(scopes) > 1 and scopes[-1] in (node.op_type, "BiasAdd", "Relu"):
        scopes.pop()
    inner = [*scopes[1:], ""]
    kept = [
        scope
        for scope, later in zip(scopes, inner, strict=False)
        if not later.startswith(f"{scope}.")
    ]
    return ".".join(kept) or node.op_type.lower()
