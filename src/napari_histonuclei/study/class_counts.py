"""Counts, shares and densities of each class, for the slide and for drawn regions."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from shapely.geometry.base import BaseGeometry

from .corrected_nuclei import NucleusTable
from .marks import Kind, positions


def class_counts(table: NucleusTable, regions: Mapping[str, BaseGeometry]) -> pd.DataFrame:
    """Densities are per mm² of the tissue that was searched, and count only the nuclei in it."""
    names = ["unclassified", *table.corrections.classes]
    rows = []
    for title, region in [("Whole slide", None), *regions.items()]:
        points = table.select() if region is None else table.in_region(region)
        area = table.detections.areas_mm2(region)[0] if table.detections else 0.0
        marked = points[points["kind"] != Kind.DETECTED]
        counts, beyond = (
            np.bincount(some["label"] + 1, minlength=len(names))
            for some in (points, marked[~table.searched(positions(marked))])
        )
        lines = [("all", counts.sum(), beyond.sum())]
        if len(names) > 1:
            lines += list(zip(names, counts, beyond, strict=True))[0 if counts[0] else 1 :]
        for name, count, outside in lines:
            rows.append(
                {
                    "region": title,
                    "class": name,
                    "nuclei": count,
                    "share": round(count / len(points), 4) if len(points) else np.nan,
                    "nuclei_per_mm2": round((count - outside) / area, 1) if area else np.nan,
                    "tissue_mm2": round(area, 6),
                }
            )
    return pd.DataFrame(rows)
