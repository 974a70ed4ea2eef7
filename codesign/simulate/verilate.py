"""From Verilog to a simulation library: Verilator's C++, linked with the bench in `bench/`."""

import hashlib
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from codesign.errors import BadInput, CheckFailed, MissingTool
from codesign.files import cache_folder, read_text
from codesign.simulate.csim import find_compiler

_BENCH = Path(__file__).parent / "bench"
_INSTALL = "Run `apt install verilator`, or `conda install -c conda-forge verilator`."
_OLDEST_VERSION = (5, 6)
_SETTINGS = '`verilator_config\npublic_flat_rd -module "accelerator" -var "status"\n'
_VERILATOR_FLAGS = (
    *("--cc", "--top-module", "accelerator", "-O3", "-Wno-fatal", "-Wno-lint"),
    *("--x-assign", "fast", "--x-initial", "unique", "--unroll-count", "4096"),
    # One huge function takes the compiler twice as long as its pieces do.
    *("--output-split", "0", "--output-split-cfuncs", "300"),
)
# Verilator has done the optimising. -O1 would take twice as long, to simulate a fifth faster.
_COMPILER_FLAGS = ("-std=c++17", "-Og", "-fPIC", "-fvisibility=hidden", "-pthread", "-w")


def read_sources(project: Path) -> dict[str, str]:
    """A project's Verilog, by its path in the project."""
    paths = sorted(path for path in project.glob("rtl/[!.]*") if path.suffix in (".v", ".vh"))
    if not paths:
        raise BadInput(f"{project / 'rtl'} holds no Verilog; run `codesign generate` again.")
    return {f"rtl/{path.name}": read_text(path) for path in paths}


def write_sources(sources: Mapping[str, str], folder: Path) -> list[str]:
    """Puts the files in `folder`, and gives the paths of those that are not headers."""
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return sorted(name for name in sources if name.endswith(".v"))


def verilate(sources: Mapping[str, str]) -> Path:
    """The accelerator as a shared library, built once for each version of its Verilog."""
    verilator = shutil.which("verilator")
    if verilator is None:
        raise MissingTool(f"Simulating the Verilog needs Verilator. {_INSTALL}")
    tools = _tools(verilator, find_compiler())
    bench = [path.read_bytes() for path in sorted(_BENCH.glob("[!.]*"))]
    return _cached(
        ".so",
        (tools.identity, _VERILATOR_FLAGS, _SETTINGS, bench, sorted(sources.items())),
        lambda draft: _build_library(tools, sources, bench, draft),
    )


class _Tools:
    def __init__(self, verilator: str, compiler: str) -> None:
        self.verilator, self.compiler = verilator, compiler
        version = _run([verilator, "--version"], _BENCH, "Verilator does not start")
        number = re.search(r"(\d+)\.(\d+)", version)
        if not number or (int(number[1]), int(number[2])) < _OLDEST_VERSION:
            raise MissingTool(f"Verilator 5.006 or later is needed, not {version}. {_INSTALL}")
        root = _run([verilator, "--getenv", "VERILATOR_ROOT"], _BENCH, "Verilator does not start")
        self.include = Path(root) / "include"
        release = _run([compiler, "--version"], _BENCH, "The C++ compiler does not start")
        self.identity = (version, root, compiler, release, _COMPILER_FLAGS, platform.machine())

    def compile(self, arguments: Sequence[str | Path], folder: Path) -> None:
        includes = [f"-I{path}" for path in (self.include, self.include / "vltstd", _BENCH)]
        command = [self.compiler, *_COMPILER_FLAGS, *includes, *map(str, arguments)]
        _run(command, folder, "Verilator's C++ does not compile")


_tools = cache(_Tools)


def _build_library(
    tools: _Tools, sources: Mapping[str, str], bench: list[bytes], library: Path
) -> None:
    folder = library.parent
    (folder / "bench.vlt").write_text(_SETTINGS)
    names = write_sources(sources, folder)
    command = [tools.verilator, *_VERILATOR_FLAGS, "-Irtl", "-Mdir", ".", "bench.vlt", *names]
    _run(command, folder, "The Verilog does not compile")

    runtime = _cached("", tools.identity, lambda draft: _build_runtime(tools, draft))
    bench_object = _cached(
        ".o",
        (tools.identity, bench),
        lambda draft: tools.compile(["-O2", "-c", _BENCH / "bench.cpp", "-o", draft], folder),
    )
    bundles = re.findall(r"m_axi_gmem_(\w+)_ARVALID", (folder / "Vaccelerator.h").read_text())
    readers = " ".join(f"X({bundle})" for bundle in sorted(set(bundles)))
    parts = [*sorted(path.name for path in folder.glob("*.cpp")), "pins.cpp"]
    (folder / "all.cpp").write_text(_including(parts))
    tools.compile(
        [
            *("-I.", f"-DEACH_READER(X)={readers}", "-include", runtime / "runtime.h", "all.cpp"),
            *(runtime / "runtime.o", bench_object, "-shared", "-s", "-o", library),
        ],
        folder,
    )


def _build_runtime(tools: _Tools, folder: Path) -> None:
    """Verilator's own library and its precompiled header, which every accelerator shares."""
    folder.mkdir()
    (folder / "runtime.h").write_text(_including(["verilated.h", "verilated_dpi.h"]))
    tools.compile(["-x", "c++-header", "runtime.h", "-o", "runtime.h.gch"], folder)
    (folder / "runtime.cpp").write_text(_including(["verilated.cpp", "verilated_threads.cpp"]))
    tools.compile(["-c", "runtime.cpp"], folder)


def _including(names: Sequence[str]) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


def _cached(suffix: str, identity: object, build: Callable[[Path], None]) -> Path:
    """What `build` makes, which appears in the cache whole or not at all."""
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    path = cache_folder("verilator").resolve() / f"{digest}{suffix}"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            build(draft)
            try:
                draft.replace(path)
            except OSError:
                if not path.exists():  # otherwise another process got there first
                    raise
    return path


def _run(command: Sequence[str], folder: Path, complaint: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        first = next((line for line in lines if re.search(r"%Error|error:", line)), lines[-1])
        raise CheckFailed(f"{complaint}: {first.strip()}")
    return done.stdout.strip()
