"""The ``transfer`` method (Al Rahhal): a small network on the features of a pretrained one."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ..dense import dense_logits, softmax
from ..devices import keep_out_triton, on_device
from ..model_file import Weights
from .head import fit_head
from .method import Arrays, MethodOptions, Scored, TrainingSet, assign_folds, stage

if TYPE_CHECKING:
    from .backbone import Backbone

DEFAULT_BACKBONE = "efficientnet_b0.ra_in1k"
_HEAD = {"sizes": (128,), "dropout": 0.5, "pretraining_steps": 0, "batch": 64, "rate": 0.003}
_STEPS, _TRIAL_STEPS, _TRIAL_FOLDS = 600, 250, 3
#: Classes that carry over between patients want the least, and those that do not the most.
_DECAYS = (0.01, 0.03, 0.1)
_TRIALS_SHARE = 0.8


class Transfer:
    largest_input = 224

    def __init__(self, options: MethodOptions, device: str) -> None:
        self.options, self._device = options, device
        self._backbone: Backbone | None = None
        self._loading = threading.Lock()

    def load(self, progress: Callable[[int, int], None] | None = None) -> None:
        keep_out_triton()
        from .backbone import Backbone
        from .backbone_files import find_backbone

        with self._loading:
            if self._backbone:
                return
            name = self.options.backbone or DEFAULT_BACKBONE
            files = find_backbone(name, progress, self.options.backbone_revision)
            digest = files.digest()
            if self.options.backbone_digest not in ("", digest):
                raise HistonucleiError(
                    f"The backbone {name} has changed since this model was trained on it. "
                    "Restore the earlier file, or train the model again."
                )
            name = str(Path(name).expanduser().resolve()) if Path(name).exists() else name
            self.options = MethodOptions(
                backbone=name, backbone_digest=digest, backbone_revision=files.revision
            )
            self._backbone = on_device(self._device, Backbone)(files, self._device)

    def prepare(self, tiles: NDArray[np.uint8]) -> NDArray[Any]:
        assert self._backbone
        return on_device(self._device, self._backbone.features)(tiles)

    def _fit(self, training: TrainingSet, decay: float, steps: int) -> Arrays:
        scale = training.prepared.std(axis=0)
        scale += 0.01 * np.median(scale) + 1e-9
        plan = {**_HEAD, "tuning_decay": decay, "tuning_steps": steps}
        weights = fit_head(training.prepared / scale, training, self._device, **plan)
        weights["hidden1.weight"] /= scale
        return weights

    def _choose_decay(self, training: TrainingSet) -> float:
        """Choose by the loss on each third of the patients, after learning from the rest."""
        fold = assign_folds(training.labels, training.patients, _TRIAL_FOLDS, training.seed)
        losses = np.zeros(len(_DECAYS))
        for one in np.unique(fold) if fold.any() else ():
            training.progress(_TRIALS_SHARE * one / _TRIAL_FOLDS)
            rest = training.select(fold != one)
            # No decay could teach a class that the rest lacks.
            test = (fold == one) & np.isin(training.labels, rest.labels)
            for number, decay in enumerate(_DECAYS):
                weights = self._fit(rest, decay, _TRIAL_STEPS)
                scores = self.score(weights, training.prepared[test]).scores
                right = softmax(scores)[np.arange(len(scores)), training.labels[test]]
                losses[number] -= training.sample_weights[test] @ np.log(right + 1e-9)
        return _DECAYS[losses.argmin()]

    def fit(self, training: TrainingSet) -> tuple[Arrays, NDArray[np.float32]]:
        last = replace(training, progress=stage(training.progress, _TRIALS_SHARE, 1))
        return self._fit(last, self._choose_decay(training), _STEPS), training.prepared

    def score(self, weights: Weights, prepared: NDArray[Any]) -> Scored:
        return Scored(dense_logits(weights, prepared, 1, "sigmoid"), prepared)
