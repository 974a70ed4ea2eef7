"""Runs a project's program on an accelerator."""

from __future__ import annotations

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Mapping

import numpy as np

from .board import Board
from .errors import BadInput, CheckFailed
from .fabric import Fabric
from .inputs import input_tensors
from .project import read_manifest, read_program_file
from .results import output_arrays, top_classes
from .tensors import pack, packed_bytes, unpack

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

AP_START, AP_DONE, AP_IDLE = 1, 2, 4
PAGE_BYTES = 4096
SELF_TEST_CYCLES = 10_000  # more than any self-test takes; it only sets the deadline


class Driver:
    """A network, loaded and checked on the accelerator.

        with Driver("path/to/project") as driver:
            outputs = driver.run("cat.jpg")
            print(driver.top(outputs)[0]["label"], driver.latency_ms)

    An input is a file (a picture, .npy or .npz), an array, or a dictionary of arrays by input name.
    Arrays, in and out, have the model's own layout and type. `fabric` replaces the board.
    """

    def __init__(self, project: str | Path, *, fabric: Fabric | None = None) -> None:
        project = Path(project)
        self.manifest = manifest = read_manifest(project)
        self.latency_ms = math.nan  # of the latest run, from start to done
        segments = [(at["offset"], read_program_file(project, at)) for at in manifest["segments"]]
        before = read_program_file(project, manifest["self_test"]["before"])
        after = read_program_file(project, manifest["self_test"]["after"])

        self.clock_mhz: float = manifest["clock_mhz"]
        if fabric is None:
            fabric = Board(project, manifest)
            self.clock_mhz = fabric.clock_mhz
        self._fabric = fabric
        self._open = True
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._memory = self._fabric.allocate(max(manifest["memory_bytes"], len(before)))
            self._point_at_memory()
            self._check_build_id()
            self._self_test(before, after)
            self._store(0, bytes(len(before)))
            for offset, data in segments:
                self._store(offset, data)
            on_failure.pop_all()

    def run(
        self, source: str | Path | ArrayLike | Mapping[str, ArrayLike]
    ) -> dict[str, NDArray[Any]]:
        """One inference. Gives the outputs by name."""
        return output_arrays(self.manifest, self.run_tensors(input_tensors(self.manifest, source)))

    def run_many(self, sources: Iterable[Any]) -> Iterator[dict[str, NDArray[Any]]]:
        """The outputs for each input in turn. The next is prepared while the fabric works."""
        remaining = iter(sources)

        def prepare() -> list[NDArray[np.uint8]] | None:
            for source in remaining:
                return self._pack(input_tensors(self.manifest, source))
            return None

        with ThreadPoolExecutor(1) as worker:
            packed = prepare()
            while packed is not None:
                following = worker.submit(prepare)
                yield output_arrays(self.manifest, self._infer(packed))
                packed = following.result()

    def run_tensors(self, tensors: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """One inference on the accelerator's own integers: rows × columns × channels, by name."""
        for port in self.manifest["inputs"]:
            name, shape, dtype = port["name"], tuple(port["tensor_shape"]), port["tensor_dtype"]
            if name not in tensors or (tensors[name].shape, tensors[name].dtype) != (shape, dtype):
                raise BadInput(f"The tensor {name!r} must be given, as {dtype} of shape {shape}.")
        return self._infer(self._pack(tensors))

    def top(
        self, outputs: Mapping[str, NDArray[Any]], *, count: int = 5
    ) -> list[dict[str, Any]] | None:
        """The best classes (index, label, score, probability), or None unless a classifier."""
        return top_classes(self.manifest, outputs, count)

    def close(self) -> None:
        """Gives the memory back."""
        if self._open:
            self._open = False
            self._fabric.close()

    def __enter__(self) -> Driver:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pack(self, tensors: Mapping[str, NDArray[Any]]) -> list[NDArray[np.uint8]]:
        return [pack(port, tensors[port["name"]]) for port in self.manifest["inputs"]]

    def _infer(self, packed: list[NDArray[np.uint8]]) -> dict[str, NDArray[Any]]:
        manifest = self.manifest
        if not self._open:
            raise BadInput("This driver is closed; make a new one.")
        for index, port in enumerate(manifest["inputs"]):
            self._store(port["offset"], packed[index])
        self.latency_ms = 1e3 * self._execute(
            manifest["phases"], manifest["predicted_cycles"], "the network"
        )
        return {
            port["name"]: unpack(port, self._load(port["offset"], packed_bytes(port)))
            for port in manifest["outputs"]
        }

    def _store(self, offset: int, data: bytes | NDArray[np.uint8]) -> None:
        if len(data):
            self._memory.data[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
            self._memory.flush(offset, offset + len(data))

    def _load(self, offset: int, size_bytes: int) -> NDArray[np.uint8]:
        self._memory.invalidate(offset, offset + size_bytes)
        return np.array(self._memory.data[offset : offset + size_bytes])

    def _point_at_memory(self) -> None:
        address = self._memory.device_address
        high, low = divmod(address, 1 << 32)
        if address % PAGE_BYTES or low + len(self._memory.data) > 1 << 32:
            raise CheckFailed(
                f"The buffer at {address:#x} must start on a 4 KiB boundary and not cross a 4 GiB "
                "one; restart the board, so that its memory is allocated afresh."
            )
        for pointer in self.manifest["pointers"]:
            self._fabric.write(f"{pointer}_1", low)
            self._fabric.write(f"{pointer}_2", high)

    def _check_build_id(self) -> None:
        # A run of no phases touches no memory, so it is safe on the wrong accelerator.
        self._execute(0, 0, "an empty program")
        found, expected = self._fabric.read("build_id"), self.manifest["build_id"]
        if found != expected:
            raise CheckFailed(
                f"Wrong bitstream: the hardware's build id is {found:#010x}, but the program was "
                f"compiled for {expected:#010x}; run `codesign build` on this project."
            )

    def _self_test(self, before: bytes, after: bytes) -> None:
        self._store(0, before)
        self._execute(self.manifest["self_test"]["phases"], SELF_TEST_CYCLES, "the self-test")
        wrong = np.flatnonzero(self._load(0, len(after)) != np.frombuffer(after, np.uint8))
        if wrong.size:
            raise CheckFailed(
                f"The self-test failed: {wrong.size} of {len(after)} bytes are wrong, the first at "
                f"offset {int(wrong[0]):#x}. The accelerator answers, but computes or reaches "
                "memory wrongly; check its sources for edits, and the build's timing report."
            )

    def _execute(self, phases: int, predicted_cycles: int, what: str) -> float:
        """Runs the first `phases` of the program in memory. Gives the seconds that took."""
        self._fabric.write("phases", phases)
        started_s = time.perf_counter()
        self._fabric.write("CTRL", AP_START)
        try:
            self._await_done(predicted_cycles, what)
        except KeyboardInterrupt:
            # The fabric carries on, so its memory must not be reused or given back yet.
            self._await_done(predicted_cycles, what, AP_IDLE)
            raise
        return time.perf_counter() - started_s

    def _await_done(self, predicted_cycles: int, what: str, flag: int = AP_DONE) -> None:
        allowed_s = self._fabric.deadline_s(predicted_cycles)
        deadline_s = time.perf_counter() + allowed_s
        while True:
            overdue = time.perf_counter() > deadline_s  # first, so that a late wake-up is no hang
            if self._fabric.read("CTRL") & flag:
                return
            if overdue:
                registers = self._register_dump()
                self.close()  # or a late ap_done could pass for the next run's
                raise CheckFailed(
                    f"The accelerator hung: {what} did not finish in {allowed_s:.3g} s. Check that "
                    "its memory ports are connected and clocked, and restart the board. "
                    f"Registers: {registers}."
                )
            if self._fabric.poll_interval_s:
                time.sleep(self._fabric.poll_interval_s)

    def _register_dump(self) -> str:
        values = {name: self._fabric.read(name) for name in self.manifest["registers"]}
        flags = {"ap_start": AP_START, "ap_done": AP_DONE, "ap_idle": AP_IDLE}
        return ", ".join(
            [f"{name}={int(bool(values['CTRL'] & flag))}" for name, flag in flags.items()]
            + [f"{name}={value:#x}" for name, value in values.items()]
        )
