"""The map of a subtype prediction, which never gives an answer that the words withhold."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import to_corner_coordinates, whole_slide
from ...core.maps import SlideMap
from ...core.raster import rasterise
from ...models.subtype.calibration import UNDETERMINED
from ...slides.slide import Slide
from ..scope import Scope
from .verdicts import TileState, TileVerdicts, Verdict

_LONGEST_MAP = 2048
_SQUARES_ACROSS_A_TILE = 16


def paint(tiles: TileVerdicts, verdicts: Sequence[Verdict], scope: Scope) -> SlideMap:
    """Paint each tile with its likeliest class, as finely as its region's answer goes."""
    model, boxes, slide = tiles.model, tiles.boxes, scope.slide
    calibration, fine = model.settings.calibration, model.card.classes
    classes = (*fine, *calibration.group_names, UNDETERMINED)
    reassuring = calibration.reassuring_names(fine)
    reassuring_labels = [label for label, name in enumerate(classes, 1) if name in reassuring]
    # One more row serves the places that have no tile.
    labels = np.zeros(len(boxes) + 1, np.uint8)
    levels = np.zeros((len(boxes) + 1, len(fine)), np.uint8)
    for planned, verdict in zip(tiles.regions, verdicts, strict=True):
        own, probabilities = planned.boxes, tiles.probabilities[planned.boxes]
        if verdict.is_withheld:
            labels[own] = len(classes)
        elif verdict.is_mixture or verdict.answer.prediction in fine:
            labels[own] = 1 + probabilities.argmax(axis=1)
            levels[own] = np.rint(255 * probabilities)
        else:
            labels[own] = 1 + len(fine) + (probabilities @ calibration.membership()).argmax(axis=1)
        # A diagnosis of "benign" takes more evidence than one tile can give.
        if not model.settings.composition and verdict.answer.prediction not in reassuring:
            unproven = own[np.isin(labels[own], reassuring_labels)]
            labels[unproven], levels[unproven] = len(classes), 0

    tile_side = float(np.median(boxes[:, 2:] - boxes[:, :2])) if len(boxes) else 1
    longest = max(slide.width, slide.height)
    step = max(1, int(tile_side / _SQUARES_ACROSS_A_TILE), math.ceil(longest / _LONGEST_MAP))
    shown = _stand_ins(tiles)[_owners(boxes, step, slide)]
    if not scope.area.covers(whole_slide(slide)):  # a tile may reach into what is excluded
        shown[~rasterise(scope.area, step, (0, 0), shown.shape)] = -1
    return SlideMap(
        values=labels[shown],
        probabilities=levels.T.copy().take(shown, axis=1),
        step=step,
        classes=classes,
        slide_size=(slide.width, slide.height),
        mpp=slide.mpp,
        model=model.card.name,
    )


def _owners(boxes: NDArray[np.float64], step: int, slide: Slide) -> NDArray[np.int32]:
    """Give, for each square of the map, the index of the box that covers it, or -1."""
    owners = np.full(slide.shape_at(step), -1, np.int32)
    squares = np.rint(to_corner_coordinates(boxes) / step).astype(int).tolist()
    for index, (left, top, right, bottom) in enumerate(squares):
        owners[top:bottom, left:right] = index
    return owners


def _stand_ins(tiles: TileVerdicts) -> NDArray[np.intp]:
    """Give, for each box and then for no box, the judged box whose result it shows, or -1.

    A box that is still waiting borrows from the nearest in its region that is not.
    """
    shown = np.append(np.arange(len(tiles.boxes)), -1)
    for planned in tiles.regions:
        waiting = tiles.in_state(planned, TileState.WAITING)
        done = np.setdiff1d(planned.boxes, waiting)
        if len(waiting) and len(done):
            from scipy.spatial import KDTree  # slow to import, and seldom needed

            nearest = KDTree(tiles.boxes[done, :2]).query(tiles.boxes[waiting, :2])[1]
            shown[waiting] = done[nearest]
    return np.where(np.append(tiles.states, 0)[shown] == TileState.JUDGED, shown, -1)
