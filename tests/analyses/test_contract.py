"""A new analysis needs only its own settings and job. docs/architecture.md follows this example."""

from contextlib import closing
from dataclasses import dataclass
from unittest.mock import Mock

import pandas as pd
import shapely

from napari_histonuclei import Region, export_regions, open_slide
from napari_histonuclei.analyses.contract import Analysis, Job
from napari_histonuclei.analyses.result import Result
from napari_histonuclei.cohort.outputs import BatchAnalysis
from napari_histonuclei.cohort.region_sources import RegionFiles
from napari_histonuclei.cohort.run import run_cohort
from napari_histonuclei.core.raster import rasterise
from napari_histonuclei.inference.tiles import plan_tiles
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import regions
from napari_histonuclei.study.folder import StudyFolder
from napari_histonuclei.study.receiving import run_into


@dataclass(frozen=True, kw_only=True)
class Darkness(Analysis):
    name = "darkness"
    title = "Dark pixels"
    columns = ("status", "dark_pixels")

    below: int = 100

    def plan(self, scope, device="cpu"):
        return DarknessJob(self, scope, device)


class DarknessJob(Job):
    def __init__(self, settings, scope, device):
        super().__init__(settings, scope, device)
        self.below = settings.below
        self.tiles = plan_tiles(scope.tissue, scope.area, 1, 256)

    @property
    def method(self):
        return str(self.below)

    def __call__(self, tile):
        red = self.slide.read(tile.x, tile.y, tile.width, tile.height).rgb[..., 0]
        wanted = rasterise(self.scope.area, 1, (tile.x, tile.y), red.shape)
        return tile, int((red[wanted] < self.below).sum())

    def new_collector(self):
        return set()

    def result(self, collected):
        dark = sum(count for _, count in collected)
        return Result(
            provenance=self.provenance(),
            message=f"{dark} dark pixels.",
            rows=[{"status": "ok", "dark_pixels": dark}],
            searched=self.scope.area,
            tables={"regions": pd.DataFrame({"region": ["all of them"], "dark_pixels": [dark]})},
        )


def test_a_new_analysis_runs_in_a_cohort_and_is_saved_in_a_document(slide_file, tmp_path):
    slide, outlined = open_slide(slide_file), [Region(shapely.box(399.5, 299.5, 599.5, 499.5))]
    expected = int((slide.read(400, 300, 200, 200).rgb[..., 0] < 120).sum())
    assert expected > 0

    export_regions(outlined, tmp_path / "r.geojson")
    task = BatchAnalysis(analysis=Darkness(below=120), regions=RegionFiles(tmp_path / "r.geojson"))
    cohort = run_cohort(task, [slide_file], tmp_path / "out", Mock())
    assert pd.read_csv(cohort.summary).dark_pixels.tolist() == [expected]
    assert pd.read_csv(tmp_path / "out/regions.csv").dark_pixels.tolist() == [expected]
    assert f"{expected} dark pixels." in cohort.report.read_text("utf-8")

    with closing(SlideDocument(slide, StudyFolder.current())) as document:
        document.apply(regions.add(document.state, outlined))
        run_into(document, Darkness(below=120).plan(document.state.scope(slide, in_regions=True)))
    with closing(SlideDocument(slide, StudyFolder.current())) as reopened:
        result = reopened.state.results["darkness"]
    assert result.rows == [{"status": "ok", "dark_pixels": expected}]
    assert result.tables["regions"].dark_pixels.tolist() == [expected]
