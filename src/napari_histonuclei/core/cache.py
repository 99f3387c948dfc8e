"""The folder for what can be downloaded or computed again."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    chosen = os.environ.get("HISTONUCLEI_CACHE")
    return (
        Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("napari-histonuclei")
    )
