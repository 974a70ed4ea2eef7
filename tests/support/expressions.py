"""Seeded random expressions, and what they mean, worked out with none of codesign's code."""

import random
import re

import numpy as np

ACCESS = re.compile(r"(\w+)\[([^]]*)\]")

# Name: expression, sizes, and the shapes of inputs that are padded at the end.
OPERATORS = {
    "dot": ("y[0] += a[k] * b[k]", {"k": 37}, {}),
    "gemv": ("y[i] += A[i,k] * x[k]", {"i": 13, "k": 19}, {}),
    "gemm": ("C[i,j] += A[i,k] * B[k,j]", {"i": 17, "j": 5, "k": 33}, {}),
    "batched": ("C[b,i,j] += A[b,i,k] * B[b,k,j]", {"b": 3, "i": 5, "j": 8, "k": 8}, {}),
    "bilinear": ("O[b,k] += X[b,i] * W[k,i,j] * Y[b,j]", {"b": 3, "k": 4, "i": 6, "j": 5}, {}),
    "ttm": ("C[i,j,k] += A[i,j,l] * B[l,k]", {"i": 4, "j": 5, "k": 9, "l": 10}, {}),
    "mttkrp": ("D[i,j] += A[i,k,l] * B[k,j] * C[l,j]", {"i": 5, "j": 9, "k": 6, "l": 4}, {}),
    "conv1d": ("O[p,k] += I[2*p+r,c] * W[r,c,k]", {"p": 11, "k": 6, "r": 5, "c": 7}, {}),
    "conv2d": (
        "O[k,p,q] += I[c,p+r-1,q+s-1] * W[k,c,r,s]",
        {"k": 5, "p": 6, "q": 7, "c": 3, "r": 3, "s": 3},
        {"I": [3, 6, 7]},
    ),
    "batched_conv2d": (
        "O[n,k,p,q] += I[n,c,2*p+r-1,2*q+s-1] * W[k,c,r,s]",
        {"n": 2, "k": 5, "p": 4, "q": 3, "c": 3, "r": 3, "s": 3},
        {"I": [2, 3, 8, 6]},
    ),
    "conv3d": (
        "O[d,p,q,k] += I[d+t,p+r,q+s,c] * W[k,t,r,s,c]",
        {"d": 3, "p": 5, "q": 4, "k": 3, "t": 2, "r": 3, "s": 2, "c": 2},
        {},
    ),
    "grouped": (
        "O[p,q,4*g+k] += I[p+r,q+s,2*g+c] * W[4*g+k,r,s,c]",
        {"p": 4, "q": 5, "g": 3, "k": 4, "r": 2, "s": 3, "c": 2},
        {},
    ),
    "depthwise": (
        "O[p,q,c] += I[p+r,q+s,c] * W[r,s,c]",
        {"p": 5, "q": 4, "c": 11, "r": 3, "s": 3},
        {},
    ),
    "dilated": (
        "O[p,q,k] += I[p+2*r,q+3*s,c] * W[k,r,s,c]",
        {"p": 4, "q": 5, "k": 3, "r": 3, "s": 2, "c": 5},
        {},
    ),
    "transposed1d": ("O[3*p+r,k] += I[p,c] * W[r,c,k]", {"p": 6, "k": 3, "r": 5, "c": 4}, {}),
    "transposed2d": (
        "O[2*p+r-1,2*q+s-1,k] += I[p,q,c] * W[r,s,c,k]",
        {"p": 4, "q": 3, "k": 3, "r": 4, "s": 4, "c": 5},
        {"O": [8, 6, 3]},
    ),
    "transposed3d": (
        "O[2*d+t,2*p+r,2*q+s,k] += I[d,p,q,c] * W[t,r,s,c,k]",
        {"d": 2, "p": 3, "q": 2, "k": 2, "t": 3, "r": 3, "s": 3, "c": 2},
        {},
    ),
    "max_pool": ("O[c,p,q] max= I[c,2*p+r-1,2*q+s]", {"c": 5, "p": 3, "q": 4, "r": 3, "s": 2}, {}),
    "row_sums": ("y[i] += A[i,j]", {"i": 7, "j": 9}, {}),
}


def workload_of(*names):
    """Those OPERATORS as one workload, each with tensors of its own."""
    layers, shapes = [], {}
    for name in names:
        text, sizes, own = OPERATORS[name]
        layers.append(
            {"name": name, "compute": ACCESS.sub(rf"{name}_\1[\2]", text), "sizes": sizes}
        )
        if text.count("[") > 3:
            layers[-1]["stage_shift"] = 8
        shapes |= {f"{name}_{tensor}": shape for tensor, shape in own.items()}
    return {"layers": layers, "shapes": shapes}


