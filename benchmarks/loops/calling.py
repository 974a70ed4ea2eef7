"""Compiling a C function and calling it on NumPy arrays, with no help from codesign."""

import ctypes
import mmap
import multiprocessing
import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

_numbers = count()


@dataclass(frozen=True)
class Called:
    seconds: float
    arrays: list[np.ndarray]
    result: Any


def compiled(text: str, folder: Path, *flags: str) -> Path:
    source = folder / f"library{next(_numbers)}.c"
    source.write_text(text, errors="surrogateescape")
    library = source.with_suffix(".so")
    subprocess.run(["cc", "-shared", "-fPIC", *flags, source, "-o", library, "-lm"], check=True)
    return library


def backwards(text: str) -> str:
    """Runs each parallel loop from its end, which shows up a race that threads might not."""
    loop = (
        r"#pragma omp parallel for.*\n *for \(long (\w+) = (.*); \1 < (.*); \1(?:\+\+| \+= (\d+))\)"
    )

    def reverse(found: re.Match[str]) -> str:
        name, start, end, step = found[1], f"({found[2]})", f"({found[3]})", found[4] or 1
        last = f"{start} + ({end} - {start} + {step} - 1) / {step} * {step} - {step}"
        return f"for (long {name} = {last}; {name} >= {start}; {name} -= {step})"

    reversed_text = re.sub(loop, reverse, text)
    assert "#pragma omp" not in reversed_text
    return reversed_text


def _placed(array: np.ndarray) -> np.ndarray:
    """A copy in plain pages, as malloc gives. NumPy would ask for huge ones."""
    pages = mmap.mmap(-1, array.nbytes, flags=mmap.MAP_PRIVATE)
    copy = np.frombuffer(pages, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def call(
    library: Path,
    function: str,
    arguments: Sequence[Any],
    *,
    returns: Any = None,
    limit_s: float = 120,
    least_s: float = 0,
    stride: int = 1,
) -> Called | None:
    """The shortest of as many calls as fill `least_s`, each on fresh copies of the arguments.

    An array that is given twice is one copy, and every `stride`th element comes back. The call is
    in a child process with two threads, and gives None if it takes longer than `limit_s`.
    """

    def work() -> None:
        os.environ["OMP_NUM_THREADS"] = "2"
        entry = getattr(ctypes.CDLL(str(library)), function)
        entry.restype = returns
        given = {id(each): each for each in arguments if isinstance(each, np.ndarray)}
        times: list[float] = []
        while not times or (sum(times) < least_s and len(times) < 9):
            copies = {key: _placed(array) for key, array in given.items()}
            values = [
                ctypes.c_void_p(copies[id(each)].ctypes.data) if id(each) in copies else each
                for each in arguments
            ]
            signal.setitimer(signal.ITIMER_REAL, limit_s)
            started = time.perf_counter()
            result = entry(*values)
            times.append(time.perf_counter() - started)
            signal.setitimer(signal.ITIMER_REAL, 0)
        sender.send(Called(min(times), [x.ravel()[::stride] for x in copies.values()], result))

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGALRM:
            return None
        raise RuntimeError(f"{function} in {library} ended with {child.exitcode}") from None
    finally:
        child.join()


def agree(one: Called, other: Called) -> bool:
    """Exactly for integers, and to rounding for reals, which must be finite."""
    return one.result == other.result and all(
        np.isfinite(a).all() and np.allclose(a, b, rtol=1e-9, atol=1e-11)
        if a.dtype.kind == "f"
        else np.array_equal(a, b)
        for a, b in zip(one.arrays, other.arrays, strict=True)
    )
