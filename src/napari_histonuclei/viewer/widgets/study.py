"""The Study widget."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from napari.components import ViewerModel

from ..controls.basic import Folded, group
from ..panels.regions import RegionsPanel
from ..study.browser import SlideBrowser
from ..study.choosing import StudyChooser
from ..study.every_slide import StudyClasses
from ..study.live import LiveStudy
from ..study.running import RunPanel
from ..study.sharing import HandOverPanel
from .base import SlideWidget

if TYPE_CHECKING:
    from ..study.results_window import ResultsWindow

#: After the choice of study and the list.
_PICKERS_PLACE = 2


class StudyWidget(SlideWidget):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        live = self.live = LiveStudy(self.session, self)
        self.chooser = StudyChooser(live)
        self.browser = SlideBrowser(live)
        self.regions = RegionsPanel(self.session)
        self.regions_section = Folded("Draw regions on this slide", self.regions)
        self.running = RunPanel(live, lambda: self.browser.selected, self._show_results)
        self.browser.list.itemSelectionChanged.connect(self.running.refresh)
        self.classes = StudyClasses(live)
        self.hand_over = HandOverPanel(live, lambda: self.browser.selected)
        self.results: ResultsWindow | None = None
        self._for_slides = group(
            Folded("Patients, groups and the list", self.browser.tools),
            Folded("Rename a class on every slide", self.classes),
        )
        # The list chooses the slide here, so the picker only asks for the pixel size, below it.
        self.picker.choice.hide()
        self.picker.open_button.hide()
        self.lay_out(
            *(self.chooser, self.browser, self.regions_section, self.running, self._for_slides),
            *(Folded("Hand over", self.hand_over), live.updating, live.picturing),
        )
        content: Any = self.scroll_area.widget()
        content.layout().insertWidget(_PICKERS_PLACE, self.picker)
        live.listed.connect(self.refresh)

    def refresh(self) -> None:
        self.regions_section.setVisible(self.shown is not None)
        self.picker.setVisible(self.shown is not None)
        self._for_slides.setVisible(bool(self.live.slides))

    def _show_results(self) -> None:
        from ..study.results_window import ResultsWindow  # here, since matplotlib is slow to load

        self.results = self.results or ResultsWindow(self.live)
        self.results.present()
