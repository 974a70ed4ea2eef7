"""Outputs as users see them: in the model's own form, as JSON, as text and as a file."""

from __future__ import annotations

import io
import zipfile
from typing import TYPE_CHECKING, Any, Mapping

import numpy as np

from .tensors import from_tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

RANDOM_WEIGHTS = "The weights are random, so the outputs mean nothing; the timing holds."


def output_arrays(
    manifest: Mapping[str, Any], tensors: Mapping[str, NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    return {port["name"]: from_tensor(port, tensors[port["name"]]) for port in manifest["outputs"]}


def top_classes(
    manifest: Mapping[str, Any], outputs: Mapping[str, NDArray[Any]], count: int = 5
) -> list[dict[str, Any]] | None:
    """The best classes, each with the model's score and its softmax; None unless a classifier."""
    labels = manifest["labels"]
    if not labels:
        return None
    scores = outputs[manifest["outputs"][0]["name"]].astype(np.float64).reshape(-1)[: len(labels)]
    weights = np.exp(scores - scores.max())
    return [
        {
            "index": int(index),
            "label": labels[index],
            "score": float(scores[index]),
            "probability": float(weights[index] / weights.sum()),
        }
        for index in np.argsort(-scores, kind="stable")[:count]
    ]


def describe(manifest: Mapping[str, Any], outputs: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    """The `outputs` and `top` of a result."""
    summaries = [
        {
            "name": name,
            "shape": list(array.shape),
            "dtype": str(array.dtype),
            "min": array.min().item(),
            "max": array.max().item(),
        }
        for name, array in outputs.items()
    ]
    return {"outputs": summaries, "top": top_classes(manifest, outputs)}


def answer_lines(result: Mapping[str, Any]) -> list[str]:
    """What `describe` gave, as text."""
    if result["top"]:
        return ["{probability:6.1%}  {label} ({index})".format(**best) for best in result["top"]]
    form = "{name}: {dtype} {shape}, from {min:g} to {max:g}"
    return [form.format(**output) for output in result["outputs"]]


def npz_bytes(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """An .npz under any keys; `numpy.savez` would take a key such as "file" for its own."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return content.getvalue()
