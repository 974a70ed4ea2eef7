"""The programs that codesign calls: where they are, and how to get them."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from codesign.errors import MissingTool

_VERSION_WAIT_S = 20


@dataclass(frozen=True)
class Program:
    name: str
    commands: tuple[str, ...]  # any one will do
    needed_for: str
    install: str
    version_option: str | None = "--version"  # None for AMD's tools, which are slow to start

    def find(self) -> str | None:
        return next(filter(None, map(shutil.which, self.commands)), None)

    def version(self) -> str | None:
        """What the program says it is, or None if it is absent or does not say."""
        path = self.find()
        if path is None:
            return None
        if self.version_option is None:
            release = re.search(r"(?<=/)20\d\d\.\d(?=/)", Path(path).resolve().as_posix())
            return release[0] if release else None
        try:
            answer = subprocess.run(
                [path, self.version_option],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_VERSION_WAIT_S,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        number = re.search(r"\d+(\.\d+)+", answer.stdout + answer.stderr)
        return number[0] if number else None

    def remedy(self) -> str:
        scripts = _settings_scripts(self) if self.version_option is None else []
        return f"It is installed: run `source {scripts[-1]}` first." if scripts else self.install


_FROM_AMD = "Install {} 2022.1 or later from AMD, and source its settings64.sh."
_FROM_PACKAGES = "Run `apt install {0}`, or `conda install -c conda-forge {0}`."

YOSYS = Program("Yosys", ("yosys",), "build --with yosys", _FROM_PACKAGES.format("yosys"), "-V")
VIVADO = Program("Vivado", ("vivado",), "build", _FROM_AMD.format("Vivado"), None)
VITIS_HLS = Program(
    "Vitis HLS",
    ("vitis-run", "vitis_hls"),
    "build --backend hls",
    _FROM_AMD.format("Vitis HLS (part of Vitis)"),
    None,
)


def c_compiler() -> Program:
    commands = (os.environ["CC"],) if os.environ.get("CC") else ("cc", "gcc", "clang")
    return Program("C compiler", commands, "loops, and C workloads", "Run `apt install gcc`.")


def programs() -> tuple[Program, ...]:
    compilers = (os.environ["CXX"],) if os.environ.get("CXX") else ("c++", "g++", "clang++")
    return (
        Program("C++ compiler", compilers, "run --on csim", "Run `apt install g++`."),
        c_compiler(),
        Program("Verilator", ("verilator",), "run --on rtl", _FROM_PACKAGES.format("verilator")),
        Program("make", ("make",), "a project's Makefile", _FROM_PACKAGES.format("make")),
        YOSYS,
        VITIS_HLS,
        VIVADO,
        Program("nvcc", ("nvcc",), "tune --target cuda", "Install NVIDIA's CUDA toolkit."),
        Program(
            "ssh", ("ssh",), "run --on board --host", "Run `apt install openssh-client`.", "-V"
        ),
    )


def require_vendor_tools(backend: str) -> None:
    needed = (VIVADO, VITIS_HLS) if backend == "hls" else (VIVADO,)
    missing = [program for program in needed if program.find() is None]
    if missing:
        complaints = [
            f"{program.name} ({' or '.join(program.commands)}) is not on the PATH. "
            f"{program.remedy()}"
            for program in missing
        ]
        other_way = (
            "Without AMD's tools, `--with yosys` gives resources but no bitstream."
            if VIVADO in missing
            else "`--backend rtl` needs only Vivado."
        )
        raise MissingTool("\n".join([*complaints, other_way]))


def _settings_scripts(program: Program) -> list[Path]:
    """The settings64.sh of each release of `program` in the installer's usual folders."""
    roots = [
        Path(base) / maker
        for base in ("/tools", "/opt", Path.home())
        for maker in ("Xilinx", "AMD")
    ]
    # Releases are PRODUCT/VERSION up to 2024.2, and VERSION/PRODUCT after.
    launchers = [
        launcher
        for root in roots
        if os.access(root, os.X_OK)
        for command in program.commands
        for launcher in root.glob(f"*/*/bin/{command}")
    ]
    scripts = [launcher.parents[1] / "settings64.sh" for launcher in launchers]
    return sorted(
        filter(Path.is_file, scripts), key=lambda path: re.findall(r"20\d\d\.\d", str(path))
    )
