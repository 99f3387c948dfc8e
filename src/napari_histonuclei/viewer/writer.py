"""File > Save for points."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..exchange.nuclei_export import export_nuclei
from .session import SESSION_KEY


def write_nuclei(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """Our layer may hold only the nuclei in view, so its whole table is written instead."""
    session = meta.get("metadata", {}).get(SESSION_KEY)
    layer = session and session.layer("nuclei")
    if layer is not None and layer.name == meta["name"]:
        export_nuclei(session.work.table.to_frame(), path, origin=session.slide.bounds_origin)
        return [path]
    table = pd.DataFrame({"x": data[:, -1], "y": data[:, -2], "score": np.nan})
    features = pd.DataFrame(meta.get("features")).drop(columns=["x", "y"], errors="ignore")
    export_nuclei(table.assign(**{str(name): features[name] for name in features}), path)
    return [path]
