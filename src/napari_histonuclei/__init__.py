"""Stains, nuclei, patches and subtypes in H&E slides. Heavy imports wait until they are used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .annotations.export import export_nuclei as export_nuclei
    from .annotations.importing.reading import read_annotations as read_annotations
    from .annotations.patch_export import export_patches as export_patches
    from .errors import HistonucleiError as HistonucleiError
    from .inference.detection import detect_nuclei as detect_nuclei
    from .inference.patches import classify_patches as classify_patches
    from .inference.separation import separate_stains as separate_stains
    from .inference.subtype import predict_subtype as predict_subtype
    from .models.catalogue import load_model as load_model
    from .models.log import LogDetector as LogDetector
    from .slides.slide import Slide as Slide
    from .slides.slide import open_slide as open_slide
    from .slides.tissue import find_tissue as find_tissue
    from .stains.vectors import Stains as Stains

__version__ = "0.1.0.dev0"

_HOMES = {
    "HistonucleiError": "errors",
    "LogDetector": "models.log",
    "Slide": "slides.slide",
    "Stains": "stains.vectors",
    "classify_patches": "inference.patches",
    "detect_nuclei": "inference.detection",
    "export_nuclei": "annotations.export",
    "export_patches": "annotations.patch_export",
    "find_tissue": "slides.tissue",
    "load_model": "models.catalogue",
    "open_slide": "slides.slide",
    "predict_subtype": "inference.subtype",
    "read_annotations": "annotations.importing.reading",
    "separate_stains": "inference.separation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
