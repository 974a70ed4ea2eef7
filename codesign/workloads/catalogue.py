"""What a workload's name can stand for: a built-in network, or a file in a known format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx

from codesign.errors import BadInput, nearest_name, unknown_name
from codesign.workloads.network import Network, Progress, Weights
from codesign.workloads.onnx_reader.file import TensorStore
from codesign.workloads.onnx_reader.model import read_model, read_onnx
from codesign.workloads.preprocessing import describe
from codesign.workloads.zoo.convolutional import mobilenet_v2, vgg, yolo
from codesign.workloads.zoo.resnet import resnet


@dataclass(frozen=True)
class BuiltIn:
    """An ImageNet classifier."""

    model: Callable[[Weights | None], onnx.ModelProto]
    repository: str | None = None  # on Hugging Face


BUILT_IN = {
    "resnet18": BuiltIn(partial(resnet, (2, 2, 2, 2), False), "timm/resnet18.a1_in1k"),
    "resnet50": BuiltIn(partial(resnet, (3, 4, 6, 3), True), "timm/resnet50.a1_in1k"),
    "mobilenetv2": BuiltIn(mobilenet_v2),
    "yolo": BuiltIn(yolo),
    "vgg16": BuiltIn(partial(vgg, (2, 2, 3, 3, 3))),
    "vgg19": BuiltIn(partial(vgg, (2, 2, 4, 4, 4))),
}
ALIASES = {"resnet": "resnet18"}
IMAGENET_PREPROCESSING = {
    "resize": 235,
    "interpolation": "bicubic",
    "mean": [0.485, 0.456, 0.406],
    "deviation": [0.229, 0.224, 0.225],
}

# By suffix. A reader takes the file, the symbolic sizes, and whether the weights are needed.
FORMATS: dict[str, Callable[[Path, Mapping[str, int], bool], Network]] = {".onnx": read_onnx}


def read_network(
    workload: str | Path, sizes: Mapping[str, int], need_weights: bool, progress: Progress
) -> Network:
    name = ALIASES.get(str(workload), str(workload))
    if name in BUILT_IN:
        return _built_in(name, sizes, need_weights, progress)
    path = Path(workload)
    if not path.is_file():
        raise _not_found(path)
    if path.suffix.lower() not in FORMATS:
        raise BadInput(f"{path} is not a {' or '.join(FORMATS)} file; export the model as one.")
    return FORMATS[path.suffix.lower()](path, sizes, need_weights)


def _built_in(
    name: str, sizes: Mapping[str, int], need_weights: bool, progress: Progress
) -> Network:
    weights = labels = None
    if need_weights:
        # Imported here, since exploring needs none of it and it is slow to load.
        from codesign.workloads.pretrained import imagenet_labels, pretrained_weights

        weights = pretrained_weights(name, BUILT_IN[name].repository, progress)
        labels = imagenet_labels(progress)
    store = TensorStore(name, None, need_weights)
    network = read_model(BUILT_IN[name].model(weights), name, sizes, store)
    preprocess = describe(
        IMAGENET_PREPROCESSING if BUILT_IN[name].repository else {}, network.inputs[0], name
    )
    return replace(network, preprocess=preprocess, labels=labels)


def _not_found(path: Path) -> BadInput:
    if path.name == str(path) and path.suffix.lower() not in FORMATS and not path.exists():
        return unknown_name("workload", path.name, [*ALIASES, *BUILT_IN])
    if path.is_dir():
        return BadInput(f"{path} is a folder; name the model file in it.")
    neighbours = [file.name for suffix in FORMATS for file in path.parent.glob(f"*{suffix}")]
    if neighbours:
        nearest = path.with_name(nearest_name(path.name, neighbours))
        return BadInput(f"There is no file {path}; did you mean {nearest}?")
    return BadInput(f"There is no file {path}.")
