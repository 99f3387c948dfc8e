import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from napari_histonuclei.annotations.work import SlideWork
from napari_histonuclei.annotations.workspace import Workspace
from napari_histonuclei.cli.main import app
from napari_histonuclei.inference.detection import DetectionJob
from napari_histonuclei.inference.engine import run_tiles
from napari_histonuclei.slides.slide import open_slide
from napari_histonuclei.slides.synthetic import synthetic_tissue, write_pyramid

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
        "napari_histonuclei.annotations.workspace._choice_file", lambda: tmp_path / "choice.txt"
    )


@pytest.fixture(scope="session")
def real_data():
    if "HISTONUCLEI_TEST_DATA" not in os.environ:
        pytest.skip("HISTONUCLEI_TEST_DATA names no folder of real data")
    return Path(os.environ["HISTONUCLEI_TEST_DATA"])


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
    def detect(work, model="cnn", **options):
        job = DetectionJob(work.slide, model, **options)
        work.begin_run(job.method, job.empty_results(), job.region)
        work.add_tiles(job.method, list(run_tiles(job, job.tiles)), job.region)
        work.save_settings()  # waits for the tiles to reach the disk

    return detect


@pytest.fixture
def work(slide_file, detect_into):
    """Saved work on the drawn slide, after Detect."""
    work = SlideWork(open_slide(slide_file), Workspace.current())
    detect_into(work)
    yield work
    work.close()
