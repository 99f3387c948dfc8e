"""How long the viewer keeps its user waiting: xvfb-run python benchmarks/viewer.py SLIDE

Drawing is napari's and the graphics card's work, so it is timed apart from ours.
"""

import os
import resource
import sys
import tempfile
import time
from collections import defaultdict

import napari
import numpy as np
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_histonuclei.analyses.detection.result import TileResult
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.models.detection.detector import Candidates
from napari_histonuclei.slides.pyramid import LazyLevel
from napari_histonuclei.study import edits
from napari_histonuclei.viewer.launch import PLUGIN, dock_widgets
from napari_histonuclei.viewer.layers import nuclei_view
from napari_histonuclei.viewer.widgets import correct_widget, jobs, scope

HELD = defaultdict(list)


def watch(owner, name):
    """Record each call's time. These are all the ways into our code from the GUI thread."""
    original = getattr(owner, name)

    def timed(self, *args):
        start = time.perf_counter()
        try:
            return original(self, *args)
        finally:
            HELD[f"{owner.__name__}.{name}"].append(time.perf_counter() - start)

    setattr(owner, name, timed if name == "__getitem__" else lambda self: timed(self))


def spin(seconds=0.0, until=lambda: True):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or not until():
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        time.sleep(0.002)


def report(label, seconds):
    print(
        f"{label}: median {1000 * np.median(seconds):.0f} ms, worst "
        f"{1000 * max(seconds):.0f} ms of {len(seconds)}"
    )


def timed(action, until=lambda: True):
    start = time.perf_counter()
    action()
    while not until():
        spin(0.001)
    return time.perf_counter() - start


def fill_to(work, total):
    """Add shifted copies of the detections until the slide has ``total`` nuclei."""
    run, whole = work.table.detections, pixel_box(0, 0, work.slide.width, work.slide.height)
    copies = -(-total // work.table.count())
    for key in list(run.cells):
        tile, (xy, score, label), coverage = run.whole_cell(key)
        low = np.array(tile.bounds(run.scale)[:2])
        shifted = [
            Candidates((low + (xy - low + 211 * i) % 2047).round(2), score, label)
            for i in range(copies)
        ]
        work.add_tiles(work.method, [TileResult(tile, Candidates.join(shifted), coverage)], whole)


def main():
    watch(LazyLevel, "__getitem__")
    watch(jobs.JobPanel, "_poll")
    watch(nuclei_view.NucleiView, "_refresh")
    watch(correct_widget.CorrectWidget, "_show_field")
    viewer = napari.Viewer()
    viewer.window.resize(1500, 950)
    _, detect, correct, *_ = dock_widgets(viewer).values()
    spin(2)
    camera, rng = viewer.scene.camera, np.random.default_rng(0)
    report("Open", [timed(lambda: viewer.open(sys.argv[1], plugin=PLUGIN), lambda: detect.session)])
    session = detect.session
    extent = session.slide.width * session.slide.mpp

    def jump():
        camera.center, camera.zoom = (0, *rng.uniform(0.2, 0.8, 2) * extent), 2  # a 20x view

    def points_in_view():
        return not detect.jobs.busy and len(session.layer("nuclei").data)

    detect.scope.choice.setCurrentText(scope.CURRENT_VIEW)
    waits = []
    for _ in range(9):
        jump()
        spin(0.5)
        waits.append(timed(detect.detect_button.click, points_in_view))
    report("Points for the view, first click", waits[:1])
    report("Points for the view, later clicks", waits[1:])

    detect.scope.choice.setCurrentText(scope.WHOLE_SLIDE)
    HELD.clear()
    detect.detect_button.click()
    while detect.jobs.busy:
        jump()
        camera.zoom = rng.choice([0.1, 0.5, 1, 2, 4])
        for _ in range(5):
            camera.center = (0, *np.add(camera.center[1:], 100 / camera.zoom))
            spin(0.25)
    for name, seconds in HELD.items():
        report(f"Panning during a run, {name}", seconds)

    if session.work.table.count() < 2_000_000:
        fill_to(session.work, 2_000_000)
    correct.parentWidget().raise_()
    layer, work = session.layer("nuclei"), session.work
    for zoom in (4, 1):  # a 40x view, then the widest that still shows points
        jump()
        camera.zoom = zoom
        session.nuclei.update()
        while session.nuclei.too_many:
            camera.zoom *= 1.05
            session.nuclei.update()
        camera.zoom *= 1.02
        spin(0.5)
        print(f"{work.table.count():,} nuclei, {len(layer.data):,} in the layer")
        centre = np.array(camera.center[1:]) / session.slide.mpp
        actions = {
            "add": lambda at=centre: layer.add(at + rng.uniform(-300, 300, 2)),
            "delete": lambda: layer.remove([5]),
            "reclassify": lambda: session.nuclei.editing.change(
                lambda: edits.classify(
                    work.table, session.nuclei.shown[:1], work.label(f"c{rng.integers(3)}")
                )
            ),
            "undo": session.nuclei.editing.undo,
        }
        for name, action in actions.items():
            report(f"  One edit, {name}", [spin(0.2) or timed(action) for _ in range(15)])
    viewer.layers.clear()
    spin(0.5)
    report(
        "Reopen with that work",
        [timed(lambda: viewer.open(sys.argv[1], plugin=PLUGIN), lambda: detect.session)],
    )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workspace:
        os.environ["HISTONUCLEI_WORKSPACE"] = workspace
        main()
