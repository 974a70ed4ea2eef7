"""Numbers and names as people read them."""

import math


def figure(value: float) -> str:
    """Three significant digits, or all of the whole part, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(float(f"{value:.3g}"))))) if value else 0
    return f"{value:,.{decimals}f}"


def count(value: float) -> str:
    """A whole number, or the half that a BRAM count may end in."""
    return f"{value:,.1f}".removesuffix(".0")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(size_bytes: int) -> str:
    for unit, unit_bytes in (("MiB", 2**20), ("KiB", 2**10)):
        if size_bytes >= unit_bytes:
            return f"{count(size_bytes / unit_bytes)} {unit}"
    return f"{size_bytes} B"


def printable(name: str) -> str:
    """`name` without control characters, which XML forbids and a terminal would obey."""
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in name)
