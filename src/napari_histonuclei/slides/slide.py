"""The Slide: pixels at any resolution, in µm, whatever they came from."""

from __future__ import annotations

import hashlib
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.errors import HistonucleiError, UnknownPixelSizeError
from .colour import content_problem
from .formats.array import ArraySource
from .formats.opening import open_source, revision_of
from .formats.scanner import OpenSlideSource
from .glass import white_point
from .identity import file_identity, pixel_identity
from .pixel_size import given_pixel_size
from .resample import choose_level, read_scaled
from .source import UNREADABLE, Pixels, PixelSize, Source


class Overview(NamedTuple):
    """The whole slide at low power, from which everything per slide is estimated."""

    rgb: NDArray[np.uint8]
    gaps: NDArray[np.uint8]
    scale: int  # level-0 pixels per pixel
    white: tuple[int, int, int]

    def window(self, x: int, y: int, width: int, height: int, scale: int) -> NDArray[np.uint8]:
        """A rectangle at this or a coarser power of two, without reading the file again."""
        box = scale // self.scale
        part = self.rgb[y * box : (y + height) * box, x * box : (x + width) * box]
        return np.asarray(cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


class Slide:
    """A lazy image pyramid. Coordinates are level-0 pixels, whole numbers at pixel centres."""

    def __init__(
        self, source: Source, path: Path | None = None, pixel_size: PixelSize | None = None
    ) -> None:
        self.source = source
        self.path = path
        self.name = path.name if path else "the image"
        self.pixel_size = pixel_size or source.pixel_size
        #: The level-0 x, y from which QuPath counts.
        self.bounds_origin = source.bounds_origin
        self.width, self.height = source.levels[0][:2]
        self._overview: Overview | None = None
        self._lock = threading.Lock()

    @property
    def mpp(self) -> float | None:
        """µm per level-0 pixel, or None if it is unknown."""
        return self.pixel_size.mpp if self.pixel_size else None

    def with_mpp(self, mpp: float) -> Slide:
        return self.with_pixel_size(given_pixel_size(mpp))

    def with_pixel_size(self, pixel_size: PixelSize) -> Slide:
        slide = Slide(self.source, self.path, pixel_size)
        slide.name, slide.bounds_origin = self.name, self.bounds_origin
        if slide.overview_scale == self.overview_scale:
            slide._overview = self._overview
        return slide

    def require_mpp(self) -> float:
        if self.mpp is None:
            raise UnknownPixelSizeError(
                f"The pixel size of {self.name} is unknown. Give it with --mpp, or mpp= in "
                "Python: about 0.25 µm for 40x and 0.5 µm for 20x."
            )
        return self.mpp

    @cached_property
    def _content_problem(self) -> str | None:
        rgb, gaps = self.overview[:2]
        if (gaps == UNREADABLE).any() and gaps.all():
            raise HistonucleiError(f"{self.name} is damaged: none of it can be read.")
        step = max(1, max(gaps.shape) // 300)
        return content_problem(rgb[::step, ::step][gaps[::step, ::step] == 0])

    def require_brightfield(self) -> None:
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
            pixels.rgb[pixels.gaps > 0] = self.overview.white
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
        with self._lock:
            if self._overview is None:
                self._overview = self._read_overview()
            return self._overview

    def _read_overview(self) -> Overview:
        scale = self.overview_scale
        height, width = self.shape_at(scale)
        rgb = np.empty((height, width, 3), np.uint8)
        gaps = np.full((height, width), UNREADABLE, np.uint8)
        first = choose_level(self.source.levels, scale)
        finest_needed = self.source.levels[first].downsample
        stored = self.source.stored_levels
        # Where one level is damaged, a finer one may not be.
        finer = [i for i in reversed(range(len(stored))) if stored[i].downsample < finest_needed]

        def read_band(top: int) -> None:
            for level in (first, *finer):
                missing = gaps[top : top + 128] == UNREADABLE
                if not len(columns := np.flatnonzero(missing.any(axis=0))):
                    return
                left, right = columns[0], columns[-1] + 1
                part = read_scaled(self.source, level, left, top, right - left, len(missing), scale)
                window, wanted = np.s_[top : top + 128, left:right], missing[:, left:right]
                np.copyto(rgb[window], part.rgb, where=wanted.all() or wanted[..., None])
                np.copyto(gaps[window], 0 if part.gaps is None else part.gaps, where=wanted)

        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            list(pool.map(read_band, range(0, height, 128)))
        # A last row or column that the slide only partly covers may be missing from a level.
        if self.height % scale and height > 1:
            rgb[-1], gaps[-1] = rgb[-2], gaps[-2]
        if self.width % scale and width > 1:
            rgb[:, -1], gaps[:, -1] = rgb[:, -2], gaps[:, -2]
        white = white_point(rgb, gaps == 0)
        rgb[gaps > 0] = white
        return Overview(rgb, gaps, scale, white)

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the slide by its content, wherever it is and whatever it is called."""
        if self.source.scan_id:
            identity = hashlib.sha256(self.source.scan_id.encode()).hexdigest()
        elif self.path and self.path.is_file() and not isinstance(self.source, OpenSlideSource):
            identity = file_identity(self.path)
        else:
            identity = pixel_identity(self.source)
        return identity[:32]

    def revision(self) -> str:
        """Changes whenever the pixels may have, which the fingerprint's samples could miss."""
        stamp = revision_of(self.path) if self.path else ""
        pixels = hashlib.sha256(self.overview.rgb.tobytes()).hexdigest()
        return f"{stamp} {self.fingerprint} {pixels}"

    def __reduce__(self) -> tuple[Any, ...]:
        # Tasks carry the path, never an open handle.
        if self.path is None:
            return (Slide, (self.source, None, self.pixel_size))
        return (_reopen, (self.path, self.path.stat().st_mtime_ns, self.pixel_size))

    def __deepcopy__(self, memo: dict[int, Any]) -> Slide:
        return self

    def __repr__(self) -> str:
        return f"<Slide {self.name}: {self.width} × {self.height} px, mpp={self.mpp}>"


@lru_cache(maxsize=2)
def _reopen(path: Path, modified: int, pixel_size: PixelSize | None) -> Slide:
    return Slide(open_source(path), path, pixel_size)


def open_slide(image: Any, *, mpp: float | None = None) -> Slide:
    """Open a slide lazily.

    Parameters
    ----------
    image
        A path, a Slide, an (H, W, 3) NumPy, Dask or Zarr array, or a list of such arrays from
        fine to coarse.
    mpp
        µm per pixel. It overrides what the file says.
    """
    if isinstance(image, Slide):
        slide = image
    elif isinstance(image, str | os.PathLike):
        path = Path(image).expanduser().absolute()
        slide = Slide(open_source(path), path)
    else:
        slide = Slide(ArraySource(image if isinstance(image, list | tuple) else [image]))
    return slide if mpp is None else slide.with_mpp(mpp)
