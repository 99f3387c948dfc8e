"""How long the viewer keeps its user waiting: xvfb-run python benchmarks/viewer.py SLIDE

Drawing is napari's and the graphics card's work, so it is timed apart from ours.
"""

import gc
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

from napari_histonuclei.core.nuclei import Nuclei
from napari_histonuclei.slides.pyramid import LazyLevel
from napari_histonuclei.study.edits import points
from napari_histonuclei.study.runs import Run
from napari_histonuclei.viewer.controls.jobs import JobPanel
from napari_histonuclei.viewer.launch import PLUGIN, dock_widgets
from napari_histonuclei.viewer.layers.nuclei import NucleiView
from napari_histonuclei.viewer.panels import where
from napari_histonuclei.viewer.panels.field_checking import FieldChecking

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


def fill_to(document, total):
    """Add shifted copies of the detections until the slide has ``total`` nuclei."""
    run = document.state.run
    detections = run.detections.copy()
    copies = -(-total // document.state.table.count())
    for key in list(detections.blocks):
        part, low = detections.as_tile(key), np.array(detections.bounds(key)[:2])
        found = part.candidates
        shifted = [
            Nuclei.at((low + (found.xy - low + 211 * i) % 2047).round(2), found.score, found.label)
            for i in range(1, copies)
        ]
        detections.add(part._replace(candidates=Nuclei.join(shifted)))
    document.add_run(Run.of(run.method, detections, run.asked, run.provenance))


def main():
    watch(LazyLevel, "__getitem__")
    watch(JobPanel, "_poll")
    watch(NucleiView, "_draw")
    watch(FieldChecking, "_show_field")
    viewer = napari.Viewer()
    viewer.window.resize(1500, 950)
    widgets = dock_widgets(viewer)
    detect, correct = widgets["Detect nuclei"], widgets["Correct and retrain"]
    gc.freeze()  # as histonuclei view does
    spin(2)
    camera, rng = viewer.scene.camera, np.random.default_rng(0)
    report("Open", [timed(lambda: viewer.open(sys.argv[1], plugin=PLUGIN), lambda: detect.shown)])
    shown = detect.shown
    extent = shown.slide.width * shown.slide.mpp

    def jump():
        camera.center, camera.zoom = (0, *rng.uniform(0.2, 0.8, 2) * extent), 2  # a 20x view

    def points_in_view():
        return not detect.jobs.busy and len(shown.nuclei.layer.data)

    detect.where.choice.setCurrentText(where.CURRENT_VIEW)
    waits = []
    for _ in range(9):
        jump()
        spin(0.5)
        waits.append(timed(detect.detect_button.click, points_in_view))
    report("Points for the view, first click", waits[:1])
    report("Points for the view, later clicks", waits[1:])

    detect.where.choice.setCurrentText(where.WHOLE_SLIDE)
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

    if shown.state.table.count() < 2_000_000:
        fill_to(shown.document, 2_000_000)
    correct.parentWidget().raise_()
    layer = shown.nuclei.layer
    for zoom in (4, 1):  # a 40x view, then the widest that still shows points
        jump()
        camera.zoom = zoom
        shown.nuclei.redraw()
        while shown.nuclei.too_many:
            camera.zoom *= 1.05
            shown.nuclei.redraw()
        camera.zoom *= 1.02
        spin(0.5)
        print(f"{shown.state.table.count():,} nuclei, {len(layer.data):,} in the layer")
        centre = np.array(camera.center[1:]) / shown.slide.mpp
        actions = {
            "add": lambda at=centre: layer.add(at + rng.uniform(-300, 300, 2)),
            "delete": lambda: layer.remove([5]),
            "reclassify": lambda: (
                shown.document.apply(
                    points.classify(
                        shown.state.table, shown.nuclei.shown[:1], f"c{rng.integers(3)}"
                    )
                )
                or shown.nuclei.redraw()
            ),
            "undo": shown.undo,
        }
        for name, action in actions.items():
            report(f"  One edit, {name}", [spin(0.2) or timed(action) for _ in range(15)])
    viewer.layers.clear()
    spin(0.5)
    report(
        "Reopen with that work",
        [timed(lambda: viewer.open(sys.argv[1], plugin=PLUGIN), lambda: detect.shown)],
    )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workspace:
        os.environ["HISTONUCLEI_WORKSPACE"] = workspace
        main()
