"""The .hwh file, in which Vivado describes a block design to PYNQ."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from codesign.toolchain.reports.reading import child, reading


@dataclass(frozen=True)
class Master:
    data_bits: int
    memory_port: str | None  # the processor system's port through which it reaches DRAM


@dataclass(frozen=True)
class Handoff:
    """What a .hwh says of one IP."""

    device: str
    board: str | None
    instance: str
    clock_hz: int
    slave: str
    base_address: int
    registers: dict[str, int]
    masters: dict[str, Master]


def read_handoff(path: Path, instance: str | None = None) -> Handoff:
    """The IP named `instance`, or else the one that HLS made."""
    with reading(path, "a Vivado .hwh file of an accelerator"):
        root = ElementTree.parse(path).getroot()
        modules = [
            module
            for module in root.iterfind("MODULES/MODULE")
            if (
                module.get("INSTANCE") == instance
                if instance
                else ":hls:" in module.get("VLNV", "")
            )
        ]
        if not modules:
            raise ValueError(f"it has no {instance or 'HLS IP'}")
        module = modules[0]
        name = module.attrib["INSTANCE"]
        system = child(root, "SYSTEMINFO")
        control = child(root, f".//MEMRANGE[@MEMTYPE='REGISTER'][@INSTANCE='{name}']")
        memory_ports = {
            memory.get("MASTERBUSINTERFACE"): memory.get("SLAVEBUSINTERFACE")
            for memory in module.iterfind(".//MEMRANGE")
            if "_DDR_" in memory.get("ADDRESSBLOCK", "")
        }
        return Handoff(
            device=system.attrib["DEVICE"],
            board=system.get("BOARD"),
            instance=name,
            clock_hz=int(child(module, "PORTS/PORT[@NAME='ap_clk']").attrib["CLKFREQUENCY"]),
            slave=control.attrib["SLAVEBUSINTERFACE"],
            base_address=int(control.attrib["BASEVALUE"], 16),
            registers={
                register.attrib["NAME"]: _offset(register) for register in module.iter("REGISTER")
            },
            masters={
                bus.attrib["NAME"]: Master(
                    int(bus.attrib["DATAWIDTH"]), memory_ports.get(bus.attrib["NAME"])
                )
                for bus in module.iterfind("BUSINTERFACES/BUSINTERFACE[@TYPE='MASTER']")
                if ":aximm:" in bus.get("VLNV", "")
            },
        )


def _offset(register: ElementTree.Element) -> int:
    # Decimal from HLS, and as it was typed from the packager.
    return int(child(register, "PROPERTY[@NAME='ADDRESS_OFFSET']").attrib["VALUE"], 0)
