"""The names of the columns that measuring adds to a table of nuclei."""

from __future__ import annotations

from collections.abc import Iterable

from ...stains.vectors import Stains

AREA = "area_um2"
SHAPE = (AREA, "length_um", "width_um", "circularity", "eccentricity")
ORIENTATION = "orientation_deg"
NEAREST = "nearest_neighbour_um"
NUCLEUS_SCORE = "nucleus_score"
#: True for a nucleus that is cut by the slide's edge, or by pixels that could not be read.
ON_EDGE = "on_edge"


def stain_prefixes(stains: Stains) -> list[str]:
    """Name each stain as its columns begin, such as ``dab`` in ``dab_mean``."""
    first, second = ("_".join(name.lower().split()) for name in stains.names)
    return [first, second] if first != second else [f"{first}_1", f"{second}_2"]


def stain_columns(names: Iterable[object]) -> list[str]:
    """Pick the measurements of stains, whatever those are called."""
    texts = [name for name in names if isinstance(name, str)]
    stains = [name.removesuffix("_ring_mean") for name in texts if name.endswith("_ring_mean")]
    ours = {f"{stain}_{ending}" for stain in stains for ending in ("mean", "sd", "ring_mean")}
    return [name for name in texts if name in ours]


def summarised_columns(names: Iterable[object]) -> list[str]:
    """Pick the measurements that have statistics. An orientation has no plain mean."""
    texts = [name for name in names if isinstance(name, str)]
    if AREA not in texts:
        return []
    return [name for name in (*SHAPE, *stain_columns(texts), NEAREST) if name in texts]
