import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawings import draw_kind
from hypothesis import HealthCheck, settings
from PIL import Image
from typer.testing import CliRunner

from napari_histonuclei import HistonucleiError, load_model
from napari_histonuclei.analyses.detection.job import Detection
from napari_histonuclei.cli.main import app
from napari_histonuclei.models.devices import keep_out_triton
from napari_histonuclei.slides.slide import open_slide
from napari_histonuclei.slides.synthetic import synthetic_tissue, write_pyramid
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.folder import StudyFolder
from napari_histonuclei.study.receiving import run_into

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("HISTONUCLEI_WORKSPACE", str(tmp_path / "workspace"))
    monkeypatch.setenv("HISTONUCLEI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "napari_histonuclei.study.folder._choice_file", lambda: tmp_path / "choice.txt"
    )


@pytest.fixture(scope="session", autouse=True)
def brief_trials():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("napari_histonuclei.models.subtype.transfer._TRIAL_STEPS", 30)
        yield


@pytest.fixture(scope="session")
def real_data():
    if "HISTONUCLEI_TEST_DATA" not in os.environ:
        pytest.skip("HISTONUCLEI_TEST_DATA names no folder of real data")
    return Path(os.environ["HISTONUCLEI_TEST_DATA"])


@pytest.fixture
def version_1(tmp_path):
    """A copy of the files that the release wrote."""
    return shutil.copytree(Path(__file__).parent / "version_1", tmp_path / "version_1")


@pytest.fixture(scope="session")
def drawn():
    """A section on glass at 0.5 µm, wider than it is high, and its true nuclei."""
    rgb, centres = synthetic_tissue(1000, 760, seed=1)
    rgb.flags.writeable = False
    return rgb, centres


@pytest.fixture(scope="session")
def rgb(drawn):
    return drawn[0]


@pytest.fixture
def slide_file(tmp_path, rgb):
    path = tmp_path / "case.ome.tif"
    write_pyramid(path, rgb, mpp=0.5)
    return path


@pytest.fixture
def command():
    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def detect_into():
    def detect(document, model="cnn", region=None, **settings):
        scope = document.state.scope(document.slide, in_regions=False, within=region)
        run_into(document, Detection(model=model, **settings).plan(scope))

    return detect


@pytest.fixture
def document(slide_file, detect_into):
    """The drawn slide's document, after Detect."""
    document = SlideDocument(open_slide(slide_file), StudyFolder.current())
    detect_into(document)
    yield document
    document.close()


@pytest.fixture
def viewer(make_napari_viewer, tmp_path):
    from npe2 import PluginManager
    from qtpy.QtCore import QSettings
    from window import PLUGIN

    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path))
    viewer = make_napari_viewer(show=True)
    if PLUGIN not in PluginManager.instance():
        PluginManager.instance().register(Path(__file__).parents[1] / "napari.yaml")
    return viewer


@pytest.fixture
def user(viewer, qtbot):
    from window import User

    return User(viewer, qtbot)


@pytest.fixture
def alone(viewer, qtbot):
    """A user who has docked no widget yet."""
    from window import User

    return User(viewer, qtbot, all_widgets=False)


@pytest.fixture
def choose_file(monkeypatch):
    from qtpy.QtWidgets import QFileDialog

    def choose(path):
        for dialog in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    return choose


@pytest.fixture(scope="session")
def two_tissues():
    """At 0.5 µm: cellular tissue on the left 400 pixels, and bare pink fibres on the right 500."""
    return np.hstack([draw_kind("cellular", 400, 500, 0), draw_kind("fibrous", 500, 500, 1)])


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A tiny timm network with random weights, so that no test needs a download."""
    keep_out_triton()
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("backbone") / "test_resnet.safetensors"
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), path)
    return path


@pytest.fixture(scope="session")
def default_backbone():
    try:
        load_model("colorectal").method("cpu")
    except HistonucleiError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    """An index.csv of twelve patients, each with four images of one kind of tissue."""
    folder, rows = tmp_path_factory.mktemp("cases"), []
    for number in range(48):
        kind = ("cellular", "fibrous")[number // 4 % 2]
        Image.fromarray(draw_kind(kind, 96, 96, 10 + number)).save(folder / f"{number}.png")
        rows.append((f"{number}.png", kind, f"p{number // 4}", 0.5))
    table = pd.DataFrame(rows, columns=["file", "class", "patient", "mpp"])
    table.to_csv(folder / "index.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def subtype_model(tmp_path_factory, cases, backbone):
    from napari_histonuclei.models.subtype.method import MethodOptions
    from napari_histonuclei.training.subtype.cases import read_cases
    from napari_histonuclei.training.subtype.train import train_subtype

    folder = tmp_path_factory.mktemp("model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HISTONUCLEI_CACHE", str(folder))
        options = MethodOptions(backbone=str(backbone))
        trained = train_subtype(read_cases(cases), name="kinds", options=options, folds=3)
    trained.model.save(folder / "kinds.safetensors")
    return folder / "kinds.safetensors"
