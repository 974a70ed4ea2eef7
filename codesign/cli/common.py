"""What the commands share: options, consoles, progress and the choice of JSON or text."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from codesign.errors import BadInput

Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON object, and all else to stderr.")
]
Project = Annotated[Path, typer.Argument(help="A folder that `generate` wrote.")]

# Markup is off, since users' names and paths may hold square brackets.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def show(result: dict[str, Any], as_json: bool, as_text: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        sys.stdout.write(json.dumps(result, indent=2) + "\n")
    else:
        as_text(result)


@contextmanager
def stages() -> Iterator[Callable[[str], None]]:
    """Yields a function that says what is going on: a spinner on a terminal, else plain lines."""
    if not err.is_terminal:
        yield err.print
        return
    from rich.text import Text

    with err.status("") as status:
        yield lambda message: status.update(Text(message))


def name_values(pairs: list[str] | None, option: str) -> dict[str, float]:
    """`NAME=NUMBER` options as a dictionary."""
    values = {}
    for pair in pairs or []:
        name, _, number = pair.partition("=")
        try:
            values[name.strip()] = float(number)
        except ValueError:
            raise BadInput(f"{option} takes NAME=NUMBER, not {pair!r}.") from None
    return values
