"""Drawn images with their true nuclei, for training detectors."""

from dataclasses import replace

import numpy as np
import shapely

from napari_histonuclei.slides.synthetic import synthetic_tissue
from napari_histonuclei.training.datasets import NUCLEUS, LabelledImage


def labelled(seed, patient=None):
    """Draw an image whose nuclei are named after how dark they are."""
    rgb, xy = synthetic_tissue(320, 288, seed=seed, glass=False)
    x, y = np.rint(xy).astype(int).T
    return LabelledImage(
        dataset="drawn",
        id=f"i{seed}",
        patient=patient or f"p{seed}",
        split="",
        picture=rgb,
        mpp=0.5,
        xy=xy,
        classes=np.where(rgb[y, x, 0] < 75, "dark", "pale"),
        status=np.full(len(xy), NUCLEUS),
    )


def named(image, name):
    return replace(image, classes=np.full(len(image.xy), name))


def unnamed(image):
    return named(image, "")


def only(image, which):
    return replace(
        image, xy=image.xy[which], classes=image.classes[which], status=image.status[which]
    )


def as_edits(image, status=NUCLEUS):
    """Make its points scattered edits, with nothing checked."""
    return replace(image, status=np.full(len(image.xy), status), checked=shapely.Polygon())
