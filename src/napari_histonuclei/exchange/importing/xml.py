"""Tell the kinds of XML apart, and read those of ASAP and Fiji's Cell Counter."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element

import shapely
from defusedxml.ElementTree import fromstring

from ...core.outlines import closed_spline, polygon, shape_in_box
from ...core.regions import is_exclusion
from ..tables import decode
from .found import LINES, Found, Kind, Origin, Outline, hex_colour, point_rows
from .imagescope import read_layers
from .xml_values import number, vertices

_DEEPEST = 32
#: ASAP gives this colour to every annotation, and shows its group's.
_ASAP_DEFAULT_COLOUR = "#f4fa58"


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
        "Annotations": read_layers,
        "ASAP_Annotations": _asap,
        "CellCounter_Marker_File": _cell_counter,
    }
    if root.tag not in readers:
        raise ValueError("it is not from ImageScope, HALO, ASAP or Cell Counter")
    return readers[root.tag](root)


def _asap(root: Element) -> Found:
    found = Found(Origin.PIXEL_CORNER)
    for group in root.iter("Group"):
        found.class_colours[group.get("Name", "")] = hex_colour(group.get("Color"))
    for annotation in root.iter("Annotation"):
        ordered = sorted(annotation.iter("Coordinate"), key=lambda v: int(v.get("Order", 0)))
        corners, kind = vertices(ordered), annotation.get("Type")
        if kind == "Measurement":
            found.left_out[LINES] += 1
            continue
        if not len(corners):
            continue
        if kind == "PointSet":
            shapes = [polygon(corner) for corner in corners]
        elif kind == "Dot":
            shapes = [shapely.centroid(polygon(corners))]
        elif kind == "Rectangle" and len(corners) == 2:
            shapes = [shape_in_box(corners, is_ellipse=False)]
        else:
            shapes = [closed_spline(corners) if kind == "Spline" else polygon(corners)]

        group_name = annotation.get("PartOfGroup", "None")
        class_name = "" if group_name == "None" else group_name
        colour = hex_colour(annotation.get("Color"))
        outline = Outline(
            [],
            class_name,
            annotation.get("Name", ""),
            Kind.REGION if is_exclusion(class_name) else Kind.UNSTATED,
            colour="" if colour == _ASAP_DEFAULT_COLOUR else colour,
        )
        found.outlines += [outline._replace(pieces=[shape]) for shape in shapes]
    return found


def _cell_counter(root: Element) -> Found:
    groups = [group for group in root.iter("Marker_Type") if group.find("Marker") is not None]
    x, y, names = [], [], []
    for group in groups:
        unnamed = f"Type {(group.findtext('Type') or '').strip()}"
        name = (group.findtext("Name") or "").strip() or unnamed
        for marker in group.iter("Marker"):
            x.append(number(marker.findtext("MarkerX")))
            y.append(number(marker.findtext("MarkerY")))
            # One unnamed counter is a plain count, not a class.
            names.append("" if len(groups) == 1 and name == unnamed else name)
    image = (root.findtext("Image_Properties/Image_Filename") or "").strip()
    return Found(Origin.PIXEL_CENTRE, point_rows(x, y, names), image=image)
