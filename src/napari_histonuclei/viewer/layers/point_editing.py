"""Turn what napari's own tools do to the points layer into saved, undoable edits."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.utils.notifications import show_warning

from ...core.errors import HistonucleiError
from ...study import edits
from ...study.marks import Edit, Points, places

if TYPE_CHECKING:
    from ..session import Session
    from .nuclei_view import NucleiView


class PointEditing:
    """The layer is compared with what was shown, since not every tool reports what it did."""

    def __init__(self, session: Session, view: NucleiView) -> None:
        self._session = session
        self._view = view
        #: The class of new points; empty for none.
        self.class_name = ""
        #: True from the start of a change in the layer to its end, such as during a drag.
        self.dragging = False
        #: True when the layer's colours and features may be out of step with the table.
        self.touched = False
        self._busy = self._closed = False

    def watch(self, layer: Any) -> None:
        self.dragging = False
        layer.events.data.connect(self._on_data)
        layer.events.features.connect(self._on_features)
        layer.events.set_data.connect(self._on_redrawn)
        layer.bind_key("Control-Z", lambda _: self.undo())
        layer.bind_key("Control-Shift-Z", lambda _: self.redo())

    def _on_data(self, event: Any) -> None:
        if not self._view.writing:
            self.dragging = str(event.action).endswith("ing")
            self.absorb()

    def _on_redrawn(self, event: Any) -> None:
        # Paste emits nothing else.
        if not self._view.writing and len(event.source.data) != len(self._view.shown):
            self._view.update(soon=True)

    def _ready(self) -> Any:
        idle = not (self._view.writing or self.dragging or self._busy or self._closed)
        return self._session.layer("nuclei") if idle else None

    def absorb(self) -> None:
        """Record any way in which the layer's positions differ from what was shown."""
        if (layer := self._ready()) is None:
            return
        shown, xy = self._view.shown, np.round(layer.data[:, ::-1], 2)
        before, now = places(shown), xy[:, 0] + 1j * xy[:, 1]
        if np.array_equal(before, now):
            return
        work = self._session.work
        gone, new = ~np.isin(before, now), ~np.isin(now, before)
        if len(before) == len(now) and np.array_equal(gone, new):
            self.change(lambda: edits.move(work.table, shown[gone], xy[new]))
        else:
            self.change(
                lambda: edits.add(work.table, xy[new], work.label(self.class_name), shown[gone])
            )

    def _on_features(self) -> None:
        layer, shown, work = self._ready(), self._view.shown, self._session.work
        if layer is None or len(layer.data) != len(shown) or "class" not in layer.features:
            return
        names = layer.features["class"].astype(str).fillna("").to_numpy()
        differs = names != np.array([*work.corrections.classes, ""], object)[shown["label"]]
        if differs.any():
            self.change(
                lambda: edits.classify(
                    work.table, shown[differs], [work.label(n) for n in names[differs]]
                )
            )

    def selection(self) -> Points:
        layer = self._session.layer("nuclei")
        return self._view.shown[sorted(layer.selected_data) if layer is not None else []]

    def change(self, make_edit: Callable[[], Edit]) -> None:
        def apply() -> None:
            edit = make_edit()
            if any(len(part) for part in edit):
                self._session.work.apply(edit)

        self._run(apply)

    def undo(self) -> None:
        self._run(self._session.work.undo)

    def redo(self) -> None:
        self._run(self._session.work.redo)

    def _run(self, action: Callable[[], None]) -> None:
        """Whether or not ``action`` succeeds, the layer ends up showing the table."""
        if self.dragging:
            return
        self._busy = self.touched = True
        try:
            action()
        except HistonucleiError as error:
            show_warning(str(error))
            self._session.failed.emit(str(error))
        finally:
            self._view.update()
            self._busy = False
        self._session.changed.emit()

    def close(self) -> None:
        self._closed = True
