"""The napari reader: a slide becomes one lazy RGB layer in µm."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from npe2 import PluginManager

from ..slides.formats.listing import SUFFIXES
from ..slides.formats.opening import is_slide_folder
from ..slides.pyramid import LazyLevel, PixelMap, lazy_pyramid
from ..slides.slide import Slide, open_slide

_IMAGE_WRITER = "napari-histonuclei.write_image"
SLIDE_KEY = "histonuclei_slide"
LayerData = tuple[Any, dict[str, Any], str]


def _prefer_our_writer() -> None:
    """Offer our writer first, since napari's would leave a broken file for a lazy layer.

    Writers are offered in the order of their discovery, and there is no public way to change
    that. Any layer that is not ours is still saved by napari's writer, to which we pass it.
    """
    with suppress(AttributeError):
        PluginManager.instance()._contrib._writers.sort(
            key=lambda one: one[-1].command != _IMAGE_WRITER
        )


def pyramid_data(slide: Slide, pixel_map: PixelMap | None = None) -> Any:
    _prefer_our_writer()
    levels = lazy_pyramid(slide, pixel_map)
    return levels if len(levels) > 1 else np.asarray(levels[0])


def slide_layer(slide: Slide) -> LayerData:
    options = {
        "name": slide.name,
        "rgb": True,
        "scale": (slide.mpp or 1,) * 2,
        "units": "µm" if slide.mpp else "pixel",
        "interpolation2d": "linear",
        "cache": False,
        "metadata": {SLIDE_KEY: slide},
    }
    return pyramid_data(slide), options, "image"


def shows_slide(layer: Layer, slide: Slide) -> bool:
    """False once the user has replaced the data of a layer that we opened."""
    if layer.multiscale:
        return isinstance(layer.data[0], LazyLevel)
    return np.array_equal(layer.data, pyramid_data(slide))


def show_scale_bar(viewer: ViewerModel) -> None:
    bar = viewer.canvas.overlays.scale_bar
    bar.visible = bar.box = True


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    files = [Path(one) for one in ([path] if isinstance(path, str) else path)]
    readable = all(file.suffix.lower() in SUFFIXES or is_slide_folder(file) for file in files)
    return read_slides if readable else None


def read_slides(path: str | list[str]) -> list[LayerData]:
    layers: list[LayerData] = []
    for one in [path] if isinstance(path, str) else path:
        slide = open_slide(one)
        if slide.source.unsuitable and slide.width * slide.height < 64_000_000:
            # Not ours to analyse, so show all of its channels and bits as napari would.
            from napari_builtins.io import napari_get_reader

            if reader := napari_get_reader(one):
                layers += reader(one)
                continue
        layers.append(slide_layer(slide))
        if viewer := napari.current_viewer():
            show_scale_bar(viewer)
    return layers
