"""The XML of ImageScope, ASAP and Fiji's Cell Counter."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml.ElementTree import fromstring
from numpy.typing import NDArray

from ...core.outlines import ellipse, polygon
from ..tables import decode
from .found import Found, Origin, Outline, point_rows

_IMAGESCOPE_ELLIPSE, _IMAGESCOPE_LINES = "2", ("3", "4")
_DEEPEST = 32


def read_xml(path: Path) -> Found:
    root = fromstring(decode(path).lstrip())
    level = [root]
    for _ in range(_DEEPEST):
        for element in level:
            element.tag = element.tag.rpartition("}")[2]
        level = [child for element in level for child in element]
    if level:  # each layer is searched to its full depth, which would then take too long
        raise RecursionError
    readers = {
        "Annotations": _imagescope,
        "ASAP_Annotations": _asap,
        "CellCounter_Marker_File": _cell_counter,
    }
    if root.tag not in readers:
        raise ValueError("it is not from ImageScope, ASAP or Cell Counter")
    return readers[root.tag](root)


def _number(text: str | None) -> float:
    # ASAP and ImageScope write decimal commas in some countries.
    return float((text or "").replace(",", "."))


def _vertices(parent: Element, tag: str) -> NDArray[np.float64]:
    ordered = sorted(parent.iter(tag), key=lambda vertex: int(vertex.get("Order", 0)))
    return np.array([[_number(v.get("X")), _number(v.get("Y"))] for v in ordered]).reshape(-1, 2)


def _imagescope(root: Element) -> Found:
    found = Found(Origin.PIXEL_CORNER)
    for layer in root.iter("Annotation"):
        outlines, cut_out = [], []
        for region in layer.iter("Region"):
            corners = _vertices(region, "Vertex")
            if not len(corners) or region.get("Type") in _IMAGESCOPE_LINES:
                continue
            if region.get("Type") == _IMAGESCOPE_ELLIPSE and len(corners) == 2:
                shape = ellipse(corners.mean(axis=0), np.diag(np.ptp(corners, axis=0) / 2))
            else:
                shape = polygon(corners)
            if region.get("NegativeROA") == "1":
                cut_out.append(shape)
            else:
                outlines.append(Outline(shape, layer.get("Name", ""), title=region.get("Text", "")))
        holes = shapely.union_all(cut_out)
        found.outlines += [
            o._replace(geometry=o.geometry - holes) if cut_out else o for o in outlines
        ]
    return found


def _asap(root: Element) -> Found:
    found = Found(Origin.PIXEL_CORNER)
    for annotation in root.iter("Annotation"):
        corners = _vertices(annotation, "Coordinate")
        group = annotation.get("PartOfGroup", "None")
        name = "" if group == "None" else group
        if annotation.get("Type") == "PointSet":
            found.outlines += [Outline(polygon(corner), name) for corner in corners]
        elif len(corners) and annotation.get("Type") != "Measurement":
            shape = polygon(corners)
            is_dot = annotation.get("Type") == "Dot"
            found.outlines.append(
                Outline(shape.centroid if is_dot else shape, name, title=annotation.get("Name", ""))
            )
    return found


def _cell_counter(root: Element) -> Found:
    groups = [group for group in root.iter("Marker_Type") if group.find("Marker") is not None]
    x, y, names = [], [], []
    for group in groups:
        number = (group.findtext("Type") or "").strip()
        name = (group.findtext("Name") or "").strip() or f"Type {number}"
        for marker in group.iter("Marker"):
            x.append(_number(marker.findtext("MarkerX")))
            y.append(_number(marker.findtext("MarkerY")))
            # One unnamed counter is a plain count, not a class.
            names.append("" if len(groups) == 1 and name == f"Type {number}" else name)
    return Found(Origin.PIXEL_CENTRE, point_rows(x, y, names))
