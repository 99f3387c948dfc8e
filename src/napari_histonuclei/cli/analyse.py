"""Commands that analyse slides: stains, detect, patches and subtype; and export."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..core.atomic import require_writable
from ..core.errors import HistonucleiError
from . import options
from .batch import run_batch
from .console import progress_bar
from .study_options import named_model, region_source, study_folder

StainsFile = Annotated[
    Path | None, typer.Option("--stains", metavar="FILE", help="Use saved stain vectors.")
]


class TableFormat(StrEnum):
    csv = "csv"
    geojson = "geojson"
    parquet = "parquet"


Format = Annotated[
    TableFormat, typer.Option("--format", case_sensitive=False, help="geojson is for QuPath.")
]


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
    regions: options.Regions = None,
    study: options.Study = None,
    workers: options.Workers = None,
    device: Annotated[str, typer.Option(help="Stains are always separated on the CPU.")] = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Separate stains. Writes <name>.stains.json and <name>.stains.ome.tif."""
    from ..analyses.stains.job import StainSeparation
    from ..cohort.outputs import BatchAnalysis
    from ..stains.vectors import PRESETS, Stains

    given = Stains.load(stains_file) if stains_file else PRESETS.get(preset or "")
    task = BatchAnalysis(
        analysis=StainSeparation(stains=given, image=image),
        region=region,
        regions=region_source(regions, study, slides, output),
    )
    run_batch(task, slides, output, mpp, override_mpp, workers, scheduler)


def detect(
    slides: options.Slides,
    output: options.OutputFolder,
    model: Annotated[
        str, typer.Option(help="A name from 'histonuclei models', or a file.")
    ] = "cnn",
    table_format: Format = TableFormat.csv,
    measure: Annotated[
        bool, typer.Option("--measure", help="Outline each nucleus; measure its shape and stains.")
    ] = False,
    labels: Annotated[
        bool, typer.Option("--labels", help="Measure, and write the outlines as a label image too.")
    ] = False,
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
    regions: options.Regions = None,
    study: options.Study = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Detect nuclei. Writes <name>.nuclei.csv and summary.csv."""
    from ..analyses.detection.job import Detection
    from ..cohort.outputs import BatchAnalysis, Formats
    from ..models.devices import choose_device
    from ..stains.vectors import Stains

    detector = named_model(model, Detection.task, study)
    if sizes and not detector.card.capabilities.has_nucleus_sizes:
        raise HistonucleiError("--sizes applies only to --model log.")
    measure |= labels
    if stains_file and not (detector.uses_stain_vectors or measure):
        raise HistonucleiError("--stains applies only to --measure, and --model log and log-cnn.")
    given = Stains.load(stains_file) if stains_file else None
    detector_stains = given if detector.uses_stain_vectors else None
    analysis = Detection(model=detector, threshold=threshold, sizes=sizes, stains=detector_stains)
    if measure:
        from ..analyses.measurement.job import MeasuredDetection

        analysis = MeasuredDetection.of(analysis, given)
    task = BatchAnalysis(
        analysis=analysis,
        formats=Formats(table_format, labels=labels),
        region=region,
        regions=region_source(regions, study, slides, output),
        tissue_sensitivity=tissue_sensitivity,
        keep_ink=keep_ink,
        device=choose_device(device, remote=bool(scheduler)),
    )
    run_batch(task, slides, output, mpp, override_mpp, workers, scheduler)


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
    regions: options.Regions = None,
    study: options.Study = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Classify patches. Writes <name>.patches.ome.tif: 0 is not analysed, then the classes."""
    from ..analyses.patches.job import PatchClassification
    from ..cohort.outputs import BatchAnalysis, Formats
    from ..models.devices import choose_device

    classifier = named_model(model, PatchClassification.task, study)
    task = BatchAnalysis(
        analysis=PatchClassification(model=classifier, stride=stride),
        formats=Formats(labels=True, geojson=geojson, probabilities=probabilities),
        region=region,
        regions=region_source(regions, study, slides, output),
        tissue_sensitivity=tissue_sensitivity,
        keep_ink=keep_ink,
        device=choose_device(device, remote=bool(scheduler)),
    )
    run_batch(task, slides, output, mpp, override_mpp, workers, scheduler)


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
    tissue_sensitivity: options.TissueSensitivity = 0.5,
    keep_ink: options.KeepInk = False,
    mpp: options.CohortMpp = None,
    override_mpp: options.OverrideMpp = None,
    region: options.Region = None,
    regions: options.Regions = None,
    study: options.Study = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Predict a subtype, for research use. Writes subtypes.csv."""
    from ..analyses.subtype.job import SubtypePrediction
    from ..cohort.outputs import BatchAnalysis
    from ..models.devices import choose_device

    predictor = named_model(model, SubtypePrediction.task, study)
    task = BatchAnalysis(
        analysis=SubtypePrediction(model=predictor, most_tiles=tiles),
        region=region,
        regions=region_source(regions, study, slides, output),
        tissue_sensitivity=tissue_sensitivity,
        keep_ink=keep_ink,
        device=choose_device(device, remote=bool(scheduler)),
    )
    require_writable(output)
    if not scheduler:
        with progress_bar() as bar:
            predictor.method(task.device, bar.counter("Downloading the backbone"))
    run_batch(task, slides, output, mpp, override_mpp, workers, scheduler)


def export(
    slides: options.Slides,
    output: options.OutputFolder,
    table_format: Format = TableFormat.csv,
    study: options.Study = None,
) -> None:
    """Write saved work as the viewer shows it: <name>.nuclei.csv and regions.csv."""
    from ..cohort.saved_export import SavedWorkExport

    task = SavedWorkExport(study_folder(study), table_format)
    run_batch(task, slides, output, None, None, None, None)
