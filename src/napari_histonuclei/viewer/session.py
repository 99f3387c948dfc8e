"""What the widgets of one viewer share: the study's folder, and the one slide that shows."""

from __future__ import annotations

import atexit
import weakref
from contextlib import suppress
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils.notifications import show_warning
from qtpy.QtCore import QObject, QTimer, Signal

from ..core.errors import HistonucleiError, explain
from ..slides.slide import Slide
from ..study.document import Change, SlideDocument
from ..study.folder import StudyFolder
from .image_layers import is_opened_by_us, is_slide_layer, slide_of
from .layers.appearance import Appearance
from .layers.stack import LayerStack
from .reader import show_scale_bar, slide_layer
from .shown_slide import ShownSlide

#: The shown slide's layer holds the session here, so that edits are saved with no widget open.
_SESSION_KEY = "histonuclei"
_sessions: weakref.WeakValueDictionary[int, Session] = weakref.WeakValueDictionary()


def find_session(viewer: ViewerModel | None) -> Session | None:
    return _sessions.get(id(getattr(viewer, "__wrapped__", viewer)))


def session_for(viewer: ViewerModel) -> Session:
    # napari's proxy would wrap our own objects too, and break identity between layers.
    return find_session(viewer) or Session(getattr(viewer, "__wrapped__", viewer))


@atexit.register
def _save_at_exit() -> None:
    for session in list(_sessions.values()):
        if session.shown:
            session.shown.document.close()


