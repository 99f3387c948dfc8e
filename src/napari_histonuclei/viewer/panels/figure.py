"""The Export figure dialog: choices beside a preview."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QDialog, QHBoxLayout, QLabel, QPushButton, QSpinBox

from ...analyses.registry import ANALYSES
from ...core.classes import ClassColours
from ...core.errors import HistonucleiError
from ...core.geometry import RegionLike
from ...study.figure.options import (
    DENSITY,
    RESOLUTIONS_DPI,
    WIDTHS_MM,
    FigureOptions,
    plan_frame,
)
from ...study.state import SlideState
from ..controls.basic import Choice, Text, as_pixmap, button, column, group, main_button, row
from ..controls.dialogs import ask_save
from ..controls.workers import Worker
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Follower, Panel

if TYPE_CHECKING:
    from ...study.figure.picture import Image

VIEW, SLIDE = "The view", "The whole slide"
#: The session keeps the last size under this name, so that a paper's figures match.
_SETTINGS = "figure"
_FORMATS = {".png": "PNG picture", ".tif": "TIFF picture", ".pdf": "PDF"}
_PREVIEW_SIDE = 520
#: Room around a region, as a share of its longer side.
_MARGIN = 0.05


class FigureButton(QPushButton):
    def __init__(self, session: Session) -> None:
        super().__init__("Export figure…")
        self.setToolTip("Save a picture for a paper or a talk")
        self._session = session
        self.clicked.connect(self._open)
        session.switched.connect(self._follow_slide)
        self._follow_slide()

    def _follow_slide(self) -> None:
        self.setEnabled(self._session.shown is not None)

    def _open(self) -> None:
        if (shown := self._session.shown) is None:
            return
        shown.commit()
        dialog = QDialog(self.window())
        dialog.setWindowTitle("Export figure")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        panel = FigurePanel(self._session, shown)
        panel.close_button.clicked.connect(dialog.close)
        self._session.switched.connect(dialog.close)
        QHBoxLayout(dialog).addWidget(panel)
        dialog.open()


class FigurePanel(Panel):
    def __init__(self, session: Session, shown: ShownSlide) -> None:
        super().__init__(session)
        state = shown.state
        self._slide, self._options = shown.slide, FigureOptions()
        self._areas: dict[str, RegionLike | None] = {VIEW: shown.layers.view(), SLIDE: None}
        for region in state.regions:
            left, top, right, bottom = region.shape.bounds
            margin = _MARGIN * max(right - left, bottom - top)
            self._areas[f"Around {region.name}"] = region.shape.buffer(margin)
        self.part = Choice(*self._areas)
        self.nuclei = _check_box("Nuclei", state.has_nuclei)
        self.regions = _check_box("Regions", bool(state.regions))
        self.names = _check_box("Their names", bool(state.regions))
        self.legend = _check_box("Legend", True)
        self.scale_bar = _check_box("Scale bar", shown.slide.mpp is not None)
        maps = {name: one.title for name, one in ANALYSES.items() if state.shown_map(name)}
        density = {DENSITY: "Density of nuclei"} if state.has_nuclei else {}
        self.overlay = Choice()
        self.overlay.offer({None: "None", **density, **maps}, None)
        last = session.last_settings.get(_SETTINGS, {})
        self.width_box = _spin_box(WIDTHS_MM, last.get("width_mm", FigureOptions.width_mm), "mm", 5)
        self.dpi_box = _spin_box(RESOLUTIONS_DPI, last.get("dpi", FigureOptions.dpi), "dpi", 50)
        self.width_box.setToolTip("A journal's column is about 85 mm wide, and its page 170 mm")
        self.size_text = Text()
        self.save_button = main_button("Save…", self.action(self._save, mpp=False))
        self.close_button = button("Close", self.jobs.abandon)
        for one in (self.save_button, self.close_button):
            one.setAutoDefault(False)  # Enter only ends the typing of a number

        self.preview = QLabel("Drawing…", alignment=Qt.AlignmentFlag.AlignCenter)
        self.preview.setFixedSize(_PREVIEW_SIDE, _PREVIEW_SIDE)
        self.previewing = Follower(session, self._draw_preview, self._show_preview)
        boxes = (self.nuclei, self.regions, self.names, self.legend, self.scale_bar)
        choices = group(
            *(row("Part", self.part), row("Map", self.overlay), *boxes),
            *(row("Width in print", self.width_box), row("Resolution", self.dpi_box)),
            *(self.size_text, self.previewing, self.jobs),
        )
        choices.setFixedWidth(260)
        side = column(choices)
        side.addStretch()
        side.addWidget(self.save_button)
        side.addWidget(self.close_button)
        layout = QHBoxLayout(self)
        layout.addWidget(self.preview)
        layout.addLayout(side)
        for signal in (
            *(choice.currentIndexChanged for choice in (self.part, self.overlay)),
            *(box.toggled for box in boxes),
            *(box.valueChanged for box in (self.width_box, self.dpi_box)),
        ):
            signal.connect(lambda _: self.refresh())
        self.refresh()

    def refresh(self) -> None:
        if (shown := self.shown) is None:
            return
        state = shown.state
        hidden = self.session.appearance.hidden_classes if state.corrections.classes else ()
        options = self._options = FigureOptions(
            area=self._areas[self.part.currentText()],
            width_mm=self.width_box.value(),
            dpi=self.dpi_box.value(),
            nuclei=self.nuclei.isChecked(),
            hidden_classes=tuple(hidden),
            regions=self.regions.isChecked(),
            region_names=self.names.isChecked(),
            overlay=self.overlay.currentData(),
            legend=self.legend.isChecked(),
            scale_bar=self.scale_bar.isChecked(),
        )
        self.names.setEnabled(options.regions)
        # Settled here, because workers may not change the study's colours.
        self._colours = ClassColours(self.session.folder.class_colours(_class_names(state))).of
        try:
            frame = plan_frame(shown.slide, options)
        except HistonucleiError as error:
            self.size_text.say(str(error), problem=True)
            self.save_button.setEnabled(False)
            self.previewing.follow(None)
            return
        text = f"The picture will be {frame.width:,} × {frame.height:,} pixels, plus any legend."
        if frame.scale < 1:
            text += f" The scan has only {frame.width * frame.scale:,.0f} across this part."
        self.size_text.say(text)
        self.save_button.setEnabled(not self.jobs.busy)
        self.previewing.follow((options, shown.document.revision))

    def _draw_preview(self, state: SlideState) -> Image:
        from ...study.figure.export import preview_figure  # here, as matplotlib takes a second

        # Twice the size, so that dots and lettering keep their proportions.
        return preview_figure(self._slide, state, self._colours, self._options, 2 * _PREVIEW_SIDE)

    def _show_preview(self, rgb: Image) -> None:
        sharpness = self.devicePixelRatioF()
        pixmap = as_pixmap(rgb).scaled(
            self.preview.size() * sharpness,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        pixmap.setDevicePixelRatio(sharpness)
        self.preview.setPixmap(pixmap)

    def _save(self, shown: ShownSlide) -> None:
        path = ask_save(self, "Export figure", f"{shown.stem} figure", _FORMATS)
        if path is None:
            return
        state, colours, options = shown.document.snapshot(), self._colours, self._options
        self.session.last_settings[_SETTINGS] = {"width_mm": options.width_mm, "dpi": options.dpi}

        def export(worker: Worker) -> None:
            from ...study.figure.export import export_figure

            export_figure(path, shown.slide, state, colours, options, worker.progress)

        self.run("Saving…", export, lambda _: self.jobs.say(f"Saved {path.name}."))


def _class_names(state: SlideState) -> list[str]:
    of_maps = [name for one in state.results.values() if one.map for name in one.map.classes]
    return [*state.corrections.classes, *(one.region_class for one in state.regions), *of_maps]


def _check_box(label: str, is_possible: bool) -> QCheckBox:
    box = QCheckBox(label)
    box.setChecked(is_possible)
    box.setEnabled(is_possible)
    return box


def _spin_box(limits: tuple[int, int], value: float, unit: str, step: int) -> QSpinBox:
    box = QSpinBox(minimum=limits[0], maximum=limits[1], suffix=f" {unit}", singleStep=step)
    box.setValue(round(value))
    return box
