"""Stains, nuclei, patches and subtypes in H&E slides. Heavy imports wait until they are used."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.version import __version__ as __version__

if TYPE_CHECKING:
    from .analyses.detection.api import detect_nuclei as detect_nuclei
    from .analyses.measurement.api import measure_nuclei as measure_nuclei
    from .analyses.microarray.api import find_cores as find_cores
    from .analyses.patches.api import classify_patches as classify_patches
    from .analyses.patches.patch_map import PatchMap as PatchMap
    from .analyses.stains.api import SeparatedStains as SeparatedStains
    from .analyses.stains.api import separate_stains as separate_stains
    from .analyses.subtype.api import predict_subtype as predict_subtype
    from .analyses.summaries.counts import summarise as summarise
    from .core.errors import HistonucleiError as HistonucleiError
    from .core.maps import SlideMap as SlideMap
    from .core.outline_column import outline_polygons as outline_polygons
    from .core.regions import Region as Region
    from .core.warnings import HistonucleiWarning as HistonucleiWarning
    from .core.warnings import ResultWarning as ResultWarning
    from .exchange.importing.reading import Annotations as Annotations
    from .exchange.importing.reading import read_annotations as read_annotations
    from .exchange.importing.reading import read_regions as read_regions
    from .exchange.label_export import export_labels as export_labels
    from .exchange.map_export import export_patches as export_patches
    from .exchange.nuclei_export import export_nuclei as export_nuclei
    from .exchange.region_export import export_regions as export_regions
    from .models.detection.log import LogDetector as LogDetector
    from .models.registry import load_model as load_model
    from .slides.slide import Slide as Slide
    from .slides.slide import open_slide as open_slide
    from .slides.tissue import TissueMask as TissueMask
    from .slides.tissue import find_tissue as find_tissue
    from .stains.vectors import Stains as Stains
    from .study.api import Study as Study
    from .study.api import open_study as open_study
    from .study.manifest import StudySlide as StudySlide

# ONNX Runtime makes a device id and queues telemetry as it is imported. Only this variable stops
# that, so it is set here, which every way into the program passes first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Annotations": "exchange.importing.reading",
    "HistonucleiError": "core.errors",
    "HistonucleiWarning": "core.warnings",
    "LogDetector": "models.detection.log",
    "PatchMap": "analyses.patches.patch_map",
    "Region": "core.regions",
    "ResultWarning": "core.warnings",
    "SeparatedStains": "analyses.stains.api",
    "Slide": "slides.slide",
    "SlideMap": "core.maps",
    "Stains": "stains.vectors",
    "Study": "study.api",
    "StudySlide": "study.manifest",
    "TissueMask": "slides.tissue",
    "classify_patches": "analyses.patches.api",
    "detect_nuclei": "analyses.detection.api",
    "export_labels": "exchange.label_export",
    "export_nuclei": "exchange.nuclei_export",
    "export_patches": "exchange.map_export",
    "export_regions": "exchange.region_export",
    "find_cores": "analyses.microarray.api",
    "find_tissue": "slides.tissue",
    "load_model": "models.registry",
    "measure_nuclei": "analyses.measurement.api",
    "open_slide": "slides.slide",
    "open_study": "study.api",
    "outline_polygons": "core.outline_column",
    "predict_subtype": "analyses.subtype.api",
    "read_annotations": "exchange.importing.reading",
    "read_regions": "exchange.importing.reading",
    "separate_stains": "analyses.stains.api",
    "summarise": "analyses.summaries.counts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
