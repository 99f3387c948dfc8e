"""Commands that train a model: detector, patches and subtype."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ..atomic import require_writable
from ..errors import HistonucleiError
from . import options
from .console import progress_bar

Steps = Annotated[int | None, typer.Option(min=1, help="More is slower and usually better.")]


class DetectorMethod(StrEnum):
    cnn = "cnn"
    log_cnn = "log-cnn"


class WindowInput(StrEnum):
    log = "log"
    nuclear = "nuclear"
    rgb = "rgb"


class PatchMethod(StrEnum):
    sdae = "sdae"


class Optimiser(StrEnum):
    adam = "adam"
    lbfgs = "lbfgs"


class SubtypeMethod(StrEnum):
    transfer = "transfer"
    cdbn = "cdbn"
    manifold_hash = "manifold-hash"


class Kernel(StrEnum):
    intersection = "intersection"
    rbf = "rbf"


def _claim(*files: Path) -> None:
    for file in files:
        if file.exists():
            raise HistonucleiError(f"{file} already exists. Choose another name for the new model.")
    require_writable(files[0].parent)


def _save(model: Any, output: Path) -> None:
    model.save(output)
    typer.echo(f"Saved {output}\n{model.card.describe()}")


def detector(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="Folders with index.csv, images/ and points/."),
    ],
    output: options.ModelFile,
    parent: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Retrain this model, as the widget does, instead of starting afresh.",
        ),
    ] = None,
    method: Annotated[
        DetectorMethod | None, typer.Option(help="When starting afresh. The default is cnn.")
    ] = None,
    window_input: Annotated[
        WindowInput | None, typer.Option("--input", help="What log-cnn sees. The default is log.")
    ] = None,
    bootstrap: Annotated[
        bool, typer.Option(help="With --from or log-cnn: sample the model's mistakes more.")
    ] = True,
    steps: Steps = None,
    seed: options.Seed = 0,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
) -> None:
    """Train a nucleus detector from points. Images whose split is 'test' are left out."""
    from ..models.catalogue import load_detector
    from ..training.datasets import class_names, read_dataset, without_test_patients
    from ..training.detector import learnable, train_detector
    from ..training.retraining import retrain

    start = load_detector(parent) if parent else None
    if start and (window_input or (method and (method == "cnn") != (start.card.kind == "heatmap"))):
        raise HistonucleiError("A retrained model keeps its parent's method and input.")
    if window_input and method != DetectorMethod.log_cnn:
        raise HistonucleiError("--input applies only to --method log-cnn.")
    _claim(output)
    images = without_test_patients([i for folder in data for i in read_dataset(folder, mpp=mpp)])
    checkpoint = output.with_name(f"{output.stem}.unfinished{output.suffix}")
    with progress_bar() as bar:
        common: dict[str, Any] = {"name": output.stem, "seed": seed, "device": device}
        common |= {"steps": steps, "bootstrap": bootstrap, "progress": bar.counter("Training")}
        if start:
            outcome = retrain(start, images, **common)
            model = outcome.detector
            bar.say(outcome.describe())
        else:
            if method == DetectorMethod.log_cnn:
                common["windows"] = str(window_input or WindowInput.log)
            classes = learnable(class_names(images))
            model = train_detector(images, classes=classes, checkpoint=checkpoint, **common)
    _save(model, output)
    if not start:
        checkpoint.unlink()


def patches(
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
    steps: Steps = None,
    seed: options.Seed = 0,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
) -> None:
    """Train a patch classifier: a stacked denoising autoencoder."""
    from ..models.catalogue import load_patch_model
    from ..training import patch_sources
    from ..training.patches import (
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
    _claim(output)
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
    _save(model, output)


def subtype(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...",
            help="A folder for each class, an index.csv (file, class, patient, mpp), or BreaKHis.",
        ),
    ],
    output: options.ModelFile,
    parent: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Take its method and backbone, not its fit."),
    ] = None,
    method: Annotated[SubtypeMethod | None, typer.Option(help="The default is transfer.")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="For transfer: a timm name, a hub repository, or a file.")
    ] = None,
    kernel: Annotated[Kernel | None, typer.Option(help="For cdbn's SVM.")] = None,
    pyramid: Annotated[bool, typer.Option("--pyramid", help="For cdbn: a pyramid bag.")] = False,
    folds: Annotated[int, typer.Option(min=2, help="Folds of patients to measure on.")] = 5,
    official_folds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For BreaKHis: a folder of dsfold files.")
    ] = None,
    magnification: Annotated[
        int, typer.Option(help="For BreaKHis: only 40, 100, 200 or 400. The default is all.")
    ] = 0,
    seed: options.Seed = 0,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
) -> None:
    """Train a subtype model, and measure it on patients that it has not seen."""
    from ..models.catalogue import load_subtype_model
    from ..models.subtype.method import MethodOptions
    from ..training.subtype.breakhis import read_official_folds
    from ..training.subtype.cases import read_cases
    from ..training.subtype.train import train_subtype

    start = load_subtype_model(parent) if parent else None
    chosen: Any = str(method or (start.card.kind if start else SubtypeMethod.transfer))
    if (backbone and chosen != "transfer") or ((kernel or pyramid) and chosen != "cdbn"):
        raise HistonucleiError("--backbone is for transfer, and --kernel and --pyramid for cdbn.")
    inherited = start.settings.options.model_dump() if start and start.card.kind == chosen else {}
    given = {"backbone": backbone, "kernel": kernel and str(kernel), "pyramid": pyramid}
    settings = inherited | {k: v for k, v in given.items() if v} | {"backbone_digest": ""}
    plot, figures = (
        output.with_name(f"{output.stem}.{end}") for end in ("confusion.png", "report.json")
    )
    _claim(output)
    cases = [c for folder in data for c in read_cases(folder, mpp=mpp, magnification=magnification)]
    with progress_bar() as bar:
        model, report, notes = train_subtype(
            cases,
            name=output.stem,
            method=chosen,
            options=MethodOptions.model_validate(settings),
            folds=read_official_folds(official_folds) if official_folds else folds,
            seed=seed,
            device=device,
            progress=bar.show,
        )
    model.save(output)
    report.save(plot, figures, notes)
    typer.echo(
        "\n".join([*notes, report.describe(), f"Saved {output}, {plot.name} and {figures.name}"])
    )
