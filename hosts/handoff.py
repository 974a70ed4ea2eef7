"""What Vivado's hardware handoff (.hwh) says about one IP."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from .errors import CheckFailed


@dataclass(frozen=True)
class Handoff:
    base_address: int
    range_bytes: int
    registers: dict[str, int]  # byte offsets; Vivado lists none for plain Verilog
    clock_index: int  # which of the processor's fabric clocks drives ap_clk
    clock_mhz: float


def read_handoff(path: Path, instance: str) -> Handoff:
    try:
        root = ElementTree.parse(path).getroot()
        module = root.find(f"MODULES/MODULE[@INSTANCE='{instance}']")
        window = root.find(f".//MEMRANGE[@INSTANCE='{instance}'][@MEMTYPE='REGISTER']")
        clock = None if module is None else module.find("PORTS/PORT[@NAME='ap_clk']")
        if module is None or window is None or clock is None:
            raise CheckFailed(
                f"Wrong bitstream: {path} describes no {instance} that is clocked and has an "
                "address; run `codesign build` on this project."
            )
        base, high = (int(window.attrib[key], 16) for key in ("BASEVALUE", "HIGHVALUE"))
        source = re.search(r"(?:FCLK_CLK|pl_clk)([0-3])$", clock.get("SIGNAME", ""))
        return Handoff(
            base_address=base,
            range_bytes=high - base + 1,
            registers=_registers(module),
            clock_index=int(source[1]) if source else 0,
            clock_mhz=float(clock.attrib["CLKFREQUENCY"]) / 1e6,
        )
    except (ElementTree.ParseError, KeyError, ValueError):
        raise CheckFailed(f"{path} is not a whole .hwh file; run `codesign build` again.") from None


def _registers(module: ElementTree.Element) -> dict[str, int]:
    return {
        # Vitis HLS adds _r to an argument whose name is an HDL keyword.
        re.sub(r"_r(?=(_[12])?$)", "", register.attrib["NAME"]): int(offset.attrib["VALUE"], 0)
        for register in module.iter("REGISTER")
        for offset in register.findall("PROPERTY[@NAME='ADDRESS_OFFSET']")
    }
