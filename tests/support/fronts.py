"""Changes to a real front, for the cases that a small search doesn't give."""

from itertools import cycle


def design_of(front, mark):
    return next(design for design in front["designs"] if design["id"] == front[mark])


def rename_workload(front, name):
    front["workloads"] = [name]
    for design in front["designs"]:
        design["by_workload"] = dict(zip([name], design["by_workload"].values(), strict=True))
        for layer in design["layers"]:
            layer["workload"] = name


def add_results(design, workload):
    """Results that the estimates miss by −20% (cycles), +25% (LUTs) and −50% (on the board)."""
    simulated = {
        "cycles": round(design["cycles"] * 1.25),
        "latency_ms": design["latency_ms"] * 1.25,
    }
    resources = design["resources"] | {"lut": round(design["resources"]["lut"] * 0.8)}
    measured = {"latency_ms": design["latency_ms"] * 2}
    design["results"] += [
        {"workload": workload, "backend": "rtl", "basis": "simulated", **simulated},
        {"backend": "yosys", "basis": "synthesised", "resources": resources},
        {"workload": workload, "backend": "board", "basis": "measured", **measured},
    ]


def stretch(front, length):
    """Makes a front of `length` designs, whose latencies span three decades."""
    front["designs"] = [
        design | {"id": f"d{index:07}", "latency_ms": 10 * 1000 ** (index / (length - 1))}
        for index, design in zip(range(length), cycle(front["designs"]))
    ]
    front["fastest"] = front["designs"][0]["id"]
    front["recommended"] = front["designs"][1]["id"]
    front["smallest"] = front["designs"][-2]["id"]
