"""Thin commands over the public functions. Each module holds the command of its name."""

import io
import json
import sys
from importlib import import_module

import typer

from codesign.cli.common import err
from codesign.errors import CodesignError

COMMANDS = (
    "inspect",
    "match",
    "explore",
    "schedule",
    "generate",
    "compile",
    "run",
    "evaluate",
    "build",
    "tune",
    "compare",
    "report",
    "loops",
    "doctor",
)

app = typer.Typer(
    help="Search, generate and run int8 accelerators for PYNQ boards.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    app.command(name)(import_module(f"codesign.cli.{name}").command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal has no ×
    try:
        app(prog_name="codesign")
    except CodesignError as error:
        err.print(str(error))
        if "--json" in sys.argv:
            print(json.dumps({"error": str(error), "exit_status": error.exit_status}))
        sys.exit(error.exit_status)
