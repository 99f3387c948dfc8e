"""GeoJSON in QuPath's old and new dialects, or plain."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely

from ...core.outlines import polygon
from .found import Found, Origin, Outline, point_rows

_DETECTED = {"detection", "cell", "PathDetectionObject", "PathCellObject"}


def _parts(geometry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _parts(member)
    else:
        yield geometry


def _class_name(properties: dict[str, Any]) -> str:
    named = properties.get("classification") or ""
    if isinstance(named, dict):
        return str(named.get("name") or ": ".join(named.get("names", [])))
    return str(named)


def _score(properties: dict[str, Any]) -> float:
    measured = properties.get("measurements") or {}
    if isinstance(measured, list):
        measured = {entry["name"]: entry["value"] for entry in measured}
    score = measured.get("score", measured.get("Detection probability"))
    return math.nan if score is None else float(score)


def _area(geometry: dict[str, Any]) -> shapely.geometry.base.BaseGeometry:
    polygons = (
        geometry["coordinates"] if geometry["type"] == "MultiPolygon" else [geometry["coordinates"]]
    )
    parts = []
    for rings in polygons:
        shell, *holes = (polygon([vertex[:2] for vertex in ring]) for ring in rings)
        parts.append(shell - shapely.union_all(holes) if holes else shell)
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


class _Collector:
    """Takes each feature as it is parsed, since millions of them would not fit in memory."""

    def __init__(self) -> None:
        self.points: list[tuple[float, float, str, float, bool, bool]] = []
        self.outlines: list[Outline] = []
        self.lines = 0

    def on_object(self, node: dict[str, Any]) -> object:
        if node.get("type") != "Feature":
            return node
        self._add(node)
        return self

    def add_the_rest(self, node: Any) -> None:
        """Bare geometries, which could not be told from a feature's own while parsing."""
        if isinstance(node, list):
            for item in node:
                if item is not self:
                    self.add_the_rest(item)
        elif node is not self:
            if node["type"] == "FeatureCollection":
                self.add_the_rest(node["features"])
            else:
                self._add({"geometry": node})

    def _add(self, feature: dict[str, Any]) -> None:
        properties = feature.get("properties") or {}
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        metadata = properties.get("metadata") or {}
        source, classified = metadata.get("source"), metadata.get("class_source") == "person"
        detected = kind in _DETECTED or "nucleusGeometry" in feature
        name, score = _class_name(properties), _score(properties)
        facts = (name, score, detected and source != "person", classified)
        geometry = feature.get("nucleusGeometry") or feature.get("geometry")
        for part in _parts(geometry) if geometry else ():
            if part["type"] in ("Point", "MultiPoint"):
                places = part["coordinates"]
                for xy in places if part["type"] == "MultiPoint" else [places]:
                    self.points.append((float(xy[0]), float(xy[1]), *facts))
            elif part["type"] in ("Polygon", "MultiPolygon"):
                title = str(properties.get("name") or "")
                self.outlines.append(Outline(_area(part), name, detected, score, title))
            elif part["type"] in ("LineString", "MultiLineString"):
                self.lines += 1
            else:
                raise ValueError(f"'{part['type']}' is not a kind of geometry")


def read_geojson(path: Path) -> Found:
    read = _Collector()
    read.add_the_rest(json.loads(path.read_bytes(), object_hook=read.on_object))
    found = Found(Origin.QUPATH, outlines=read.outlines)
    if read.points:
        found.points = point_rows(*([row[n] for row in read.points] for n in range(6)))
    if read.lines:
        found.notes.append(f"Lines are neither nuclei nor regions, so {read.lines:,} left out.")
    return found
