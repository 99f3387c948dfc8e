"""Every analysis, by the name that files and saved work know it by."""

from __future__ import annotations

from .contract import Analysis
from .detection.job import Detection
from .patches.job import PatchClassification
from .stains.job import StainSeparation
from .subtype.job import SubtypePrediction

ANALYSES: dict[str, type[Analysis]] = {
    analysis.name: analysis
    for analysis in (
        Detection,
        StainSeparation,
        PatchClassification,
        SubtypePrediction,
    )
}
