"""Turn saved settings into analyses, and tell whether a result was made with them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, fields
from typing import Any

from ..analyses.contract import Analysis
from ..analyses.detection.job import Detection
from ..analyses.registry import ANALYSES
from ..core.errors import HistonucleiError
from ..stains.vectors import Stains
from .digest import AnalysisDigest
from .folder import StudyFolder
from .manifest import AnalysisSettings


def make_analysis(name: str, settings: Mapping[str, Any], folder: StudyFolder) -> Analysis:
    """Make an analysis from JSON values. Those that are none of its fields are left out."""
    if (kind := ANALYSES.get(name)) is None:
        raise HistonucleiError(f"There is no analysis '{name}'. Choose {', '.join(ANALYSES)}.")
    values = {one.name: settings[one.name] for one in fields(kind) if one.name in settings}
    if kind.task and values.get("model"):
        values["model"] = folder.find_model(values["model"], kind.task)
    elif any(one.default is MISSING and one.name not in values for one in fields(kind)):
        raise HistonucleiError(f"Choose a model for {kind.title.lower()}.")
    if values.get("stains"):
        values["stains"] = Stains.model_validate(values["stains"])
    return kind(**values)


def threshold_of(detection: Detection) -> float:
    own = detection.loaded_model.card.threshold
    return own if detection.threshold is None else detection.threshold


def _own_fields(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Give an analysis's fields besides its model, with their defaults."""
    others = (one for one in fields(ANALYSES[name]) if one.name != "model")
    return {one.name: settings.get(one.name, one.default) for one in others}


class ChosenAnalyses:
    """A study's settings at one moment. Each model is loaded once, however many slides ask."""

    def __init__(self, settings: AnalysisSettings, folder: StudyFolder) -> None:
        self.settings = settings
        self._folder = folder
        self._made: dict[tuple[str, str], Analysis | None] = {}

    def _available(self, name: str, settings: Mapping[str, Any]) -> Analysis | None:
        key = (name, repr(settings))
        if key not in self._made:
            self._made[key] = None
            with suppress(HistonucleiError):  # Run on all will say what is wrong with the model
                analysis = make_analysis(name, settings, self._folder)
                self._made[key] = analysis if analysis.loaded_model else None
        return self._made[key]

    def out_of_date(self, name: str, result: AnalysisDigest) -> str:
        """Say why a slide's result is not what the study's settings would give now, if so."""
        made, chosen = result.provenance, self.settings.get(name)
        if result.changed or not made.model or name not in ANALYSES:
            return result.changed
        if chosen is None:
            return self._model_changed(name, result)
        analysis = self._available(name, chosen)
        if analysis and made.model_digest != analysis.loaded_model.fingerprint:
            if made.model == analysis.loaded_model.card.name:
                return "It was made with another version of the study's model, or other sizes."
            return "It was not made with the study's model."
        if isinstance(analysis, Detection):
            used, wanted = result.settings["threshold"], threshold_of(analysis)
            differs = f"Its threshold is {used:g}, and the study's is {wanted:g}."
            return differs if used != wanted else ""
        differs = "It was made with other settings than the study's."
        is_same = _own_fields(name, result.settings) == _own_fields(name, chosen)
        return differs if analysis and not is_same else ""

    def _model_changed(self, name: str, result: AnalysisDigest) -> str:
        """Compare with the present model of the same name, for a study that has chosen none."""
        made = result.provenance
        analysis = self._available(name, {"model": made.model}) if made.model_digest else None
        model = analysis.loaded_model if analysis else None
        if model and model.card.capabilities.has_weights and model.fingerprint != made.model_digest:
            return "It was made with another version of its model."
        return ""
