"""A subtype's words, figures, map and report say the same, and none says what is withheld."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_histonuclei import Region, load_model, open_slide
from napari_histonuclei.analyses.scope import make_scope
from napari_histonuclei.analyses.subtype.job import SubtypePrediction
from napari_histonuclei.analyses.subtype.verdicts import SubtypeBatch, TileState
from napari_histonuclei.cohort.index import Entry
from napari_histonuclei.cohort.report import write_report
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.core.wording import describe_share

EXCLUDED = Region(pixel_box(0, 0, 60, 60), region_class="Exclude")


@pytest.fixture(scope="module")
def jobs(two_tissues):
    scope = make_scope(open_slide(np.tile(two_tissues, (2, 1, 1)), mpp=0.5), regions=[EXCLUDED])
    breast = load_model("breast")
    # So that there are answers of both kinds, whatever the bundled model has proved.
    thresholds = {
        "class_thresholds": {"ductal_carcinoma": 0.8},
        "group_thresholds": {"malignant": 0.8},
    }
    calibration = breast.card.settings["calibration"] | thresholds
    breast = breast.with_card(settings=breast.card.settings | {"calibration": calibration})
    models = {"breast": breast, "colorectal": "colorectal"}
    return {name: SubtypePrediction(model=model).plan(scope) for name, model in models.items()}


def result_of(job, probabilities):
    """Stand in for the network, which needs a download."""
    count, collected = len(job.boxes), job.new_collector()
    collected.add(SubtypeBatch(np.arange(count), np.full(count, TileState.JUDGED), probabilities))
    return job.result(collected)


@settings(max_examples=40)
@given(name=st.sampled_from(["breast", "colorectal"]), seed=st.integers(0, 9999))
def test_nothing_shown_goes_further_than_the_words(jobs, name, seed):
    job, rng = jobs[name], np.random.default_rng(seed)
    leaning = rng.dirichlet(np.full(len(job.model.card.classes), rng.choice([0.05, 1])))
    tiles = rng.dirichlet(0.01 + leaning * rng.choice([1, 100]), len(job.boxes))
    result = result_of(job, tiles)
    [row], figures, class_map = result.rows, result.tables["figures"], result.map
    painted = {class_map.classes[label - 1] for label in np.unique(class_map.labels) if label}
    assert not class_map.class_areas_mm2(EXCLUDED.shape).any()
    if "mixture" in result.message or "mostly" in result.message:
        shares = figures[figures.value > 0]
        assert painted == set(shares["class"])
        for tissue, share in zip(shares["class"], shares.value, strict=True):
            assert f"{tissue} {describe_share(share)}" in result.message
    elif row["prediction"] == "undetermined":
        assert (painted, figures.empty) == ({"undetermined"}, True)
        assert not class_map.probabilities.any()
        assert "%" not in result.message
    else:
        bar = figures.set_index("class").value[row["prediction"]]
        assert f"{row['prediction']} ({describe_share(bar)})" in result.message
        assert painted <= {*figures["class"], "undetermined"}
        assert "benign" not in painted


def test_a_benign_tile_in_a_carcinoma_is_not_painted_benign(jobs):
    job = jobs["breast"]
    is_benign = np.array(job.model.settings.calibration.groups) == "benign"
    tiles = np.tile(~is_benign / (~is_benign).sum(), (len(job.boxes), 1))
    assert result_of(job, tiles).rows[0]["prediction"] == "malignant"
    tiles[0] = 0.51 * is_benign / is_benign.sum() + 0.49 * tiles[0]
    result = result_of(job, tiles)
    assert result.rows[0]["prediction"] == "malignant"
    areas = result.map.areas().set_index("class").area_mm2
    assert areas["benign"] == 0 < areas["undetermined"] < areas["malignant"]


def test_the_report_gives_no_figure_for_a_withheld_answer(jobs, tmp_path):
    is_benign = np.array(load_model("breast").settings.calibration.groups) == "benign"
    leaning = np.where(is_benign, 0.9 / is_benign.sum(), 0.1 / (~is_benign).sum())
    result = result_of(jobs["breast"], np.tile(leaning, (len(jobs["breast"].boxes), 1)))
    assert result.rows[0]["group_p_benign"] == pytest.approx(0.9)
    entry = Entry(kind="subtype", stem="a", name="a", rows=result.rows, message=result.message)
    write_report([entry], tmp_path, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "undetermined" in page
    assert "90.0%" not in page
