"""Train and measure a patch classifier."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ...core.errors import HistonucleiError
from .. import options
from ..console import progress_bar
from .model_files import claim_model_file, save_model


class PatchMethod(StrEnum):
    sdae = "sdae"


class Optimiser(StrEnum):
    adam = "adam"
    lbfgs = "lbfgs"


def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...",
            help="Slides that were painted in the viewer, folders of outlined nuclei, or folders "
            "of images by class.",
        ),
    ],
    output: options.ModelFile,
    parent: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Start from its layers, not by pre-training."),
    ] = None,
    method: PatchMethod = PatchMethod.sdae,
    patch_size: Annotated[
        float | None, typer.Option(help="In µm. The default is 7.5 for nuclei, and otherwise 30.")
    ] = None,
    layers: Annotated[str, typer.Option(help="The units in each hidden layer.")] = "400,200",
    optimiser: Annotated[Optimiser, typer.Option(help="lbfgs is the paper's.")] = Optimiser.adam,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
) -> None:
    """Train a patch classifier: a stacked denoising autoencoder."""
    from ...models.registry import load_patch_model
    from ...training.patches import sources as patch_sources
    from ...training.patches.train import (
        NUCLEUS_PATCH_UM,
        TISSUE_PATCH_UM,
        parse_layers,
        patch_mpp,
        train_on_strokes,
        train_patches,
    )

    start, source = load_patch_model(parent) if parent else None, patch_sources.source_of(data)
    outlines = source is patch_sources.Source.OUTLINES
    if patch_size is None:
        patch_size = start.patch_um if start else NUCLEUS_PATCH_UM if outlines else TISSUE_PATCH_UM
    model_mpp, sizes = patch_mpp(patch_size), parse_layers(layers)
    claim_model_file(output)
    with progress_bar() as bar:
        common: dict[str, Any] = {"name": output.stem, "seed": seed, "device": device}
        common |= {"parent": start, "sizes": sizes, "optimiser": str(optimiser)}
        common |= {"progress": bar.counter("Training")}
        if steps:
            common |= {"tuning_steps": steps, "pretraining_steps": -(-steps // 10)}
        if source is patch_sources.Source.STROKES:
            painted = [patch_sources.painted_slide(path, mpp) for path in data]
            model = train_on_strokes(painted, patch_um=patch_size, **common)
        else:
            cutting = bar.counter("Cutting patches")
            sets, classes, notes = patch_sources.patches_to_learn(data, model_mpp, mpp, cutting)
            for note in notes:
                bar.say(note)
            model = train_patches(sets, classes, mpp=model_mpp, standardised=outlines, **common)
    save_model(model, output)


def measure(
    model: Any, data: Path, split: str | None, mpp: float | None
) -> tuple[dict[str, Any], str]:
    from ...training.class_metrics import (
        baseline_figures,
        describe_classes,
        overall_figures,
        per_class,
    )
    from ...training.patches.sources import patches_to_test
    from ...training.patches.train import patch_confusion

    with progress_bar() as bar:
        sets = patches_to_test(model, data, split, mpp, bar.counter("Evaluating"))
        confusion = patch_confusion(model, sets)
    if not confusion.any():
        raise HistonucleiError(f"{data} holds no labelled patches.")
    figures = overall_figures(confusion) | baseline_figures(confusion)
    classes = per_class(confusion, model.card.classes)
    lines = [
        f"{model.card.name} on {confusion.sum():,} patches",
        f"Accuracy {figures['accuracy']:.1%}, against {figures['majority_baseline']:.1%} for "
        "always choosing the commonest class",
        f"Balanced accuracy {figures['balanced_accuracy']:.1%}, against "
        f"{figures['balanced_baseline']:.1%}",
        *describe_classes(classes),
    ]
    facts = {"patches": int(confusion.sum()), **figures, "classes": classes}
    return facts | {"confusion": confusion.tolist()}, "\n".join(lines)
