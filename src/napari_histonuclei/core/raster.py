"""Shapes on a grid of squares. A square belongs to a shape if its centre does."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from .geometry import EDGE_NUDGE, from_corner_coordinates, from_grid, grid_index, to_grid

#: A mask is counted in words of this many bits.
_WORD = 64


class _Crossings(NamedTuple):
    """Where a shape's edges cross the rows of a grid."""

    rows: NDArray[np.intp]
    #: The first square to the right of each crossing.
    columns: NDArray[np.intp]
    #: 1 where a row enters the shape, and -1 where it leaves.
    signs: NDArray[np.intp]


def _crossings(
    shape: BaseGeometry, step: float, first: tuple[int, int], size: tuple[int, int]
) -> _Crossings:
    """Cross the ``size`` (rows, columns) squares that start at column and row ``first``."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape)))
    vertices, ring = shapely.get_coordinates(rings, return_index=True)
    vertices = to_grid(vertices - EDGE_NUDGE, step) - first
    is_edge = ring[1:] == ring[:-1]
    start, end = vertices[:-1][is_edge], vertices[1:][is_edge]
    start_row = np.ceil(start[:, 1]).clip(0, size[0]).astype(np.intp)
    end_row = np.ceil(end[:, 1]).clip(0, size[0]).astype(np.intp)

    counts = np.abs(end_row - start_row)
    edge = np.repeat(np.arange(len(counts)), counts)
    along_edge = np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    rows = np.minimum(start_row, end_row)[edge] + along_edge
    (x, y), (run, rise) = start[edge].T, (end - start)[edge].T
    columns = np.ceil(x + (rows - y) * run / rise).clip(0, size[1]).astype(np.intp)
    return _Crossings(rows, columns, np.where(rise < 0, 1, -1))


def rasterise(
    shape: BaseGeometry, step: float, first: tuple[int, int], size: tuple[int, int]
) -> NDArray[np.bool_]:
    """Mark the squares of a window that lie in ``shape``.

    The window starts at column and row ``first``, and has ``size`` rows and columns.
    """
    rows, columns, signs = _crossings(shape, step, first, size)
    changes = np.zeros((size[0], size[1] + 1), np.int8)
    np.add.at(changes, (rows, columns), signs)
    return np.asarray(np.cumsum(changes[:, :-1], axis=1, dtype=np.int8) > 0)


def trace(mask: NDArray[np.bool_], step: float, first: tuple[int, int] = (0, 0)) -> BaseGeometry:
    """Outline exactly the squares of a mask that starts at column and row ``first``."""
    if not mask.any():
        return shapely.MultiPolygon()
    # Contours run through pixels' centres. At twice the size, those round to squares' corners.
    doubled = np.ascontiguousarray(mask).view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    corners = (np.concatenate(contours)[:, 0] + 1) // 2
    ring = np.repeat(np.arange(len(contours)), [len(contour) for contour in contours])
    is_new = np.append(True, np.diff(np.column_stack([corners, ring]), axis=0).any(axis=1))
    rings = np.asarray(shapely.linearrings(corners[is_new], indices=ring[is_new]))

    parent = hierarchy[0, :, 3]
    shell = np.where(parent < 0, np.arange(len(parent)), parent)
    shells_then_holes = np.lexsort([parent >= 0, shell])
    piece = np.unique(shell[shells_then_holes], return_inverse=True)[1]
    polygons = shapely.polygons(rings[shells_then_holes], indices=piece)
    # A ring that passes a corner twice is not valid until it is split there.
    valid = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    in_squares = shapely.MultiPolygon(list(shapely.get_parts(valid)))
    return shapely.transform(in_squares, lambda xy: from_corner_coordinates((xy + first) * step))


class BitMask:
    """A mask over a whole slide, at one bit a square.

    Its area within a shape takes time in proportion to the shape's outline, not its area.
    """

    def __init__(self, packed: NDArray[np.uint8], step: float) -> None:
        """``packed`` has eight squares to a byte, the first in the lowest bit."""
        self.packed = packed
        self.step = step

    @staticmethod
    def blank(size: tuple[int, int], step: float) -> BitMask:
        """Make an empty mask of at least ``size`` rows and columns."""
        # A spare word lets a count run up to the very last column.
        words = size[1] // _WORD + 2
        return BitMask(np.zeros((size[0], words * _WORD // 8), np.uint8), step)

    def resampled(self, mask: NDArray[np.bool_], scale: float) -> BitMask:
        """Bring a mask whose squares have the side ``scale`` onto this grid."""
        x = from_grid(np.arange(self.packed.shape[1] * 8), self.step)
        y = from_grid(np.arange(len(self.packed)), self.step)
        widened = mask.take(grid_index(x, scale), axis=1, mode="clip")
        packed = np.packbits(widened, axis=1, bitorder="little")
        return BitMask(packed.take(grid_index(y, scale), axis=0, mode="clip"), self.step)

    def without(self, other: BitMask) -> BitMask:
        """Clear the squares that are set in another mask of this size."""
        return BitMask(self.packed & ~other.packed, self.step)

    def within(self, shape: BaseGeometry) -> BitMask:
        """Clear the squares that lie outside ``shape``."""
        rows, words, lower_bits, _ = self._cross(shape)
        # Each crossing flips the rest of its row: the rest of its own word, and all later words.
        flips = np.zeros_like(self._words)
        np.bitwise_xor.at(flips, (rows, words), ~np.uint64(0))
        inside = np.bitwise_xor.accumulate(flips, axis=1, out=flips)
        np.bitwise_xor.at(inside, (rows, words), lower_bits)
        return BitMask(self.packed & inside.view(np.uint8), self.step)

    def paste(self, mask: NDArray[np.bool_], column: int, row: int) -> None:
        """Set the squares of a smaller mask. This is for filling a new mask, before it is used."""
        first_byte, spare_bits = divmod(column, 8)
        shifted = np.pad(mask, [(0, 0), (spare_bits, 0)]) if spare_bits else mask
        packed = np.packbits(shifted, axis=1, bitorder="little")
        window = self.packed[row : row + len(packed), first_byte : first_byte + packed.shape[1]]
        window |= packed[: window.shape[0], : window.shape[1]]

    @property
    def _words(self) -> NDArray[np.uint64]:
        return self.packed.view("<u8")

    @cached_property
    def _counts_before(self) -> NDArray[np.int32]:
        """For each word, the squares that are set in the earlier words of its row."""
        counts = np.bitwise_count(self._words)
        return np.asarray(np.cumsum(counts, axis=1, dtype=np.int32) - counts)

    def _cross(
        self, shape: BaseGeometry
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.uint64], NDArray[np.intp]]:
        """Give each crossing's row, its word, the bits of that word left of it, and its sign."""
        size = (len(self.packed), self.packed.shape[1] * 8 - 1)
        rows, columns, signs = _crossings(shape, self.step, (0, 0), size)
        words, bits = np.divmod(columns, _WORD)
        lower_bits = (np.uint64(1) << bits.astype(np.uint64)) - np.uint64(1)
        return rows, words, lower_bits, signs

    def count(self, shape: BaseGeometry) -> int:
        """Count the squares that are set within ``shape``."""
        return self.count_each([self], shape)[0]

    @staticmethod
    def count_each(masks: Sequence[BitMask], shape: BaseGeometry) -> list[int]:
        """Count in several masks of one size, following the shape's outline only once."""
        rows, words, lower_bits, signs = masks[0]._cross(shape)
        counts = []
        for mask in masks:
            in_word = np.bitwise_count(mask._words[rows, words] & lower_bits)
            left_of_crossing = mask._counts_before[rows, words] + in_word
            # What lies left of where a row leaves the shape, less what lies left of its entry.
            counts.append(-int(signs @ left_of_crossing))
        return counts

    def contains(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tell which (N, 2) level-0 positions lie on a square that is set."""
        height, width = len(self.packed), self.packed.shape[1] * 8
        columns = grid_index(xy[:, 0], self.step).clip(0, width - 1)
        rows = grid_index(xy[:, 1], self.step).clip(0, height - 1)
        eights = self.packed.take((rows * width + columns) >> 3)
        return np.asarray(eights >> (columns.astype(np.uint8) & 7) & 1, bool)
