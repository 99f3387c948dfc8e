"""The kinds of model, and what each can do.

To add a kind, write its class in a file of its own and add one entry to ``KINDS``. Other code asks
``card.capabilities``, and never compares a kind's name.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from pkgutil import resolve_name
from typing import Any, Literal


class Task(StrEnum):
    """What a model is for, named by the command that runs it."""

    DETECT = "detect"
    MEASURE = "measure"
    PATCHES = "patches"
    SUBTYPE = "subtype"


#: Each task in words that follow "a model for".
PURPOSES = {
    Task.DETECT: "detecting nuclei",
    Task.MEASURE: "outlining nuclei",
    Task.PATCHES: "classifying patches",
    Task.SUBTYPE: "predicting a subtype",
}


@dataclass(frozen=True)
class ModelKind:
    """What is known of a kind of model without importing its code, which may take seconds."""

    task: Task
    #: The class that is built from a card and its weights, as "module:Class" within ``models``.
    model: str | None = None
    #: The names of the models of this kind that come with the package.
    bundled: tuple[str, ...] = ()
    #: Without weights there is no model file, and the class is built with no arguments.
    has_weights: bool = True

    # Detectors
    #: Users are told how long a run will take before it starts.
    slow: bool = False
    #: It can go on learning from corrections.
    retrainable: bool = False
    #: Retraining can teach it classes of nuclei.
    learns_classes: bool = False
    #: The outline network checks the bundled models' candidates for specks of carbon.
    second_look: bool = False
    #: Users set the smallest and largest nucleus that it looks for.
    has_nucleus_sizes: bool = False
    #: What it needs of a slide's stains: the colour of the glass alone, Macenko's estimate, or
    #: the standard vectors of H&E at this slide's strengths.
    stain_estimate: Literal["glass", "macenko", "standard"] = "glass"
    #: Its points came from another program's file, so nothing can be run again.
    imported: bool = False

    # Subtype methods
    #: The class that fits and scores, as "module:Class" within ``models``.
    method: str | None = None
    #: A region's class is a vote of its tiles, and not their mean probability.
    votes: bool = False
    #: The fields of ``MethodOptions`` that users may set.
    options: tuple[str, ...] = ()


def _subtype(method: str, **capabilities: Any) -> ModelKind:
    model = "subtype.model:SubtypeModel"
    return ModelKind(Task.SUBTYPE, model, method=f"subtype.{method}", **capabilities)


KINDS: dict[str, ModelKind] = {
    "heatmap": ModelKind(
        Task.DETECT,
        "detection.heat_map:HeatMapDetector",
        bundled=("cnn", "cnn-breast"),
        retrainable=True,
        learns_classes=True,
        second_look=True,
    ),
    "log": ModelKind(
        Task.DETECT,
        "detection.log:LogDetector",
        bundled=("log",),
        has_weights=False,
        has_nucleus_sizes=True,
        stain_estimate="standard",
    ),
    "log-cnn": ModelKind(
        Task.DETECT,
        "detection.log_cnn:LogCnnDetector",
        bundled=("log-cnn",),
        slow=True,
        retrainable=True,
        stain_estimate="macenko",
    ),
    "imported": ModelKind(Task.DETECT, has_weights=False, imported=True),
    "rays": ModelKind(Task.MEASURE, "outlines.outliner:Outliner", bundled=("outlines",)),
    "sdae": ModelKind(Task.PATCHES, "patches.sdae:PatchClassifier", bundled=("sdae",)),
    "transfer": _subtype(
        "transfer:Transfer", bundled=("colorectal", "breast"), options=("backbone",)
    ),
    "cdbn": _subtype("cdbn:Cdbn", votes=True, options=("kernel", "pyramid")),
    "manifold-hash": _subtype("manifold_hash:ManifoldHash"),
}


def kinds_for(task: Task) -> dict[str, ModelKind]:
    """List the kinds that do one task, by name."""
    return {name: kind for name, kind in KINDS.items() if kind.task == task}


def import_class(place: str) -> Any:
    """Import the class at "module:Class" within ``models``."""
    return resolve_name(f"{__package__}.{place}")
