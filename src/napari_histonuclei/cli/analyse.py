"""Commands that analyse slides: stains, detect, patches and subtype."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ..core.atomic import require_writable
from ..core.errors import HistonucleiError
from . import options
from .batch import run_batch
from .console import progress_bar

StainsFile = Annotated[
    Path | None, typer.Option("--stains", metavar="FILE", help="Use saved stain vectors.")
]


class TableFormat(StrEnum):
    csv = "csv"
    geojson = "geojson"
    parquet = "parquet"


class Preset(StrEnum):
    he = "H&E"
    hdab = "H-DAB"


def stains(
    slides: options.Slides,
    output: options.OutputFolder,
    preset: Annotated[
        Preset | None, typer.Option(case_sensitive=False, help="Standard vectors, not an estimate.")
    ] = None,
    stains_file: StainsFile = None,
    image: Annotated[
        bool, typer.Option(help="Write the channels too, not only the vectors.")
    ] = True,
    mpp: options.CohortMpp = None,
    override_mpp: options.OverrideMpp = None,
    region: options.Region = None,
    workers: options.Workers = None,
    device: Annotated[str, typer.Option(help="Stains are always separated on the CPU.")] = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Separate stains. Writes <name>.stains.json and <name>.stains.ome.tif."""
    from ..cohort.outputs import StainAnalysis
    from ..stains.vectors import PRESETS, Stains

    given = Stains.load(stains_file) if stains_file else PRESETS.get(preset or "")
    analysis = StainAnalysis(stains=given, image=image, region=region)
    run_batch(analysis, slides, output, mpp, override_mpp, workers, scheduler)


def detect(
    slides: options.Slides,
    output: options.OutputFolder,
    model: Annotated[
        str, typer.Option(help="A name from 'histonuclei models', or a file.")
    ] = "cnn",
    table_format: Annotated[
        TableFormat, typer.Option("--format", case_sensitive=False, help="geojson is for QuPath.")
    ] = TableFormat.csv,
    threshold: options.Threshold = None,
    sizes: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="SMALL LARGE", help="For log: nucleus diameters in µm."),
    ] = None,
    stains_file: StainsFile = None,
    tissue_sensitivity: options.TissueSensitivity = 0.5,
    keep_ink: options.KeepInk = False,
    mpp: options.CohortMpp = None,
    override_mpp: options.OverrideMpp = None,
    region: options.Region = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Detect nuclei. Writes <name>.nuclei.csv and summary.csv."""
    from ..cohort.outputs import NucleusAnalysis
    from ..models.detection.log import LogDetector
    from ..models.registry import load_detector
    from ..stains.vectors import Stains

    detector = load_detector(model)
    if sizes and not detector.card.capabilities.has_nucleus_sizes:
        raise HistonucleiError("--sizes applies only to --model log.")
    if stains_file and not detector.uses_stain_vectors:
        raise HistonucleiError("--stains applies only to --model log and log-cnn.")
    analysis = NucleusAnalysis(
        model=LogDetector(*sizes) if sizes else detector,
        format=table_format,
        threshold=threshold,
        stains=Stains.load(stains_file) if stains_file else None,
        **_common(region, tissue_sensitivity, keep_ink, device, scheduler),
    )
    run_batch(analysis, slides, output, mpp, override_mpp, workers, scheduler)


def patches(
    slides: options.Slides,
    output: options.OutputFolder,
    model: Annotated[str, typer.Option(help="sdae, or a file from 'train patches'.")] = "sdae",
    stride: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="PX",
            help="Full-resolution pixels between patches. The default follows the area.",
        ),
    ] = None,
    geojson: Annotated[
        bool, typer.Option("--geojson", help="Also write regions for QuPath.")
    ] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write each class's probability.")
    ] = False,
    tissue_sensitivity: options.TissueSensitivity = 0.5,
    keep_ink: options.KeepInk = False,
    mpp: options.CohortMpp = None,
    override_mpp: options.OverrideMpp = None,
    region: options.Region = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Classify patches. Writes <name>.patches.ome.tif: 0 is not analysed, then the classes."""
    from ..cohort.outputs import PatchAnalysis
    from ..models.registry import load_patch_model

    analysis = PatchAnalysis(
        model=load_patch_model(model),
        stride=stride,
        geojson=geojson,
        probabilities=probabilities,
        **_common(region, tissue_sensitivity, keep_ink, device, scheduler),
    )
    run_batch(analysis, slides, output, mpp, override_mpp, workers, scheduler)


def subtype(
    slides: options.Slides,
    output: options.OutputFolder,
    model: Annotated[
        str, typer.Option(help="colorectal, breast, or a file. Each is for one organ.")
    ],
    tiles: Annotated[
        int,
        typer.Option(min=0, help="Judge a large slide on an even sample of so many; 0 for all."),
    ] = 1000,
    regions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="One slide's outlines, such as its cores: a row each."),
    ] = None,
    tissue_sensitivity: options.TissueSensitivity = 0.5,
    keep_ink: options.KeepInk = False,
    mpp: options.CohortMpp = None,
    override_mpp: options.OverrideMpp = None,
    region: options.Region = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Predict a subtype, for research use. Writes subtypes.csv."""
    from ..cohort.outputs import SubtypeAnalysis
    from ..cohort.scenes import expand
    from ..models.registry import load_subtype_model

    common = _common(region, tissue_sensitivity, keep_ink, device, scheduler)
    if regions and (region or len(expand(slides, output)) > 1):
        raise HistonucleiError("--regions is for one slide at a time, and without --region.")
    loaded = load_subtype_model(model)
    require_writable(output)
    if not scheduler:
        with progress_bar() as bar:
            loaded.method(common["device"], bar.counter("Downloading the backbone"))
    analysis = SubtypeAnalysis(model=loaded, tiles=tiles, regions=regions, **common)
    run_batch(analysis, slides, output, mpp, override_mpp, workers, scheduler)


def _common(
    region: object, sensitivity: float, keep_ink: bool, device: str, scheduler: str | None
) -> dict[str, Any]:
    """Return the settings that every analysis with a model shares."""
    from ..models.devices import choose_device

    return {
        "region": region,
        "tissue_sensitivity": sensitivity,
        "keep_ink": keep_ink,
        "device": choose_device(device, remote=bool(scheduler)),
    }
