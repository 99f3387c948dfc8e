"""Draw, classify and delete regions, make a margin, and exchange them with other programs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from napari.layers import Shapes
from qtpy.QtWidgets import QPushButton
from superqt.utils import signals_blocked

from ...core.errors import HistonucleiError
from ...core.outlines import napari_outline
from ...core.regions import EXCLUDE, Region
from ...exchange.region_export import export_regions
from ...study.document import Change
from ...study.edits import regions
from ..controls import dialogs
from ..controls.basic import Choice, Folded, Text, button, column, group, row, slider, swatch
from ..controls.forms import Form, microns
from ..layers.placement import to_pixels_of
from ..layers.regions import BRUSH, TOOLS, Drawing
from ..layers.stack import ROLE_KEY
from ..session import Session
from ..shown_slide import ShownSlide
from .classes import RegionClasses
from .importing import ImportPanel
from .microarray import MicroarrayPanel
from .panel import Panel
from .region_list import RegionList

_USUAL_CLASSES = ("Tumour", "Stroma", "Necrosis", EXCLUDE)
_NEW_CLASS = "Another class…"
_TIPS = {
    "Lasso": "Hold the button down and draw around the area",
    "Polygon": "Click each corner, and double-click the last",
    BRUSH: "Paint the area. Strokes that touch the selected region add to it",
    "Adjust": "Click an outline, then drag its corners",
    "Move": "Click an outline, then drag it, or resize it by its handles",
}


class RegionsPanel(Panel):
    watches = Change.REGIONS | Change.NUCLEI

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.class_choice = Choice()
        self.class_choice.setToolTip(
            "The class of the next region. 'Exclude' takes an area out of every count."
        )
        self.class_choice.activated.connect(self.action(self._choose_class, mpp=False))
        self.assign_button = self._button("Give to selected", self._assign)
        self.tools = {name: self._tool_button(name) for name in TOOLS}
        self.brush_size = slider(10, 200, 40)
        self.brush_size.valueChanged.connect(self.action(self._set_brush, mpp=False))
        self._brush_row = row("Brush size", self.brush_size)
        self.drawing = Choice(*Drawing)
        self.drawing.currentIndexChanged.connect(self.action(self._set_drawing, mpp=False))
        self.list = RegionList(session, self.jobs)
        self.delete_button = self._button("Delete", self._delete)
        self.undo_button = self._button("Undo", ShownSlide.undo, "Ctrl+Z")
        self.redo_button = self._button("Redo", ShownSlide.redo, "Ctrl+Shift+Z")
        self.take_button = self._button(
            "Make regions of the shapes in other layers", self._take_shapes
        )

        self.outside = microns("Outwards", 500, 0, 10_000, step=50)
        self.inside = microns("Inwards", 500, 0, 10_000, step=50)
        self.band_button = button("Make the band", self.action(self._add_band))
        about_bands = Text(
            "A band along the edge of the selected regions, such as an invasive margin."
        )
        self.microarray = MicroarrayPanel(session)
        self.classes = RegionClasses(session)
        self.colour_button = self._button(
            "Give the selected regions their own colour…", self._recolour
        )
        self.importing = ImportPanel(session, regions_only=True)
        self.export_button = self._button("Export regions for QuPath…", self._export)

        tools = list(self.tools.values())
        self.setLayout(
            column(
                row("Class", self.class_choice, self.assign_button),
                group(row(*tools[:4]), row(*tools[4:])),
                self._brush_row,
                row("Drawing", self.drawing),
                self.list,
                row(self.delete_button, self.undo_button, self.redo_button),
                self.take_button,
                self.jobs,
                Folded("Tissue microarray", self.microarray),
                Folded("Margin", about_bands, Form(self.outside, self.inside), self.band_button),
                Folded("Classes and colours of regions", self.classes, self.colour_button),
                Folded("Import and export regions", self.importing, self.export_button),
            )
        )
        session.choices_changed.connect(self.refresh)
        session.layers_changed.connect(self._offer_other_shapes)
        session.viewer.layers.selection.events.active.connect(self._show_tool)
        self.refresh()

    def _button(
        self, label: str, act: Callable[[ShownSlide], object], tip: str = ""
    ) -> QPushButton:
        return button(label, self.action(act, mpp=False), tip)

    def _tool_button(self, name: str) -> QPushButton:
        made = self._button(
            name, partial(self._take_tool, name), _TIPS.get(name, "Drag across the area")
        )
        made.setCheckable(True)
        return made

    def refresh(self) -> None:
        shown = self.shown
        history = shown.document.history if shown else None
        self.undo_button.setEnabled(bool(history and history.done))
        self.redo_button.setEnabled(bool(history and history.undone))
        for one in (self.delete_button, self.assign_button, self.band_button, self.colour_button):
            one.setEnabled(bool(shown and shown.regions.selected))
        self.export_button.setEnabled(bool(shown and shown.state.regions))
        self._offer_other_shapes()
        self._show_tool()
        if shown:
            with signals_blocked(self.drawing):
                self.drawing.setCurrentText(shown.regions.drawing)
        self._list_classes()

    def _offer_other_shapes(self) -> None:
        self.take_button.setVisible(bool(self._other_shapes()))

    def _show_tool(self) -> None:
        tool = self.shown.regions.tool if self.shown else None
        for name, one in self.tools.items():
            one.setChecked(name == tool)
        self._brush_row.setVisible(tool == BRUSH)

    def _list_classes(self) -> None:
        chosen = self.shown.regions.class_name if self.shown else ""
        in_use = regions.region_classes(self.shown.state.regions) if self.shown else []
        known = [*_USUAL_CLASSES, *self.session.region_classes, *in_use, chosen]
        names = list({name.casefold(): name for name in known if name}.values())
        self.class_choice.offer(
            {"": "No class"} | {n: n for n in names} | {None: _NEW_CLASS}, chosen
        )
        for index, colour in enumerate(self.session.folder.colours(["", *names])):
            self.class_choice.setItemIcon(index, swatch(colour))

    def _choose_class(self, shown: ShownSlide) -> None:
        name = self.class_choice.currentData()
        if name is None and (name := dialogs.ask_text(self, "A class of regions", "Name")):
            self.session.region_classes.append(name)
        if name is not None:
            shown.regions.class_name = name
            shown.regions.prepare_pen()
        self.session.choices_changed.emit()

    def _take_tool(self, name: str, shown: ShownSlide) -> None:
        shown.regions.take_tool(None if shown.regions.tool == name else name)

    def _set_brush(self, shown: ShownSlide) -> None:
        shown.regions.brush_screen_pixels = self.brush_size.value()
        shown.regions.prepare_pen()

    def _set_drawing(self, shown: ShownSlide) -> None:
        shown.regions.drawing = Drawing(self.drawing.currentText())
        self.session.choices_changed.emit()

    def _assign(self, shown: ShownSlide) -> None:
        view = shown.regions
        shown.document.apply(regions.reclassify(shown.state, view.selected_ids, view.class_name))

    def _delete(self, shown: ShownSlide) -> None:
        shown.document.apply(regions.delete(shown.state, shown.regions.selected_ids))

    def _recolour(self, shown: ShownSlide) -> None:
        first = shown.regions.selected[0]
        [usual] = self.session.folder.colours([first.region_class])
        if colour := dialogs.ask_colour(self, first.colour or usual):
            shown.document.apply(regions.recolour(shown.state, shown.regions.selected_ids, colour))

    def _add_band(self, shown: ShownSlide) -> None:
        widths = (self.outside.value, self.inside.value)
        shown.document.apply(regions.add_band(shown.state, shown.regions.selected_ids, *widths))

    def _other_shapes(self) -> list[Shapes]:
        layers = self.session.viewer.layers if self.shown else ()
        return [
            one
            for one in layers
            if isinstance(one, Shapes) and one.visible and ROLE_KEY not in one.metadata
        ]

    def _take_shapes(self, shown: ShownSlide) -> None:
        layers, found = self._other_shapes(), []
        for layer in layers:
            names = layer.features.get("name", [""] * len(layer.data))
            for kind, corners, name in zip(layer.shape_type, layer.data, names, strict=True):
                shape = napari_outline(
                    kind, to_pixels_of(self.session.viewer, shown.image, layer, corners)
                )
                if shape and shape.area:
                    found.append(Region(shape, name if isinstance(name, str) else ""))
        if not found:
            raise HistonucleiError("The other layers hold no shapes with an area.")
        classified = [replace(one, region_class=shown.regions.class_name) for one in found]
        shown.document.apply(regions.add(shown.state, classified))
        for layer in layers:
            layer.visible = False
        self.refresh()

    def _export(self, shown: ShownSlide) -> None:
        listed, stem = shown.state.regions, f"{shown.stem}.regions"
        if path := dialogs.ask_save(
            self, "Export regions", stem, {".geojson": "GeoJSON for QuPath"}
        ):
            colours = self.session.folder.class_colours(regions.region_classes(listed))
            origin = shown.slide.bounds_origin
            self.save_file(
                path, partial(export_regions, listed, path, origin=origin, class_colours=colours)
            )
