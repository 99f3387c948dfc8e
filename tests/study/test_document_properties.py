"""After any run of steps, a document shows, saves and exports what a plain model of it says."""

import copy
import itertools
import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from napari_histonuclei import (
    Annotations,
    HistonucleiError,
    Region,
    detect_nuclei,
    export_nuclei,
    find_tissue,
    open_slide,
)
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.study import reports
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import classes, imports, points, regions
from napari_histonuclei.study.folder import StudyFolder
from napari_histonuclei.study.loading import read_state

SIDE = 256
#: In pixels of 0.5 µm: what a mark hides, what a kept point hides, and what a new point replaces.
REACH, KEPT_REACH, SAME_PLACE = 8, 3.6, 2
NAMES = ("tumour", "lymphocyte", "stroma", "plasma cell")

INDEX = st.integers(0, 200)
NAME = st.sampled_from([*NAMES, ""])
PLACE = st.tuples(*[st.integers(10, SIDE - 10).map(lambda whole: whole + 0.13)] * 2)
BOX = st.tuples(*[st.integers(0, 5).map(lambda n: 32 * n)] * 2, *[st.sampled_from([64, 96])] * 2)


def holds(box, place):
    x, y, width, height = box
    return x - 0.5 <= place[0] < x + width - 0.5 and y - 0.5 <= place[1] < y + height - 0.5


def near(place, others, radius):
    return any(math.dist(place, other) < radius for other in others)


@dataclass
class Said:
    """What a person has said, all of which an undo takes back."""

    #: By place: "placed", "vouched", "kept" or "deleted", and the class.
    marks: dict = field(default_factory=dict)
    fields: list = field(default_factory=list)
    #: Pairs of a box and a class.
    regions: list = field(default_factory=list)
    renamed: dict = field(default_factory=lambda: {name: name for name in (*NAMES, "")})

    def excludes(self, place):
        return any(holds(box, place) for box, name in self.regions if name == "Exclude")


