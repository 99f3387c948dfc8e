"""Gather measured tiles, holding each of millions of measurements only once."""

from __future__ import annotations

import numpy as np

from ...core.grid import Key
from ...core.nuclei import NO_NUCLEI, Nuclei
from ...models.card import ModelCard
from ..detection.detections import DetectedTile, Detections


class MeasuredDetections(Detections):
    """Its blocks hold only the points. Whole rows go into buffers that grow without a copy."""

    def __init__(self, card: ModelCard, mpp: float, tile_size: int, empty: Nuclei) -> None:
        """``empty`` gives the measured columns, with their order and types."""
        super().__init__(card, mpp, tile_size)
        self._settled = empty
        self._buffers = {name: bytearray() for name in empty.columns}

    def add(self, part: DetectedTile) -> Key:
        for name, buffer in self._buffers.items():
            buffer.extend(part.candidates[name].tobytes())
        points = Nuclei({name: part.candidates[name] for name in NO_NUCLEI.columns})
        return super().add(part._replace(candidates=points))

    def measured(self) -> Nuclei:
        """Give every nucleus so far, in the order of ``to_frame``, whose table can share them."""
        columns = {}
        for name, earlier in self._settled.columns.items():
            added = np.frombuffer(self._buffers[name], earlier.dtype)
            added = added.reshape(-1, *earlier.shape[1:])
            columns[name] = np.concatenate([earlier, added]) if len(earlier) else added
            self._buffers[name] = bytearray()
        rows = np.arange(len(columns["xy"]))
        order = Nuclei(columns).to_frame((), self.mpp, row=rows)["row"].to_numpy()
        for name in columns:  # one at a time, so that each buffer is freed before the next copy
            columns[name] = columns[name].take(order, axis=0)
        self._settled = Nuclei(columns)
        return self._settled
