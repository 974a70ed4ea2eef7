"""Cuts a range of layers out of a graph."""

import re
from dataclasses import replace

from codesign.errors import BadInput, unknown_name
from codesign.ir.graph import Graph, Port


def select_layers(graph: Graph, text: str | None) -> Graph:
    """The layers that `text` names, as "A:B" or "A". Tensors that cross the cut become ports.

    Numbers count as in a Python slice. A name is part of the range at either end.
    """
    if text is None:
        return graph
    chosen = _range(graph, text)
    layers = graph.layers[chosen]
    if not layers:
        raise BadInput(
            f"The range {text!r} holds none of the {len(graph.layers)} layers of {graph.name}; "
            "0:1 is the first."
        )
    written = dict.fromkeys(layer.output for layer in layers)
    read = dict.fromkeys(name for x in layers for name in (x.source, x.residual) if name)
    read_later = {name for x in graph.layers[chosen.stop :] for name in (x.source, x.residual)}

    inputs = [port for port in graph.inputs if port.tensor in read]
    outputs = [port for port in graph.outputs if port.tensor in written]
    have_port = {port.tensor for port in inputs + outputs}
    inputs += [_port(graph, name) for name in read if name not in written and name not in have_port]
    outputs += [
        _port(graph, name) for name in written if name in read_later and name not in have_port
    ]
    return replace(
        graph,
        layers=layers,
        tensors={name: graph.tensors[name] for name in (*read, *written)},
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        preprocess=graph.preprocess if inputs[0] == graph.inputs[0] else None,
        labels=graph.labels if outputs[0] == graph.outputs[0] else None,
    )


def _range(graph: Graph, text: str) -> slice:
    names = [layer.name for layer in graph.layers]
    ends = [end.strip() for end in text.split(":")]
    if len(ends) > 2 or ends == [""]:
        raise BadInput(f"Cannot read the range {text!r}; write it like 0:3 or {names[0]}:.")

    def position(end: str, past_name: bool = False) -> int:
        if re.fullmatch(r"-?[0-9]{1,9}", end):
            return max(0, int(end) + len(names)) if int(end) < 0 else int(end)
        if end not in names:
            raise unknown_name("layer", end, names, graph.name)
        return names.index(end) + past_name

    start = position(ends[0]) if ends[0] else 0
    if len(ends) == 1:
        return slice(start, start + 1)
    return slice(start, position(ends[1], past_name=True) if ends[1] else len(names))


def _port(graph: Graph, tensor: str) -> Port:
    return Port(tensor, tensor, (1, *graph.tensors[tensor].shape), "float32", (0, 1, 2, 3))
