"""The sample slides, kept in the user's cache folder."""

from __future__ import annotations

from pathlib import Path

import pooch

from ..core.cache import cache_folder
from ..core.errors import HistonucleiError
from .synthetic import synthetic_tissue, write_pyramid

SKIN_URL = "https://openslide.cs.cmu.edu/download/openslide-testdata/Aperio/CMU-1-Small-Region.svs"
SKIN_SHA256 = "ed92d5a9f2e86df67640d6f92ce3e231419ce127131697fbbce42ad5e002c8a7"
_SKIN = "CMU-1-Small-Region.svs"


def _cache() -> pooch.Pooch:
    return pooch.create(
        cache_folder(),
        base_url="",
        registry={_SKIN: f"sha256:{SKIN_SHA256}"},
        urls={_SKIN: SKIN_URL},
    )


def skin_slide() -> Path:
    """OpenSlide's CC0 skin slide, downloaded on first use."""
    try:
        return Path(_cache().fetch(_SKIN, downloader=pooch.HTTPDownloader(timeout=10)))
    except (OSError, ValueError) as error:  # no connection, or the wrong checksum
        raise HistonucleiError("The skin slide could not be downloaded.") from error


def synthetic_slide() -> Path:
    """A generated slide, with its true nuclei in a CSV file beside it."""
    path = cache_folder() / "Synthetic H&E.ome.tif"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        rgb, centres = synthetic_tissue(3600, 2700)
        rows = "".join(f"{x:.2f},{y:.2f}\n" for x, y in centres)
        path.with_name("Synthetic H&E.true nuclei.csv").write_text(f"x,y\n{rows}")
        write_pyramid(path, rgb, mpp=0.5)
    return path
