"""Commands that analyse slides: stains and detect."""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import __version__
from ..errors import HistonucleiError, explain
from . import options
from .console import progress_bar, report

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


def _expand(paths: list[Path], output: Path) -> list[Path]:
    from ..slides.formats import find_slides

    found: dict[Path, Path] = {}
    for path in paths:
        slides = list(find_slides(path, skip=output.resolve()))
        if not slides:
            raise HistonucleiError(f"There are no slides in {path}.")
        found |= {slide.resolve(): slide for slide in slides}
    return list(found.values())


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
    mpp: options.Mpp = None,
    region: options.Region = None,
    workers: options.Workers = None,
    device: Annotated[str, typer.Option(help="Stains are always separated on the CPU.")] = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Separate stains. Writes <name>.stains.json and <name>.stains.ome.tif."""
    from ..inference.separation import write_stain_image
    from ..inference.stain_fit import estimate_stains
    from ..slides.slide import open_slide
    from ..stains.vectors import PRESETS, Stains
    from .output_folder import OutputFolder

    given = Stains.load(stains_file) if stains_file else PRESETS.get(preset or "")
    paths = _expand(slides, output)
    failed = False
    for path, stem in zip(paths, OutputFolder(output).claim(paths), strict=True):
        try:
            slide = open_slide(path, mpp=mpp)
            fitted = estimate_stains(slide, region=region, preset=given)
            if image:
                with progress_bar(slide.name) as progress:
                    target = output / f"{stem}.stains.ome.tif"
                    write_stain_image(
                        target,
                        slide,
                        fitted,
                        region=region,
                        progress=progress,
                        workers=workers,
                        scheduler=scheduler,
                    )
            fitted.save(output / f"{stem}.stains.json")
            typer.echo(f"{slide.name}: {' and '.join(fitted.names)}, {fitted.origin}.")
        except Exception as error:  # one bad slide must not stop the rest
            report(error)
            failed = True
    raise typer.Exit(failed)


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
    tissue_sensitivity: Annotated[
        float, typer.Option(min=0, max=1, help="Higher counts paler areas as tissue.")
    ] = 0.5,
    keep_ink: Annotated[
        bool, typer.Option("--keep-ink", help="Do not leave out pen marks.")
    ] = False,
    mpp: options.Mpp = None,
    region: options.Region = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Detect nuclei. Writes <name>.nuclei.csv and summary.csv."""
    from ..annotations.export import export_nuclei
    from ..inference.checkpoint import run_resumably
    from ..inference.detection import DetectionJob
    from ..models.catalogue import load_model
    from ..models.log import LogDetector
    from ..slides.slide import open_slide
    from ..slides.tissue import find_tissue
    from ..stains.vectors import Stains
    from .output_folder import OutputFolder

    detector = load_model(model)
    if (sizes or stains_file) and not detector.uses_stain_vectors:
        raise HistonucleiError("--sizes and --stains apply only to --model log.")
    if sizes:
        detector = LogDetector(*sizes)
    vectors = Stains.load(stains_file) if stains_file else None

    def analyse(path: Path, stem: str) -> dict[str, Any]:
        slide = open_slide(path, mpp=mpp)
        tissue = find_tissue(slide, sensitivity=tissue_sensitivity, exclude_ink=not keep_ink)
        job = DetectionJob(
            slide, detector, region=region, tissue=tissue, stains=vectors, device=device
        )
        cutoff = job.threshold(threshold)
        checkpoint = output / f".{stem}.resume"
        with progress_bar(slide.name) as progress:
            results = run_resumably(job, checkpoint, progress, workers=workers, scheduler=scheduler)
        target = output / f"{stem}.nuclei.{table_format}"
        export_nuclei(results.table(cutoff), target, origin=slide.bounds_origin)
        checkpoint.unlink(missing_ok=True)
        summary = results.summary(cutoff)
        typer.echo(f"{slide.name}: {summary.describe()}")
        assert slide.pixel_size is not None
        return {
            "status": "partly unread"
            if summary.unread_mm2
            else "ok"
            if summary.tissue_mm2
            else "no tissue found",
            "nuclei": summary.nuclei,
            "tissue_mm2": round(summary.tissue_mm2, 6),
            "nuclei_per_mm2": summary.nuclei_per_mm2 and round(summary.nuclei_per_mm2, 1),
            "unread_mm2": round(summary.unread_mm2, 6),
            "mpp": slide.mpp,
            "mpp_source": slide.pixel_size.origin,
            "threshold": cutoff,
            "output": target.name,
        }

    paths = _expand(slides, output)
    folder = OutputFolder(output)
    rows: dict[str, dict[str, Any]] = {}
    settings = {
        "model": detector.card.name,
        "region": region and " ".join(map(str, region)),
        "version": __version__,
    }
    summarised = time.monotonic()
    try:
        for path, stem in zip(paths, folder.claim(paths), strict=True):
            try:
                outcome = analyse(path, stem)
            except Exception as error:  # one bad slide must not stop the rest
                report(error)
                outcome = {"status": "failed", "error": explain(error)}
            rows[stem] = dict.fromkeys(_COLUMNS) | {"file": str(path)} | settings | outcome
            if time.monotonic() - summarised > 5:
                folder.summarise(rows)
                summarised = time.monotonic()
    finally:
        if rows:
            folder.summarise(rows)
    raise typer.Exit(any(row["error"] for row in rows.values()))


_COLUMNS = (
    *("file", "status", "nuclei", "tissue_mm2", "nuclei_per_mm2", "unread_mm2", "mpp"),
    *("mpp_source", "model", "threshold", "region", "version", "output", "error"),
)
