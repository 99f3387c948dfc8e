"""OME-Zarr folders, with one image or with several as bioformats2raw writes them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from ...core.errors import HistonucleiError
from .. import colour
from ..pixel_size import adopt_pixel_size, declared_pixel_size
from .array import ArraySource
from .channels import Channel, channel_problem, colour_order
from .focus import sample_planes, sharpest
from .scenes import StoredImage, find_scans, require_scene, scene_names


def is_zarr(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def _attributes(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


class _Image:
    """One multiscale image, as its metadata describes it."""

    def __init__(self, group: Any, name: str) -> None:
        image = _attributes(group)["multiscales"][0]
        self.name = name or str(image.get("name") or "").strip("/")
        axes = [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")]
        self.axes = "".join(
            "c" if axis.get("type") == "channel" else axis["name"][0].lower() for axis in axes
        )
        self.pyramid = [group[dataset["path"]] for dataset in image["datasets"]]
        self.lengths = dict(zip(self.axes, self.pyramid[0].shape, strict=True))
        scale = np.ones(len(axes))
        for owner in (image["datasets"][0], image):
            for transform in owner.get("coordinateTransformations", []):
                scale *= transform.get("scale", 1)
        x, y = self.axes.index("x"), self.axes.index("y")
        unit = axes[x].get("unit")
        self.pixel_size = declared_pixel_size(scale[x], scale[y], unit, "OME metadata")
        shown = _attributes(group).get("omero", {}).get("channels", [])
        self.channels = [_channel(one) for one in shown]

    def facts(self) -> StoredImage:
        mpp = self.pixel_size.mpp if self.pixel_size else None
        return StoredImage(self.name, self.lengths["x"], self.lengths["y"], mpp)

    def open(self, plane: int | None = None) -> ArraySource:
        return ArraySource(self.pyramid, self.axes, "OME-Zarr", colour_order(self.channels), plane)


def _channel(entry: dict[str, Any]) -> Channel:
    digits = re.fullmatch("#?([0-9a-fA-F]{6})", str(entry.get("color")))
    return Channel(str(entry.get("label") or ""), tuple(bytes.fromhex(digits[1])) if digits else ())


def _images(path: Path) -> list[_Image]:
    import zarr

    root: Any = zarr.open(path, mode="r")
    if _attributes(root).get("multiscales"):
        return [_Image(root, "")]
    keys = [child.name for child in path.iterdir() if child.name.isdigit() and is_zarr(child)]
    names = []
    if (metadata := path / "OME" / "METADATA.ome.xml").exists():
        names = [one.get("Name", "") for one in ElementTree.parse(metadata).findall("{*}Image")]
    return [
        _Image(root[key], names[int(key)] if int(key) < len(names) else "")
        for key in sorted(keys, key=int)
        if _attributes(root[key]).get("multiscales")
    ]


def open_ome_zarr(path: Path, scene: int | None) -> ArraySource:
    """Open a scene, or the first if none is given."""
    images = _images(path)
    if not images:
        raise HistonucleiError(f"{path.name} is a Zarr folder, but holds no OME-Zarr image.")
    scans = [images[i] for i in find_scans(path, [image.facts() for image in images])]
    require_scene(path.name, scene, len(scans))
    image = scans[(scene or 1) - 1]
    count, planes = image.lengths.get("c", 1), image.lengths.get("z", 1)
    problem = colour.FLUORESCENCE if count > 3 else channel_problem(count, image.channels)
    choose_plane = planes > 1 and not problem
    source = image.open(sharpest(sample_planes(planes, image.open)) if choose_plane else None)
    source.unsuitable = problem
    source.scene, source.scene_names = scene or 1, scene_names([one.name for one in scans])
    all_alike = all(one.pixel_size == image.pixel_size for one in scans)
    adopt_pixel_size(source, image.pixel_size, may_be_placeholder=all_alike)
    return source
