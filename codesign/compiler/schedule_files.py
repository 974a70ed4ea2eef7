"""Runs a project's schedule files, and makes a design of what they say."""

import linecache
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from codesign.compiler.lowering import lower
from codesign.compiler.scheduled_ir import Call, intrinsic_calls
from codesign.emit.schedules import schedule_names
from codesign.errors import BadInput
from codesign.hardware.platform import Platform
from codesign.ir.graph import Graph
from codesign.mapping.bands import Group
from codesign.mapping.design import Design, given_design
from codesign.mapping.placement import placements, problems

_ENGINE = "engine"


def scheduled_design(folder: Path, graph: Graph, platform: Platform) -> Design:
    """The design that the schedules in `folder` give, with one file for each layer of `graph`."""
    paths = [folder / name for name in schedule_names(graph.layers)]
    choices, groups, start = [], [], 0
    with _importing_engine_from(folder):
        for index, (path, problem) in enumerate(zip(paths, problems(graph), strict=True)):
            names, calls = _run(path)
            try:
                choices.append(
                    lower(calls, placements(problem, platform.accelerator), platform.accelerator)
                )
            except BadInput as why:
                raise BadInput(f"The schedule in {path} cannot run: {why}.") from None
            if not names.get("FUSE_WITH_NEXT") or index == len(paths) - 1:
                groups.append(Group(start, index + 1, _bands(names, path) if index > start else 1))
                start = index + 1
    return given_design(graph, platform, groups, choices, [str(path) for path in paths])


def _bands(names: dict[str, Any], path: Path) -> int:
    bands = names.get("BANDS", 1)
    if not isinstance(bands, int) or not 1 <= bands < 1 << 16:
        raise BadInput(f"In {path}, BANDS is {bands!r}, but it must be a count of bands.")
    return bands


def _run(path: Path) -> tuple[dict[str, Any], list[Call]]:
    if not path.is_file():
        raise BadInput(f"{path} is missing; run `codesign generate` again to get it back.")
    try:
        names = runpy.run_path(str(path))
        function = names["schedule"]().mod["main"]
    except Exception as error:  # the file is the user's own code, so any failure is theirs to see
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = getattr(error, "lineno", None) or (lines[-1] if lines else None)
        said = [text for text in str(error).splitlines() if text.strip()]
        reason = getattr(error, "msg", None) or (said[-1] if said else "")
        raise BadInput(
            f"{path}{f', line {line}' if line else ''} fails with {type(error).__name__}: "
            f"{reason.removeprefix('Error message: ').rstrip('.')}."
        ) from None
    try:
        return names, intrinsic_calls(function)
    except BadInput as why:
        raise BadInput(f"The schedule in {path} cannot run: {why}.") from None


@contextmanager
def _importing_engine_from(folder: Path) -> Iterator[None]:
    """Each project has an `engine` of its own, which must neither meet another nor be cached."""

    def take_engine() -> dict[str, Any]:
        names = [name for name in sys.modules if name.partition(".")[0] == _ENGINE]
        return {name: sys.modules.pop(name) for name in names}

    others, path, no_bytecode = take_engine(), sys.path, sys.dont_write_bytecode
    sys.path, sys.dont_write_bytecode = [str(folder.resolve()), *path], True
    sys.path_importer_cache.pop(sys.path[0], None)
    linecache.checkcache()  # TVM parses the intrinsics from their source
    try:
        yield
    finally:
        take_engine()
        sys.modules.update(others)
        sys.path, sys.dont_write_bytecode = path, no_bytecode
