"""The ``transfer`` method (Al Rahhal): a small network on the features of a pretrained one."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import HistonucleiError
from ..dense import dense_logits
from ..model_file import Weights
from .head import fit_head
from .method import Arrays, Lesson, MethodOptions, Scored

if TYPE_CHECKING:
    from .backbone import Backbone

DEFAULT_BACKBONE = "efficientnet_b0.ra_in1k"
HEAD = {
    "sizes": (128,),
    "dropout": 0.5,
    "pretraining_steps": 0,
    "tuning_steps": 600,
    "tuning_decay": 1e-2,
    "batch": 64,
    "rate": 0.003,
}


class Transfer:
    largest_input = 224

    def __init__(self, options: MethodOptions, device: str) -> None:
        self.options, self._device = options, device
        self._backbone: Backbone | None = None
        self._loading = threading.Lock()

    def load(self, progress: Callable[[int, int], None] | None = None) -> None:
        from .backbone import Backbone
        from .backbone_files import find_backbone

        with self._loading:
            if self._backbone:
                return
            name = self.options.backbone or DEFAULT_BACKBONE
            files = find_backbone(name, progress)
            digest = files.digest()
            if self.options.backbone_digest not in ("", digest):
                raise HistonucleiError(
                    f"The backbone {name} has changed since this model was trained on it. "
                    "Restore the earlier file, or train the model again."
                )
            name = str(Path(name).expanduser().resolve()) if Path(name).exists() else name
            self.options = MethodOptions(backbone=name, backbone_digest=digest)
            self._backbone = Backbone(files, self._device)

    def prepare(self, tiles: NDArray[np.uint8]) -> NDArray[Any]:
        assert self._backbone
        return self._backbone.features(tiles)

    def fit(self, lesson: Lesson) -> tuple[Arrays, NDArray[np.float32]]:
        features = lesson.prepared
        scale = features.std(axis=0)
        scale += 0.01 * np.median(scale) + 1e-9
        weights = fit_head(features / scale, lesson, self._device, **HEAD)
        weights["hidden1.weight"] /= scale
        return weights, features

    def score(self, weights: Weights, prepared: NDArray[Any]) -> Scored:
        return Scored(dense_logits(weights, prepared, 1, "sigmoid"), prepared)
