"""Whether a retrained detector is better than its parent, in a pathologist's words."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ...core.classes import NO_CLASS, find_class
from ...models.card import ModelCard
from .comparison import Comparison, Tally
from .inheritance import inherits_classes
from .metrics import MATCH_RADIUS_UM
from .recipes import TrainedDetector

#: One checked field in this many is kept back to compare the models on,
ONE_IN = 4
#: if those hold this many nuclei.
FEWEST_TEST_NUCLEI = 30


@dataclass(frozen=True)
class Retrained:
    """A retrained detector, and how it compares with its parent."""

    detector: TrainedDetector
    parent: ModelCard
    #: The user's threshold, at which the parent was judged.
    threshold: float
    #: False if nothing could be learned safely, so that it finds what its parent finds.
    is_changed: bool
    #: Whether checked fields retrained every layer, or it changed only as far as was safe.
    whole_network: bool
    #: The classes of which it had examples.
    named_classes: tuple[str, ...]
    #: The comparison on the fields that it learned from, and on unmarked ones.
    on_training: Comparison
    #: The comparison on checked fields that neither model trained on, if there are enough.
    on_test: Comparison | None = None
    fields_tested: int = 0

    @property
    def no_worse(self) -> bool:
        """Whether to offer it in its parent's place."""
        if not self.is_changed:
            return False
        if self.on_test:
            return not self._worse_at()
        return self.on_training.detection.is_safe and self.on_training.classification.is_safe

    def describe(self) -> str:
        """Give the verdict first, and then the counts that it rests on."""
        if not self.is_changed:
            lines = [self._why_unchanged()]
        elif self.on_test:
            lines = self._tested(self.on_test)
        else:
            lines = self._untested()
        return "\n".join([*lines, *self._notes()])

    def details(self) -> str:
        """Give the technical figures."""
        layers = "every layer" if self.whole_network else "only as far as was safe"
        lines = [
            f"Retrained: {layers if self.is_changed else 'nothing'}.",
            f"Threshold: {self.threshold:g} before, {self.detector.card.threshold:g} after.",
        ]
        if not self.on_test:
            return "\n".join(lines)
        lines.append(f"On the fields kept back, with centres within {MATCH_RADIUS_UM:g} µm:")
        classes = {name: one for name, one in self.on_test.by_class.items() if one.nuclei}
        for name, tally in [("Detection", self.on_test.detection), *classes.items()]:
            before, after = tally.before.figures(), tally.after.figures()
            figures = (f"{figure} {before[figure]:.3f} to {after[figure]:.3f}" for figure in before)
            lines.append(f"{name}: {', '.join(figures)}")
        lines.append(
            "Intervals take nuclei as independent, so other slides may differ by more. Classes are "
            "judged on the nuclei that both models find."
        )
        return "\n".join(lines)

    @property
    def _inherits_classes(self) -> bool:
        return inherits_classes(self.parent, self.detector.card)

    def _worse_at(self) -> list[str]:
        """List what the test shows it to do worse. One class alone must be clearly worse."""
        assert self.on_test
        detection, classification, by_class = self.on_test
        worse = [name for name, tally in by_class.items() if tally.gain_interval[1] < 0]
        if not self._inherits_classes:
            worse = []
        if classification.gain < 0 and not worse:
            worse = ["telling classes apart"]
        if detection.gain < 0 or detection.after.f1 < detection.before.f1:
            worse.insert(0, "finding nuclei")
        return worse

    def _why_unchanged(self) -> str:
        same = f"It is the same as {self.parent.name}"
        training = self.on_training
        if not training.detection.mistakes_before + training.classification.mistakes_before:
            return (
                f"{same}, which already agrees with your corrections. A move of under "
                f"{MATCH_RADIUS_UM:g} µm teaches nothing."
            )
        return (
            f"{same}: these corrections could not be learned without changing more nuclei that "
            "you have not reviewed. Checked fields teach far more."
        )

    def _tested(self, test: Comparison) -> list[str]:
        worse, detection = self._worse_at(), test.detection
        verdict = f"It is no worse than {self.parent.name}."
        if worse:
            verdict = f"It is worse than {self.parent.name} at: {', '.join(worse)}."
        lines = [
            verdict,
            f"On {_count(self.fields_tested, 'checked field')} with {detection.nuclei:,} nuclei, "
            "which it did not learn from:",
            f"Nuclei missed: {detection.missed_before:,} before, {detection.missed_after:,} now.",
            f"False nuclei: {detection.false_before:,} before, {detection.false_after:,} now.",
            f"That is {_gain(detection)}.",
        ]
        if not test.classification.nuclei:
            return lines + self._unreviewed_classes()
        lines.append("Of the nuclei whose class you gave or confirmed:")
        for name, one in test.by_class.items():
            if not one.nuclei:
                lines.append(f"{name}: no examples to test it on.")
            elif self._inherits_classes:
                lines.append(
                    f"{name} ({one.nuclei:,}): {one.missed_before:,} missed before, "
                    f"{one.missed_after:,} now; {one.false_before:,} wrongly called so before, "
                    f"{one.false_after:,} now. That is {_gain(one)}."
                )
            else:
                lines.append(
                    f"{name} ({one.nuclei:,}): {one.missed_after:,} missed, "
                    f"{one.false_after:,} wrongly called so."
                )
        return lines + self._unreviewed_classes()

    def _untested(self) -> list[str]:
        detection, classification, _ = self.on_training
        verdict = (
            "There are too few checked fields to tell whether it is better: that takes "
            f"{ONE_IN} fields, with {FEWEST_TEST_NUCLEI} nuclei in the one kept back."
        )
        if self.no_worse:
            verdict = (
                f"It is no worse than {self.parent.name} on the fields that it saw. There are too "
                f"few checked fields to test it on others: that takes {ONE_IN}."
            )
        lines = [
            verdict,
            "On your corrections, which it learned from:",
            f"Nuclei missed: {detection.missed_before:,} before, {detection.missed_after:,} now.",
            f"False nuclei: {detection.false_before:,} before, {detection.false_after:,} now.",
        ]
        if classification.nuclei:
            before = f"{classification.missed_before:,} before, " if self._inherits_classes else ""
            lines.append(f"Wrong classes: {before}{classification.missed_after:,} now.")
        if detection.unreviewed:
            lines.append(
                f"Among {detection.unreviewed:,} nuclei that you have not reviewed, it adds or "
                f"removes {detection.changed:,}."
            )
        return lines + self._unreviewed_classes()

    def _unreviewed_classes(self) -> list[str]:
        tally = self.on_training.classification
        if not tally.unreviewed:
            return []
        return [
            f"Among {tally.unreviewed:,} nuclei whose class you have not confirmed, it changes "
            f"{tally.changed:,}."
        ]

    def _notes(self) -> list[str]:
        card, notes = self.detector.card, []
        unseen = [name for name in card.classes if find_class(self.named_classes, name) == NO_CLASS]
        if unseen:
            notes.append(f"It had no examples of: {', '.join(unseen)}.")
        if self.named_classes and not card.classes:
            learns = card.capabilities.learns_classes
            need = "points of at least two" if learns else "a start from cnn"
            notes.append(f"It learned no classes: that takes {need}.")
        if self.parent.classes and not self._inherits_classes:
            notes.append(f"Your classes replace {', '.join(self.parent.classes)}.")
        if self.is_changed and card.threshold != self.threshold:
            notes.append(
                f"Its threshold is {card.threshold:g}, where yours was {self.threshold:g}."
            )
        return notes


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _gain(tally: Tally) -> str:
    """Put a change in mistakes into words, as "12 mistakes fewer (95% interval: ...)"."""
    if not tally.fixed + tally.broken:
        return "the very same mistakes" if tally.mistakes_before else "no mistakes either time"

    def direction(gain: int) -> str:
        return "fewer" if gain >= 0 else "more"

    low, high = math.floor(tally.gain_interval[0]), math.ceil(tally.gain_interval[1])
    interval = f"{abs(low):,} {direction(low)} to {abs(high):,} {direction(high)}"
    change = f"{_count(abs(tally.gain), 'mistake')} {direction(tally.gain)}"
    return f"{change if tally.gain else 'as many mistakes'} (95% interval: {interval})"
