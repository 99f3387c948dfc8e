"""Write a map of patches as OME-TIFF, or as GeoJSON regions for QuPath."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
import tifffile
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from .. import __version__
from ..analyses.patches.result import PatchMap
from ..core.atomic import atomic_path
from ..core.classes import as_rgb, map_colours
from ..core.errors import HistonucleiError

#: Regions are cut into squares of this many cells, since QuPath labours over one huge shape.
_BLOCK = 1024


def export_patches(
    patches: PatchMap, path: str | Path, *, origin: tuple[int, int] = (0, 0)
) -> None:
    """Write the labels in the format that the file's ending names: .ome.tif or .geojson.

    ``origin`` is the slide's ``bounds_origin``, from which QuPath counts. Only GeoJSON uses it.
    """
    path = Path(path)
    if path.suffix.lower() in (".tif", ".tiff"):
        _write_image(patches, patches.labels, path, ["class"])
    elif path.suffix.lower() == ".geojson":
        with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.write('{"type":"FeatureCollection","features":[')
            for number, feature in enumerate(_features(patches, origin)):
                file.write((",\n" if number else "\n") + feature)
            file.write("\n]}\n")
    else:
        raise HistonucleiError(
            f"Cannot export to {path.name}: end the name in .ome.tif or .geojson."
        )


def export_probabilities(patches: PatchMap, path: Path) -> None:
    _write_image(patches, patches.probabilities, path, list(patches.classes))


def _write_image(
    patches: PatchMap, planes: NDArray[np.uint8], path: Path, names: list[str]
) -> None:
    size = patches.stride * patches.mpp
    x, y = ([start * patches.mpp] * len(names) for start in patches.origin)
    about = {
        "labels": dict(enumerate(("not analysed", *patches.classes))),
        "stride": patches.stride,
        "origin": patches.origin,
        "model": patches.card.name,
        "version": __version__,
    }
    metadata: dict[str, Any] = {
        "axes": "CYX"[-planes.ndim :],
        "Description": json.dumps(about),
        "PhysicalSizeX": size,
        "PhysicalSizeY": size,
        "Channel": {"Name": names},
        "Plane": {"PositionX": x, "PositionY": y}
        | {f"Position{axis}Unit": ["µm"] * len(names) for axis in "XY"},
    }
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


def outline(mask: NDArray[np.bool_]) -> BaseGeometry:
    """The exact area of a mask, in which the first cell spans 0 to 1."""
    # Contours run through pixels' centres. At twice the size, those round to cells' corners.
    doubled = mask.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    corners = (np.concatenate(contours)[:, 0] + 1) // 2
    ring = np.repeat(np.arange(len(contours)), [len(contour) for contour in contours])
    fresh = np.append(True, np.diff(np.column_stack([corners, ring]), axis=0).any(axis=1))
    rings = np.asarray(shapely.linearrings(corners[fresh], indices=ring[fresh]))
    parent = hierarchy[0, :, 3]
    shell = np.where(parent < 0, np.arange(len(parent)), parent)
    order = np.lexsort([parent >= 0, shell])
    polygons = shapely.polygons(
        rings[order], indices=np.unique(shell[order], return_inverse=True)[1]
    )
    # A ring that passes a corner twice is not valid until it is split there.
    valid = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    return shapely.MultiPolygon(list(shapely.get_parts(valid)))


def _features(patches: PatchMap, origin: tuple[int, int]) -> Iterator[str]:
    colours = map_colours(patches.classes)
    for top, left in product(*(range(0, side, _BLOCK) for side in patches.labels.shape)):
        block = patches.labels[top : top + _BLOCK, left : left + _BLOCK]
        # QuPath counts from the pixel's corner, as the map's origin does.
        corner = np.subtract(patches.origin, origin) + np.multiply([left, top], patches.stride)
        for label in np.unique(block[block > 0]).tolist():
            shape = outline(block == label)
            shape = shapely.set_coordinates(
                shape, (shapely.get_coordinates(shape) * patches.stride + corner).round(2)
            )
            named = {"name": patches.classes[label - 1], "color": as_rgb(colours[label - 1])}
            properties = json.dumps({"objectType": "annotation", "classification": named})
            geometry = shapely.to_geojson(shape)
            yield f'{{"type":"Feature","geometry":{geometry},"properties":{properties}}}'
