"""The rows that put CPUs and GPUs beside the front."""

from typing import Any

from codesign.reporting.summary import Record, marks
from codesign.reporting.text import printable


def rivals(front: Record) -> list[dict[str, Any]]:
    """Fastest first, with the front's fastest and recommended designs among them."""
    if not front.get("backends"):
        return []
    designs = {design["id"]: design for design in front["designs"]}
    own = [
        {
            "name": f"FPGA, {' and '.join(marks(front, designs[name]))} design",
            "latency_ms": designs[name]["latency_ms"],
            "basis": "estimated",
            "device": f"{front['board']} at {designs[name]['clock_mhz']:g} MHz",
            "note": name,
        }
        for name in dict.fromkeys((front["fastest"], front["recommended"]))
    ]
    return [
        row
        | {key: printable(row[key]) for key in ("name", "device", "note")}
        | {"ratio": row["latency_ms"] / own[0]["latency_ms"]}
        for row in sorted([*own, *front["backends"]], key=lambda row: row["latency_ms"])
    ]
