from pathlib import Path
from typing import Annotated

import typer

import codesign
from codesign.cli import common


def command(
    run: Annotated[Path, typer.Argument(help="A folder that `explore` wrote.")],
    out: Annotated[Path, typer.Option(help="The file to write: .html, .csv, .json or .svg.")],
    as_json: common.Json = False,
) -> None:
    """Export a run's Pareto front as a page, a table, data or a picture."""
    result = codesign.report(run, out=out)
    common.show(result, as_json, lambda written: common.out.print(f"Wrote {written['path']}"))
