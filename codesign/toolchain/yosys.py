"""Resources and the longest path of the Verilog, from Yosys's `synth_xilinx`.

Each module is synthesised once, however often it is used, and nothing is optimised across a
module's boundary. That takes a fraction of the time, and can only overstate what a design needs.
"""

import hashlib
import json
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from codesign.errors import BadInput, CheckFailed, MissingTool
from codesign.files import cache_folder, read_json, write_file
from codesign.simulate.verilate import write_sources
from codesign.toolchain.programs import YOSYS

TOP = "accelerator"

_SYNTHESIS = """
synth_xilinx -top {top} -family {family} -noiopad -noclkbuf -run :check
tee -q -o cells.json stat -json
"""
# Yosys has delays for xc7 alone, and none for a RAM256X1S, so that is timed as its two halves.
_TIMING = """
techmap -map timed.v t:RAM256X1S
flatten
tee -q -o timing.txt sta
"""
_TIMED_RAM = r"""
module \RAM256X1S (output O, input [7:0] A, input D, WCLK, WE);
    parameter INIT = 0, IS_WCLK_INVERTED = 0;
    wire low, high;
    RAM128X1D lower (.SPO(low), .A(A[6:0]), .DPRA(A[6:0]), .D(D), .WCLK(WCLK), .WE(WE));
    RAM128X1D upper (.SPO(high), .A(A[6:0]), .DPRA(A[6:0]), .D(D), .WCLK(WCLK), .WE(WE));
    MUXF8 pick (.O(O), .I0(low), .I1(high), .S(A[7]));
endmodule
"""

# What each primitive takes. Like Vivado's, the count of LUTs has those used as memory in it.
_PRIMITIVES = (
    (r"DSP48E[12]", "dsp", 1),
    (r"RAMB36E[12]", "bram36", 1),
    (r"RAMB18E[12]", "bram36", 0.5),
    (r"URAM288", "uram", 1),
    (r"FD[RSCP]E(_1)?|LD[CP]E", "ff", 1),
    (r"LUT[1-6]|INV|SRLC?(16|32)E|RAM(32|64)X1S", "lut", 1),
    (r"RAM(32|64)X1D|RAM128X1S", "lut", 2),
    (r"RAM(32|64)M|RAM128X1D|RAM256X1S", "lut", 4),
    (r"RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM64X8SW|RAM32X16DR8", "lut", 8),
    (r"CARRY[48]|MUXF[789]|\$scopeinfo", "lut", 0),
)


def synthesise(rtl_files: Mapping[str, str], family: str) -> dict[str, Any]:
    """`resources`, and `longest_path_ns`: cell delay with no routing, or None if not known."""
    netlist = netlist_summary(rtl_files, family)
    return {
        "resources": module_resources(netlist["cells"], TOP),
        "longest_path_ns": netlist["longest_path_ns"],
    }


def netlist_summary(rtl_files: Mapping[str, str], family: str) -> dict[str, Any]:
    """The `cells` of each module by type, and the longest path. Kept by digest."""
    yosys = YOSYS.find()
    if yosys is None:
        raise MissingTool(f"Yosys is not on the PATH. {YOSYS.remedy()}")
    script = _SYNTHESIS.format(top=TOP, family=family) + (_TIMING if family == "xc7" else "")
    identity = repr((YOSYS.version(), script, _TIMED_RAM, sorted(rtl_files.items())))
    entry = cache_folder("yosys") / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json"
    with suppress(BadInput):
        return read_json(entry)
    with tempfile.TemporaryDirectory() as scratch:
        summary = _run(yosys, script, rtl_files, Path(scratch))
    write_file(entry, json.dumps(summary))
    return summary


def module_resources(cells: Mapping[str, Mapping[str, int]], module: str) -> dict[str, float]:
    """What a module takes, with all those inside it."""
    total: dict[str, float] = {"dsp": 0, "bram36": 0.0, "uram": 0, "lut": 0, "ff": 0}
    for cell, count in _primitives(cells, module).items():
        known = [(name, each) for kind, name, each in _PRIMITIVES if re.fullmatch(kind, cell)]
        if not known:
            raise CheckFailed(f"Yosys left a cell whose size codesign does not know: {cell}.")
        total[known[0][0]] += count * known[0][1]
    return total


def _primitives(cells: Mapping[str, Mapping[str, int]], module: str) -> Counter[str]:
    found: Counter[str] = Counter()
    for cell, count in cells[module].items():
        inside = _primitives(cells, cell) if cell in cells else {cell: 1}
        found.update({primitive: count * each for primitive, each in inside.items()})
    return found


def _run(yosys: str, script: str, rtl_files: Mapping[str, str], folder: Path) -> dict[str, Any]:
    names = write_sources(rtl_files, folder)
    (folder / "script.ys").write_text(script)
    (folder / "timed.v").write_text(_TIMED_RAM)
    # The files are arguments, so that no name is read as a part of the script.
    command = [yosys, "-q", "-f", "verilog -defer", "-s", "script.ys", *names]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        errors = [line for line in (done.stderr + done.stdout).splitlines() if "ERROR" in line]
        reason = errors[0] if errors else f"it stopped with status {done.returncode}."
        raise CheckFailed(f"Yosys cannot synthesise the Verilog: {reason}")
    timing = folder / "timing.txt"
    return {
        "cells": _cells((folder / "cells.json").read_text()),
        **_longest_path(timing.read_text() if timing.exists() else ""),
    }


def _cells(report: str) -> dict[str, dict[str, int]]:
    modules = json.JSONDecoder().raw_decode(report, report.index("{"))[0]["modules"]
    return {
        name.lstrip("\\"): {cell.lstrip("\\"): n for cell, n in found["num_cells_by_type"].items()}
        for name, found in modules.items()
    }


def _longest_path(report: str) -> dict[str, Any]:
    """A cell with no delays would cut the paths through it short, so then there is no figure."""
    path = re.search(r"Latest arrival time in \S+ is (\d+):\n((?: .*\n)*)", report)
    if path is None or "no timing arcs" in report:
        return {"longest_path_ns": None, "longest_path": None}
    return {"longest_path_ns": int(path[1]) / 1000, "longest_path": path[2]}
