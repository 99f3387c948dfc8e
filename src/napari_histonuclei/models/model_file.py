"""A model file: safetensors arrays and a JSON card. Nothing in it is ever run."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError, first_problem
from .card import ModelCard
from .version_1 import untranspose, upgrade_card

FORMAT = "napari-histonuclei model"
FORMAT_VERSION = 2
SUFFIX = ".safetensors"
MAX_MODEL_BYTES = 500_000_000

Weights = Mapping[str, NDArray[np.float32]]


def checksum(weights: Weights, card_json: str = "") -> str:
    digest = hashlib.sha256(card_json.encode())
    for name in sorted(weights):
        digest.update(name.encode() + weights[name].tobytes())
    return digest.hexdigest()


def in_c_order(weights: Weights) -> dict[str, NDArray[np.float32]]:
    """Copy each array into C order. safetensors writes an array's memory, whatever its strides."""
    return {name: np.array(array, order="C") for name, array in weights.items()}


def write_model(path: Path, card: ModelCard, weights: Weights) -> None:
    card_json = card.model_dump_json()
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "card": card_json,
        "sha256": checksum(weights, card_json),
    }
    with atomic_path(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(in_c_order(weights), metadata))


def read_model(path: Path) -> tuple[ModelCard, Weights]:
    """Read and check a model file of this version or an earlier one."""
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise HistonucleiError(
            f"{path.name} is over the {MAX_MODEL_BYTES // 10**6} MB limit for a model."
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise HistonucleiError(f"{path.name} is not a napari-histonuclei model.")
            version = metadata.get("format_version")
            if version not in ("1", str(FORMAT_VERSION)):
                raise HistonucleiError(f"{path.name} needs a newer version of napari-histonuclei.")
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, OSError) as error:
        raise HistonucleiError(f"{path.name} is damaged, or is not a model file.") from error
    card_json, expected = metadata.get("card", ""), metadata.get("sha256")
    if checksum(weights, card_json) != expected:
        weights = in_c_order(untranspose(weights))
        if checksum(weights, card_json) != expected:
            raise HistonucleiError(
                f"{path.name} is damaged: its contents do not match its checksum."
            )
    try:
        card = ModelCard.model_validate_json(card_json)
        return upgrade_card(card) if version == "1" else card, weights
    except ValidationError as error:
        raise HistonucleiError(
            f"{path.name} has an unusable card: {first_problem(error)}."
        ) from error
    except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        raise HistonucleiError(
            f"{path.name} has an unusable card: its settings are incomplete."
        ) from error
