"""Five photographs that scikit-image ships, and the ImageNet classes that ResNet-18 gives them."""

from pathlib import Path

import skimage.data

CLASSES = {"chelsea": 285, "coffee": 967, "rocket": 540, "motorcycle_left": 665, "camera": 872}


def photograph(name):
    return Path(skimage.data.data_dir) / (name + (".jpg" if name == "rocket" else ".png"))
