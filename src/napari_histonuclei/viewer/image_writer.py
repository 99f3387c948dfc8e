"""File > Save for our lazy image layers, which napari's own writer cannot save."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from napari.utils.notifications import show_warning
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QProgressDialog

from ..core.errors import HistonucleiError
from ..slides.pyramid import LazyLevel


def write_image(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """Save a slide, or an image computed from it, as a pyramid."""
    finest = data[0] if meta.get("multiscale") else None
    if not isinstance(finest, LazyLevel):
        from napari_builtins.io import napari_write_image

        written = napari_write_image(path, data, meta)
        return [written] if written else []

    from ..analyses.stains.pyramid_file import write_pyramid

    slide, file = finest.slide, Path(path if Path(path).suffix else f"{path}.ome.tif")
    if str(meta["units"][-1]) == "micrometer" and meta["scale"][-1] not in (slide.mpp, 1):
        slide = slide.with_mpp(float(meta["scale"][-1]))  # the user has typed a pixel size
    if QApplication.instance() is None:
        unread = write_pyramid(file, slide, finest.pixel_map)
    else:
        dialog = _Saving(file.name)
        try:
            unread = write_pyramid(file, slide, finest.pixel_map, dialog.advance)
        finally:
            dialog.reset()
            dialog.deleteLater()
    for warning in unread:
        show_warning(warning.text)
    return [str(file)]


class _Saving(QProgressDialog):
    """napari saves on the window's thread, which a modal dialog keeps responsive."""

    def __init__(self, name: str) -> None:
        super().__init__("Saving the image…", "Cancel", 0, 1, QApplication.activeWindow())
        self.setWindowTitle(name)
        self.setWindowModality(Qt.WindowModality.ApplicationModal)
        self.setMinimumDuration(500)

    def advance(self, done: int, total: int) -> None:
        if self.wasCanceled():
            raise HistonucleiError("Saving was cancelled, and no file was written.")
        self.setMaximum(total)
        self.setValue(done)
