"""What the widgets share about one image layer: its slide, its work and the layers made from it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import shapely
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import QObject, QTimer, Signal
from shapely.geometry.base import BaseGeometry

from ..analyses.patches.result import PatchMap
from ..analyses.subtype.result import SubtypeResults
from ..cohort.reopen import BatchResult
from ..core.errors import HistonucleiError
from ..models.registry import DEFAULT_DETECTOR
from ..slides.pixel_size import declared_pixel_size
from ..slides.slide import Slide, open_slide
from ..slides.tissue import TissueMask, find_tissue
from ..stains.vectors import Stains
from ..study.document import SlideWork
from ..study.folder import Workspace
from .layers.nuclei_view import NucleiView
from .layers.overlays import PATCHES, SUBTYPES
from .layers.placement import drawn_regions, layer_mpp, placed_over, view_shape
from .layers.strokes_view import StrokesView
from .reader import SLIDE_KEY, shows_slide

SESSION_KEY = "histonuclei"
_DERIVED_KEY = "histonuclei_role"
#: Results that cover the slide lie above its pictures, and below all that is edited.
_OVERLAYS = ("density", *PATCHES, *SUBTYPES)
_GEOMETRY = ("scale", "translate", "rotate", "shear", "affine", "units")


def is_slide_layer(layer: Any) -> bool:
    return isinstance(layer, Image) and _DERIVED_KEY not in layer.metadata


def _slide_of(layer: Any) -> Slide:
    ours = layer.metadata.get(SLIDE_KEY)
    if isinstance(ours, Slide) and shows_slide(layer, ours):
        return ours
    slide = open_slide(list(layer.data) if layer.multiscale else layer.data)
    if not layer.rgb:
        slide.source.unsuitable = slide.source.unsuitable or "its layer is not shown as RGB"
    slide.name = layer.name
    if layer.rgb and layer.source.path:
        # The file that another reader opened has the same saved work as when we open it.
        with suppress(HistonucleiError, OSError):  # unless only that reader knows the format
            file = open_slide(layer.source.path)
            slide = file if _same_picture(file, slide) else slide
    size = declared_pixel_size(layer_mpp(layer), None, "µm", "the layer's scale")
    return slide.with_pixel_size(size) if size else slide


def _same_picture(a: Slide, b: Slide) -> bool:
    if (a.width, a.height) != (b.width, b.height):
        return False
    windows = [
        (0, a.width * i // 5, a.height * j // 5, 32, 32) for i, j in enumerate((2, 4, 1, 3), 1)
    ]
    first, second = (np.array([s.source.window(*w).rgb for w in windows], int) for s in (a, b))
    return bool(np.abs(first - second).mean() < 2)


def session_for(viewer: Any, layer: Any) -> Session:
    session = layer.metadata.get(SESSION_KEY)
    return (
        session
        if isinstance(session, Session) and session.image is layer
        else Session(viewer, layer)
    )


class Session(QObject):
    #: The nuclei, the corrections, the threshold or the pixel size changed.
    changed = Signal()
    #: Another detector was chosen, or the list of them changed.
    model_changed = Signal()
    #: Something that the user did in the canvas failed; carries the message.
    failed = Signal(str)
    stroke_failed = Signal(str)
    #: Asks the Detect widget to search again where the last model did.
    redetect = Signal()
    #: Whatever is running for this slide no longer applies.
    interrupted = Signal()
    closed = Signal()

    def __init__(self, viewer: Any, image: Any) -> None:
        super().__init__()
        self.viewer = viewer
        self.image = image
        self.work = SlideWork(_slide_of(image), Workspace.current())
        #: A bundled name or a model file.
        self.model = self.work.model or DEFAULT_DETECTOR
        self.stains: Stains | None = None
        self.stain_sample = np.empty((0, 3), np.uint8)
        #: Where Next field has already taken the user.
        self.offered_fields: list[BaseGeometry] = []
        self._found_tissue = np.empty((0, 0), bool)
        self._layers: dict[str, tuple[Any, float, tuple[float, float]]] = {}
        image.metadata[SESSION_KEY] = self
        self._connections: list[tuple[Any, Any]] = [
            (getattr(image.events, name), self._follow_image) for name in _GEOMETRY
        ]
        self._connections += [
            (viewer.layers.events.removed, self._on_removed),
            (image.events.data, self.close),
        ]
        for event, callback in self._connections:
            event.connect(callback)
        self.nuclei = NucleiView(self)
        self.strokes = StrokesView(self)
        #: The latest results of Classify patches and Predict subtype, which are not saved.
        self.patches: PatchMap | None = None
        self.subtypes: SubtypeResults | None = None
        self._scale_image()
        self.show_saved_work()

    @property
    def slide(self) -> Slide:
        return self.work.slide

    def show_saved_work(self) -> None:
        if self.slide.mpp and not self.work.is_empty:
            self.nuclei.show()
        self.strokes.restore()

    def _forget_maps(self) -> None:
        self.patches = self.subtypes = None
        for overlay in (PATCHES, SUBTYPES):
            overlay.clear(self)

    def set_mpp(self, mpp: float) -> None:
        self.interrupted.emit()
        self._forget_maps()
        try:
            self.work.set_mpp(mpp)
        finally:
            self._scale_image()
            self.show_saved_work()
            self.changed.emit()

    def _scale_image(self) -> None:
        """Put the layer in µm, unless another reader or the user has placed it."""
        image, mpp = self.image, self.slide.mpp
        old, old_units = tuple(image.scale), image.units
        unplaced = set(old) == {1} and layer_mpp(image) is None and len(self.viewer.layers) == 1
        if mpp is None or old == (mpp, mpp) or not (SLIDE_KEY in image.metadata or unplaced):
            return
        # Shapes and points drawn on the slide must stay on their tissue.
        drawn = [
            layer
            for layer in self.viewer.layers
            if not isinstance(layer, Image)
            and _DERIVED_KEY not in layer.metadata
            and layer.units == old_units
        ]
        for layer in (image, *drawn):
            layer.scale = np.array(layer.scale) * mpp / old[-1]
            layer.translate = np.array(layer.translate) * mpp / old[-1]
            layer.units = "µm"
        self.viewer.reset_view()

    def adopt(self, batch: BatchResult) -> None:
        """Show a batch's nuclei, under whatever corrections the slide already has."""
        if self.slide.mpp != batch.slide.mpp:
            self.set_mpp(batch.slide.require_mpp())
        self.work.adopt_run(batch.name, batch.detections, batch.region)
        self.nuclei.show()
        self.changed.emit()

    def choose_model(self, model: str) -> None:
        self.model = self.work.model = model
        self.model_changed.emit()

    def move_to(self, workspace: Workspace) -> None:
        """Show the work that another workspace holds for this slide."""
        self.interrupted.emit()
        self.strokes.save()
        self.remove("strokes")
        self.work.close()
        self.work = SlideWork(self.slide, workspace)
        self._scale_image()
        self.choose_model(self.work.model or DEFAULT_DETECTOR)
        self.nuclei.update()
        self.show_saved_work()
        self.changed.emit()

    def view(self) -> BaseGeometry:
        return view_shape(self.viewer, self.image)

    def regions(self) -> dict[str, BaseGeometry]:
        ours = [
            layer
            for layer in self.viewer.layers
            if (layer.metadata.get(SESSION_KEY) or self) is self
        ]
        return drawn_regions(self.viewer, self.image, ours)

    def drawn_area(self) -> BaseGeometry:
        if not (regions := self.regions()):
            raise HistonucleiError(
                "Nothing is drawn yet. Click Draw, then outline an area on the slide."
            )
        return shapely.union_all(list(regions.values()))

    def shapes(self) -> Any:
        """The layer of drawn regions, made if need be."""
        return self.layer("regions") or self.add(
            "regions",
            Shapes,
            None,
            name="Regions",
            ndim=2,
            features={"name": np.array([], object)},
            feature_defaults={"name": ""},
            face_color="transparent",
            edge_color="#00b0ff",
            edge_width=max(2, self.view().length / 1200),
        )

    def start_drawing(self) -> None:
        shapes = self.viewer.layers.selection.active = self.shapes()
        shapes.selected_data = set()
        shapes.current_edge_width = self.view().length / 1200  # about three screen pixels
        shapes.visible, shapes.mode = True, "add_polygon_lasso"

    def show_tissue(self, tissue: TissueMask) -> None:
        """Show a new mask. What the user painted or erased on the last one stays so."""
        mask, painted = tissue.mask, self.painted_tissue()
        if painted and painted.mask.shape == mask.shape:
            mask = np.where(painted.mask == self._found_tissue, mask, painted.mask)
        self._found_tissue = tissue.mask
        self.remove("tissue")
        colours = {None: "transparent", 1: "#0091ff"}
        self.add(
            "tissue",
            Labels,
            mask.astype(np.uint8),
            tissue.scale,
            name="Tissue",
            colormap=colours,
            opacity=0.35,
        )

    def tissue_source(self) -> Callable[[], TissueMask]:
        """A function, for a worker thread, that gives the mask to use."""
        painted = self.painted_tissue()
        return (lambda: painted) if painted else partial(find_tissue, self.slide)

    def painted_tissue(self) -> TissueMask | None:
        """The mask as the user has left it, if it is a layer."""
        if "tissue" not in self._layers:
            return None
        layer, step, _ = self._layers["tissue"]
        return TissueMask(np.asarray(layer.data) > 0, int(step))

    def layer(self, role: str) -> Any:
        return self._layers.get(role, (None,))[0]

    def add(
        self,
        role: str,
        kind: Any,
        data: Any,
        step: float = 1,
        origin: tuple[float, float] = (0, 0),
        **options: Any,
    ) -> Any:
        """Add a layer that lies on the slide, with pixels ``step`` level-0 pixels wide."""
        metadata = {SESSION_KEY: self, _DERIVED_KEY: role}
        layer = kind(data, metadata=metadata, **placed_over(self.image, step, origin), **options)
        self._layers[role] = (layer, step, origin)
        layers = self.viewer.layers
        # Pictures go under the points and shapes.
        below = [
            self.image,
            *(other for other, *_ in self._layers.values() if isinstance(other, Image)),
        ]
        above = max(layers.index(other) for other in below if other in layers) + 1
        if role in _OVERLAYS:
            layers.insert(above, layer)
        else:
            layers.insert(layers.index(self.image) + 1 if kind is Image else len(layers), layer)
        return layer

    def remove(self, role: str) -> None:
        layer = self._layers.pop(role, (None,))[0]
        if layer is not None and layer in self.viewer.layers:
            self.viewer.layers.remove(layer)

    def _follow_image(self) -> None:
        for layer, step, origin in self._layers.values():
            for name, value in placed_over(self.image, step, origin).items():
                setattr(layer, name, value)

    def _on_removed(self, event: Any) -> None:
        if event.value is self.image:
            self.close()
        self._layers = {
            role: held for role, held in self._layers.items() if held[0] is not event.value
        }

    def close(self) -> None:
        if self.image.metadata.pop(SESSION_KEY, None) is None:
            return
        for event, callback in self._connections:
            event.disconnect(callback)
        self.strokes.save()
        self.nuclei.close()
        self.interrupted.emit()
        self.closed.emit()
        self.work.close()
        # Later, because napari may be part of the way through removing layers itself.
        QTimer.singleShot(0, self._remove_results)

    def _remove_results(self) -> None:
        for role in set(self._layers) - {"regions"}:
            self.remove(role)
        if (regions := self.layer("regions")) is not None:
            regions.metadata.clear()  # what the user drew stays, as an ordinary layer

    def __deepcopy__(self, memo: dict[int, Any]) -> None:
        return None  # a duplicated layer is an ordinary one