class Session(QObject):
    """Widgets listen to it and ask its document for edits. None of them commands another."""

    #: Another slide, or none, now shows.
    switched = Signal()
    #: The shown slide's document announced this Change.
    changed = Signal(object)
    #: Whatever is running for the shown slide no longer applies.
    interrupted = Signal()
    #: The study's models or its colours changed, or it is another study.
    study_changed = Signal()
    #: The user selected other regions, or took up another tool.
    choices_changed = Signal()
    appearance_changed = Signal()
    #: The layers that could be slides, or their names, changed.
    layers_changed = Signal()
    #: Something that the user did on the canvas failed; carries the message.
    failed = Signal(str)

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        _sessions[id(viewer)] = self
        self.viewer = viewer
        self.folder = StudyFolder.current()
        self.folder.colours_changed.connect(self._on_colours)
        self.appearance = Appearance()
        self.appearance.events.connect(self._on_appearance, max_args=0)
        #: Classes of regions that the user has named, which are offered on every slide.
        self.region_classes: list[str] = []
        self.shown: ShownSlide | None = None
        #: By analysis, the settings that were last chosen, which a slide without its own takes.
        self.last_settings: dict[str, dict[str, Any]] = {}
        self._seen: weakref.WeakSet[Layer] = weakref.WeakSet()
        self._closed_layers: list[LayerStack] = []
        # Deferred, since a slide adds and removes layers while napari is still busy with this one.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self.sync)
        viewer.layers.events.inserted.connect(self._sync_soon)
        viewer.layers.events.renamed.connect(self._sync_soon)
        viewer.layers.events.removed.connect(self._on_removed)
        self._sync_soon()

    def __deepcopy__(self, memo: dict[int, Any]) -> None:
        return None  # a duplicated layer is an ordinary one

    # Which slide shows

    def slide_layers(self) -> list[Image]:
        return [layer for layer in self.viewer.layers if is_slide_layer(layer)]

    def _sync_soon(self) -> None:
        self._soon.start()

    def _on_removed(self, event: Any) -> None:
        if self.shown and event.value is self.shown.image:
            self._close_slide()
            self.switched.emit()
        self._sync_soon()

    def _on_data_replaced(self) -> None:
        self._close_slide()
        self._sync_soon()

    def sync(self) -> None:
        """Follow the layer list: a slide that was just opened takes the place of the last."""
        self._soon.stop()
        self._remove_closed_layers()
        layers = self.slide_layers()
        new = [layer for layer in layers if layer not in self._seen and _is_another_slide(layer)]
        self._seen.update(layers)
        if new or (layers and not self.shown):
            visible = [layer for layer in layers if layer.visible and layer.rgb]
            self.show_layer((new or visible or layers)[-1])
        self.layers_changed.emit()

    def show_layer(self, image: Image) -> None:
        """Make a layer the slide that shows. Other slides are closed, or hidden if not ours."""
        if self.shown and self.shown.image is image:
            return
        self._close_slide()
        self._remove_closed_layers()
        self._seen.add(image)
        for other in self.slide_layers():
            if other is not image and image.rgb and other.rgb:
                if is_opened_by_us(other) and is_opened_by_us(image):
                    self.viewer.layers.remove(other)
                else:
                    other.visible = False
        image.visible = True
        try:
            document = SlideDocument(slide_of(image), self.folder)
        except (HistonucleiError, OSError) as error:
            self.failed.emit(explain(error))
        else:
            self._attach(image, document)
        self.switched.emit()

    def show_slide(self, slide: Slide) -> ShownSlide | None:
        """Open a slide in place of the one that shows. Read its overview first, in a worker."""
        data, options, _ = slide_layer(slide)
        last = self.shown
        # napari complains of layers in different units, even for a moment.
        if last and is_opened_by_us(last.image) and bool(last.slide.mpp) != bool(slide.mpp):
            self._close_slide()
            self._remove_closed_layers()
            self.viewer.layers.remove(last.image)
        self.show_layer(self.viewer.add_image(data, **options))
        show_scale_bar(self.viewer)
        self.viewer.reset_view()
        return self.shown

    def _attach(self, image: Image, document: SlideDocument) -> None:
        image.metadata[_SESSION_KEY] = self
        image.events.data.connect(self._on_data_replaced)
        document.changed.connect(self._before_change)
        self.shown = ShownSlide(self.viewer, image, document, self.appearance, self._complain)
        document.changed.connect(self._on_change)
        self.shown.regions.choices_changed.connect(self._on_choices)

    def _close_slide(self) -> None:
        if shown := self.shown:
            self.interrupted.emit()
            shown.close()
            self.shown = None
            shown.image.metadata.pop(_SESSION_KEY, None)
            shown.image.events.data.disconnect(self._on_data_replaced)
            self._closed_layers.append(shown.layers)

    def _remove_closed_layers(self) -> None:
        while self._closed_layers:
            self._closed_layers.pop().remove_all()

    def reopen(self) -> None:
        """Read the shown slide's saved work again."""
        if shown := self.shown:
            self._close_slide()
            self.show_layer(shown.image)

    def use_folder(self, folder: StudyFolder) -> None:
        """Change to another study, now and in later windows."""
        folder.make_current()
        self.folder.colours_changed.disconnect(self._on_colours)
        self.folder, self.last_settings = folder, {}
        folder.colours_changed.connect(self._on_colours)
        self.reopen()
        self.study_changed.emit()

    def require(self, *, mpp: bool = True) -> ShownSlide:
        """Give the shown slide, ready to be analysed, or say what is missing."""
        if self._soon.isActive():
            self.sync()
        if (shown := self.shown) is None:
            raise HistonucleiError("Open a slide first.")
        if shown.slide.source.unsuitable:
            shown.slide.require_brightfield()
        if mpp and shown.slide.mpp is None:
            raise HistonucleiError(
                "Choose 20x or 40x above, or type the pixel size, and try again."
            )
        shown.commit()
        return shown

    # Settings

    def settings(self, analysis: str) -> dict[str, Any]:
        """Give an analysis's settings: the shown slide's own, or else those last chosen."""
        own = self.shown.state.settings.get(analysis, {}) if self.shown else {}
        return self.last_settings.get(analysis, {}) | own

    def choose(self, analysis: str, **fields: Any) -> None:
        """Choose settings for the shown slide, and for later ones that have none of their own."""
        self.last_settings[analysis] = self.settings(analysis) | fields
        if self.shown:
            self.shown.document.choose(analysis, **self.last_settings[analysis])
        else:
            self.changed.emit(Change.SETTINGS)

    # Passing events on to Qt, which drops a widget's connections when it is closed

    def _before_change(self, change: Change) -> None:
        if Change.PIXEL_SIZE in change:
            self.interrupted.emit()

    def _on_change(self, change: Change) -> None:
        self.changed.emit(change)

    def _on_appearance(self) -> None:
        self.appearance_changed.emit()

    def _on_choices(self) -> None:
        self.choices_changed.emit()

    def _on_colours(self) -> None:
        with suppress(RuntimeError):  # the window has gone
            self.study_changed.emit()

    def _complain(self, text: str) -> None:
        show_warning(text)
        self.failed.emit(text)


def _is_another_slide(layer: Image) -> bool:
    """Tell a newly opened slide from a copy, or a picture that the user lays over the slide."""
    if layer.source.parent is not None:
        return False
    return is_opened_by_us(layer) or bool(layer.rgb and layer.source.path)
