"""Work out what napari's tools did to the Points layer, since not every one of them reports it."""

from __future__ import annotations

import numpy as np
from napari.layers import Points
from numpy.typing import NDArray

from ...core.nuclei import Nuclei
from ...study.corrected_nuclei import CorrectedNuclei
from ...study.edits import points
from ...study.history import Edit


def layer_places(layer: Points) -> NDArray[np.complex128]:
    """Give the layer's positions as ``Nuclei.places`` does."""
    return Nuclei.at(layer.data[:, ::-1].round(2)).places


def edit_from_positions(
    table: CorrectedNuclei, shown: Nuclei, layer: Points, class_name: str
) -> Edit:
    """Compare the layer's positions with those that were ``shown``. New points get the class."""
    now = Nuclei.at(layer.data[:, ::-1].round(2))
    gone, new = ~np.isin(shown.places, now.places), ~np.isin(now.places, shown.places)
    if not gone.any() and not new.any():
        return Edit()
    if np.array_equal(gone, new):
        return points.move(table, shown[gone], now.xy[new])
    return points.add(table, now.xy[new], class_name if new.any() else "", leaving=shown[gone])


def edit_from_classes(table: CorrectedNuclei, shown: Nuclei, layer: Points) -> Edit:
    """Compare the classes in the layer's features with those that were ``shown``."""
    names = layer.features["class"].astype(str).fillna("").to_numpy()
    differs = names != np.array([*table.corrections.classes, ""], object)[shown.label]
    if not differs.any():
        return Edit()
    return points.classify(table, shown[differs], names[differs].tolist())
