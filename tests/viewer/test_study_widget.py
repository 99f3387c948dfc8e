import gc
import shutil
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPoint, QSettings, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLabel, QPushButton
from window import LEFT, PLUGIN, User

from napari_histonuclei import detect_nuclei, find_tissue, open_slide, open_study
from napari_histonuclei.slides.synthetic import write_pyramid
from napari_histonuclei.study.edits import classes
from napari_histonuclei.viewer.controls import dialogs

pytestmark = pytest.mark.gui

#: The corners of each class's rectangle.
DRAWN = {"Tumour": ((30, 40), (190, 360)), "Stroma": ((210, 40), (370, 360))}


class Pathologist(User):
    def __init__(self, viewer, qtbot, alone):
        if alone:
            self.viewer, self.qtbot = viewer, qtbot
            self.widgets = [viewer.window.add_plugin_dock_widget(PLUGIN, "Study")[1]]
        else:
            super().__init__(viewer, qtbot)
        viewer.window.resize(1366, 768)
        self.study = self.widgets[0]
        self.study.window().activateWindow()
        qtbot.waitUntil(self.study.isActiveWindow)
        self.study.parentWidget().raise_()

    @property
    def session(self):
        return self.study.session

    def settle(self):
        super().settle()
        shown = self.study.results or self.study.live
        self.qtbot.waitUntil(lambda: shown.is_settled, timeout=15_000)

    def push(self, button):
        self.press(self.study, button)

    def pick(self, choice, text):
        """Choose from a list by typing the start of an item."""
        choice.setFocus()
        QTest.keyClicks(choice, text)
        self.settle()
        assert choice.currentText().startswith(text)

    def fill_in(self, field, text):
        QTest.keyClicks(self.study.browser.fields[field], text)
        QTest.keyClick(self.study.browser.fields[field], Qt.Key.Key_Return)

    def outline(self, region_class):
        regions = self.study.regions
        if not regions.tools["Rectangle"].isChecked():
            self.push(regions.tools["Rectangle"])
        self.choose(regions.class_choice, region_class)
        self.drag(*DRAWN[region_class])
        self.settle()

    def lines(self):
        listed = self.study.browser.list
        return [listed.item(line).text() for line in range(listed.count())]


@pytest.fixture
def scans(tmp_path, rgb):
    (folder := tmp_path / "scans").mkdir()
    for name, left in zip("abc", (150, 300, 450), strict=True):
        write_pyramid(folder / f"{name}.ome.tif", rgb[180:580, left : left + 400], mpp=0.5)
    return folder


@pytest.fixture
def new_window(make_napari_viewer, qtbot, monkeypatch, tmp_path):
    """Opens windows that remember their study, as a user's do."""
    from npe2 import PluginManager

    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path))
    monkeypatch.delenv("HISTONUCLEI_WORKSPACE")
    (tmp_path / "choice.txt").write_text(str(tmp_path / "workspace"))

    def open_window(alone=False):
        viewer = make_napari_viewer(show=True)
        if PLUGIN not in PluginManager.instance():
            PluginManager.instance().register(Path(__file__).parents[2] / "napari.yaml")
        return Pathologist(viewer, qtbot, alone)

    return open_window


@pytest.mark.slow
def test_lymphocytes_per_mm2_in_tumour_and_in_stroma(new_window, choose_file, scans, tmp_path):
    user = new_window()
    (folder := tmp_path / "TILs").mkdir()
    choose_file(folder)
    user.push(user.study.chooser.folder_button)
    choose_file(scans)
    user.push(user.study.chooser.add_folder_button)
    for patient, group in (("P1", "treated"), ("P2", "control")):
        user.outline("Tumour")
        user.outline("Stroma")
        user.fill_in("patient", patient)
        user.fill_in("group", group)
        user.key(Qt.Key.Key_PageDown)
    assert user.shown.slide.name == "c.ome.tif"
    user.viewer.close()

    user = new_window()
    user.settle()
    assert user.lines() == [
        "a.ome.tif  ·  P1  ·  treated\nNot analysed, 2 regions",
        "b.ome.tif  ·  P2  ·  control\nNot analysed, 2 regions",
        "c.ome.tif\nNot analysed",
    ]
    listed = user.study.browser.list
    QTest.mouseClick(listed.viewport(), LEFT, pos=listed.visualItemRect(listed.item(2)).center())
    user.settle()
    user.outline("Tumour")
    user.outline("Stroma")
    user.fill_in("group", "treated")
    user.pick(user.study.running.models["nuclei"], "Breast")
    user.push(user.study.running.run_button)
    assert all("\nAnalysed, 2 regions" in line for line in user.lines())

    user.push(user.study.running.results_button)
    results = user.study.results
    user.pick(results.class_choice, "lymph")
    assert len(results.rows.table) == 6
    header, column = results.view.horizontalHeader(), results.rows.columns.index("nuclei_per_mm2")
    QTest.mouseClick(header.viewport(), LEFT, pos=QPoint(header.sectionPosition(column) + 20, 8))
    assert results.rows.table.nuclei_per_mm2.is_monotonic_increasing
    line = results.rows.table.reset_index().query(
        "slide == 'a.ome.tif' and region_class == 'Stroma'"
    )
    cell = results.view.visualRect(results.rows.index(int(line.index[0]), 0))
    QTest.mouseClick(results.view.viewport(), LEFT, pos=cell.center())
    user.settle()
    assert user.shown.slide.name == "a.ome.tif"
    assert [one.region_class for one in user.shown.regions.selected] == ["Stroma"]

    choose_file(tmp_path / "results.csv")
    user.push(results.export_button)
    exported = pd.read_csv(tmp_path / "results.csv").query("`class` == 'lymphocyte'")
    assert exported.group.tolist() == ["treated"] * 2 + ["control"] * 2 + ["treated"] * 2
    assert exported.nuclei.sum() > 10
    for row in exported.itertuples():
        [region] = [
            r for r in open_study(folder).regions(row.slide) if r.region_class == row.region_class
        ]
        left, top, right, bottom = region.shape.bounds
        assert region.shape.bounds == pytest.approx(np.ravel(DRAWN[row.region_class]), abs=2)
        found = detect_nuclei(scans / row.slide, model="cnn-breast")
        inside = found[found.x.between(left, right) & found.y.between(top, bottom)]
        count = (inside["class"] == "lymphocyte").sum()
        pixels = np.mgrid[left:right, top:bottom].reshape(2, -1).T
        mm2 = find_tissue(open_slide(scans / row.slide)).contains(pixels).sum() * 0.5**2 / 1e6
        assert row.nuclei == count
        assert row.nuclei_per_mm2 == pytest.approx(count / mm2, rel=0.03)

    texts = [one.text() for kind in (QLabel, QPushButton) for one in user.study.findChildren(kind)]
    texts += [results.rows.headerData(n, Qt.Orientation.Horizontal) for n in range(header.count())]
    assert not [text for text in texts if "_" in text]
    assert user.study.scroll_area.widget().minimumSizeHint().width() <= 325


