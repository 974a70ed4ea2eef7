"""The reference's loop nests against plain loops, and its stored form."""

from itertools import product

import numpy as np
import pytest

from codesign import BadInput
from codesign.ir import evaluation
from codesign.ir.operator import Operator
from codesign.ir.reference import run_reference
from codesign.ir.storage import graph_files, load_graph
from tests.support.projects import tiny_graph

SIZES = {"p": 3, "q": 4, "g": 2, "k": 3, "r": 2, "c": 2}


@pytest.mark.parametrize("slab_elements", [5, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        "O[p,q,k] += I[2*p+r-1,q+3*g+1,c] * W[c,k,r,g]",
        "O[p,q,3*g+k] += I[p-r,q,2*g+c] * W[g,k,r,c]",
        "O[p,q,c] max= I[p+2*r-2,q+k,c+g]",
        "O[p,q,c] += I[p+r+k,2*q-g,c]",
    ],
)
def test_a_nest_equals_its_loops(text, slab_elements, monkeypatch):
    monkeypatch.setattr(evaluation, "SLAB_ELEMENTS", slab_elements)
    operator, random = Operator.parse(text, SIZES), np.random.default_rng(0)
    shapes = [(4, 5, 4), *map(operator.shape, operator.operands[1:])]
    arrays = [random.integers(0, 99, shape).astype(float) for shape in shapes]
    wanted = np.zeros(operator.shape(operator.output))
    for point in product(*map(range, SIZES.values())):
        at = dict(zip(SIZES, point, strict=True))
        target, *places = (
            tuple(x.offset + sum(step * at[loop] for loop, step in x.terms) for x in access.indices)
            for access in (operator.output, *operator.operands)
        )
        if all(0 <= index < length for index, length in zip(places[0], shapes[0], strict=True)):
            term = np.prod([array[place] for array, place in zip(arrays, places, strict=True)])
            wanted[target] = (max if "max" in text else np.add)(wanted[target], term)
    assert np.array_equal(evaluation.evaluate(operator, arrays), wanted)


@pytest.mark.parametrize(
    ("array", "words"),
    [(np.zeros((9, 7), int), "has shape"), (np.full((9, 7, 3), 128), "from -128 to 127")],
)
def test_a_bad_input_is_refused(array, words):
    graph = tiny_graph()
    with pytest.raises(BadInput, match=words):
        run_reference(graph, {graph.inputs[0].tensor: array})


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("arrays.bin", b"\0", b"\1", "arrays.bin is damaged"),
        ("graph.json", b'"source"', b'"sauce"', "graph.json is damaged"),
        ("graph.json", b'"format": 1', b'"format": 9', "upgrade codesign"),
    ],
)
def test_a_damaged_or_later_graph_is_refused(name, old, new, words, tmp_path):
    for file, content in graph_files(tiny_graph()).items():
        (tmp_path / file).write_bytes(content.replace(old, new, 1) if file == name else content)
    with pytest.raises(BadInput, match=words):
        load_graph(tmp_path)
