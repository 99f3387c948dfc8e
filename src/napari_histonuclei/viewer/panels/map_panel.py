"""What can be done with any analysis's map: choose what it shows, and make a region of a class."""

from __future__ import annotations

import numpy as np

from ...analyses.result import Result
from ...core.regions import Region
from ...study.document import Change
from ...study.edits import regions
from ..controls.basic import Choice, button, column, row
from ..controls.jobs import JobPanel
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel


class MapPanel(Panel):
    watches = Change.RESULTS

    def __init__(self, session: Session, jobs: JobPanel, analysis: str) -> None:
        super().__init__(session, jobs)
        self._analysis = analysis
        self._offered_for: Result | None = None
        self.choice = Choice()
        self.choice.currentIndexChanged.connect(self.action(self._choose, mpp=False))
        self.class_choice = Choice()
        tip = "Outline this class, without specks, so that any analysis can work in it"
        self.region_button = button("Make a region", self.action(self._make_region, mpp=False), tip)
        self.setLayout(
            column(row("Show", self.choice), row("Class", self.class_choice, self.region_button))
        )
        self.refresh()

    def refresh(self) -> None:
        result = self.shown.state.result(self._analysis) if self.shown else None
        self.setVisible(bool(result and result.map))
        self.region_button.setEnabled(not self.jobs.busy)
        if (
            result is self._offered_for
            or self.shown is None
            or result is None
            or result.map is None
        ):
            return
        self._offered_for, class_map = result, result.map
        levels = class_map.probabilities
        planes = zip(class_map.classes, () if levels is None else levels, strict=False)
        titles: dict[object, str] = {None: "The classes"}
        titles |= {
            name: f"Probability of {name}".replace("_", " ")
            for name, plane in planes
            if plane.any()
        }
        chosen = self.shown.maps.chosen(self._analysis)
        self.choice.offer(titles, chosen if chosen in titles else None)
        present = [
            name
            for label, name in enumerate(class_map.classes, 1)
            if np.any(class_map.labels == label)
        ]
        last = self.class_choice.currentData()
        self.class_choice.offer(
            {name: name.replace("_", " ") for name in present},
            last if last in present else next(iter(present), None),
        )

    def forget_slide(self) -> None:
        self._offered_for = None

    def _choose(self, shown: ShownSlide) -> None:
        shown.maps.choose(self._analysis, self.choice.currentData())

    def _make_region(self, shown: ShownSlide) -> None:
        class_map, name = shown.state.shown_map(self._analysis), self.class_choice.currentData()

        def add(region: Region) -> None:
            shown.document.apply(regions.add(shown.state, [region]))
            shown.regions.select([region.id])
            self.jobs.say(f"Made the region '{shown.regions.selected[0].name}'.")

        if class_map:
            self.run("Outlining…", lambda _: regions.region_from_map(class_map, name), add)
