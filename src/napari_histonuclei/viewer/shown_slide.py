"""The slide on the canvas: its document, and the views that keep napari's layers true to it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import shapely
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ..core.errors import HistonucleiError
from ..slides.slide import Slide
from ..study.document import Change, SlideDocument
from ..study.history import Edit
from ..study.state import SlideState
from .image_layers import scale_to_microns
from .layers.appearance import Appearance
from .layers.density import DensityView
from .layers.fields import FieldsView
from .layers.maps import MapsView
from .layers.measured import MeasuredView
from .layers.nuclei import NucleiView
from .layers.painted import StrokesView, TissueView
from .layers.regions import RegionsView
from .layers.stack import LayerStack
from .layers.stains import StainsView
from .layers.view import Stage


class ShownSlide:
    def __init__(
        self,
        viewer: ViewerModel,
        image: Image,
        document: SlideDocument,
        appearance: Appearance,
        complain: Callable[[str], None],
    ) -> None:
        self.image = image
        self.document = document
        self.layers = LayerStack(viewer, image)
        self._complain = complain
        scale_to_microns(viewer, image, document.slide.mpp)
        document.changed.connect(self._on_change)  # first, so that the views find it rescaled

        stage = Stage(document, self.layers, appearance, complain)
        self.stains = StainsView(stage)
        self.maps = MapsView(stage)
        self.tissue = TissueView(stage)
        self.strokes = StrokesView(stage)
        self.regions = RegionsView(stage)
        self.fields = FieldsView(stage)
        self.nuclei = NucleiView(stage)
        self.density = DensityView(stage, self.nuclei)
        self.measured = MeasuredView(stage, self.nuclei)
        self._views = (
            *(self.stains, self.maps, self.tissue, self.strokes),
            *(self.regions, self.fields, self.nuclei, self.density, self.measured),
        )
        self.nuclei.layer_added.connect(self._bind_keys)
        self.regions.layer_added.connect(self._bind_keys)
        self._bind_keys()
        self.show_saved_work()

    @property
    def state(self) -> SlideState:
        return self.document.state

    @property
    def slide(self) -> Slide:
        return self.document.slide

    @property
    def stem(self) -> str:
        """The slide's name without its ending, with which the names of exports begin."""
        return Path(self.slide.name).stem

    def show_saved_work(self) -> None:
        if self.state.strokes.chunks:
            self.strokes.show()
        if self.state.tissue.painted is not None and (tissue := self.tissue.show()) is not None:
            tissue.visible = False
        for view in (self.maps, self.regions, self.fields):
            view.redraw()
        if self.state.has_nuclei:
            self.layers.viewer.layers.selection.active = self.nuclei.show()

    @property
    def lacks_layers(self) -> bool:
        """Whether the user has deleted the layer of nuclei or regions that the slide has."""
        lacks_nuclei = self.state.has_nuclei and self.nuclei.layer is None
        return lacks_nuclei or bool(self.state.regions and self.regions.layer is None)

    def _on_change(self, change: Change) -> None:
        if Change.PIXEL_SIZE in change:
            scale_to_microns(self.layers.viewer, self.image, self.slide.mpp)

    def _keyed_layers(self) -> list[Layer]:
        return [
            one for one in (self.image, self.nuclei.layer, self.regions.layer) if one is not None
        ]

    def _bind_keys(self) -> None:
        for layer in self._keyed_layers():
            layer.bind_key("Control-Z", lambda _: self.undo(), overwrite=True)
            layer.bind_key("Control-Shift-Z", lambda _: self.redo(), overwrite=True)

    def commit(self) -> None:
        """Hand the document anything that was just done on the canvas."""
        for view in self._views:
            view.commit()

    def undo(self) -> None:
        self._step(self.document.undo)

    def redo(self) -> None:
        self._step(self.document.redo)

    def _step(self, step: Callable[[], Edit | None]) -> None:
        """Undo or redo, and go to the place that changes if it is out of sight."""
        if self.nuclei.is_dragging:
            return
        self.commit()
        try:
            edit = step()
        except HistonucleiError as error:
            self._complain(str(error))
            return
        if (
            edit
            and (bounds := edit.bounds)
            and self.layers.view().disjoint(shapely.box(*bounds).buffer(1))
        ):
            self.layers.look_at(bounds, zoom=False)
        self.nuclei.redraw()

    def close(self) -> None:
        """Save and stop. The layers are left for the caller to remove when napari is ready."""
        self.commit()
        for view in self._views:
            view.close()
        for layer in self._keyed_layers():
            for key in ("Control-Z", "Control-Shift-Z"):
                layer.bind_key(key, None, overwrite=True)
        self.layers.disconnect()
        self.document.changed.disconnect(self._on_change)
        self.document.close()
        self.slide.close()
