"""How quickly a large study and a large slide open: python benchmarks/study.py

The study has 500 copies of one slide's saved work, with six regions and three classes of nuclei.
The large slide has 3 million random nuclei. Times are CPU seconds, and the best of three.
"""

import shutil
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from napari_histonuclei import Region, load_model, open_slide, open_study
from napari_histonuclei.analyses.detection.detections import DetectedTile, Detections
from napari_histonuclei.analyses.result import Provenance
from napari_histonuclei.cohort.run_on_all import run_on_all
from napari_histonuclei.core.geometry import pixel_box, whole_slide
from napari_histonuclei.core.nuclei import Nuclei
from napari_histonuclei.inference.tiles import Tile
from napari_histonuclei.slides.synthetic import synthetic_tissue, write_pyramid
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import points, regions
from napari_histonuclei.study.folder import StudyFolder
from napari_histonuclei.study.runs import Run

SLIDES, NUCLEI = 500, 3_000_000
TILE, TILES_ACROSS = 1024, 32


def report(label, action, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        action()
        seconds.append(time.process_time() - start)
    print(f"{label}: {min(seconds):.3f} s")


def many_slides(folder):
    write_pyramid(file := folder / "case.ome.tif", synthetic_tissue(1000, 760, seed=1)[0], mpp=0.5)
    study = open_study(folder / "study", create=True)
    study.add(file)
    with closing(SlideDocument(open_slide(file), study.folder)) as document:
        boxes = [pixel_box(150 * n, 200, 150, 300) for n in range(6)]
        drawn = [Region(box, "", ("Tumour", "Stroma")[n % 2]) for n, box in enumerate(boxes)]
        document.apply(regions.add(document.state, drawn))
    study.choose_analyses(nuclei={"model": "cnn-breast"})
    run_on_all(study)
    for number in range(1, SLIDES):
        shutil.copy(document.work_file, study.folder.work_file_named(f"{number:032x}"))

    path = study.folder.path
    report("List 500 slides of a workspace, once", lambda: open_study(path), repeats=1)
    report("Open the study, with each slide's state", lambda: list(open_study(path).statuses()))
    for level in ("region_class", "region"):
        rows = len(open_study(path).results(level))
        report(f"Its table of {rows:,} rows", lambda by=level: open_study(path).results(by))
    report("Export as xlsx", lambda: open_study(path).export(folder / "out.xlsx"), repeats=1)


def large_slide():
    side = TILE * TILES_ACROSS
    return open_slide(np.broadcast_to(np.uint8(200), (side, side, 3)), mpp=0.5)


def many_nuclei(folder):
    slide, folder, rng = large_slide(), StudyFolder(folder / "large"), np.random.default_rng(0)
    card, each = load_model("cnn").card, NUCLEI // TILES_ACROSS**2
    detections, searched = Detections(card, 0.5, TILE), np.zeros((2, TILE // 4, TILE // 4), bool)
    searched[0] = True
    for column, row in np.ndindex(TILES_ACROSS, TILES_ACROSS):
        corner = TILE * np.array([column, row])
        xy = rng.uniform(corner, corner + TILE - 1, (each, 2)).round(2)
        tile = Tile(column, row, *corner.tolist(), TILE, TILE)
        detections.add(DetectedTile(tile, Nuclei.at(xy, 0.9), searched))
    made = Provenance(analysis="nuclei", model="cnn", mpp=0.5)
    with closing(SlideDocument(slide, folder)) as document:
        document.add_run(Run.of("random", detections, whole_slide(slide), made))

    def reopen():
        with closing(SlideDocument(slide, folder)) as document:
            document.state.table.count()

    report("Reopen and count 3 million nuclei", reopen)
    with closing(SlideDocument(slide, folder)) as document:
        table = document.state.table

        def add_a_hundred():
            for xy in rng.uniform(0, slide.width - 1, (100, 1, 2)):
                document.apply(points.add(table, xy))

        report("Add and save 100 nuclei, one at a time", add_a_hundred)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        many_slides(Path(scratch))
        many_nuclei(Path(scratch))
