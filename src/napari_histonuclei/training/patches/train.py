"""Train and measure a patch classifier."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...models.card import Accuracy, ModelCard
from ...models.devices import choose_device
from ...models.patches.sdae import PATCH, PatchClassifier, PatchSettings, as_inputs
from ...slides.slide import Slide
from ...study.strokes import Strokes
from ..class_metrics import baseline_figures, confusion_matrix, overall_figures
from ..datasets import hold_out_patients
from .sets import ANONYMOUS, Patches, describe_patches, stroke_patches

#: A patch of this side shows a few cells, which is enough to tell kinds of tissue apart.
TISSUE_PATCH_UM = 30.0
NUCLEUS_PATCH_UM = 7.5
SMALLEST_PATCH_UM, LARGEST_PATCH_UM = 3.0, 500.0
#: Strokes are few and alike, so a short run of small batches learns all that is in them.
_FOR_STROKES = {"pretraining_steps": 150, "tuning_steps": 900, "batch": 96}
_JITTER = 0.1
#: A batch is turned and mirrored in this many parts.
_ORIENTATIONS = 8
#: Brightness varies by this share of the jitter, and contrast changes about this level.
_SHIFT_SHARE, _CONTRAST_PIVOT = 0.3, 0.6
_MOST_LAYERS, _MOST_UNITS = 8, 4096


def patch_mpp(patch_um: float) -> float:
    if not SMALLEST_PATCH_UM <= patch_um <= LARGEST_PATCH_UM:
        raise HistonucleiError(
            f"A patch must be {SMALLEST_PATCH_UM:g} to {LARGEST_PATCH_UM:g} µm wide."
        )
    return patch_um / PATCH


def parse_layers(text: str) -> tuple[int, ...]:
    parts = text.replace(",", " ").split()
    sound = all(part.isdecimal() and 1 <= int(part[:9]) <= _MOST_UNITS for part in parts)
    if not (sound and 1 <= len(parts) <= _MOST_LAYERS):
        raise HistonucleiError(
            f"Give 1 to {_MOST_LAYERS} layers of up to {_MOST_UNITS} units, such as 400, 200."
        )
    return tuple(map(int, parts))


class PatchSampler:
    """Turned, mirrored and recoloured patches. ``balanced`` draws each class equally often."""

    def __init__(
        self, sets: Sequence[Patches], *, balanced: bool, jitter: float, seed: int
    ) -> None:
        self._pixels = np.concatenate([one.pixels for one in sets])
        self._labels = np.concatenate([one.labels for one in sets])
        present = np.unique(self._labels[self._labels >= 0])
        self._pools = (
            [np.flatnonzero(self._labels == label) for label in present]
            if balanced
            else [np.flatnonzero(self._labels >= 0)]
        )
        self._jitter = jitter
        self._rng = np.random.default_rng(seed)

    def _varied(self, chosen: NDArray[np.intp]) -> NDArray[np.float32]:
        rng, patches = self._rng, self._pixels[chosen]
        for part in np.array_split(patches, _ORIENTATIONS):
            mirrored = part[..., :: rng.choice([1, -1])]
            part[:] = np.rot90(mirrored, int(rng.integers(4)), axes=(2, 3))
        inputs = as_inputs(patches).reshape(len(chosen), 3, -1)
        common, own = (rng.standard_normal((2, len(chosen), n, 1), np.float32) for n in (1, 3))
        contrast, shift = self._jitter * (common + 0.5 * own)
        inputs *= 1 + contrast
        inputs += _SHIFT_SHARE * shift - _CONTRAST_PIVOT * contrast
        return inputs.reshape(len(chosen), -1).clip(0, 1)

    def unlabelled(self, count: int) -> NDArray[np.float32]:
        return self._varied(self._rng.integers(len(self._pixels), size=count))

    def labelled(self, count: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        each = -(-count // len(self._pools))
        chosen = np.concatenate([self._rng.choice(pool, each) for pool in self._pools])
        chosen = self._rng.permutation(chosen)
        return self._varied(chosen), self._labels[chosen]


def train_patches(
    sets: Sequence[Patches],
    classes: Sequence[str],
    *,
    name: str,
    mpp: float,
    standardised: bool,
    parent: PatchClassifier | None = None,
    held_out: float = 0.1,
    balanced: bool = True,
    jitter: float = _JITTER,
    seed: int = 0,
    device: str = "auto",
    progress: Callable[[int, int, float], None] | None = None,
    **plan_options: Any,
) -> PatchClassifier:
    """Pre-train on every patch, or start from ``parent``, and fine-tune on the labelled ones.

    A share of the patients is held out to measure on. ``plan_options`` are those of ``Plan``.
    """
    from ...models.autoencoder import Plan, StackFit  # PyTorch takes seconds to load

    def seen(part: Sequence[Patches]) -> set[int]:
        return {label for one in part for label in np.unique(one.labels).tolist() if label >= 0}

    if len(seen(sets)) < 2:
        raise HistonucleiError("Training needs examples of at least two classes.")
    training, validation = hold_out_patients(sets, held_out)
    if not seen(training) == seen(sets) == seen(validation):  # a figure needs every class
        training, validation = list(sets), []
    plan = Plan(**plan_options)
    if parent:
        plan = replace(plan, sizes=parent.settings.sizes)
    settings = PatchSettings(sizes=plan.sizes, standardised=standardised)
    sampler = PatchSampler(training, balanced=balanced, jitter=jitter, seed=seed)
    fit = StackFit(plan, len(classes), seed=seed, device=choose_device(device))
    if parent:
        fit.start_from(parent.weights, sampler.unlabelled(1024))
    card = ModelCard(
        name=name,
        kind="sdae",
        description=f"Classifies patches {PATCH * mpp:.3g} µm wide.",
        mpp=mpp,
        classes=tuple(classes),
        settings=settings.model_dump(mode="json"),
        training_data=(parent.card.training_data if parent else ()) + describe_patches(training),
        parent=parent.card.name if parent else None,
        licence=parent.card.licence if parent else "",
    )
    model = PatchClassifier(card, fit.run(sampler.unlabelled, sampler.labelled, progress))
    if not seen(validation) or parent:  # a parent may have seen these patients
        return model.with_card(description=f"{card.description} Not measured on unseen patients.")
    return model.with_card(accuracy=(measure_held_out(model, validation),))


def measure_held_out(model: PatchClassifier, sets: Sequence[Patches]) -> Accuracy:
    """Measure a model, for its card, on the patches of patients that it was not trained on."""
    confusion = patch_confusion(model, sets)
    figures = overall_figures(confusion) | baseline_figures(confusion)
    del figures["weighted_f"]
    patients = {one.patient for one in sets}
    unit = "patients"
    if any(name.startswith(ANONYMOUS) for name in patients):
        unit = "images, whose patients were not given"
    return Accuracy(
        method=f"On {confusion.sum():,} patches of {len(patients)} held-out {unit}",
        figures={name.replace("_", " "): value for name, value in figures.items()},
    )


def train_on_strokes(
    painted: Sequence[tuple[Slide, Strokes]], *, patch_um: float, seed: int = 0, **options: Any
) -> PatchClassifier:
    """Learn the classes that were painted on one or more slides."""
    names = [name for _, strokes in painted for name in strokes.used_classes()]
    mpp, classes = patch_mpp(patch_um), list({name.casefold(): name for name in names}.values())
    if len(classes) < 2:
        raise HistonucleiError("Paint strokes in at least two classes first.")
    sets = [stroke_patches(slide, strokes, classes, mpp, seed) for slide, strokes in painted]
    options = {**_FOR_STROKES, "jitter": _JITTER / 2, **options}
    return train_patches(sets, classes, mpp=mpp, standardised=False, seed=seed, **options)


def patch_confusion(model: PatchClassifier, sets: Iterable[Patches]) -> NDArray[np.int64]:
    classes = len(model.card.classes)
    confusion = np.zeros((classes, classes), np.int64)
    for one in sets:
        if (known := one.labels >= 0).any():
            predicted = model.predict(one.pixels[known]).argmax(axis=1)
            confusion += confusion_matrix(one.labels[known], predicted, classes)
    return confusion
