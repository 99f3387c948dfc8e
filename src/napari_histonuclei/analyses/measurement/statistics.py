"""Statistics of the measurements of a group of nuclei."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.nuclei import Nuclei
from .columns import AREA, ON_EDGE, summarised_columns

_PERCENTILES = {"p10": 10, "median": 50, "p90": 90}
_DECIMALS = 4


def measurement_statistics(nuclei: Nuclei, rows: NDArray[np.intp]) -> dict[str, float]:
    """Summarise some rows, without those cut by an edge. Unmeasured nuclei have no statistics."""
    names = summarised_columns(nuclei.columns)
    if not names:
        return {}
    if ON_EDGE in nuclei.columns:
        rows = rows[nuclei[ON_EDGE].take(rows) != 1]
    statistics: dict[str, float] = {}
    for name in names:
        # Sorted, so that not even the rounding of a sum depends on the order of the nuclei.
        values = np.sort(nuclei[name].take(rows))
        values = values[np.isfinite(values)].astype(np.float64)
        mean = values.mean() if len(values) else np.nan
        sd = values.std(ddof=1) if len(values) > 1 else np.nan
        if name == AREA:
            statistics |= {"nuclei_measured": len(values), "pleomorphism": sd / (mean or np.nan)}
        statistics |= {f"mean_{name}": mean, f"sd_{name}": sd}
        for word, percent in _PERCENTILES.items():
            statistics[f"{word}_{name}"] = _percentile(values, percent)
    return {name: np.round(value, _DECIMALS).item() for name, value in statistics.items()}


def _percentile(ascending: NDArray[np.float64], percent: float) -> float:
    """Do as ``np.percentile``, without its passes over values that are in order already."""
    if not len(ascending):
        return np.nan
    below, fraction = divmod((len(ascending) - 1) * percent / 100, 1)
    pair = ascending[int(below) : int(below) + 2]
    return float(pair[0] + fraction * (pair[-1] - pair[0]))
