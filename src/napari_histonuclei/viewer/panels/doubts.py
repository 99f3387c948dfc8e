"""A result's warnings, with one click to accept the pixel size that one suggests."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ...core.warnings import ResultWarning
from ...study.document import Change
from ..controls.basic import Text, button, column
from ..controls.jobs import JobPanel
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel


class Doubts(Panel):
    watches = Change(0)

    def __init__(
        self, session: Session, jobs: JobPanel, run_again: Callable[[ShownSlide], None]
    ) -> None:
        super().__init__(session, jobs)
        self._run_again = run_again
        self._suggested_mpp: float | None = None
        self.text = Text()
        self.accept_button = button("", self.action(self._accept))
        self.setLayout(column(self.text, self.accept_button))
        self.say(())

    def say(self, warnings: Iterable[ResultWarning], *more: str) -> None:
        """Show warnings, less those of the file itself, which stand at the top of the widget."""
        of_the_file = self.shown.slide.warnings if self.shown else ()
        listed = [one for one in warnings if one not in of_the_file or one.suggested_mpp]
        texts = [*(one.text for one in listed), *filter(None, more)]
        self.text.say("\n".join(f"⚠ {text}" for text in texts), problem=True)
        self._suggested_mpp = next((one.suggested_mpp for one in listed if one.suggested_mpp), None)
        if self._suggested_mpp:
            self.accept_button.setText(f"Use {self._suggested_mpp:.3g} µm, and run again")
        self.accept_button.setVisible(self._suggested_mpp is not None)
        self.setVisible(bool(texts))

    def _accept(self, shown: ShownSlide) -> None:
        if self._suggested_mpp:
            shown.document.set_mpp(self._suggested_mpp)
            self._run_again(shown)
