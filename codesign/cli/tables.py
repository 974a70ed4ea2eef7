"""Plain tables for a terminal."""

from collections.abc import Sequence

from codesign.cli.common import out


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Whole numbers stand to the right. Nothing is wrapped or cut, so a name can be copied."""
    numeric = [all(isinstance(row[i], int) for row in rows) for i in range(len(headings))]
    lines = [headings, *([f"{x:,}" if isinstance(x, int) else str(x) for x in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, numeric, strict=True)
        )
        out.print("  ".join(cells).rstrip(), style=None if number else "bold")
    out.print()
