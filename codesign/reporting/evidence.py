"""A design's estimates beside what was later simulated, synthesised or measured."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Record = Mapping[str, Any]

RESOURCE_NAMES = {"dsp": "DSP", "bram36": "BRAM36", "uram": "URAM", "lut": "LUT", "ff": "FF"}


@dataclass(frozen=True)
class Comparison:
    quantity: str  # "cycles", "latency_ms" or a key of RESOURCE_NAMES
    workload: str | None  # resources belong to none
    backend: str
    basis: str
    estimated: float
    observed: float

    @property
    def error_percent(self) -> float | None:
        """The estimate's error as a share of the observation, which may have none to share."""
        if not self.observed:
            return None if self.estimated else 0.0
        return 100 * (self.estimated - self.observed) / self.observed

    @property
    def error_text(self) -> str:
        """Only figures that are the same show no error: rounding never makes them so."""
        error = self.error_percent
        if error is None:
            return "n/a"
        if abs(error) < 0.1:
            return "<0.1%" if error else "0%"
        return f"{error:+.1f}%".replace("-", "−")


def comparisons(design: Record) -> list[Comparison]:
    """One for each figure in the design's results, oldest first, without repeats."""
    found = [each for result in design["results"] for each in _compare(design, result)]
    return list(reversed(dict.fromkeys(reversed(found))))


def latest_totals(design: Record, workloads: list[str]) -> dict[tuple[str, str], Comparison]:
    """The newest comparison by basis and quantity, where it covers all that the design's does."""
    newest: dict[tuple[str, str], dict[str | None, Comparison]] = {}
    for each in comparisons(design):
        newest.setdefault((each.basis, each.quantity), {})[each.workload] = each
    totals = {}
    for (basis, quantity), parts in newest.items():
        if quantity in RESOURCE_NAMES:
            totals[basis, quantity] = parts[None]
        elif parts.keys() == set(workloads):
            backend = parts[workloads[0]].backend
            observed = sum(part.observed for part in parts.values())
            whole = Comparison(quantity, None, backend, basis, design[quantity], observed)
            totals[basis, quantity] = whole
    return totals


def _compare(design: Record, result: Record) -> Iterator[Comparison]:
    backend, basis = result["backend"], result["basis"]
    for name, used in result.get("resources", {}).items():
        if name in RESOURCE_NAMES:
            yield Comparison(name, None, backend, basis, design["resources"][name], used)
    workload = result.get("workload")
    for quantity, estimated in _estimated_time(design, workload).items():
        if result.get(quantity) is not None:
            yield Comparison(quantity, workload, backend, basis, estimated, result[quantity])


def _estimated_time(design: Record, workload: str | None) -> dict[str, float]:
    """A design's own figures are sums over its workloads, and a result is for one of them."""
    own = [layer["cycles"] for layer in design["layers"] if layer["workload"] == workload]
    if len(own) == len(design["layers"]):
        return {"cycles": design["cycles"], "latency_ms": design["latency_ms"]}
    return {"cycles": sum(own), "latency_ms": sum(own) / design["clock_mhz"] / 1e3} if own else {}
