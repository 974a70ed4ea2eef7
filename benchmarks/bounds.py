"""How near the ends of ResNet-18's front come to their lower bounds. All figures are estimated.

python -m benchmarks.bounds [BOARD ...]
"""

import argparse
import sys
import tempfile
from dataclasses import replace

import codesign
from codesign.cost.bounds import lower_bounds
from codesign.hardware.accelerator import Accelerator
from codesign.hardware.board import load_board
from codesign.hardware.platform import Platform
from codesign.workloads import load_workload

CLOCKS_MHZ = {"pynq-z2": 142.86, "ultra96": 300, "kv260": 300}
ALLOWED = 1.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("boards", nargs="*", default=list(CLOCKS_MHZ))
    parser.add_argument("--jobs", type=int)
    options, ratios = parser.parse_args(), []
    for board in options.boards:
        clock_mhz = CLOCKS_MHZ[board]
        with tempfile.TemporaryDirectory() as folder:
            front = codesign.explore(
                "resnet", board=board, clock=clock_mhz, jobs=options.jobs, out=folder
            )
        fastest = front["designs"][0]
        leanest = min(front["designs"], key=lambda design: design["dram_bytes"])
        # With a keep RAM, the bound on traffic is just the weights, the input and the output.
        fusing = replace(Accelerator(**leanest["accelerator"]), keep_depth=2)
        platform = Platform(fusing, load_board(board), clock_mhz)
        least_bytes = lower_bounds(load_workload("resnet"), platform).network.dram_bytes
        ratios += [fastest["cycles"] / fastest["bound_cycles"], leanest["dram_bytes"] / least_bytes]
        print(
            f"{board} at {clock_mhz:g} MHz, a front of {len(front['designs'])}\n"
            f"  fastest: {fastest['cycles']:,} cycles, {ratios[-2]:.3f}× its bound, "
            f"{fastest['busy']:.1%} busy: {tuple(fastest['accelerator'].values())}\n"
            f"  least traffic: {leanest['dram_bytes']:,} bytes, {ratios[-1]:.3f}× the "
            f"{least_bytes:,} of weights, input and output: "
            f"{tuple(leanest['accelerator'].values())}"
        )
    sys.exit(max(ratios) > ALLOWED)


if __name__ == "__main__":
    main()
