"""The loop over slides, for a folder of results or a study: one that fails never stops the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ..core.progress import Progress

Outcome = TypeVar("Outcome")
#: Takes the current slide's name, and the slides done and in all. Raising cancels.
SlidesProgress = Callable[[str, float, int], None]


class Turn:
    """Passes on one slide's progress, and tells a cancellation from a failure of the slide."""

    def __init__(self, progress: SlidesProgress, name: str, position: int, total: int) -> None:
        self.position = position
        self.cancellation: Exception | None = None
        self._progress, self._name, self._total = progress, name, total

    def report(self, share_done: float) -> None:
        try:
            self._progress(self._name, self.position + share_done, self._total)
        except Exception as error:
            self.cancellation = error
            raise

    def part(self, number: int = 0, parts: int = 1) -> Progress:
        """Give the progress callback for one of so many equal parts of the slide's work."""
        return lambda done, total: self.report((number + done / max(1, total)) / parts)


def each_slide(
    names: Sequence[str],
    progress: SlidesProgress,
    work: Callable[[Turn], Outcome],
    failed: Callable[[Turn, Exception], Outcome],
) -> Iterator[Outcome]:
    """Give, in order, what ``work`` makes of each slide, or what ``failed`` makes of its error."""
    for position, name in enumerate(names):
        turn = Turn(progress, name, position, len(names))
        turn.report(0)
        try:
            outcome = work(turn)
        except Exception as error:
            if turn.cancellation:
                raise turn.cancellation from None
            turn.report(1)  # a cancellation can also break off a wait for an open document
            outcome = failed(turn, error)
        yield outcome
