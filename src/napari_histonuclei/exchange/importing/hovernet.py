"""The JSON of HoVer-Net, and that of CellViT and TIAToolbox, which follow it."""

from __future__ import annotations

from typing import Any

from .found import Found, Origin, point_rows

_UNTYPED = "0"


class NucleusReader:
    """Takes each nucleus as it is parsed, so that its contour need not be kept."""

    def __init__(self) -> None:
        self.rows: list[tuple[float, float, Any]] = []

    def add(self, nucleus: dict[str, Any]) -> None:
        x, y = nucleus["centroid"]
        self.rows.append((float(x), float(y), nucleus.get("type")))

    def finish(self, document: Any) -> Found:
        """Make the points. ``document`` is the rest of the file."""
        about = document if isinstance(document, dict) else {}
        x, y, types = ([row[n] for row in self.rows] for n in range(3))
        stated = _type_names(about.get("type_map") or {})
        names = {kind: _class_name(kind, stated) for kind in set(types)}
        # type_prob is how sure the class is, and says nothing of whether this is a nucleus.
        points = point_rows(x, y, [names[kind] for kind in types], by_model=True)
        magnification = float(about["mag"]) if about.get("mag") else None
        return Found(Origin.PIXEL_CENTRE, points, magnification=magnification)


def _type_names(type_map: dict[str, Any]) -> dict[str, str]:
    """Name each number. CellViT maps names to numbers, and its successors the reverse."""
    pairs = ((key, str(value)) for key, value in type_map.items())
    return dict((key, value) if key.isdigit() else (value, key) for key, value in pairs)


def _class_name(kind: Any, stated: dict[str, str]) -> str:
    name = str(kind).removesuffix(".0")
    if name in stated:
        return stated[name]
    if kind is None or name == _UNTYPED:
        return ""
    # What a number means depends on the weights that were run, which the file does not name.
    return f"Type {name}" if name.isdigit() else name
