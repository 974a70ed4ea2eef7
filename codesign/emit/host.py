"""A project's `host/` folder, which is the driver as it stands in `hosts/`."""

from pathlib import Path

_SOURCE = Path(__file__).parents[1] / "hosts"


def host_files() -> dict[str, str]:
    """Each file of the driver, by its path in a project."""
    return {
        f"host/{path.relative_to(_SOURCE).as_posix()}": path.read_text(encoding="utf-8")
        for path in sorted(_SOURCE.rglob("*"))
        if path.suffix in (".py", ".ipynb")
    }
