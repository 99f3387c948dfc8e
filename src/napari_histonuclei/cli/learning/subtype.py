"""Train and measure a subtype model."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ...core.errors import HistonucleiError
from ...models.kinds import Task, kinds_for
from .. import options
from ..console import progress_bar
from .model_files import claim_model_file

DEFAULT_METHOD = "transfer"
_METHODS = kinds_for(Task.SUBTYPE)


class Kernel(StrEnum):
    intersection = "intersection"
    rbf = "rbf"


def _check_method(method: str, given_options: Iterable[str]) -> None:
    if method not in _METHODS:
        raise typer.BadParameter(f"choose from {', '.join(_METHODS)}.", param_hint="--method")
    for option in given_options:
        takers = [name for name, kind in _METHODS.items() if option in kind.options]
        if method not in takers:
            raise HistonucleiError(f"--{option} is for {' and '.join(takers)}.")


def train(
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
    method: Annotated[
        str | None,
        typer.Option(metavar="|".join(_METHODS), help=f"The default is {DEFAULT_METHOD}."),
    ] = None,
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
    from ...models.registry import load_subtype_model
    from ...models.subtype.method import MethodOptions
    from ...training.subtype.breakhis import read_official_folds
    from ...training.subtype.cases import read_cases
    from ...training.subtype.train import train_subtype

    start = load_subtype_model(parent) if parent else None
    chosen = method or (start.card.kind if start else DEFAULT_METHOD)
    given = {"backbone": backbone, "kernel": kernel and str(kernel), "pyramid": pyramid}
    given = {option: value for option, value in given.items() if value}
    _check_method(chosen, given)
    same_method = start is not None and chosen == start.card.kind
    inherited = start.settings.options.model_dump() if start and same_method else {}
    settings = inherited | given | {"backbone_digest": ""}
    if backbone:
        settings.pop("backbone_revision", None)
    plot, figures = (
        output.with_name(f"{output.stem}.{end}") for end in ("confusion.png", "report.json")
    )
    claim_model_file(output)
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


def measure(
    model: Any, data: Path, split: str | None, mpp: float | None
) -> tuple[dict[str, Any], str]:
    from ...models.devices import choose_device
    from ...training.datasets import select_split
    from ...training.subtype.cases import read_cases
    from ...training.subtype.evaluate import evaluate_subtype

    (_, cases), device = select_split(read_cases(data, mpp=mpp), split), choose_device("auto")
    with progress_bar() as bar:
        report, notes = evaluate_subtype(model, cases, device=device, progress=bar.show)
    if report:
        return report.as_dict() | {"notes": notes}, "\n".join([*notes, report.describe()])
    notes.append("That leaves none, so these figures are from its card.")
    measured = [one for one in model.card.accuracy if "accuracy" in one.figures][-1:]
    facts = {n.replace(" ", "_"): value for one in measured for n, value in one.figures.items()}
    facts |= {"images": 0, "card": [one.model_dump() for one in model.card.accuracy]}
    lines = [one.describe() for one in model.card.accuracy]
    return facts | {"notes": notes}, "\n".join([*notes, *lines])
