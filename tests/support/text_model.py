"""A small model that takes tokens, with host steps before, between and after two starts."""

from dataclasses import replace

import numpy as np

from codesign.ir.graph import Graph, Port
from codesign.ir.host import HostOperation, HostProgram, Start, Value
from tests.support.graphs import Builder

TOKENS, WIDTH, KEYS, VOCABULARY = 6, 12, 5, 20


def text_graph():
    """The second start has run-time weights and int32 sums, and reads what the first one left."""
    b = Builder()
    embedded = b.input((TOKENS, 1, WIDTH))
    hidden = b.window(embedded, outputs=9)
    both = b.tensor((TOKENS, 1, KEYS + 3))  # its two parts lie in blocks of their own
    b.window(hidden, outputs=KEYS, into=b.part(both, 0, KEYS))
    b.window(hidden, outputs=3, into=b.part(both, KEYS, 3))
    attention = b.input((TOKENS, 1, KEYS + 3), zero_point=0)
    sums = b.window(attention, outputs=TOKENS, raw=True, run_time=True)
    again = b.window(hidden, outputs=4)
    weights = b.layers[-2].weights
    for name, scale in {
        embedded: 1 / 40,
        both: 1 / 30,
        attention: 1 / 127,
        weights: 1 / 40,
    }.items():
        b.tensors[name] = replace(b.tensors[name], scale=scale)

    def port(name, tensor, dtype="float32"):
        shape = b.tensors[tensor].shape
        return Port(name, tensor, shape, dtype, tuple(range(len(shape))))

    inputs = port("embedded", embedded), port("attention", attention), port("values", weights)
    outputs = port("scores", both), port("sums", sums, "int32"), port("again", again, "int8")
    constants = {
        "table": b.random.normal(size=(VOCABULARY, 1, WIDTH)).astype(np.float32),
        "shape": np.array(b.tensors[weights].shape),
        "zero": np.array(0, np.int32),
    }
    steps = (
        HostOperation("embed", "Gather", ("table", "input ids"), ("embedded",)),
        Start(("embedded",), 3, ("scores",)),
        HostOperation("attend", "Softmax", ("scores",), ("attention",), {"axis": -1}),
        HostOperation("as weights", "Reshape", ("scores", "shape"), ("values",)),
        Start(("attention", "values"), 2, ("sums", "again")),
        HostOperation("mask", "Where", ("mask", "sums", "zero"), ("masked",)),
    )
    values = {each.name: Value(each.shape, each.dtype) for each in inputs + outputs}
    values |= {name: Value(array.shape, array.dtype.name) for name, array in constants.items()}
    values |= {"input ids": Value((TOKENS,), "int64"), "mask": Value((TOKENS,), "bool")}
    values |= {"masked": values["sums"]}
    host = HostProgram(
        ("input ids", "mask"), ("masked", "scores", "again"), steps, values, constants
    )
    return Graph("text", tuple(b.layers), b.tensors, inputs, outputs, host=host)


def text_inputs(seed=0):
    """As a tokeniser might give them: in narrower and wider types than the model's own."""
    tokens = np.random.default_rng(seed).integers(0, VOCABULARY, TOKENS, np.int32)
    return {"input ids": tokens, "mask": np.array([1, 1, 1, 1, 0, 0])}
