"""ImageScope's XML and HALO's .annotations: layers of regions, some of them negative."""

from __future__ import annotations

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...core.outlines import polygon, shape_in_box
from ...core.regions import EXCLUDE, is_exclusion
from .found import LINES, Found, Kind, Origin, Outline, hex_colour
from .strokes import Stroke, join_strokes
from .xml_values import vertices

#: Types of region. ImageScope numbers them, and HALO names them.
_FREEHAND, _RECTANGLE, _ELLIPSE = ("0", "Polygon"), ("1", "Rectangle"), ("2", "Ellipse")
_ARROW_OR_RULER = ("3", "4", "Ruler")
_COUNTER_OR_PIN = ("5", "Pin")
#: The type of layer in which an analysis repeats the regions that it was run on.
_RESULT_LAYER = "3"
_DEFAULT_LAYER_NAME = re.compile(r"layer \d+|annotations?( \d+)?|nuclei|cells", re.IGNORECASE)
#: A region with this much of its area in a larger negative one is an island in that hole.
_ISLAND_SHARE = 0.9
#: A stroke that encloses nothing is a slip of the hand if it is shorter than this many pixels.
_LONGEST_CLICK = 10


def read_layers(root: Element) -> Found:
    found = Found(Origin.PIXEL_CORNER)
    layers = list(root.iter("Annotation"))
    drawn_layers = [layer for layer in layers if layer.get("Type") != _RESULT_LAYER]
    for number, layer in enumerate(drawn_layers or layers, 1):
        layer_class = layer.get("Name", "").strip() or _attribute(layer)
        is_default = bool(_DEFAULT_LAYER_NAME.fullmatch(layer_class))
        colour = _line_colour(layer)
        found.class_colours.setdefault(layer_class, colour)
        positive: list[Outline] = []
        negative: list[Outline] = []
        for region, text, shape in _shapes(layer, found):
            # A region's own text says more than a layer's name that nobody chose.
            class_name = _attribute(region) or ("" if text and is_default else layer_class)
            outline = Outline(
                [shape],
                class_name,
                text,
                Kind.REGION if is_exclusion(class_name) else Kind.UNSTATED,
                colour="" if class_name else colour,
                layer=f"Layer {number}",
            )
            (negative if _is_negative(region) else positive).append(outline)
        found.outlines += _cut_holes(positive, negative) if negative else positive
    return found


def _is_negative(region: Element) -> bool:
    return region.get("NegativeROA", "").lower() in ("1", "true")


def _attribute(element: Element) -> str:
    """Read the description of a layer or region, which many data sets use for its class."""
    attributes = element.find("Attributes")
    if attributes is None or len(attributes) == 0:
        return ""
    name, value = (attributes[0].get(key, "").strip() for key in ("Name", "Value"))
    if value:  # a number is a measurement
        return value if any(map(str.isalpha, value)) else ""
    return "" if name == "Description" or name.isdigit() else name


def _line_colour(layer: Element) -> str:
    """Read a layer's colour, which Windows packs with red in the lowest byte."""
    packed = layer.get("LineColor", "")
    return hex_colour((int(packed) & 0xFFFFFF).to_bytes(3, "little")) if packed.isdigit() else ""


def _text(region: Element) -> str:
    comment = region.find("Comments")
    body = comment[0].get("Body", "") if comment is not None and len(comment) else ""
    return (region.get("Text") or body).strip()


def _shapes(layer: Element, found: Found) -> list[tuple[Element, str, BaseGeometry]]:
    """Give each drawn object's element, text and shape, in the order of the file."""
    regions = list(layer.iter("Region"))
    shapes: dict[int, tuple[str, BaseGeometry]] = {}
    freehand: dict[bool, list[tuple[int, Stroke]]] = defaultdict(list)
    for index, region in enumerate(regions):
        corners = vertices([*region.iter("Vertex")] or region.iter("V"))
        kind = region.get("Type", _FREEHAND[0])
        if not len(corners):
            continue
        if kind in _ARROW_OR_RULER:
            found.left_out[LINES] += 1
        elif kind in _FREEHAND:
            freehand[_is_negative(region)].append((index, corners))
        elif kind in _COUNTER_OR_PIN:
            shapes[index] = _text(region), shapely.Point(corners.mean(axis=0))
        elif len(corners) == 2 and kind in _ELLIPSE + _RECTANGLE:
            shapes[index] = _text(region), shape_in_box(corners, is_ellipse=kind in _ELLIPSE)
        else:
            shapes[index] = _text(region), polygon(corners)

    for strokes in freehand.values():
        for numbers, corners in join_strokes([stroke for _, stroke in strokes]):
            indices = [strokes[number][0] for number in numbers]
            shape = polygon(corners)
            if isinstance(shape, shapely.Point) and np.ptp(corners, axis=0).max() > _LONGEST_CLICK:
                found.left_out[LINES] += 1
            else:
                texts = (_text(regions[index]) for index in indices)
                shapes[indices[0]] = next(filter(None, texts), ""), shape
    return [(regions[index], *shapes[index]) for index in sorted(shapes)]


def _cut_holes(positive: list[Outline], negative: list[Outline]) -> list[Outline]:
    """Cut a layer's negative regions out of its others. One that cuts nothing is an exclusion."""
    holes = [outline.pieces[0] for outline in negative]
    tree, used, outlines = shapely.STRtree(holes), set(), []
    for outline in positive:
        [shape] = outline.pieces
        touching = tree.query(shape, "intersects").tolist()
        cutting = [index for index in touching if not _is_island(shape, holes[index])]
        used.update(cutting)
        if cutting:
            shape = shape - shapely.union_all([holes[index] for index in cutting])
        outlines.append(outline._replace(pieces=[shape]))

    for index, outline in enumerate(negative):
        if index not in used and holes[index].area:
            islands = shapely.union_all([o.pieces[0] for o in positive if o.pieces[0].area])
            excluded = [holes[index] - islands]
            outlines.append(Outline(excluded, EXCLUDE, outline.name, Kind.REGION))
    return outlines


def _is_island(shape: BaseGeometry, hole: BaseGeometry) -> bool:
    return shape.area < hole.area and (shape & hole).area >= _ISLAND_SHARE * shape.area
