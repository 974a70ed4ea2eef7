"""Input files: a picture, an .npy, or an .npz keyed by input name."""

from __future__ import annotations

import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping

import numpy as np

from .errors import BadInput
from .project import model_arrays
from .tensors import checked

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

ARRAY_SUFFIXES = (".npy", ".npz")
PICTURE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")
# All that numpy.load raises for a bad header, a size beyond memory, or a broken or locked archive.
_DAMAGE = (
    *(ValueError, EOFError, SyntaxError, tokenize.TokenError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, RuntimeError),
)


def input_files(folder: Path) -> list[Path]:
    """The pictures and arrays in a folder, in name order."""
    if not folder.is_dir():
        raise BadInput(f"There is no folder {folder}; make it, and put the inputs there.")
    files = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in ARRAY_SUFFIXES + PICTURE_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    )
    if not files:
        raise BadInput(f"{folder} holds no picture, .npy or .npz file.")
    return files


def input_arrays(
    manifest: Mapping[str, Any], source: str | Path | ArrayLike | Mapping[str, ArrayLike]
) -> dict[str, NDArray[Any]]:
    """Each of the model's inputs, checked, from a file, an array, or arrays by input name."""
    if not isinstance(source, (str, Path)):
        return _arrays(manifest, source)
    given = _read(manifest, Path(source))
    try:
        return _arrays(manifest, given)
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None


def read_arrays(path: Path) -> Any:
    """The array of an .npy, or the arrays of an .npz by key."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror or error}.") from None
    except _DAMAGE:
        raise BadInput(f"{path} is damaged, or is not a NumPy file of numbers.") from None


def _arrays(manifest: Mapping[str, Any], given: Any) -> dict[str, NDArray[Any]]:
    inputs = model_arrays(manifest, "inputs")
    names = [each["name"] for each in inputs]
    if not isinstance(given, Mapping):
        if len(names) > 1:
            raise BadInput(f"The model has the inputs {names}; give an .npz with those keys.")
        given = {names[0]: given}
    if set(given) != set(names):
        raise BadInput(f"The model's inputs are {names}, but the keys given are {list(given)}.")
    return {each["name"]: checked(each, given[each["name"]]) for each in inputs}


def _read(manifest: Mapping[str, Any], path: Path) -> Any:
    if not path.is_file():
        raise BadInput(f"There is no file {path}; the input is a picture, an .npy or an .npz.")
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return read_arrays(path)
    if manifest["preprocess"] is None:
        raise BadInput(
            f"This project has no preprocessing for pictures, so it cannot read {path}; give an "
            ".npy or .npz, or generate it with --preprocess."
        )
    from .preprocess import load_picture  # only pictures need Pillow

    try:
        return load_picture(path, manifest["preprocess"])
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot read {path} as a picture: {error}") from None