def coordinates(layer):
    """Each access as its tensor's name and a coordinate array for each axis, over all the loops."""
    grid = dict(zip(layer["sizes"], np.indices(layer["sizes"].values()), strict=True))
    zero = np.zeros(tuple(layer["sizes"].values()), int)
    return [
        (tensor, [eval(index, {}, grid) + zero for index in indices.split(",")])
        for tensor, indices in ACCESS.findall(layer["compute"])
    ]


def random_inputs(workload, seed):
    """A third of the values are -128 or 127."""
    shapes, written = {}, set()
    for layer in workload["layers"]:
        (result, _), *operands = coordinates(layer)
        for tensor, axes in (operand for operand in operands if operand[0] not in written):
            shapes[tensor] = np.maximum(shapes.get(tensor, 1), [axis.max() + 1 for axis in axes])
        written.add(result)
    generator, stated = np.random.default_rng(seed), workload.get("shapes", {})
    return {
        tensor: generator.integers(-190, 190, stated.get(tensor, shape))
        .clip(-128, 127)
        .astype("i1")
        for tensor, shape in shapes.items()
    }


def expected_outputs(workload, inputs):
    """Every shift must be stated."""
    values, read = dict(inputs), set()
    for layer in workload["layers"]:
        (result, places), *operands = coordinates(layer)
        read |= {tensor for tensor, _ in operands}
        takes_max = "max=" in layer["compute"]
        factors = [_padded(values[x], axes, -128 if takes_max else 0) for x, axes in operands]
        shape = workload.get("shapes", {}).get(result, [axis.max() + 1 for axis in places])
        if len(factors) == 3:
            factors = _first_stage(layer, factors)
        inside = _inside(places, shape)
        where = tuple(axis[inside] for axis in places)
        total = np.zeros(shape, np.int64)
        if takes_max:
            total[where] = -128
        (np.maximum if takes_max else np.add).at(total, where, np.prod(factors, axis=0)[inside])
        values[result] = narrowed(total, layer) if "shift" in layer else total.astype(np.int32)
    kept = values.keys() - inputs.keys() - read | set(workload.get("outputs", ()))
    return {name: values[name] for name in kept}


def narrowed(total, layer):
    exact = total / 2 ** layer["shift"]
    whole = np.floor(exact if layer.get("rounding") == "floor" else exact + 0.5).astype(np.int64)
    if layer.get("overflow") == "wrap" and "clamp" not in layer:
        return ((whole + 128) % 256 - 128).astype(np.int8)
    return whole.clip(*layer.get("clamp", (-128, 127))).astype(np.int8)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, right in expected.items():
        np.testing.assert_array_equal(found[name], right, err_msg=name, strict=True)


def _first_stage(layer, factors):
    """The rounded product of the first two, at just one setting of the loops that it sums."""
    (_, result), _, _, (_, third) = ACCESS.findall(layer["compute"])
    later = re.findall(r"[a-z]+", f"{result},{third}")
    summed = tuple(axis for axis, loop in enumerate(layer["sizes"]) if loop not in later)
    total = (factors[0] * factors[1]).sum(axis=summed, keepdims=True)
    stage = np.zeros_like(factors[0])
    rounding = {"shift": layer["stage_shift"], "rounding": layer.get("rounding")}
    stage[tuple(map(slice, total.shape))] = narrowed(total, rounding)
    return [stage, factors[2]]


def _inside(axes, shape):
    return np.all([(axis >= 0) & (axis < n) for axis, n in zip(axes, shape, strict=True)], axis=0)


def _padded(array, axes, padding):
    clipped = tuple(axis.clip(0, n - 1) for axis, n in zip(axes, array.shape, strict=True))
    return np.where(_inside(axes, array.shape), array[clipped].astype(np.int64), padding)


