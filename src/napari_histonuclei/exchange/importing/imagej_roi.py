"""ImageJ's .roi files, which Fiji's ROI Manager and StarDist save in a zip."""

from __future__ import annotations

import struct
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import to_corner_coordinates
from ...core.outlines import polygon, shape_in_box
from .found import LINES, Found, Origin, Outline

_MAGIC, _HEADER_BYTES = b"Iout", 64
_POLYGON, _RECTANGLE, _OVAL, _FREEHAND, _TRACED, _POINTS = 0, 1, 2, 7, 8, 10
_HAS_FLOAT_VERTICES = 128
#: Positions are 16-bit, and ImageJ reads those below this as large positive numbers.
_LOWEST_POSITION = -5000
#: The steps of a composite ROI's path, with the count of numbers that follow each.
_MOVE_TO, _STEP_NUMBERS = 0, {0: 2, 1: 2, 2: 4, 3: 6, 4: 0}


def read_rois(rois: Iterable[tuple[str, bytes]]) -> Found:
    """Read ROIs, each given as its name and its file's content."""
    found = Found(Origin.PIXEL_CORNER)
    for name, content in rois:
        if not content.startswith(_MAGIC) or len(content) < _HEADER_BYTES:
            raise ValueError(f"'{name}' is not an ImageJ ROI")
        kind, *edges, count = struct.unpack_from(">6xBx4hH", content)
        top, left, bottom, right = (e + 2**16 if e < _LOWEST_POSITION else e for e in edges)
        [path_size] = struct.unpack_from(">i", content, 36)
        if path_size > 0:
            found.outlines.append(_composite(name, content, path_size))
        elif kind in (_RECTANGLE, _OVAL):
            corners = np.array([(left, top), (right, bottom)], float)
            shape = shape_in_box(corners, is_ellipse=kind == _OVAL)
            found.outlines.append(Outline([shape], name=name))
        elif kind in (_POLYGON, _FREEHAND, _TRACED):
            shape = polygon(_vertices(content, count, left, top))
            found.outlines.append(Outline([shape], name=name))
        elif kind == _POINTS:
            # Unlike its outlines, ImageJ's points count from the pixel's centre.
            places = to_corner_coordinates(_vertices(content, count, left, top))
            found.outlines += [Outline([polygon(place)]) for place in places]
        else:
            found.left_out[LINES] += 1
    return found


def _vertices(content: bytes, count: int, left: int, top: int) -> NDArray[np.float64]:
    """Read every x and then every y: as whole offsets from the box, and perhaps again as floats."""
    [options] = struct.unpack_from(">H", content, 50)
    if count == 0:  # too many for 16 bits
        [count] = struct.unpack_from(">I", content, 18)
    if options & _HAS_FLOAT_VERTICES:
        exact = np.frombuffer(content, ">f4", 2 * count, _HEADER_BYTES + 4 * count)
        return exact.reshape(2, -1).T.astype(float)
    offsets = np.frombuffer(content, ">u2", 2 * count, _HEADER_BYTES)
    return offsets.reshape(2, -1).T + np.array([left, top], float)


def _composite(name: str, content: bytes, size: int) -> Outline:
    """Read a path of several rings, in which a ring inside another is a hole."""
    path = np.frombuffer(content, ">f4", size, _HEADER_BYTES).tolist()
    rings: list[list[list[float]]] = []
    at = 0
    while at < size:
        step = int(path[at])
        at += 1 + _STEP_NUMBERS[step]
        if step == _MOVE_TO:
            rings.append([])
        if _STEP_NUMBERS[step]:
            rings[-1].append(path[at - 2 : at])
    shape = polygon(rings[0])
    for ring in rings[1:]:
        shape ^= polygon(ring)
    return Outline([shape], name=name)
