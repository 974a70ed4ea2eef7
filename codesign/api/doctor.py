from typing import Any

from codesign.toolchain.programs import programs
from codesign.toolchain.store import store_folder


def doctor() -> dict[str, Any]:
    """Which programs are here, what each is for, and how to get the rest."""
    tools = []
    for program in programs():
        path = program.find()
        tools.append(
            {
                "name": program.name,
                "found": path is not None,
                "path": path,
                "version": program.version(),
                "needed_for": program.needed_for,
                "install": None if path else program.remedy(),
            }
        )
    return {"tools": tools, "bitstreams": str(store_folder())}