@pytest.mark.slow
def test_docked_alone_it_runs_hands_over_and_finds_slides_again(
    new_window, choose_file, scans, tmp_path
):
    user = new_window(alone=True)
    study = user.study
    choose_file(scans)
    user.push(study.chooser.add_folder_button)
    user.push(study.running.run_button)
    assert study.running.jobs.message.text() == "Analysed 3 slides."
    assert len(user.points.data) == user.state.table.count() > 100  # it arrived while shown
    sent = open_study(user.session.folder.path).results()
    choose_file(file := tmp_path / "work.histonuclei")
    user.push(study.hand_over.all_button)

    (theirs := tmp_path / "colleague").mkdir()
    choose_file(theirs)
    user.push(study.chooser.folder_button)
    assert (user.lines(), user.shown) == ([], None)
    choose_file(file)
    user.push(study.hand_over.open_button)
    assert user.lines()[0] == "a.ome.tif\n⚠ File missing, analysed"
    choose_file(shutil.copytree(scans, tmp_path / "their scans"))
    user.push(study.chooser.find_button)
    user.push(study.browser.next_button)
    assert user.state.table.count() == sent.nuclei[0]

    choose_file(file)
    user.push(study.hand_over.open_button)
    assert "Yours is unchanged" in study.hand_over.jobs.message.text()
    assert user.session.folder.path == theirs / "received/work"


@pytest.mark.slow
def test_a_slides_own_threshold_is_out_of_date_until_the_study_takes_it(
    new_window, choose_file, scans, monkeypatch
):
    user = new_window()
    running = user.study.running
    choose_file(scans)
    user.push(user.study.chooser.add_folder_button)
    user.choose(running.models["nuclei"], "cnn-breast")
    user.push(running.run_button)
    assert running.adopt_button.isHidden()
    user.detect.threshold.setValue(60)
    user.settle()
    assert ["Out of date" in line for line in user.lines()] == [True, False, False]
    user.push(running.adopt_button)
    assert ["Out of date" in line for line in user.lines()] == [False, True, True]
    user.push(running.run_button)
    assert set(open_study(user.session.folder.path).results().threshold) == {0.6}

    user.shown.document.apply(classes.rename(user.state.corrections, "lymphocyte", "here only"))
    user.push(running.results_button)
    user.choose(user.study.results.class_choice, "lymphocyte")
    assert "not on 1 slide, such as a.ome.tif" in user.study.results.state_text.text()
    user.shown.undo()
    user.settle()

    monkeypatch.setattr(dialogs, "ask_text", lambda *_: "TIL")
    user.choose(user.study.classes.choice, "Nuclei: lymphocyte")
    user.push(user.study.classes.rename_button)
    assert "TIL" in user.state.corrections.classes
    assert (open_study(user.session.folder.path).results()["class"] == "TIL").sum() == 3


def test_run_on_all_keeps_to_the_model_in_use_and_asks_before_changing_it(
    new_window, choose_file, scans, monkeypatch
):
    user = new_window()
    running = user.study.running
    choose_file(scans)
    user.push(user.study.chooser.add_folder_button)
    user.choose(user.detect.models.choice, "cnn-breast")
    user.detect.detect_button.click()
    user.settle()
    user.viewer.layers.clear()
    user.session.last_settings.clear()  # as after a restart
    user.session.study_changed.emit()
    user.settle()
    assert running.models["nuclei"].currentData() == "cnn-breast"

    questions = []
    monkeypatch.setattr(dialogs, "ask_yes", lambda *asked: questions.append(asked[-1]))
    user.choose(running.models["nuclei"], "cnn")
    user.press(user.study, running.run_button)
    assert "was used on 1 slide" in questions[0]
    assert set(open_study(user.session.folder.path).results().model.dropna()) <= {"cnn-breast", ""}


def test_a_slide_that_was_left_is_freed(new_window, choose_file, scans):
    user = new_window()
    choose_file(scans)
    user.push(user.study.chooser.add_folder_button)
    user.push(user.study.running.run_button)
    first = [weakref.ref(user.shown.document), weakref.ref(user.shown.slide.source)]
    for _ in range(2):
        user.key(Qt.Key.Key_PageDown)
    gc.collect()
    assert (user.shown.slide.name, [one() for one in first]) == ("c.ome.tif", [None, None])
