"""A drawn, tissue-like H&E slide whose nuclei are known."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from ..core.atomic import atomic_path

GLASS = (243, 242, 244)
_HEMATOXYLIN = np.array([0.62, 0.72, 0.31], np.float32)
_EOSIN = np.array([0.14, 0.92, 0.36], np.float32)
_SPACING_UM = 15.0


def synthetic_tissue(
    width: int, height: int, *, mpp: float = 0.5, seed: int = 0, glass: bool = True
) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Draw (height, width, 3) RGB and return it with the (N, 2) x, y of its nuclei.

    Nests of large round nuclei lie in a fibrous stroma with spindle cells and lymphocytes.
    """
    rng = np.random.default_rng(seed)

    def texture(across_um: float, along_um: float | None = None) -> NDArray[np.float32]:
        shape = (int(height * mpp / across_um) + 3, int(width * mpp / (along_um or across_um)) + 3)
        noise = rng.standard_normal(shape, np.float32)
        return np.asarray(cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC))

    section = np.ones((height, width), np.float32)
    if glass:
        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        rim = 0.85 - np.hypot(x, y) + 0.04 * texture(min(width, height) * mpp / 6)
        section = np.clip(rim * min(width, height) / 8, 0, 1).astype(np.float32)
    nests = np.clip(6 * (texture(130) - 0.2), 0, 1)
    eosin = 0.26 + (1 - nests) * (0.06 + 0.07 * texture(2, 14)) + 0.025 * texture(1.5)
    hematoxylin = 0.04 + 0.09 * nests + 0.008 * texture(3)

    # A jittered grid keeps nuclei apart, so that each one is unambiguous.
    step = _SPACING_UM / mpp
    grid = np.mgrid[step / 2 : width - step / 2 : step, step / 2 : height - step / 2 : step]
    centres = grid.reshape(2, -1).T + rng.uniform(-0.2, 0.2, (grid[0].size, 2)) * step
    at = tuple(centres.astype(int).T[::-1])
    inside = cv2.erode(section, np.ones((int(step), int(step)), np.uint8))[at] == 1
    in_nest = nests[at] > 0.5
    chosen = inside & (rng.random(len(centres)) < np.where(in_nest, 0.95, 0.35))
    chromatin = np.zeros((height, width), np.uint8)
    for centre, nested in zip(centres[chosen], in_nest[chosen], strict=True):
        if nested:
            radii, darkness, angle = rng.uniform([3.5, 2.9], [4.5, 3.6]), 130, rng.uniform(0, 180)
        elif rng.random() < 0.5:
            radii, darkness, angle = rng.uniform([4, 1.6], [5, 2.1]), 165, rng.normal(0, 15)
        else:
            radii, darkness, angle = rng.uniform(2.3, 2.9, 2), 215, 0.0
        box = (tuple(centre), tuple(2 * radii / mpp), angle)
        cv2.ellipse(chromatin, box, darkness + rng.uniform(-15, 15), -1, cv2.LINE_AA)
    nuclei = cv2.GaussianBlur(chromatin.astype(np.float32) / 255, (0, 0), 0.4 / mpp)
    hematoxylin += 1.1 * nuclei * (1 + 0.14 * texture(1))
    eosin *= 1 - np.minimum(1.6 * nuclei, 0.9)

    density = hematoxylin[..., None] * _HEMATOXYLIN + np.maximum(eosin, 0)[..., None] * _EOSIN
    light = np.array(GLASS, np.float32) * np.exp(
        np.float32(-np.log(10)) * density * section[..., None]
    )
    light += rng.standard_normal((height, width, 1), np.float32)
    return light.clip(0, 255).astype(np.uint8), centres[chosen]


def write_pyramid(path: Path, rgb: NDArray[np.uint8], *, mpp: float) -> None:
    """Save RGB as a tiled JPEG OME-TIFF with levels at 1, 4 and 16."""
    size = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
    with atomic_path(path) as scratch, tifffile.TiffWriter(scratch, ome=True) as tiff:
        for level in range(3):
            tiff.write(
                cv2.resize(rgb, None, fx=4**-level, fy=4**-level, interpolation=cv2.INTER_AREA),
                tile=(256, 256),
                compression="jpeg",
                subifds=None if level else 2,
                subfiletype=1 if level else 0,
                metadata=None if level else size,
            )
