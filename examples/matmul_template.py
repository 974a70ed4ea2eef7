"""AutoTVM's matmul tutorial: tune a template of two splits, and then apply the best entry.

python examples/matmul_template.py
"""

import numpy as np

import codesign


def matmul(schedule, knobs):
    y, x, k = schedule.get_loops(schedule.get_sblock("product"))
    y_outer, y_inner = knobs.split("tile_y", y, parts=2)
    x_outer, x_inner = knobs.split("tile_x", x, parts=2)
    schedule.reorder(y_outer, x_outer, k, y_inner, x_inner)


def main(side=512, trials=10, log="matmul.jsonl"):
    layer = {"compute": "C[y,x] += A[y,k] * B[k,x]", "sizes": dict.fromkeys("yxk", side)}
    workload = {"name": "matmul", "layers": [layer]}
    options = {"dtype": "float32", "threads": 1, "template": matmul, "log": log}

    (tuned,) = codesign.tune(workload, method="random", trials=trials, **options)["layers"]
    print(f"The best of {tuned['trials']}, in a space of {tuned['space']}: {tuned['config']}")

    multiply = codesign.kernel(workload, **options)
    a, b = np.random.default_rng(0).random((2, side, side), np.float32)
    np.testing.assert_allclose(multiply(a, b), a @ b, rtol=1e-4)
    print(f"It is right, and takes {tuned['best_ms']:.3g} ms (measured).")


if __name__ == "__main__":
    main()
