"""Which of napari's layers can be slides, the slide that each shows, and putting one in µm."""

from __future__ import annotations

import itertools
from contextlib import suppress

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ..core.errors import HistonucleiError
from ..slides.pixel_size import declared_pixel_size
from ..slides.slide import Slide, open_slide
from .layers.placement import layer_mpp
from .layers.stack import ROLE_KEY
from .reader import SLIDE_KEY, shows_slide

#: Two readers' pixels differ by less than this on average if they read the same file.
_SAME_PIXELS = 2


def is_slide_layer(layer: Layer) -> bool:
    return isinstance(layer, Image) and ROLE_KEY not in layer.metadata


def is_opened_by_us(layer: Layer) -> bool:
    slide = layer.metadata.get(SLIDE_KEY)
    return isinstance(slide, Slide) and shows_slide(layer, slide)


def slide_of(layer: Image) -> Slide:
    if is_opened_by_us(layer):
        return layer.metadata[SLIDE_KEY]
    slide = open_slide(list(layer.data) if layer.multiscale else layer.data)
    if not layer.rgb:
        slide.source.unsuitable = slide.source.unsuitable or "its layer is not shown as RGB"
    slide.name = layer.name
    if layer.rgb and layer.source.path:
        # The file that another reader opened has the same saved work as when we open it.
        with suppress(HistonucleiError, OSError):  # unless only that reader knows the format
            file = open_slide(layer.source.path)
            slide = file if _is_same_picture(file, slide) else slide
    size = declared_pixel_size(layer_mpp(layer), None, "µm", "the layer's scale")
    return slide.with_pixel_size(size) if size else slide


def _is_same_picture(a: Slide, b: Slide) -> bool:
    if (a.width, a.height) != (b.width, b.height):
        return False
    fifths = enumerate((2, 4, 1, 3), 1)
    windows = [(0, a.width * across // 5, a.height * down // 5, 32, 32) for across, down in fifths]
    first, second = (np.array([s.source.window(*w).rgb for w in windows], int) for s in (a, b))
    return bool(np.abs(first - second).mean() < _SAME_PIXELS)


def scale_to_microns(viewer: ViewerModel, image: Image, mpp: float | None) -> None:
    """Put a slide's layer in µm, unless another reader or the user has placed it."""
    old_scale, old_units = tuple(image.scale), image.units
    is_alone = not any(is_slide_layer(one) for one in viewer.layers if one is not image)
    is_unplaced = set(old_scale) == {1} and layer_mpp(image) is None and is_alone
    if mpp is None or old_scale == (mpp, mpp) or not (SLIDE_KEY in image.metadata or is_unplaced):
        return
    # What the user drew on it must stay on its tissue. That lies above it, up to the next image.
    above = list(viewer.layers)[viewer.layers.index(image) + 1 :]
    own = itertools.takewhile(lambda one: not is_slide_layer(one), above)
    drawn = [one for one in own if ROLE_KEY not in one.metadata and one.units == old_units]
    for layer in (image, *drawn):
        layer.scale = np.array(layer.scale) * mpp / old_scale[-1]
        layer.translate = np.array(layer.translate) * mpp / old_scale[-1]
        layer.units = "µm"
    viewer.reset_view()
