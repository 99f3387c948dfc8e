"""Where a widget works: the whole slide, the view, or the regions."""

from __future__ import annotations

from ...core.errors import HistonucleiError
from ...core.regions import included_regions
from ...study.document import Change
from ..controls.basic import Choice, Folded, button, column, row
from ..controls.jobs import JobPanel
from ..session import Session
from ..shown_slide import ShownSlide
from .analysis_run import Place
from .panel import Panel
from .regions import RegionsPanel

WHOLE_SLIDE, CURRENT_VIEW, THE_REGIONS = "Whole slide", "Current view", "The regions"


class Where(Panel):
    """``section`` is the fold with the regions, for the widget to place."""

    watches = Change(0)

    def __init__(self, session: Session, jobs: JobPanel) -> None:
        super().__init__(session, jobs)
        self.choice = Choice(WHOLE_SLIDE, CURRENT_VIEW, THE_REGIONS)
        tip = "Outline the areas to analyse"
        self.draw_button = button("Draw", self.action(self._draw, mpp=False), tip)
        self.regions = RegionsPanel(session)
        self.section = Folded("Regions", self.regions)
        self.setLayout(column(row("Where", self.choice, self.draw_button)))
        self.forget_slide()

    def forget_slide(self) -> None:
        if self.choice.currentText() != CURRENT_VIEW:
            has_regions = self.shown and included_regions(self.shown.state.regions)
            self.choice.setCurrentText(THE_REGIONS if has_regions else WHOLE_SLIDE)

    def _draw(self, shown: ShownSlide) -> None:
        self.choice.setCurrentText(THE_REGIONS)
        self.section.expand()
        shown.regions.take_tool("Lasso")

    def place(self, shown: ShownSlide) -> Place:
        if self.choice.currentText() == CURRENT_VIEW:
            return Place(within=shown.layers.view())
        if self.choice.currentText() == WHOLE_SLIDE:
            return Place()
        if not included_regions(shown.state.regions):
            raise HistonucleiError(
                "Nothing is drawn yet. Click Draw, then outline an area on the slide."
            )
        return Place(in_regions=True)
