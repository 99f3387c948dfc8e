"""Nuclei: one table with open columns, whether a model, a person or a file placed them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .classes import NO_CLASS
from .grid import Bounds

Rows = NDArray[np.bool_] | NDArray[np.intp] | slice | list[int]
#: Makes one key of y and x, which sorts several times as quickly as two.
_LONGER_THAN_ANY_ROW = 1e9


class Nuclei:
    """Columns of equal length, held as arrays because tiles and edits handle thousands of tables.

    ``xy`` (level-0 pixels), ``score`` and ``label`` (an index into some list of classes) are always
    there. Any other column is carried along. A table is never changed once it is made.
    """

    __slots__ = ("columns",)

    def __init__(self, columns: dict[str, NDArray[Any]]) -> None:
        self.columns = columns

    @staticmethod
    def at(xy: ArrayLike, score: ArrayLike = np.nan, label: ArrayLike = NO_CLASS) -> Nuclei:
        """Make a table from (N, 2) positions."""
        positions = np.reshape(np.asarray(xy, np.float64), (-1, 2))
        return Nuclei(
            {
                "xy": positions,
                "score": np.full(len(positions), score, np.float32),
                "label": np.full(len(positions), label, np.int16),
            }
        )

    @staticmethod
    def join(tables: Iterable[Nuclei]) -> Nuclei:
        """Stack tables. Where one lacks a column, it gets NaN, zero or False."""
        parts = list(tables) or [NO_NUCLEI]
        examples = {name: column for part in parts for name, column in part.columns.items()}
        return Nuclei(
            {
                name: np.concatenate([part._column_like(name, example) for part in parts])
                for name, example in examples.items()
            }
        )

    def _column_like(self, name: str, example: NDArray[Any]) -> NDArray[Any]:
        if name in self.columns:
            return self.columns[name]
        missing = np.nan if example.dtype.kind == "f" else 0
        return np.full((len(self), *example.shape[1:]), missing, example.dtype)

    def __len__(self) -> int:
        return len(self.xy)

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: Rows) -> Nuclei: ...
    def __getitem__(self, key: str | Rows) -> NDArray[Any] | Nuclei:
        """Give a column by its name, or a table of some rows."""
        if isinstance(key, str):
            return self.xy[:, "xy".index(key)] if key in ("x", "y") else self.columns[key]
        rows = np.arange(len(self))[key]
        # take is several times quicker than indexing for the two-column xy.
        return Nuclei({name: column.take(rows, axis=0) for name, column in self.columns.items()})

    @property
    def xy(self) -> NDArray[np.float64]:
        return self.columns["xy"]

    @property
    def score(self) -> NDArray[np.float32]:
        return self.columns["score"]

    @property
    def label(self) -> NDArray[np.int16]:
        return self.columns["label"]

    @property
    def places(self) -> NDArray[np.complex128]:
        """One comparable number for each position."""
        return np.asarray(self["x"] + 1j * self["y"])

    def with_columns(self, **values: ArrayLike) -> Nuclei:
        """Add or replace columns. One that is replaced keeps its type, and one value fills it."""
        columns = dict(self.columns)
        for name, value in values.items():
            given = np.asarray(value, columns[name].dtype if name in columns else None)
            columns[name] = given if given.ndim else np.full(len(self), given)
        return Nuclei(columns)

    def within(self, bounds: Bounds) -> Nuclei:
        """Give the rows in a box, whose right and bottom edges are outside it."""
        left, top, right, bottom = bounds
        x, y = self["x"], self["y"]
        return self[(x >= left) & (x < right) & (y >= top) & (y < bottom)]

    def equals(self, other: Nuclei) -> bool:
        return self.columns.keys() == other.columns.keys() and all(
            np.array_equal(column, other[name], equal_nan=True)
            for name, column in self.columns.items()
        )

    def to_frame(self, classes: Sequence[str], mpp: float, **more: Any) -> pd.DataFrame:
        """Give a row for each nucleus, in an order that does not depend on the tiling.

        ``more`` are further columns, as arrays in the order of this table.
        """
        order = np.argsort(self["y"] * _LONGER_THAN_ANY_ROW + self["x"])
        x, y = self["x"][order], self["y"][order]
        columns: dict[str, Any] = {"x": x, "y": y}
        columns["score"] = self.score[order].astype(float).round(4)
        if classes:
            columns["class"] = pd.Categorical.from_codes(self.label[order], pd.Index(classes))
        columns |= {"x_um": (x * mpp).round(2), "y_um": (y * mpp).round(2)}
        columns |= {name: values[order] for name, values in more.items()}
        return pd.DataFrame(columns, copy=False)


NO_NUCLEI = Nuclei.at([])


def who(by_person: NDArray[np.bool_]) -> pd.Categorical[str]:
    """Name the source of each value: ``model`` or ``person``."""
    return pd.Categorical.from_codes(by_person * 1, pd.Index(["model", "person"]))
