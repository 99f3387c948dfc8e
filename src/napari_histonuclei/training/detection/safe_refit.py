"""Refit a detector's last layer only as far as is safe.

A refit is safe if it fixes at least as many known mistakes as it changes points that nobody has
reviewed. It is then no worse on the fields in sight, even if every such change is wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ...core.classes import NO_CLASS
from ...models.detection.heat_map import HeatMapDetector
from .comparison import Baseline, Tally, read
from .fine_tuning import Progress
from .last_layer import LastLayer

#: How firmly the last layer is anchored, in the order tried.
_STIFFNESSES = (8, 4, 2, 1, 0.5, 0.25, 0.12)
_NEW_CLASS_STIFFNESS = 0.03
_RESTORING_STIFFNESS = 0.01
#: The log odds by which the parent's class should win, in each round. Small ones change least, but
#: can be lost to the 8-bit arithmetic.
_RESTORING_MARGINS = (0.2, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)
#: A class of which checked fields hold no examples keeps this share of its points. Every one of
#: them there is a known mistake, so the test of safety would let the class die out.
_SURVIVING_SHARE = 0.75


class SafeRefit:
    """Refits the centres and the classes of ``detector``, and judges each try against a parent."""

    def __init__(
        self, detector: HeatMapDetector, baseline: Baseline, progress: Progress | None = None
    ) -> None:
        self.layer = LastLayer(detector, baseline.examples)
        self._baseline = baseline
        self._progress = progress
        self._tries = 0
        self._loss = 0.0

    def correct_detection(self) -> None:
        samples = self.layer.detection_samples(self._baseline.readings)
        if not len(samples.place):
            return

        def judge(detector: HeatMapDetector) -> Tally | None:
            # A point that shifts may land on another class.
            comparison = self._baseline.compare(detector)
            return comparison.detection if comparison.classification.is_safe else None

        self._adopt_best(partial(self.layer.refit_detection, samples), judge)

    def restore_classes(self) -> None:
        """Give nuclei back the classes that the parent gave them, after the other layers moved."""
        readings = [read(self.layer.detector, example) for example in self._baseline.examples]
        samples = self.layer.parent_class_samples(readings, self._baseline.readings)

        def differences(detector: HeatMapDetector) -> int:
            tally = self._baseline.compare(detector).classification
            return tally.changed + tally.broken + tally.fixed

        best, fewest = self.layer.detector, differences(self.layer.detector)
        for margin in _RESTORING_MARGINS:
            if not fewest:
                break
            close_calls = self.layer.close_calls(samples, margin)
            detector = self.layer.refit_classes(close_calls, _RESTORING_STIFFNESS, anchored=True)[0]
            self.layer.adopt(detector)
            if (count := differences(detector)) < fewest:
                best, fewest = detector, count
        self.layer.adopt(best)

    def correct_classes(self, fairly_sampled: Sequence[int]) -> None:
        """Learn the classes that a person gave.

        Unreviewed nuclei may move freely among the ``fairly_sampled`` classes, since checked fields
        have shown where those meet.
        """
        examples = self._baseline.examples
        if all((example.label == NO_CLASS).all() for example in examples):
            return
        samples = self.layer.class_samples([read(self.layer.detector, e) for e in examples])
        if not self._baseline.has_classes:
            detector, loss = self.layer.refit_classes(samples, _NEW_CLASS_STIFFNESS, anchored=False)
            self.layer.adopt(detector)
            self._report(loss)
            return
        any_checked = any(example.checked.area for example in examples)

        def judge(detector: HeatMapDetector) -> Tally | None:
            comparison = self._baseline.compare(detector, fairly_sampled)
            wiped_out = any_checked and any(map(_is_wiped_out, comparison.by_class.values()))
            return None if wiped_out else comparison.classification

        self._adopt_best(partial(self.layer.refit_classes, samples, anchored=True), judge)

    def finish(self) -> HeatMapDetector:
        self._tries = 2 * len(_STIFFNESSES)
        self._report(self._loss)
        return self.layer.detector

    def _adopt_best(
        self,
        refit: Callable[[float], tuple[HeatMapDetector, float]],
        judge: Callable[[HeatMapDetector], Tally | None],
    ) -> None:
        """Loosen the anchor step by step, and keep the safe try that fixes the most mistakes."""
        best, best_gain = self.layer.detector, 0
        for stiffness in _STIFFNESSES:
            detector, loss = refit(stiffness)
            self._report(loss)
            tally = judge(detector)
            if tally and tally.is_safe and tally.gain > best_gain:
                best, best_gain = detector, tally.gain
            if tally and tally.changed > tally.mistakes_before:
                break  # a looser anchor changes yet more, and no gain could make up for it
        self.layer.adopt(best)

    def _report(self, loss: float) -> None:
        self._tries, self._loss = self._tries + 1, loss
        if self._progress:
            self._progress(self._tries, 2 * len(_STIFFNESSES) + 1, loss)


def _is_wiped_out(one_class: Tally) -> bool:
    before = one_class.false_before + one_class.unreviewed
    after = one_class.false_after + one_class.unreviewed - one_class.changed
    return not one_class.nuclei and after < _SURVIVING_SHARE * before