class Session(RuleBasedStateMachine):
    def __init__(self, slide, candidates, folder, detect_into):
        super().__init__()
        self.slide, self.candidates, self.detect_into = slide, candidates, detect_into
        self.folder = StudyFolder(folder)
        self.document = SlideDocument(slide, self.folder)
        self.said, self.done, self.undone = Said(), [], []
        #: By name: each candidate's score and class, by its place.
        self.runs, self.thresholds, self.shown_run = {}, {}, None
        self.tissue = find_tissue(slide)
        self.mask = self.tissue.mask.copy()

    def teardown(self):
        self.document.close()

    # The model, by brute force

    def expected(self):
        marks, shown = self.said.marks, {}
        kept = [place for place, (kind, _) in marks.items() if kind == "kept"]
        others = [place for place in marks if place not in kept]
        for place, (score, name) in self.runs[self.shown_run].items():
            hidden = near(place, others, REACH) or near(place, kept, KEPT_REACH)
            hidden |= any(holds(box, place) for box in self.said.fields)
            if score >= self.thresholds[self.shown_run] and not hidden:
                shown[place] = ("detected", self.said.renamed[name])
        shown |= {place: mark for place, mark in marks.items() if mark[0] != "deleted"}
        return {place: mark for place, mark in shown.items() if not self.said.excludes(place)}

    def put(self, new, replaced=()):
        for place, (kind, name) in self.expected().items():
            if kind == "detected" and place not in replaced and near(place, new, REACH):
                self.said.marks[place] = ("kept", name)
        for place in replaced:
            self.said.marks.pop(place, None)
        self.said.marks |= new

    def apply(self, edit, run=None):
        self.document.apply(edit, run)
        if edit:
            self.done.append(copy.deepcopy(self.said))
            self.undone.clear()

    def pick(self, index):
        """One nucleus, as the document has it and as the model does."""
        nuclei = self.document.state.table.select()
        chosen = nuclei[[index % len(nuclei)]]
        place = tuple(chosen.xy[0].tolist())
        return chosen, place, self.expected()[place]

    @property
    def table(self):
        return self.document.state.table

    # Points and fields

    @rule(place=PLACE, name=NAME)
    def add(self, place, name):
        if self.said.excludes(place):
            with pytest.raises(HistonucleiError, match="excluded"):
                points.add(self.table, [place], name)
            return
        self.apply(points.add(self.table, [place], name))
        doubles = [old for old in self.expected() if near(old, [place], SAME_PLACE)]
        self.said.renamed[name] = name
        self.put({place: ("placed", name)}, doubles)

    @rule(index=INDEX, place=PLACE)
    def move(self, index, place):
        if self.table.count() and not self.said.excludes(place):
            chosen, old_place, (_, name) = self.pick(index)
            self.apply(points.move(self.table, chosen, [place]))
            doubles = [old for old in self.expected() if near(old, [place], SAME_PLACE)]
            self.put({old_place: ("deleted", name)} | {place: ("placed", name)}, doubles)

    @rule(index=INDEX)
    def delete(self, index):
        if self.table.count():
            chosen, place, (_, name) = self.pick(index)
            self.apply(points.delete(self.table, chosen))
            self.put({place: ("deleted", name)})

    @rule(index=INDEX, name=NAME)
    def classify(self, index, name):
        if self.table.count():
            chosen, place, (kind, _) = self.pick(index)
            self.apply(points.classify(self.table, chosen, name))
            self.said.renamed[name] = name
            self.put({place: ("placed" if kind == "placed" else "vouched", name)})

    @rule(box=BOX)
    def check_a_field(self, box):
        excluded = [pixel_box(*one) for one, name in self.said.regions if name == "Exclude"]
        if not (pixel_box(*box) & shapely.union_all(excluded)).area:
            self.apply(points.check(self.table, pixel_box(*box)))
            inside = {
                place: ("vouched", name)
                for place, (kind, name) in self.expected().items()
                if holds(box, place) and kind in ("detected", "kept")
            }
            if not shapely.union_all([pixel_box(*one) for one in self.said.fields]).covers(
                pixel_box(*box)
            ):
                self.put(inside)
                self.said.fields.append(box)

    # Classes and regions

    @rule(index=INDEX, new=NAME)
    def rename_merge_or_remove_a_class(self, index, new):
        corrections, said = self.document.state.corrections, self.said
        if corrections.classes:
            old = corrections.classes[index % len(corrections.classes)]
            self.apply(classes.rename(corrections, old, new))
            follow = {old: new}
            said.marks = {at: (kind, follow.get(n, n)) for at, (kind, n) in said.marks.items()}
            said.renamed = {was: follow.get(now, now) for was, now in said.renamed.items()}
            said.renamed[new] = new

    @rule(box=BOX, name=st.sampled_from(["Tumour", "Stroma", "Exclude"]))
    def draw_a_region(self, box, name):
        self.apply(regions.add(self.document.state, [Region(pixel_box(*box), region_class=name)]))
        self.said.regions.append((box, name))

    @rule(index=INDEX, name=st.sampled_from(["Tumour", "Exclude", None]))
    def reclassify_or_delete_a_region(self, index, name):
        state = self.document.state
        if state.regions:
            index %= len(state.regions)
            ids = [state.regions[index].id]
            self.apply(regions.reclassify(state, ids, name) if name else regions.delete(state, ids))
            box, _ = self.said.regions[index]
            self.said.regions[index : index + 1] = [(box, name)] if name else []

    # Tissue, analyses and imports

    @rule(box=BOX)
    def erase_tissue(self, box):
        x, y, width, height = (value // self.tissue.scale for value in box)
        self.mask[y : y + height // 2, x : x + width // 2] = False
        self.document.paint_tissue(self.mask)

    @initialize(model=st.sampled_from(["cnn", "cnn-breast"]))
    def start(self, model):
        self.detect(model)

    @rule(model=st.sampled_from(["cnn", "cnn-breast"]))
    def detect(self, model):
        if self.document.state.excluded.area == SIDE**2:
            return
        self.detect_into(self.document, model, threshold=0.3)
        self.thresholds.setdefault(model, 0.3)
        earlier = self.runs.get(model, {})
        self.runs[model] = {at: one for at, one in earlier.items() if self.said.excludes(at)}
        for (x, y), found in self.candidates[model].items():
            row, column = (int((value + 0.5) // self.tissue.scale) for value in (y, x))
            if self.mask[row, column] and not self.said.excludes((x, y)):
                self.runs[model][x, y] = found
        self.shown_run = model

    @rule(threshold=st.sampled_from([0.15005, 0.50005, 0.80005]))
    def change_the_threshold(self, threshold):
        self.document.set_threshold(threshold)
        self.thresholds[self.shown_run] = threshold

    @rule(index=INDEX)
    def show_an_earlier_run(self, index):
        self.shown_run = list(self.runs)[index % len(self.runs)]
        self.document.show_latest_run_of(self.shown_run)

    @rule(
        places=st.lists(PLACE, min_size=1, max_size=4, unique=True),
        name=NAME,
        source=st.sampled_from(["person", "model"]),
    )
    def import_points(self, places, name, source):
        table = pd.DataFrame(places, columns=["x", "y"])
        table = table.assign(score=0.9, source=source, class_source=source)
        table["class"] = name or None
        file_name = f"file {len(self.runs)}"
        self.apply(
            *imports.plan_import(self.document.state, Annotations(table, [], [], {}), file_name)
        )
        self.said.renamed[name] = name
        if source == "model":
            self.runs[file_name] = dict.fromkeys(places, (0.9, name))
            self.shown_run, self.thresholds[file_name] = file_name, 0.1
        else:
            replaced = [
                old
                for old, (kind, _) in self.expected().items()
                if near(old, places, SAME_PLACE if kind == "placed" else REACH)
            ]
            self.put(dict.fromkeys(places, ("placed", name)), replaced)

    # Undoing and reopening

    @rule(times=st.integers(1, 3))
    def undo(self, times):
        for _ in range(times):
            assert bool(self.document.undo()) == bool(self.done)
            if self.done:
                self.undone.append(self.said)
                self.said = self.done.pop()

    @rule()
    def redo(self):
        assert bool(self.document.redo()) == bool(self.undone)
        if self.undone:
            self.done.append(self.said)
            self.said = self.undone.pop()

    @rule()
    def reopen(self):
        self.document.close()
        self.document = SlideDocument(self.slide, self.folder)
        self.done, self.undone = [], []

    @invariant()
    def shown_saved_and_exported_agree(self):
        expected = self.expected()
        rows = sorted((*at, name, kind == "placed") for at, (kind, name) in expected.items())
        assert as_rows(self.table.to_frame()) == rows
        assert self.table.count() == len(rows)

        self.document.flush()
        saved = read_state(self.document.work_file)
        export_nuclei(reports.nucleus_table(saved), self.folder.path / "out.csv")
        assert as_rows(pd.read_csv(self.folder.path / "out.csv")) == rows
        assert saved.regions == self.document.state.regions
        assert np.array_equal(saved.tissue.latest.mask, self.mask)
        assert saved.table.summary() == pytest.approx(self.table.summary())

        counts = reports.nucleus_counts(saved, ["region_class"])
        drawn = {name for _, name in self.said.regions} - {"Exclude"}
        assert set(counts.region_class) == drawn
        for area, name, count in counts[["region_class", "class", "nuclei"]].to_numpy():
            boxes = [box for box, region_class in self.said.regions if region_class == area]
            inside = [row[2] for row in rows if any(holds(box, row) for box in boxes)]
            wanted = "" if name == "unclassified" else name
            assert count == (len(inside) if name == "all" else inside.count(wanted))


def class_names(table):
    return table["class"].astype(object).fillna("") if "class" in table else [""] * len(table)


def as_rows(table):
    by_person = table.source == "person"
    return sorted(zip(table.x, table.y, class_names(table), by_person, strict=True))


@pytest.mark.slow
def test_what_is_shown_saved_and_exported_agrees_after_any_steps(rgb, tmp_path, detect_into):
    slide = open_slide(rgb[250 : 250 + SIDE, 400 : 400 + SIDE], mpp=0.5)
    candidates = {}
    for model in ("cnn", "cnn-breast"):
        table = detect_nuclei(slide, model=model, threshold=0.1)
        found = zip(table.x, table.y, table.score, class_names(table), strict=True)
        candidates[model] = {(x, y): (score, name) for x, y, score, name in found}
    folders = (tmp_path / str(number) for number in itertools.count())
    run_state_machine_as_test(
        lambda: Session(slide, candidates, next(folders), detect_into),
        settings=settings(max_examples=6, stateful_step_count=30, phases=[Phase.generate]),
    )
