"""What an accelerator takes of the fabric, part by part."""

from dataclasses import dataclass, field
from typing import NamedTuple

from codesign.hardware import isa
from codesign.hardware.accelerator import SCALE_QUEUE_DEPTH
from codesign.hardware.board import Board
from codesign.hardware.buffers import ceil_div
from codesign.hardware.platform import Platform


class Resources(NamedTuple):
    dsp: int = 0
    bram36: float = 0.0
    uram: int = 0
    lut: int = 0
    ff: int = 0


@dataclass(frozen=True)
class Correction:
    """What real builds showed: a factor for each resource, LUTs beside those, and a safe clock."""

    factors: dict[str, float] = field(default_factory=dict)
    lut_offset: float = 0.0
    clock_mhz: float | None = None


def budget(board: Board) -> Resources:
    """What a design may use. The rest is left for the interconnect, and for routing to succeed."""
    return Resources(
        board.dsp, 0.9 * board.bram36, board.uram, int(0.7 * board.lut), int(0.7 * board.ff)
    )


def area(resources: Resources, board: Board) -> float:
    """The largest share of any of the board's resources."""
    shares = ((used, getattr(board, name)) for name, used in resources._asdict().items())
    return float(max(used / total for used, total in shares if total))


def estimate_resources(platform: Platform, correction: Correction | None = None) -> Resources:
    total = Resources(*map(sum, zip(*resource_parts(platform).values(), strict=True)))
    if correction is None:
        return total
    scaled = {name: used * correction.factors.get(name, 1) for name, used in total._asdict().items()}
    return Resources(
        dsp=round(scaled["dsp"]),
        bram36=round(2 * scaled["bram36"]) / 2,
        uram=round(scaled["uram"]),
        lut=round(scaled["lut"] + correction.lut_offset),
        ff=round(scaled["ff"]),
    )


def _bram36(depth: int, width_bits: int) -> float:
    shapes = ((512, 36), (1024, 18), (2048, 9), (4096, 4))
    return float(min(ceil_div(depth, d) * ceil_div(width_bits, w) for d, w in shapes) / 2)


def resource_parts(platform: Platform) -> dict[str, Resources]:
    a = platform.accelerator
    products, sums = a.macs_per_cycle, a.m * a.block_channels
    weight_rams = sum(a.stripes)
    in_uram = a.weight_ram == "uram"
    input_bits = 8 * a.m * a.k
    command_bits = sum(command.width_bits for command in isa.COMMANDS)
    ports = 2 + a.weight_ports
    return {
        "array": Resources(
            dsp=products // 2 if a.packed else products,
            lut=18 * products + 32 * a.m * a.n + 22 * sums,
            ff=18 * products + 32 * sums,
        ),
        "inputs": Resources(
            bram36=a.m * (a.k // a.bus_bytes) * _bram36(2 * a.input_depth, a.bus_bits),
            lut=900 + input_bits * (2 + a.m // 4),
            ff=1200 + 3 * input_bits,
        ),
        "weights": Resources(
            bram36=0.0 if in_uram else weight_rams * _bram36(2 * a.weight_depth, a.bus_bits),
            uram=in_uram * weight_rams * ceil_div(2 * a.weight_depth, 4096) * ceil_div(a.bus_bits, 72),
            lut=200 * a.weight_ports + 4 * a.n * a.k,
            ff=200 * a.weight_ports + 8 * a.n * a.k,
        ),
        "epilogue": Resources(
            dsp=4 * a.epilogue_lanes,
            bram36=_bram36(a.residual_depth, a.bus_bits) + _bram36(SCALE_QUEUE_DEPTH, a.bus_bits),
            lut=300 + 400 * a.epilogue_lanes + 11 * sums,
            ff=300 + 400 * a.epilogue_lanes + 64 * a.block_channels,
        ),
        "ports": Resources(
            lut=command_bits + ports * (350 + 3 * a.bus_bits), ff=2 * command_bits + ports * 400
        ),
    }
