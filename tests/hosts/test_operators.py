"""The host operators against ONNX Runtime. The cases are in tests/support/operator_cases.py."""

import json
import subprocess
from functools import cache

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from codesign.hosts import DriverError
from codesign.hosts.operators import OPERATORS, run_step, why_unsupported
from codesign.hosts.results import npz_bytes
from tests.support.operator_cases import CASES, floats, ints

ON_THE_BOARD = """
import json, sys, numpy as np
sys.path.insert(0, sys.argv[1])
sys.dont_write_bytecode = True
from hosts.operators import run_step
values, found = dict(np.load("inputs.npz")), {}
for step in json.load(open("steps.json")):
    found.update(run_step(step, values))
np.savez("outputs.npz", **found)
"""


def step_of(index):
    """The case as a step of a manifest, and the values that it reads."""
    case = CASES[index]
    names = ["" if x is None else f"x{index}_{i}" for i, x in enumerate(case.inputs)]
    outputs = [f"y{index}_{i}" for i in range(case.outputs)]
    step = {"name": "step", "kind": case.kind, "inputs": names, "outputs": outputs}
    values = {name: np.asarray(x) for name, x in zip(names, case.inputs, strict=True) if name}
    return step | {"attributes": case.attributes}, values


@cache
def by_onnx_runtime(index):
    step, values = step_of(index)
    attributes = dict(step["attributes"])
    if "dtype" in attributes:
        value = np.array([attributes["value"]], attributes.pop("dtype"))
        attributes["value"] = numpy_helper.from_array(value)
    graph = helper.make_graph(
        [helper.make_node(step["kind"], step["inputs"], step["outputs"], **attributes)],
        "case",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in values.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in step["outputs"]],
    )
    opsets = [helper.make_opsetid("", CASES[index].opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip(step["outputs"], session.run(None, values), strict=True))


def check(found, index):
    for name, expected in by_onnx_runtime(index).items():
        tolerance = {"float16": 1e-3, "float32": 1e-5}.get(expected.dtype.name, 0)
        if "uantize" in CASES[index].kind:  # a last bit of a scale would move a rounding
            tolerance = 0
        size = np.abs(expected[np.isfinite(expected)], dtype=float).mean() if tolerance else 0
        np.testing.assert_allclose(
            found[name],
            expected,
            tolerance,
            tolerance * size,
            err_msg=CASES[index].kind,
            strict=True,
        )


@pytest.mark.parametrize("index", range(len(CASES)), ids=lambda i: f"{CASES[i].kind}-{i}")
def test_it_computes_what_onnx_runtime_does(index):
    step, values = step_of(index)
    for array in values.values():
        array.setflags(write=False)  # later steps may read the same value
    assert why_unsupported(step["kind"], step["attributes"]) is None
    check(run_step(step, values), index)


def test_every_operator_has_a_case():
    assert {case.kind for case in CASES} == OPERATORS.keys()


def test_a_board_s_python_and_numpy_agree(each_pynq_python, tmp_path, request):
    steps, values = zip(*map(step_of, range(len(CASES))), strict=True)
    (tmp_path / "steps.json").write_text(json.dumps(steps))
    (tmp_path / "inputs.npz").write_bytes(npz_bytes({k: v for d in values for k, v in d.items()}))
    command = [each_pynq_python, "-I", "-c", ON_THE_BOARD, request.config.rootpath]
    subprocess.run(command, cwd=tmp_path, check=True)
    with np.load(tmp_path / "outputs.npz") as found:
        for index in range(len(CASES)):
            check(found, index)


@pytest.mark.parametrize(
    ("kind", "attributes", "reason"),
    [
        ("Gather", {}, "index 7 is out of bounds for axis 0 with size 5"),
        ("Gather", {"batch": 1}, "the driver's Gather has no attribute 'batch'"),
        ("Loop", {}, "the driver has no operator Loop"),
    ],
)
def test_a_step_that_cannot_run_says_why(kind, attributes, reason):
    step = {"name": "it's", "kind": kind, "inputs": ["table", "tokens"], "outputs": ["y"]}
    with pytest.raises(DriverError, match=f"""step "it's" .{kind}. cannot run: {reason}"""):
        run_step(step | {"attributes": attributes}, {"table": floats(5, 2), "tokens": ints(7)})
