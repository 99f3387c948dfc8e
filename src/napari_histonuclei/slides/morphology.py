"""Operations on boolean masks of a slide's overview."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
_MOST_SAMPLES = 5000


class Piece(NamedTuple):
    """One connected part of a mask."""

    #: The rows and columns around it, with a margin of one pixel where the image has one.
    window: tuple[slice, slice]
    mask: Mask  # of that window

    def sample(self, image: NDArray[Any]) -> NDArray[Any]:
        """Take some of the piece's pixels from an image of the whole overview."""
        return sample(image[self.window][self.mask])


def sample(values: NDArray[Any]) -> NDArray[Any]:
    """Take evenly spaced values, enough for a median or a covariance."""
    return values[:: 1 + len(values) // _MOST_SAMPLES]


def pixels_in(image: NDArray[Any], mask: Mask) -> NDArray[Any]:
    """List the (N, C) pixels of an (H, W, C) image under a mask, far quicker than indexing does."""
    return image.reshape(mask.size, -1).compress(mask.ravel(), axis=0)


def fill(rgb: NDArray[np.uint8], mask: Mask, colour: tuple[int, int, int]) -> None:
    """Colour the pixels under a mask. A channel at a time is far quicker than all three at once."""
    for channel, value in enumerate(colour):
        rgb[..., channel][mask] = value


def _apply(operation: int, mask: Mask, radius: float) -> Mask:
    side = 2 * max(1, round(radius)) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), operation, disc)).view(np.bool_)


def dilate(mask: Mask, radius: float) -> Mask:
    return _apply(cv2.MORPH_DILATE, mask, radius)


def erode(mask: Mask, radius: float) -> Mask:
    return _apply(cv2.MORPH_ERODE, mask, radius)


def opening(mask: Mask, radius: float) -> Mask:
    return _apply(cv2.MORPH_OPEN, mask, radius)


def closing(mask: Mask, radius: float) -> Mask:
    return _apply(cv2.MORPH_CLOSE, mask, radius)


def label(mask: Mask, connectivity: int = 8) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Number a mask's connected parts from 1. Returns the labels and OpenCV's statistics."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(
        mask.view(np.uint8), connectivity=connectivity
    )
    return np.asarray(labels, np.int32), np.asarray(statistics, np.int32)


def on_edge(image: NDArray[Any]) -> NDArray[Any]:
    """List the values of an image's outermost pixels."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def joined_to(mask: Mask, seeds: Mask) -> Mask:
    """Keep the connected parts of a mask that hold a seed."""
    count, numbered = cv2.connectedComponents(mask.view(np.uint8))
    labels = np.asarray(numbered, np.int32)
    kept = np.zeros(count, np.bool_)
    kept[labels[seeds & mask]] = True
    return kept.take(labels)


def image_edge(shape: tuple[int, ...]) -> Mask:
    """Make a mask of an image's outermost pixels."""
    edge = np.ones(shape, np.bool_)
    edge[1:-1, 1:-1] = False
    return edge


def largest_pieces(mask: Mask, *, least_area: float, most: int) -> Iterator[Piece]:
    """Yield up to ``most`` connected parts of at least ``least_area`` pixels, largest first."""
    if not mask.any():
        return
    # Statistics are slow to gather, so the empty margin is left out.
    x, y, columns, rows = cv2.boundingRect(mask.view(np.uint8))
    labels = np.zeros(mask.shape, np.int32)
    box = np.s_[y : y + rows, x : x + columns]
    labels[box], statistics = label(mask[box])
    statistics[:, :2] += (x, y)
    for index in 1 + np.argsort(-statistics[1:, cv2.CC_STAT_AREA], kind="stable")[:most]:
        left, top, width, height, area = statistics[index]
        if area < least_area:
            return
        window = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
        yield Piece(window, labels[window] == index)
