"""GeoJSON: QuPath's old and new dialects, what other programs write for QuPath, or plain."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...core.outlines import polygon
from ...core.regions import is_exclusion
from ..qupath import REGION_METADATA
from .class_names import classes_or_names
from .found import (
    DETECTED,
    LINES,
    TILES,
    Found,
    Kind,
    Origin,
    Outline,
    hex_colour,
    is_persons,
    point_rows,
)

Node = dict[str, Any]

#: QuPath's types of object, as 0.2 put them in "id" and later versions in "objectType".
_KINDS = {
    **dict.fromkeys(("cell", "PathCellObject"), Kind.CELL),
    **dict.fromkeys(("detection", "PathDetectionObject"), Kind.DETECTION),
    **dict.fromkeys(("annotation", "PathAnnotationObject"), Kind.ANNOTATION),
    **dict.fromkeys(("tmaCore", "tma_core", "TMACoreObject"), Kind.REGION),
}
_DETECTED_TYPES = {name for name, kind in _KINDS.items() if kind in DETECTED}
_TILE_TYPES = ("tile", "PathTileObject")
_UNWANTED_TYPES = {*_TILE_TYPES, "root", "PathRootObject"}
_OBJECT_TYPES = {*_KINDS, *_UNWANTED_TYPES}
#: Where scripts keep a class and a score, if not where QuPath does.
_CLASS_KEYS = ("class", "Class", "class_name", "className", "cell_type")
_LABEL_KEYS = ("label", "type")
_SCORE_KEYS = ("score", "Detection probability", "prob", "probability", "confidence")
_OTHER_KEYS = frozenset(_CLASS_KEYS + _LABEL_KEYS + _SCORE_KEYS)
#: CellViT calls its results annotations. It is known by the first colours of its palette, or by
#: the classes that it was trained on.
_CELLVIT_COLOURS = {"#22dd4d", "#235cec", "#feff00", "#ff9f44"}
_CELLVIT_CLASSES = {"Neoplastic", "Inflammatory", "Connective", "Dead", "Epithelial"}


def _parts(geometry: Node) -> Iterator[Node]:
    if geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _parts(member)
    else:
        yield geometry


def _piece(rings: list[list[list[float]]]) -> BaseGeometry:
    shell, *holes = (polygon([vertex[:2] for vertex in ring]) for ring in rings)
    return shell - shapely.union_all(holes) if holes else shell


def _older_type(feature: Node, properties: Node) -> Any:
    """Read the type of an object that has no "objectType"."""
    if stated := properties.get("object_type"):
        return stated
    if properties.get("Type") == "Polygon":  # HoVer-NeXt's mark on a nucleus
        return "detection"
    return properties["type"] if properties.get("type") in _OBJECT_TYPES else feature.get("id")


def _score(measured: Any) -> float:
    if isinstance(measured, list):  # before QuPath 0.4
        measured = {entry["name"]: entry["value"] for entry in measured}
    for key in _SCORE_KEYS:
        if key in measured:
            try:
                return float(measured[key])
            except (TypeError, ValueError):  # such as a person's confidence, in words
                continue
    return math.nan


def _first_word(properties: Node, keys: tuple[str, ...]) -> str:
    words = (properties[key] for key in keys if isinstance(properties.get(key), str | int))
    return str(next((word for word in words if word not in _OBJECT_TYPES), ""))


def _script_class_and_name(properties: Node) -> tuple[str, str]:
    """Read what a script wrote. A label with a number in it may be an id, so it is only a name."""
    stated, label = _first_word(properties, _CLASS_KEYS), _first_word(properties, _LABEL_KEYS)
    return (stated, label) if any(map(str.isdigit, label)) else (stated or label, "")


def _colour(node: Node) -> str:
    return hex_colour(node.get("color", node.get("colorRGB")))


class FeatureReader:
    """Takes each feature as it is parsed, since millions of them would not fit in memory."""

    def __init__(self) -> None:
        self._outlines: list[Outline] = []
        self._class_colours: dict[str, str] = {}
        self._left_out: Counter[str] = Counter()
        #: x, y, name, and then what ``point_rows`` takes.
        self._points: list[tuple[float, float, str, str, float, bool, bool | None]] = []
        self._has_single_geometry = False

    def add_the_rest(self, node: Any) -> None:
        """Add bare geometries, which could not be told from a feature's own while parsing."""
        if isinstance(node, list):
            for item in node:
                if item is not None:
                    self.add_the_rest(item)
        elif node is None:
            return
        elif "features" in node:
            self.add_the_rest(node["features"])
        elif "geometry" in node:
            self.add(node)
        elif "type" in node:
            self.add({"geometry": node})
        else:
            raise ValueError("it is not GeoJSON, nor the JSON of HoVer-Net or CellViT")

    def add(self, feature: Node) -> None:
        properties = feature.get("properties") or {}
        object_type = properties.get("objectType") or _older_type(feature, properties)
        nucleus = feature.get("nucleusGeometry")
        geometry = nucleus or feature.get("geometry")
        if not geometry or object_type in _UNWANTED_TYPES:
            self._left_out[TILES] += object_type in _TILE_TYPES
            return

        classification = properties.get("classification")
        class_name = self._class_name(classification) if classification else ""
        name = str(properties.get("name") or "")
        score = _score(properties.get("measurements") or {})
        if not _OTHER_KEYS.isdisjoint(properties):
            script_class, script_name = _script_class_and_name(properties)
            class_name, name = class_name or script_class, name or script_name
            score = _score(properties) if math.isnan(score) else score
        metadata = properties.get("metadata") or {}
        source = metadata.get("source")
        detected = nucleus is not None or object_type in _DETECTED_TYPES
        by_model = source != "person" and (detected or source == "model" or not math.isnan(score))
        classified = is_persons(metadata.get("class_source"))

        if geometry["type"] == "Point":  # by far the commonest, so it has a short way
            x, y = geometry["coordinates"][:2]
            self._points.append((float(x), float(y), name, class_name, score, by_model, classified))
            self._has_single_geometry = True
            return
        places, pieces = self._geometry(geometry, lines_are_outlines=detected)
        facts = (name, class_name, score, by_model, classified)
        self._points += [(float(place[0]), float(place[1]), *facts) for place in places]
        if pieces:
            kind = Kind.CELL if nucleus else _KINDS.get(object_type, Kind.UNSTATED)
            is_ours = metadata.items() >= REGION_METADATA.items()
            if not detected and (is_ours or is_exclusion(class_name)):
                kind = Kind.REGION
            identity = _colour(properties), str(feature.get("id", ""))
            self._outlines.append(
                Outline(pieces, class_name, name, kind, *identity, score, by_model, classified)
            )

    def _class_name(self, classification: Any) -> str:
        """Read a class, and keep its colour the first time that it is met."""
        if not isinstance(classification, dict):
            is_list = isinstance(classification, list)
            return ": ".join(classification) if is_list else str(classification)
        name = str(classification.get("name") or ": ".join(classification.get("names", [])))
        if name not in self._class_colours:
            self._class_colours[name] = _colour(classification)
        return name

    def _geometry(
        self, geometry: Node, *, lines_are_outlines: bool
    ) -> tuple[list[list[float]], list[BaseGeometry]]:
        """Split a geometry into its points and its areas."""
        places: list[list[float]] = []
        pieces: list[BaseGeometry] = []
        for part in _parts(geometry):
            shape = part["type"]
            is_multiple = shape.startswith("Multi")
            members = part["coordinates"] if is_multiple else [part["coordinates"]]
            self._has_single_geometry |= not is_multiple
            if shape in ("Point", "MultiPoint"):
                places += members
            elif shape in ("Polygon", "MultiPolygon"):
                pieces += [_piece(rings) for rings in members if rings]
            elif shape not in ("LineString", "MultiLineString"):
                raise ValueError(f"'{shape}' is not a kind of geometry")
            elif lines_are_outlines:
                pieces += [_piece([line]) for line in members]
            else:
                self._left_out[LINES] += 1
        return places, pieces

    def _is_from_cellvit(self) -> bool:
        """Tell CellViT's form: a MultiPoint or MultiPolygon for each of its own classes."""
        colours = self._class_colours
        has_its_classes = bool(colours) and set(colours) <= _CELLVIT_CLASSES
        has_its_colours = not _CELLVIT_COLOURS.isdisjoint(colours.values())
        return not self._has_single_geometry and (has_its_classes or has_its_colours)

    def finish(self, *, is_bare_list: bool) -> Found:
        found = Found(Origin.QUPATH, outlines=self._outlines, left_out=self._left_out)
        found.class_colours = self._class_colours
        if self._points:
            x, y, names, classes, *facts = np.array(self._points, object).T
            found.points = point_rows(x, y, classes_or_names([*classes], [*names]), *facts)
        if is_bare_list and self._is_from_cellvit():
            found.points["by_model"] = True
            found.outlines = [outline._replace(by_model=True) for outline in found.outlines]
        return found
