"""Expressions from `generate` to `run`, on both back ends. Many share each project."""

import numpy as np
import pytest

import codesign
from tests.support import expressions
from tests.support.expressions import OPERATORS, assert_same, random_inputs, workload_of
from tests.support.projects import accelerator_file


@pytest.fixture(params=["csim", "rtl"])
def on(request, need):
    need("verilator" if request.param == "rtl" else "c++")
    return request.param


def generated(workload, folder, accelerator="gemm", **options):
    file = accelerator_file(folder, accelerator)
    codesign.generate(workload=workload, accelerator=file, out=folder / "project", **options)
    return folder / "project"


def run(project, inputs, on):
    source, target = project.with_name("in.npz"), project.with_name("out.npz")
    np.savez(source, **inputs)
    assert codesign.run(project, input=source, on=on, output=target)["matches_reference"]
    return dict(np.load(target))


@pytest.fixture(scope="module")
def einsums(tmp_path_factory):
    subscripts, layers = zip(*map(expressions.random_einsum, range(12)), strict=True)
    workload = {"layers": layers}
    return subscripts, workload, generated(workload, tmp_path_factory.mktemp("einsums"))


@pytest.fixture(scope="module", params=["operators", "affine", "chain"])
def case(request, tmp_path_factory):
    workload = {
        "operators": workload_of(*OPERATORS),
        "affine": {"layers": [expressions.random_affine(seed, seed) for seed in range(12)]},
        "chain": expressions.random_chain(2),
    }[request.param]
    return workload, generated(workload, tmp_path_factory.mktemp(request.param))


def test_random_products_equal_einsum(einsums, on):
    subscripts, workload, project = einsums
    inputs = random_inputs(workload, 0)
    right = {
        f"O{n}": np.einsum(each, inputs[f"A{n}"], inputs[f"B{n}"], dtype=np.int32)
        for n, each in enumerate(subscripts)
    }
    assert_same(run(project, inputs, on), right)


def test_expressions_are_right(case, on):
    workload, project = case
    inputs = random_inputs(workload, 0)
    assert_same(run(project, inputs, on), expressions.expected_outputs(workload, inputs))


def test_a_dictionary_is_stored_with_its_run(tmp_path):
    workload = workload_of("mttkrp")
    codesign.explore(workload, trials=5, jobs=1, out=tmp_path / "run")
    codesign.generate(tmp_path / "run", out=tmp_path / "project")
    inputs = random_inputs(workload, 0)
    right = expressions.expected_outputs(workload, inputs)
    assert_same(run(tmp_path / "project", inputs, "reference"), right)


def test_a_file_of_shapes_runs_with_random_weights_only_if_asked(tmp_path):
    table = tmp_path / "net.csv"
    table.write_text(
        "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, "
        "Strides,\nConv1, 8, 7, 3, 3, 3, 5, 2,\nDP2, 5, 5, 3, 3, 6, 1, 1,\n"
    )
    with pytest.raises(codesign.BadInput, match="no weights; add --random-weights"):
        generated(table, tmp_path)
    project = generated(table, tmp_path, random_weights=True)
    random = np.random.default_rng(0)
    shapes = {"input_0": (8, 7, 3), "input_1": (5, 5, 6)}
    inputs = {name: random.integers(-128, 128, shape, np.int8) for name, shape in shapes.items()}
    found = run(project, inputs, "csim")
    assert [array.shape for array in found.values()] == [(4, 3, 5), (3, 3, 6)]
    assert all(30 < array.std() < 100 for array in found.values())  # neither faint nor saturated
