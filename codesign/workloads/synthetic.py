"""Seeded stand-ins for what a user hasn't supplied: pictures to calibrate on, and weights."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from codesign.ir.quantise import RealLayer
from codesign.workloads.network import Network

PICTURE_SIDE = 256
LEAVES = 1500
SMALLEST_RADIUS, LARGEST_RADIUS = 3, 160


def dead_leaves(seed: int) -> Image.Image:
    """Shapes that fall on one another.

    With sizes from a power law, such a picture has the edges, flat patches and spectrum of a
    photograph. Contrast, colour and sharpness vary with the seed.
    """
    random = np.random.default_rng(seed)
    picture = Image.new("RGB", (PICTURE_SIDE, PICTURE_SIDE), "grey")
    pen = ImageDraw.Draw(picture)
    power = random.uniform(1, 2)
    radii = random.uniform(LARGEST_RADIUS**-power, SMALLEST_RADIUS**-power, LEAVES) ** (-1 / power)
    brightness = random.normal(128, random.uniform(30, 90), (LEAVES, 1))
    tints = random.normal(0, random.uniform(5, 50), (LEAVES, 3))
    for radius, colour in zip(radii, np.clip(brightness + tints, 0, 255).astype(int), strict=True):
        centre = random.uniform(0, PICTURE_SIDE, 2)
        reach = radius * random.uniform(0.4, 1.6, 2)
        draw = pen.ellipse if random.random() < 0.7 else pen.rectangle
        draw([*(centre - reach), *(centre + reach)], fill=tuple(colour.tolist()))
    return picture.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.2)))


def with_random_weights(network: Network) -> Network:
    """The same layers with seeded weights, and without the scales and labels of the real ones."""
    random = np.random.default_rng(0)

    def randomised(layer: RealLayer) -> RealLayer:
        layer = replace(layer, sum_scale=None, activation_scale=None)
        if layer.weights is None:
            return layer
        channels = len(layer.gain)
        return replace(
            layer,
            weights=random.standard_normal(layer.weights.shape, np.float32),
            gain=np.full(channels, np.sqrt(2 * channels / layer.weights.size)),
            bias=random.normal(0, 0.1, channels),
        )

    inputs = {port.tensor for port in network.inputs}
    return replace(
        network,
        layers=tuple(map(randomised, network.layers)),
        scales={name: scale for name, scale in network.scales.items() if name in inputs},
        labels=None,
    )
