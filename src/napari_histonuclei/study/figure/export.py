"""Put a figure together, and save it."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image as Pillow

from ...core.atomic import atomic_path
from ...core.errors import HistonucleiError
from ...core.progress import Progress
from ...slides.slide import Slide
from ..state import SlideState
from . import keys
from .options import DENSITY, MM_PER_INCH, RESOLUTIONS_DPI, FigureOptions, Frame, plan_frame
from .overlays import FONT_POINTS, Colours, Entry, Overlays, shortened
from .picture import Image, read_picture

FORMATS = {".png": "png", ".tif": "tiff", ".tiff": "tiff", ".pdf": "pdf"}
#: Journals ask for Arial. The others have the letters that it lacks.
_FONTS = (
    *("Arial", "Liberation Sans", "DejaVu Sans"),
    *("Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "Noto Sans CJK JP"),
)
#: matplotlib's settings are process-wide, so one figure at a time changes them and puts them back.
_drawing = threading.Lock()


def export_figure(
    path: Path,
    slide: Slide,
    state: SlideState,
    colours: Colours,
    options: FigureOptions,
    progress: Progress | None = None,
) -> None:
    """Save a figure as PNG, TIFF or PDF, by the ending of ``path``."""
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise HistonucleiError("A figure's name must end in .png, .tif or .pdf.")
    if slide.path and path.exists() and path.samefile(slide.path):
        raise HistonucleiError(f"{path.name} is the slide itself. Choose another name.")
    frame = plan_frame(slide, options)
    rgb = read_picture(slide, frame, progress)
    with _paper_style(), atomic_path(path) as scratch:
        figure = _compose(rgb, frame, state, colours, options, is_vector=kind == "pdf")
        if kind == "pdf":
            figure.savefig(scratch, format=kind)
        else:
            # Without the transparency that matplotlib would save, which journals refuse.
            picture = Pillow.fromarray(_render(figure))
            picture.save(scratch, kind, dpi=(options.dpi,) * 2, compression="tiff_lzw")


def preview_figure(
    slide: Slide, state: SlideState, colours: Colours, options: FigureOptions, longest_side: int
) -> Image:
    """Draw the same figure as RGB, with a picture of about ``longest_side`` pixels."""
    frame = plan_frame(slide, options)
    dpi = options.dpi * longest_side / max(frame.width, frame.height)
    options = replace(options, dpi=float(np.clip(dpi, RESOLUTIONS_DPI[0], options.dpi)))
    frame = plan_frame(slide, options)
    rgb = read_picture(slide, frame)
    with _paper_style():
        return _render(_compose(rgb, frame, state, colours, options, is_vector=False))


@contextmanager
def _paper_style() -> Iterator[None]:
    installed = font_manager.get_font_names()
    settings: dict[str, Any] = {
        "font.family": [name for name in _FONTS if name in installed],
        "font.size": FONT_POINTS,
        "text.parse_math": False,  # a dollar in a class's name is a dollar
        "pdf.fonttype": 42,  # TrueType, which stays editable and which journals accept
    }
    with _drawing, style.context(["default", settings]):
        yield


def _render(figure: Figure) -> Image:
    canvas: Any = figure.canvas
    canvas.draw()
    return np.ascontiguousarray(np.asarray(canvas.buffer_rgba())[..., :3])


def _compose(
    rgb: Image,
    frame: Frame,
    state: SlideState,
    colours: Colours,
    options: FigureOptions,
    *,
    is_vector: bool,
) -> Figure:
    dpi = options.dpi
    figure = Figure((options.width_mm / MM_PER_INCH, 1), dpi)
    FigureCanvasAgg(figure)  # measures the legend, and draws with no window
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    overlays = Overlays(axes, rgb, frame, dpi, colours)
    entries: list[Entry] = []
    density = None
    if options.overlay == DENSITY:
        density = overlays.density(state, options.hidden_classes)
    elif options.overlay:
        if (class_map := state.shown_map(options.overlay)) is None:
            raise HistonucleiError("The slide has no such map. Run its analysis first.")
        entries += overlays.class_map(class_map)
    if options.nuclei and state.has_nuclei:
        entries += overlays.nuclei(state, options.hidden_classes)
    if options.regions:
        entries += overlays.regions(state.regions, with_names=options.region_names)
    if options.scale_bar:
        keys.add_scale_bar(axes, frame, state.facts.require_mpp(), dpi)

    foot_inches = keys.COLOUR_BAR_STRIP if density and options.legend else 0.0
    if entries and options.legend:
        foot_inches += keys.add_legend(figure, entries, foot_inches)
    foot = math.ceil(foot_inches * dpi)
    height = frame.height + foot
    # The trifle keeps matplotlib, which rounds down, from losing a pixel.
    figure.set_size_inches((frame.width + 1e-6) / dpi, (height + 1e-6) / dpi)
    axes.set_position((0, foot / height, 1, frame.height / height))
    if density and options.legend:
        keys.add_colour_bar(figure, density, _density_label(state, options))

    left, top, right, bottom = frame.bounds
    if is_vector:
        axes.imshow(rgb, extent=(left, right, bottom, top), interpolation="none", aspect="auto")
    else:
        _put_pixels(figure, rgb, foot)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    return figure


def _put_pixels(figure: Figure, rgb: Image, foot: int) -> None:
    """Copy the picture in bands, since matplotlib holds many copies of an image that it draws."""
    rows = 256
    for top in range(0, len(rgb), rows):
        band = rgb[top : top + rows]
        figure.figimage(band, 0, foot + len(rgb) - top - len(band), zorder=-1)
    figure.suppressComposite = True


def _density_label(state: SlideState, options: FigureOptions) -> str:
    hidden = {name.casefold() for name in options.hidden_classes}
    classes = state.corrections.classes
    shown = [name for name in classes if name.casefold() not in hidden]
    if len(shown) == len(classes):
        return "Nuclei per mm²"
    return f"Nuclei per mm²: {shortened(', '.join(shown)) or 'no class'}"