def random_einsum(seed):
    """Subscripts for numpy.einsum, and the same as a layer. Diagonals and lone sums occur."""
    r = random.Random(seed)
    letters = "ijklm"[: r.randint(2, 5)]
    operands = [r.choices(letters, k=r.randint(1, 4)) for _ in range(2)]
    if r.random() < 0.8:
        operands = [list(dict.fromkeys(operand)) for operand in operands]
    used = sorted({*operands[0], *operands[1]})
    result = r.sample(used, r.randint(1, min(3, len(used))))
    out, left, right = (",".join(loops) for loops in (result, *operands))
    compute = f"O{seed}[{out}] += A{seed}[{left}] * B{seed}[{right}]"
    subscripts = f"{''.join(operands[0])},{''.join(operands[1])}->{''.join(result)}"
    return subscripts, {"compute": compute, "sizes": {x: r.choice((1, 2, 3, 5, 9)) for x in used}}


def random_affine(seed, tag=""):
    """A layer whose indices are sums, with any steps and offsets, of up to three loops."""
    r = random.Random(seed)
    sizes = {loop: r.choice((1, 2, 2, 3, 3, 4, 5)) for loop in "ijklmn"[: r.randint(2, 6)]}

    def index(loops):
        steps = {x: r.choice((1, 1, 1, 1, 2, 2, 3, -1)) if loops[1:] else 1 for x in loops}
        offset = sum(sizes[x] - 1 for x, step in steps.items() if step < 0)
        offset += r.choice((0, 0, 0, 0, 1, -1)) if sizes[loops[0]] > 1 else 0
        return "+".join([*(f"{step}*{x}" for x, step in steps.items()), str(offset)])

    def access(tensor, sums):
        loops, indices = r.sample(list(sizes), r.randint(1, len(sizes))), []
        while loops:
            count = r.choice((2, 2, 2, 3)) if r.random() < sums else 1
            indices.append(index(loops[:count]))
            loops = loops[count:]
        if r.random() < 0.1:
            indices.insert(r.randint(0, len(indices)), r.choice([*sizes, "0"]))
        return f"{tensor}{tag}[{','.join(indices)}]"

    operands = [access("A", 0.5), access("B", 0.15), access("C", 0.1)][: r.choice((1, 2, 2, 2, 3))]
    sign = "max=" if len(operands) == 1 and r.random() < 0.5 else "+="
    result = access("O", 0.25 * (sign == "+="))
    compute = f"{result} {sign} {' * '.join(operands)}"
    layer = {"compute": compute, "sizes": _used(sizes, compute)}
    if len(operands) == 3:
        layer |= {"stage_shift": r.randint(5, 9), "rounding": r.choice(("nearest", "floor"))}
    return layer | (_random_narrowing(r) if r.random() < 0.3 else {})


def random_chain(seed):
    """Two to four layers, each of which reads the result of the one before."""
    r = random.Random(seed)
    layers, shape = [], [r.randint(2, 6) for _ in range(r.randint(2, 3))]
    for number in range(r.randint(2, 4)):
        sizes, indices, kept, weights = {}, [], [], []
        for (pixel, tap), length in zip(("ar", "bs", "ct", "du"), shape, strict=False):
            role = r.choice(("pixel", "pixel", "window", "sum", "group"))
            sizes[pixel] = length
            indices.append(pixel)
            if role == "window":
                stride = r.randint(1, 2)
                sizes |= {pixel: -(-length // stride), tap: r.randint(2, 3)}
                indices[-1] = f"{stride}*{pixel}+{tap}-{r.randint(0, 1)}"
            kept += [pixel] * (role != "sum")
            weights += {"pixel": [], "window": [tap]}.get(role, [pixel])
        if len(kept) < 3 or not weights:
            sizes["k"] = r.randint(1, 9)
            kept.insert(r.randint(0, len(kept)), "k")
            weights.append("k")
        operands = [f"T{number}[{','.join(indices)}]", f"W{number}[{','.join(weights)}]"]
        r.shuffle(operands)
        compute = f"T{number + 1}[{','.join(kept)}] += {' * '.join(operands)}"
        layers.append({"compute": compute, "sizes": sizes, **_random_narrowing(r)})
        shape = [sizes[loop] for loop in kept]
        if len(shape) > 3:
            break
    return {"layers": layers, "outputs": ["T1"] * (r.random() < 0.3)}


def _random_narrowing(r):
    narrowing = {"shift": r.randint(0, 9), "rounding": r.choice(("nearest", "floor"))}
    return narrowing | r.choice(
        ({}, {}, {}, {"overflow": "wrap"}, {"clamp": [r.randint(-3, 3), 90]})
    )


def _used(sizes, compute):
    indices = " ".join(indices for _, indices in ACCESS.findall(compute))
    return {loop: size for loop, size in sizes.items() if loop in indices}
