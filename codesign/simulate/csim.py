"""C simulation: a project's HLS sources, compiled by the machine's own C++ compiler."""

import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from codesign.errors import BadInput, CheckFailed, MissingTool
from codesign.files import cache_folder

_FLAGS = (
    "-std=c++17",
    "-O3",
    "-shared",
    "-fPIC",
    "-fno-strict-aliasing",
    "-fvisibility-inlines-hidden",
)
_SOURCES = ("accelerator.cpp", "portable/control.cpp")


def find_compiler() -> str:
    for name in (os.environ.get("CXX"), "g++", "clang++", "c++"):
        if name and (path := shutil.which(name)):
            return path
    raise MissingTool("Simulation needs a C++ compiler; install g++, or name one in $CXX.")


def build_library(project: Path) -> Path:
    """The kernel as a shared library, built once for each version of the sources."""
    sources = project / "hls"
    if not all((sources / name).is_file() for name in _SOURCES):
        raise BadInput(f"{sources} lacks the kernel's sources; run `codesign generate` again.")
    compiler = find_compiler()
    digest = hashlib.sha256(repr((compiler, _FLAGS, platform.machine())).encode())
    for folder in (sources, sources / "portable"):
        for path in sorted([*folder.glob("*.h"), *folder.glob("*.cpp")]):
            digest.update(path.name.encode() + b"\0" + path.read_bytes())
    library = cache_folder("csim") / f"{digest.hexdigest()[:24]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            draft = Path(scratch).resolve() / library.name
            command = [compiler, *_FLAGS, "-Iportable", *_SOURCES, "-o", str(draft)]
            done = subprocess.run(command, cwd=sources, capture_output=True, text=True)
            if done.returncode:
                errors = [line for line in done.stderr.splitlines() if "error" in line]
                first = errors[0] if errors else done.stderr.strip()
                raise CheckFailed(f"The kernel in {sources} does not compile: {first}")
            draft.replace(library)
    return library
