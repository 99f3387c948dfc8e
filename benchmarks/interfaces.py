"""Every analysis through every interface: xvfb-run python benchmarks/interfaces.py DATA

It prints a Markdown table of seconds.
"""

import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import napari
import numpy as np
import pandas as pd
import tifffile
import zarr
from big_slide import build
from timing import command
from viewer import spin, timed

import napari_histonuclei as h
from napari_histonuclei.slides.synthetic import write_pyramid
from napari_histonuclei.viewer.launch import PLUGIN, dock_widgets

ANALYSES = {
    "detect": (h.detect_nuclei, "Detect nuclei", "detect_button"),
    "patches": (h.classify_patches, "Classify patches", "classify_button"),
    "stains": (h.separate_stains, "Stains", "separate_button"),
    "subtype": (
        partial(h.predict_subtype, model="colorectal"),
        "Predict subtype",
        "predict_button",
    ),
}


def write_zarr(path, rgb):
    group, levels = zarr.open_group(path, mode="w", zarr_format=2), []
    for level, step in enumerate((1, 4)):
        planes = np.moveaxis(rgb[::step, ::step], 2, 0)
        group.create_array(str(level), data=planes, chunks=(1, 1024, 1024))
        scale = {"type": "scale", "scale": [1, step / 2, step / 2]}
        levels.append({"path": str(level), "coordinateTransformations": [scale]})
    space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    axes = [{"name": "c", "type": "channel"}, *space]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": levels}]


def inputs(data, folder):
    """Each one's name, path, and pixel size if it does not state one."""
    build(data / "nuclei", folder / "40x.svs", 8, (8, 8))
    build(data / "nuclei", folder / "biopsy.svs", 24, (20, 2))
    rgb = h.open_slide(folder / "40x.svs").read(0, 0, 3840, 3840, scale=2).rgb
    write_pyramid(folder / "20x.ome.tif", rgb, mpp=0.5)
    write_zarr(folder / "20x.zarr", rgb)
    tifffile.imwrite(folder / "flat.tif", np.tile(rgb, (3, 3, 1)), compression="lzw")
    (folder / "small").mkdir()
    for file in sorted((data / "nuclei/nuinsseg/images").iterdir())[:500]:
        shutil.copy(file, folder / "small")
    return [
        ("A 500 px snapshot", min((data / "nuclei/brca_m2c/images").iterdir()), 0.5),
        ("500 images of 256 px", folder / "small", 0.5),
        ("20x JPEG, 3.7 mm²", folder / "20x.ome.tif", None),
        ("40x JPEG, 3.7 mm²", folder / "40x.svs", None),
        ("20x OME-Zarr, 3.7 mm²", folder / "20x.zarr", None),
        ("JPEG 2000, 16 Mpx", next((data / "slides").glob("*jp2k*")), 0.5),
        ("DICOM, the skin slide", data / "slides/dicom_CMU-1-Small-Region", None),
        ("Flat LZW TIFF, 133 Mpx, 33 mm²", folder / "flat.tif", 0.5),
        ("40x biopsy, 2.3 mm² in 531 Mpx", folder / "biopsy.svs", None),
    ]


def main(data, folder):
    os.environ["HISTONUCLEI_WORKSPACE"] = str(folder / "workspace")
    viewer, cases = napari.Viewer(), inputs(data, folder)
    widgets = dock_widgets(viewer)
    widgets["Predict subtype"].models.choose("colorectal")
    for function, *_ in ANALYSES.values():
        function(cases[0][1], mpp=0.5)

    def click(name, path, mpp):
        widget = widgets[ANALYSES[name][1]]
        start = time.perf_counter()
        viewer.open(path, plugin=PLUGIN)
        spin(until=lambda: widget.shown)
        if mpp:
            widget.shown.document.set_mpp(mpp)
        timed(
            getattr(widget, ANALYSES[name][2]).click,
            lambda: (name == "subtype" and widget.shown.state.result(name)) or not widget.jobs.busy,
        )
        seconds = time.perf_counter() - start
        assert widget.jobs.busy or not widget.jobs.message.text(), widget.jobs.message.text()
        viewer.layers.clear()
        shutil.rmtree(widget.session.folder.path / "slides")  # or the next click would reopen this
        spin(1)
        return seconds

    print("| Input |", " | ".join(ANALYSES), "|\n" + "|---" * 5 + "|")
    for label, path, mpp in cases:
        cells, many = [], path.name == "small"
        for name, (function, *_) in ANALYSES.items():
            options = ["--mpp", mpp] * bool(mpp) + ["--model", "colorectal"] * (name == "subtype")
            seconds = [command(name, path, "-o", folder / "out", *options).seconds]
            shutil.rmtree(folder / "out")
            files = path.iterdir() if many else [path]
            seconds.append(sum(timed(partial(function, file, mpp=mpp)) for file in files))
            seconds += [] if many else [click(name, path, mpp)]
            cells.append(" / ".join(f"{one:.1f}" for one in seconds))
        print(f"| {label} |", " | ".join(cells), "|", flush=True)

    print(f"--help: {command('--help').seconds:.2f} s")
    values = np.random.default_rng(0).random((2_000_000, 3)) * [20_000, 20_000, 1]
    nuclei = pd.DataFrame(values.round(2), columns=["x", "y", "score"])
    slide = h.open_slide(folder / "biopsy.svs")
    for kind in ("csv", "parquet", "geojson"):
        out = timed(partial(h.export_nuclei, nuclei, folder / f"n.{kind}"))
        back = timed(partial(h.read_annotations, folder / f"n.{kind}", slide))
        print(f"2 million points as {kind}: export {out:.1f} s, import {back:.1f} s")
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
