"""Find a tissue microarray's cores, and mend their grid."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import shapely
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QPushButton

from ...analyses.microarray.api import find_grid
from ...analyses.microarray.doubts import grid_doubts
from ...analyses.microarray.grid import CORNERS, CoreGrid, Line, Naming
from ...core.errors import HistonucleiError
from ...core.regions import Region
from ...core.warnings import ResultWarning, join_warnings
from ...core.wording import describe_count
from ...study.document import Change
from ...study.edits.cores import set_grid
from ..controls.basic import Choice, Text, button, column, group, row
from ..controls.dialogs import ask_yes
from ..layers.placement import world_to_pixels
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel

_LINES: tuple[Line, ...] = ("row", "column")
#: A press that travels more screen pixels than this is a drag.
_CLICK_PIXELS = 4


class MicroarrayPanel(Panel):
    watches = Change.REGIONS

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._grid = CoreGrid(())
        self.find_button = button("Find cores", self.action(self._find))
        self.summary, self.doubts, self._prompt = Text(), Text(), Text()
        self.corner, self.letters, self.core = Choice(), Choice(), Choice()
        for choice in (self.corner, self.letters):
            choice.activated.connect(self.action(self._rename, mpp=False))
        self.core.setPlaceholderText("Click one on the slide")
        self.core.activated.connect(self.action(self._select, mpp=False))
        self.add_button = self._tool("Add a core")
        self.move_button = self._tool("Move")
        self.delete_button = self._mending("Delete", CoreGrid.without_core)
        self.insert_buttons = {
            line: self._mending("Insert", partial(CoreGrid.with_empty_line, line=line))
            for line in _LINES
        }
        self.remove_buttons = {
            line: self._mending("Remove", partial(CoreGrid.without_empty_line, line=line))
            for line in _LINES
        }
        self._mend = group(
            row("A1 is at the", self.corner),
            row("Letters stand for", self.letters),
            row("Core", self.core),
            row(self.add_button, self.move_button, self.delete_button),
            self._prompt,
            *(
                row(f"Empty {line} before it", self.insert_buttons[line], self.remove_buttons[line])
                for line in _LINES
            ),
        )
        self.setLayout(column(self.find_button, self._mend, self.jobs, self.summary, self.doubts))
        session.choices_changed.connect(self._show_choice)
        self.refresh()

    def _tool(self, label: str) -> QPushButton:
        made = button(label, lambda: self._take_tool(made if made.isChecked() else None))
        made.setCheckable(True)
        return made

    def _mending(self, label: str, mend: Callable[..., CoreGrid]) -> QPushButton:
        def act(shown: ShownSlide) -> None:
            if core := self._chosen():
                self._apply(shown, mend(self._grid, core_id=core.id))

        return button(label, self.action(act, mpp=False))

    # Showing

    def forget_slide(self) -> None:
        self._take_tool(None)

    def refresh(self) -> None:
        grid = self._grid = CoreGrid.of(self.shown.state.regions if self.shown else ())
        self.find_button.setEnabled(not self.jobs.busy)
        if not self.isVisible():
            return  # every widget has this panel, and a large array takes a moment to check
        naming = self._naming()
        self._mend.setVisible(naming is not None)
        if naming is None:
            self.summary.say("")
            self.doubts.say("")
        else:
            self.corner.offer({corner: corner for corner in CORNERS}, naming.corner)
            self.letters.offer({line: f"{line}s" for line in _LINES}, naming.letters)
            self.summary.say(
                f"{describe_count(len(grid.cores), 'core')}. Compare the names with your array's "
                "map: the picture cannot tell which way round it lies."
            )
            self.doubts.say("\n".join(f"⚠ {one}" for one in grid_doubts(grid)), problem=True)
        self._show_choice()

    def _naming(self) -> Naming | None:
        with suppress(HistonucleiError):  # there are too few cores to make a grid
            return self._grid.naming
        return None

    def _chosen(self) -> Region | None:
        ids = self.shown.regions.selected_ids if self.shown else []
        return next((one for one in self._grid.regions if [one.id] == ids), None)

    def _show_choice(self) -> None:
        core = self._chosen()
        self.core.offer({one.id: one.name for one in self._grid.regions}, core and core.id)
        lines = (*self.insert_buttons.values(), *self.remove_buttons.values())
        for one in (self.move_button, self.delete_button, *lines):
            one.setEnabled(core is not None)

    # Finding and mending

    def _find(self, shown: ShownSlide) -> None:
        question = "This replaces the cores, with your changes to them. Go on?"
        if self._grid.cores and not ask_yes(self, "Find cores", question):
            return
        slide, tissue = shown.slide, shown.state.tissue
        naming = self._naming() or Naming()

        def show(found: tuple[CoreGrid, list[ResultWarning]]) -> None:
            shown.document.apply(set_grid(shown.state, found[0]))
            self.session.viewer.reset_view()
            self.jobs.complain(join_warnings(found[1]))

        self.run("Finding cores…", lambda _: find_grid(slide, tissue.find(slide), naming), show)

    def _apply(self, shown: ShownSlide, grid: CoreGrid) -> None:
        before = {one.id: one.name for one in self._grid.cores}
        renamed = sum(before.get(one.id, one.name) != one.name for one in grid.cores)
        shown.document.apply(set_grid(shown.state, grid))
        if renamed:
            self.jobs.say(f"{describe_count(renamed, 'name')} changed. Undo takes that back.")

    def _rename(self, shown: ShownSlide) -> None:
        naming = Naming(self.corner.currentData(), self.letters.currentData())
        self._apply(shown, self._grid.named(naming))

    def _select(self, shown: ShownSlide) -> None:
        shown.regions.select([self.core.currentData()])

    # Clicks on the slide

    def _take_tool(self, tool: QPushButton | None) -> None:
        for one in (self.add_button, self.move_button):
            one.setChecked(one is tool)
        self._prompt.say("Now click the core's middle on the slide." if tool else "")
        if tool and self.shown:
            self.shown.regions.take_tool(None)  # or the click would draw, or place a nucleus

    def showEvent(self, event: QShowEvent | None) -> None:
        if self._on_press not in (callbacks := self.session.viewer.mouse_drag_callbacks):
            callbacks.append(self._on_press)
        self.refresh()

    def hideEvent(self, event: QHideEvent | None) -> None:
        self._take_tool(None)
        with suppress(ValueError):
            self.session.viewer.mouse_drag_callbacks.remove(self._on_press)

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        start, position = np.array(event.pos), event.position
        active = viewer.layers.selection.active
        if event.button != 1 or (active is not None and active.mode != "pan_zoom"):
            return
        yield
        while event.type == "mouse_move":
            yield
        if self._grid.cores and np.abs(event.pos - start).max() <= _CLICK_PIXELS:
            self.action(partial(self._on_click, position), mpp=False)()

    def _on_click(self, position: tuple[float, ...], shown: ShownSlide) -> None:
        x, y = world_to_pixels(self.session.viewer, shown.image, position)
        is_adding, is_moving = self.add_button.isChecked(), self.move_button.isChecked()
        self._take_tool(None)
        if is_adding:
            self._apply(shown, self._grid.with_core(x, y))
        elif is_moving and (core := self._chosen()):
            self._apply(shown, self._grid.with_core_moved(core.id, x, y))
        point = shapely.Point(x, y)
        if there := [one.id for one in self._grid.regions if one.shape.covers(point)]:
            shown.regions.select(there[:1])
