"""The outline network's shape, which PyTorch and ONNX Runtime both follow.

A dense layer reads each ray's samples. Residual blocks then mix every ray with one on each side,
at growing distances around the circle. The head gives two numbers for each ray: the logarithm of
its length, and its vote, in log odds, on whether the point is a nucleus at all.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.rays import RAYS

#: The µm per pixel of the images that it samples.
MPP = 0.5
STEPS = 24
#: Red, green and blue optical density, and a map of all the points.
CHANNELS = 4
WIDTH = 64
#: For each block, how many rays away its two neighbours are.
DILATIONS = (1, 3, 9, 1)
BLOCKS = tuple(f"block{number}" for number in range(len(DILATIONS)))
#: A sample's byte stands for ``(byte - INPUT_ZERO) * INPUT_STEP``.
INPUT_ZERO, INPUT_STEP = 64, 1 / 48
#: The length of a ray whose output is zero.
TYPICAL_RADIUS_UM = 3.0
#: No ray is longer, so no outline is more than twice this across.
LONGEST_RAY_UM = 15.0


def ray_neighbours(dilation: int) -> NDArray[np.int32]:
    """Give the (RAYS, 3) rays that a block reads for each ray."""
    return ((np.arange(RAYS)[:, None] + [-dilation, 0, dilation]) % RAYS).astype(np.int32)


def weight_shapes() -> dict[str, tuple[int, ...]]:
    """List every array in a model file. ``range`` holds a layer's largest values before and
    after its skip, from which the 8-bit network is derived."""
    layers = {"stem": (WIDTH, STEPS * CHANNELS), "head": (2, WIDTH)}
    layers |= dict.fromkeys(BLOCKS, (WIDTH, 3 * WIDTH))
    shapes: dict[str, tuple[int, ...]] = {f"{name}.range": (2,) for name in ("stem", *BLOCKS)}
    for name, shape in layers.items():
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = shape, shape[:1]
    return shapes
