"""`codesign compile`."""

from typing import Any

import codesign
from codesign.cli.common import Json, Project, out, show


def command(project: Project, as_json: Json = False) -> None:
    """Rebuild the program from the project's schedule files."""
    show(codesign.compile(project), as_json, _as_text)


def _as_text(result: dict[str, Any]) -> None:
    change = result["predicted_cycles"] - result["previous_cycles"]
    out.print(
        f"{result['instructions']:,} instructions in {result['phases']:,} phases: "
        f"{result['predicted_cycles']:,} cycles ({f'{change:+,}' if change else 'no change'}), "
        f"{result['latency_ms']:.4g} ms, estimated."
    )
