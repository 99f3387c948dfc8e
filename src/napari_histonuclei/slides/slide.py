"""The Slide: pixels at any resolution, in µm, whatever they came from."""

from __future__ import annotations

import hashlib
import math
import os
import threading
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

from ..core.errors import HistonucleiError, UnknownPixelSizeError
from ..core.warnings import ResultWarning
from .colour import content_problem
from .formats.array import ArraySource
from .formats.opening import open_source, revision_of
from .formats.scanner import OpenSlideSource
from .formats.scenes import require_scene
from .identity import file_identity, pixel_identity, quick_pixel_identity
from .morphology import fill, pixels_in
from .overview import Overview as Overview
from .overview import read_overview
from .pixel_size import PIXEL_SIZE, given_pixel_size
from .resample import choose_level, read_scaled
from .source import UNREADABLE, Pixels, PixelSize, Source

#: A warning names no more scenes than this.
_SCENES_NAMED = 8


class Slide:
    """A lazy image pyramid. Coordinates are level-0 pixels, whole numbers at pixel centres."""

    def __init__(
        self,
        source: Source,
        path: Path | None = None,
        pixel_size: PixelSize | None = None,
        *,
        scene_was_chosen: bool = False,
    ) -> None:
        self.source = source
        self.path = path
        #: The names of all the file's scans.
        self.scene_names = source.scene_names
        #: Which of them this is, counted from 1, or None if there is only one.
        self.scene = source.scene if len(self.scene_names) > 1 else None
        self._scene_was_chosen = scene_was_chosen
        self.name = path.name if path else "the image"
        if self.scene:
            self.name += f" (scene {self.scene})"
        self.pixel_size = pixel_size or source.pixel_size
        #: The level-0 x, y from which QuPath counts.
        self.bounds_origin = source.bounds_origin
        self.width, self.height = source.levels[0][:2]
        self._overview: Overview | None = None
        self._drive_failed_overview = False
        self._lock = threading.Lock()

    @property
    def mpp(self) -> float | None:
        """µm per level-0 pixel, or None if it is unknown."""
        return self.pixel_size.mpp if self.pixel_size else None

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """What could not be decided from the file. A sound file has none."""
        size_is_the_files = self.pixel_size == self.source.pixel_size
        found = [
            one for one in self.source.warnings if size_is_the_files or one.topic != PIXEL_SIZE
        ]
        if self.scene and not self._scene_was_chosen:
            names = [f"{number} ({name})" for number, name in enumerate(self.scene_names, 1)]
            opened = names.pop(self.scene - 1)
            others = ", ".join(names[:_SCENES_NAMED]) + (", …" if names[_SCENES_NAMED:] else "")
            text = (
                f"The file holds {len(self.scene_names)} scenes, and this is only scene {opened}. "
                f"Not included: scene {others}."
            )
            found.append(ResultWarning("scenes", text))
        return tuple(found)

    def with_mpp(self, mpp: float) -> Slide:
        """The same slide, with a pixel size in µm that overrides the file's."""
        return self.with_pixel_size(given_pixel_size(mpp))

    def with_pixel_size(self, pixel_size: PixelSize | None) -> Slide:
        """The same slide with another pixel size. The two share the open file."""
        slide = Slide(self.source, self.path, pixel_size, scene_was_chosen=self._scene_was_chosen)
        slide.name, slide.bounds_origin = self.name, self.bounds_origin
        if slide.overview_scale == self.overview_scale and not self._drive_failed_overview:
            slide._overview = self._overview
        return slide

    def require_mpp(self) -> float:
        """The µm per pixel, or an error that says how to give it."""
        if self.mpp is None:
            reason = f": {why}" if (why := self.source.rejected_pixel_size) else ""
            raise UnknownPixelSizeError(
                f"The pixel size of {self.name} is unknown{reason}. Give it with --mpp, or mpp= in "
                "Python: about 0.25 µm for 40x and 0.5 µm for 20x."
            )
        return self.mpp

    @cached_property
    def _content_problem(self) -> str | None:
        rgb, gaps = self.overview[:2]
        if (gaps == UNREADABLE).any() and gaps.all():
            raise HistonucleiError(f"{self.name} is damaged: none of it can be read.")
        if gaps.all():
            raise HistonucleiError(f"{self.name} is wholly transparent or empty.")
        step = max(1, max(gaps.shape) // 300)
        return content_problem(pixels_in(rgb[::step, ::step], gaps[::step, ::step] == 0))

    def require_brightfield(self) -> None:
        """Refuse anything but a stained slide in brightfield colour."""
        problem = self.source.unsuitable or self._content_problem
        if problem:
            raise HistonucleiError(
                f"Cannot analyse {self.name}: {problem}, not a stained slide in brightfield colour."
            )

    def shape_at(self, scale: float) -> tuple[int, int]:
        """The (height, width) of the slide in pixels that are ``scale`` level-0 pixels wide."""
        return math.ceil(self.height / scale - 1e-9), math.ceil(self.width / scale - 1e-9)

    def read(self, x: int, y: int, width: int, height: int, *, scale: float = 1.0) -> Pixels:
        """Read a rectangle, given in pixels that are ``scale`` level-0 pixels wide.

        What is past the edge, unscanned or unreadable has the colour of the glass.
        """
        level = choose_level(self.source.levels, scale)
        pixels = read_scaled(self.source, level, x, y, width, height, scale)
        if pixels.gaps is not None:
            fill(pixels.rgb, pixels.gaps > 0, self.overview.white)
        return pixels

    @property
    def overview_scale(self) -> int:
        """A power of two that gives 2 to 16 µm per pixel and a few million pixels."""
        mpp, scale = self.mpp or 0.5, 1
        while True:
            megapixels = self.width * self.height / scale**2 / 1e6
            if mpp * scale >= 1.75 and megapixels <= (4 if mpp * scale < 12 else 24):
                return scale
            scale *= 2

    @property
    def overview(self) -> Overview:
        """The whole slide at low power, read on first use."""
        with self._lock:
            if self._overview is None:
                failures = self.source.drive_failures
                self._overview = read_overview(self.source, self.overview_scale)
                self._drive_failed_overview = self.source.drive_failures > failures
            return self._overview

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the slide by its content, wherever it is and whatever it is called."""
        if self.source.scan_id:
            identity = hashlib.sha256(self.source.scan_id.encode()).hexdigest()
        elif self.path and self.path.is_file() and not isinstance(self.source, OpenSlideSource):
            identity = file_identity(self.path)
        else:
            identity = pixel_identity(self.source.as_stored())
        if self.source.scene != self.source.default_scene:
            identity = hashlib.sha256(f"{identity} scene {self.scene}".encode()).hexdigest()
        return identity[:32]

    @cached_property
    def pixel_fingerprint(self) -> str:
        """Identifies the scan by its pixels alone, even after its file has been anonymised."""
        return quick_pixel_identity(self.source.as_stored())[:32]

    def revision(self) -> str:
        """Changes whenever the pixels may have, which the fingerprint's samples could miss."""
        stamp = revision_of(self.path) if self.path else ""
        pixels = hashlib.sha256(self.overview.rgb.tobytes()).hexdigest()
        return f"{stamp} {self.fingerprint} {pixels}"

    def close(self) -> None:
        """Free the slide's cached pixels and its open files. A later read opens them again."""
        with self._lock:
            self._overview = None
        self.source.close()
        _reopen.cache_clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # Tasks carry the path, never an open handle.
        if self.path is None:
            return (Slide, (self.source, None, self.pixel_size))
        scene = self.scene if self._scene_was_chosen else None
        return (_reopen, (self.path, self.path.stat().st_mtime_ns, self.pixel_size, scene))

    def __deepcopy__(self, memo: dict[int, Any]) -> Slide:
        return self

    def __repr__(self) -> str:
        return f"<Slide {self.name}: {self.width} × {self.height} px, mpp={self.mpp}>"


def _open_path(path: Path, pixel_size: PixelSize | None, scene: int | None) -> Slide:
    return Slide(open_source(path, scene), path, pixel_size, scene_was_chosen=scene is not None)


@lru_cache(maxsize=2)
def _reopen(path: Path, modified: int, pixel_size: PixelSize | None, scene: int | None) -> Slide:
    """Open a slide once in a worker, however many tasks name it."""
    return _open_path(path, pixel_size, scene)


def open_slide(image: Any, *, mpp: float | None = None, scene: int | None = None) -> Slide:
    """Open a slide lazily.

    Parameters
    ----------
    image
        A path, a Slide, an (H, W, 3) NumPy, Dask or Zarr array, or a list of such arrays from
        fine to coarse.
    mpp
        µm per pixel. It overrides what the file says.
    scene
        Which scan to open, counted from 1, if the file holds several. Without it, the largest
        opens (in OME-Zarr, the first), and ``Slide.warnings`` names the others.

    Returns
    -------
    Slide
        Close it, or use it in a ``with`` block, to free its memory and files at once.

    Examples
    --------
    >>> with open_slide("case.ome.tif", scene=2) as slide:  # doctest: +SKIP
    ...     print(slide.scene_names, slide.mpp)
    """
    if isinstance(image, str | os.PathLike):
        slide = _open_path(Path(image).expanduser().absolute(), None, scene)
    elif not isinstance(image, Slide):
        slide = Slide(ArraySource(image if isinstance(image, list | tuple) else [image]))
    elif scene is not None and image.scene and image.path:
        slide = _open_path(image.path, None, scene)
        if image.pixel_size != image.source.pixel_size:
            slide = slide.with_pixel_size(image.pixel_size)
    elif image._drive_failed_overview:
        # Tissue masks and running jobs rest on the old overview, so it is never changed in place.
        slide = image.with_pixel_size(image.pixel_size)
    else:
        slide = image
    require_scene(slide.name, scene, len(slide.scene_names))
    return slide if mpp is None else slide.with_mpp(mpp)
