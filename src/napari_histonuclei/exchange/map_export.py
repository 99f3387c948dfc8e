"""Write a map of classes as OME-TIFF, or as GeoJSON regions for QuPath."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import tifffile
from numpy.typing import NDArray

from ..core.atomic import atomic_path
from ..core.classes import ClassColours
from ..core.errors import HistonucleiError
from ..core.geometry import to_corner_coordinates
from ..core.maps import SlideMap
from ..core.raster import trace
from ..core.version import __version__
from .qupath import REGION_METADATA, classification, write_features

#: Regions are cut into squares of this many of the map's, since QuPath labours over one huge shape.
_BLOCK = 1024


def export_patches(
    patches: SlideMap,
    path: str | Path,
    *,
    origin: tuple[int, int] = (0, 0),
    class_colours: Mapping[str, str] | None = None,
) -> None:
    """Write a map of classes as an image of labels, or as regions for QuPath.

    Parameters
    ----------
    patches : SlideMap
        From ``classify_patches``.
    path : str or Path
        Its ending names the format: ``.ome.tif`` or ``.geojson``.
    origin : (int, int)
        The slide's ``bounds_origin``, from which QuPath counts. Only GeoJSON uses it.
    class_colours : mapping, optional
        From the name of a class to ``#rrggbb``.

    Examples
    --------
    >>> export_patches(classify_patches("case.svs"), "case.patches.ome.tif")
    """
    path = Path(path)
    if path.suffix.lower() in (".tif", ".tiff"):
        _write_image(patches, patches.labels, path, ["class"])
    elif path.suffix.lower() == ".geojson":
        write_features(_features(patches, origin, class_colours), path)
    else:
        raise HistonucleiError(
            f"Cannot export to {path.name}: end the name in .ome.tif or .geojson."
        )


def export_probabilities(patches: SlideMap, path: Path) -> None:
    """Write an OME-TIFF with a channel for each class, out of 255."""
    assert patches.probabilities is not None
    _write_image(patches, patches.probabilities, path, list(patches.classes))


def _write_image(
    patches: SlideMap, planes: NDArray[np.uint8], path: Path, names: list[str]
) -> None:
    about = {
        "labels": dict(enumerate(("not analysed", *patches.classes))),
        "stride": patches.step,
        "origin": patches.origin,
        "model": patches.model,
        "version": __version__,
    }
    metadata: dict[str, Any] = {
        "axes": "CYX"[-planes.ndim :],
        "Description": json.dumps(about),
        "Channel": {"Name": names},
    }
    if patches.mpp:
        metadata["Plane"] = {}
        for axis, start in zip("XY", patches.origin, strict=True):
            metadata[f"PhysicalSize{axis}"] = patches.step * patches.mpp
            metadata["Plane"][f"Position{axis}"] = [start * patches.mpp] * len(names)
            metadata["Plane"][f"Position{axis}Unit"] = ["µm"] * len(names)
    with atomic_path(path) as scratch:
        tifffile.imwrite(
            scratch,
            planes,
            ome=True,
            photometric="minisblack",
            tile=(256, 256),
            compression="zlib",
            compressionargs={"level": 1},
            metadata=metadata,
        )


def _features(
    class_map: SlideMap, origin: tuple[int, int], class_colours: Mapping[str, str] | None
) -> Iterator[list[str]]:
    usual = dict(zip(class_map.classes, ClassColours().of(class_map.classes), strict=True))
    colours = usual | dict(class_colours or {})
    for top, left in product(*(range(0, side, _BLOCK) for side in class_map.labels.shape)):
        block = class_map.labels[top : top + _BLOCK, left : left + _BLOCK]
        first = (class_map.first[0] + left, class_map.first[1] + top)
        for label in np.unique(block[block > 0]).tolist():
            shape = trace(block == label, class_map.step, first)
            shape = shapely.transform(
                shape, lambda xy: (to_corner_coordinates(xy) - origin).round(2)
            )
            name = class_map.classes[label - 1]
            named = classification(name, colours[name])
            properties = json.dumps(
                {"objectType": "annotation", "classification": named, "metadata": REGION_METADATA}
            )
            geometry = shapely.to_geojson(shape)
            yield [f'{{"type":"Feature","geometry":{geometry},"properties":{properties}}}']
