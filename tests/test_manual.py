"""Every example in the manual runs, and every link in it leads somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from drawings import draw_kind
from PIL import Image

from napari_histonuclei.models.subtype import cdbn_layers, transfer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def files(tmp_path_factory, drawn, cases):
    """What the examples name."""
    folder, (rgb, centres) = tmp_path_factory.mktemp("manual"), drawn
    for name in (
        "cohort",
        "labelled/images",
        "labelled/points",
        "labelled/labels",
        "BreaKHis_v1",
        "folds",
    ):
        (folder / name).mkdir(parents=True)
    header = "Aperio Image Library\n|MPP = 0.5"
    for name, pixels in {"case.svs": rgb, "cohort/other.svs": rgb[200:500, 300:600]}.items():
        tifffile.imwrite(folder / name, pixels, tile=(240, 240), description=header, metadata=None)
    field, points = rgb[300:500, 400:600], pd.DataFrame(centres - [400, 300], columns=["x", "y"])
    Image.fromarray(field).save(folder / "snapshot.png")
    Image.fromarray(field).save(folder / "labelled/images/a.png")
    Image.fromarray(np.uint8(field[..., 0] < 130)).save(folder / "labelled/labels/a.png")
    points.query("0 <= x < 200 and 0 <= y < 200").to_csv(folder / "labelled/points/a.csv")
    (folder / "labelled/index.csv").write_text("id,mpp\na,0.5\n")
    for name in ("more", "held-out", "corrections", "outlined"):
        shutil.copytree(folder / "labelled", folder / name)
    shutil.copytree(cases, folder / "cases")
    names = [f"SOB_{('B_F', 'M_DC')[n % 2]}-14-{n}-40-001.png" for n in range(8)]
    for n, name in enumerate(names):
        image = draw_kind(("fibrous", "cellular")[n % 2], 70, 46, n)
        Image.fromarray(image).save(folder / "BreaKHis_v1" / name)
    for fold in (0, 1):
        rows = [
            f"{name}|40|1|{'test' if n // 4 == fold else 'train'}" for n, name in enumerate(names)
        ]
        (folder / f"folds/dsfold{fold + 1}.txt").write_text("\n".join(rows))
    return folder


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page, files, command, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    monkeypatch.setattr(cdbn_layers, "_STEPS", (2, 1, 1))
    monkeypatch.setattr(transfer, "_STEPS", 20)
    examples, ran = EXAMPLE.findall(page.read_text()), 0
    if any("colorectal" in code for _, code in examples):
        request.getfixturevalue("default_backbone")
    for language, code in examples:
        if language == "python":
            exec(code, {})
            ran += 1
            continue
        if "$SCHEDULER" in code:
            code = code.replace("$SCHEDULER", request.getfixturevalue("cluster").scheduler_address)
            shutil.rmtree("results")
        for program, *words in map(shlex.split, code.splitlines()):
            if program == "histonuclei" and words[0] != "view":
                quick = ["--folds" if words[1:2] == ["subtype"] else "--steps", 2]
                command(*words, *(quick if words[0] == "train" else []))
                ran += 1
    assert ran


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted((ROOT / "benchmarks").glob("*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
