"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Slides = Annotated[
    list[Path], Argument(metavar="SLIDE...", help="Slide files, or folders of them.")
]
OutputFolder = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="Folder for the results.")
]
_MPP_HELP = "µm per pixel (40x is about 0.25, 20x about 0.5)."
Mpp = Annotated[float | None, Option(help=f"{_MPP_HELP} Overrides the file's value.")]
CohortMpp = Annotated[
    float | None,
    Option(
        "--mpp",
        help=f"{_MPP_HELP} It overrides a single slide's value. With a folder or several slides, "
        "it is only for those that state none.",
    ),
]
OverrideMpp = Annotated[
    float | None, Option(help="µm per pixel for every slide, whatever it states.")
]
Region = Annotated[
    tuple[int, int, int, int] | None,
    Option(metavar="X Y WIDTH HEIGHT", help="Only this rectangle, in full-resolution pixels."),
]
Workers = Annotated[int | None, Option(min=1, help="Threads. The default is one for each core.")]
Device = Annotated[str, Option(help="auto (a GPU if there is one), cpu, cuda or mps.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster that can read the slides.")
]
Threshold = Annotated[
    float | None,
    Option(min=0.1, max=1, help="The lowest score that counts. The default is the model's own."),
]
TissueSensitivity = Annotated[
    float, Option(min=0, max=1, help="Higher counts paler areas as tissue.")
]
KeepInk = Annotated[bool, Option("--keep-ink", help="Do not leave out pen marks.")]
ModelFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The new model file.")]
Seed = Annotated[int, Option(min=0, help="Another seed gives another random start.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Steps = Annotated[int | None, Option(min=1, help="More is slower and usually better.")]
Regions = Annotated[
    str | None,
    Option(
        metavar="FILE|DIR|saved",
        help="Only in these regions, each with rows in regions.csv: one slide's file, a folder of "
        "files named after the slides, or those drawn in the viewer.",
    ),
]
Study = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="The folder of saved work and models. The default is the last used."
    ),
]
