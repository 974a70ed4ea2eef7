from typing import Any

import codesign
from codesign.cli.common import Json, out, show


def command(as_json: Json = False) -> None:
    """Say which tools are here, and how to get the rest."""
    show(codesign.doctor(), as_json, _as_text)


def _as_text(result: dict[str, Any]) -> None:
    from rich.table import Table

    table = Table("Tool", "Needed for", "Version", "Where it is, or how to get it", box=None)
    for column in table.columns:
        column.overflow = "fold"
    for tool in result["tools"]:
        version = (tool["version"] or "unknown") if tool["found"] else "missing"
        table.add_row(tool["name"], tool["needed_for"], version, tool["path"] or tool["install"])
    out.print(table, soft_wrap=False)
    out.print(f"\nBitstreams are stored in {result['bitstreams']}")
