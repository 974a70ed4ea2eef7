"""How reading and quantising an ONNX file grow with its layers, and how soon a bad one is refused.

python -m benchmarks.onnx_reading [--blocks 40]
"""

import argparse
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from codesign import BadInput
from codesign.workloads import load_workload, quantise_workload
from tests.support.onnx_models import Net

GROWTH, MOST_GROWTH = 10, 13
LONGEST_REFUSAL_S = 5


def chain(folder: Path, blocks: int) -> Path:
    """A block has three convolutions, a Concat, a residual, a table and a host step."""
    net = Net()
    x = net.input(1, 8, 6, 6)
    for _ in range(blocks):
        x = net.conv(x, 8, 1, inputs=8)
        halves = [net.Relu(net.conv(x, 4, inputs=8)) for _ in range(2)]
        x = net.Erf(net.Tanh(net.Add(net.Concat(*halves, axis=1), x)))
    return net.save(folder, x, name=f"chain{blocks}")


def cost(work: Callable[[], object]) -> tuple[float, float]:
    """CPU seconds, and the peak of allocated megabytes in a second run, which tracing slows."""
    start = time.process_time()
    work()
    seconds = time.process_time() - start
    tracemalloc.start()
    work()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak_bytes / 1e6


def bad_files(folder: Path, large: Path) -> Iterator[Path]:
    def written(name: str, content: bytes) -> Path:
        (folder / f"{name}.onnx").write_bytes(content)
        return folder / f"{name}.onnx"

    yield written("empty", b"")
    yield written("truncated", large.read_bytes()[:-1000])
    model = onnx.load(large)
    model.graph.node[0].input[0] = model.graph.node[-1].output[0]
    yield written("cyclic", model.SerializeToString())
    for name, size in (("zero", 0), ("negative", -6), ("huge", 10**12)):
        model = onnx.load(large)
        model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = size
        yield written(name, model.SerializeToString())
    model.graph.node.extend([model.graph.node[0]] * 100_000)
    yield written("many_nodes", model.SerializeToString())
    net = Net()
    yield net.save(folder, net.MatMul(net.input(1, 10**6), np.ones((10**6, 8))), name="overflow")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--blocks", type=int, default=40)
    blocks, passed = parser.parse_args().blocks, True
    with tempfile.TemporaryDirectory() as name:
        paths = [chain(Path(name), count) for count in (blocks, GROWTH * blocks)]
        quantise_workload(chain(Path(name), 1))  # loads what is imported on first use
        for function in (load_workload, quantise_workload):
            (seconds, mb), (more_s, more_mb) = (cost(partial(function, path)) for path in paths)
            print(
                f"{function.__name__}: {seconds:.2f} s and {mb:.1f} MB for {blocks} blocks; "
                f"{more_s / seconds:.1f} and {more_mb / mb:.1f} times that for {GROWTH * blocks}"
            )
            passed &= max(more_s / seconds, more_mb / mb) <= MOST_GROWTH
        for path in bad_files(Path(name), paths[1]):
            start, refused = time.process_time(), True
            with suppress(BadInput):
                quantise_workload(path)
                refused = False
            seconds = time.process_time() - start
            print(f"{path.stem}: {'refused' if refused else 'ACCEPTED'} in {seconds:.2f} s")
            passed &= refused and seconds <= LONGEST_REFUSAL_S
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
