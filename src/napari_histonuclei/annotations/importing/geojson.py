"""GeoJSON in QuPath's old and new dialects, or plain."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely

from ..outlines import polygon
from .found import Found, Origin, Outline, point_rows

_DETECTED = {"detection", "cell", "PathDetectionObject", "PathCellObject"}


def _features(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for item in node:
            yield from _features(item)
    elif node["type"] == "FeatureCollection":
        yield from _features(node["features"])
    else:
        yield node if node["type"] == "Feature" else {"geometry": node}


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


def read_geojson(path: Path) -> Found:
    found = Found(Origin.QUPATH)
    rows, lines = [], 0
    for feature in _features(json.loads(path.read_bytes())):
        properties = feature.get("properties") or {}
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        metadata = properties.get("metadata") or {}
        source, classified = metadata.get("source"), metadata.get("class_source") == "person"
        detected = kind in _DETECTED or "nucleusGeometry" in feature
        name, score = _class_name(properties), _score(properties)
        geometry = feature.get("nucleusGeometry") or feature.get("geometry")
        for part in _parts(geometry) if geometry else ():
            if part["type"] in ("Point", "MultiPoint"):
                many = (
                    part["coordinates"] if part["type"] == "MultiPoint" else [part["coordinates"]]
                )
                by_model = detected and source != "person"
                rows += [
                    (float(xy[0]), float(xy[1]), name, score, by_model, classified) for xy in many
                ]
            elif part["type"] in ("Polygon", "MultiPolygon"):
                title = str(properties.get("name") or "")
                found.outlines.append(Outline(_area(part), name, detected, score, title))
            elif part["type"] in ("LineString", "MultiLineString"):
                lines += 1
            else:
                raise ValueError(f"'{part['type']}' is not a kind of geometry")
    if rows:
        found.points = point_rows(*map(list, zip(*rows, strict=True)))
    if lines:
        found.notes.append(f"Lines are neither nuclei nor regions, so {lines:,} left out.")
    return found
