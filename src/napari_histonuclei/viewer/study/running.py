"""Choose a study's analyses, and run them on all of its slides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from qtpy.QtWidgets import QCheckBox, QSizePolicy

from ...analyses.detection.job import Detection
from ...analyses.registry import ANALYSES
from ...cohort.run_on_all import SlideOutcome, run_on_all
from ...core.wording import describe_count
from ...models.devices import choose_device
from ...study.api import Study
from ...study.document import Change
from ...study.manifest import AnalysisSettings, StudySlide
from ..controls import dialogs
from ..controls.basic import Choice, Text, button, column, main_button, row
from ..controls.workers import Worker
from ..panels.models import chosen_model, model_title, model_titles
from .live import LiveStudy
from .part import StudyPanel

_CANCELLED = "Cancelled. What was finished is saved, and the next run goes on from there."
_STEPS_FOR_A_SLIDE = 1000
_TICK_WIDTH = 92
#: Those that have a model, and so a result to tabulate.
_OFFERED = {name: kind for name, kind in ANALYSES.items() if kind.task}


class _Listener:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._finished = 0

    def progress(self, name: str, done: float, total: int) -> None:
        label = f"Slide {self._finished + 1:,} of {total:,}, {name}"
        self._worker.stage(label, round(done * _STEPS_FOR_A_SLIDE), total * _STEPS_FOR_A_SLIDE)

    def finished(self, outcome: SlideOutcome) -> None:
        self._finished += 1
        self._worker.items.append(outcome.slide.id)


class RunPanel(StudyPanel):
    watches = Change.SETTINGS | Change.NUCLEI | Change.RESULTS

    def __init__(
        self,
        live: LiveStudy,
        selected: Callable[[], list[StudySlide]],
        show_results: Callable[[], object],
    ) -> None:
        super().__init__(live)
        self._selected = selected
        self.ticks = {name: QCheckBox(kind.title) for name, kind in _OFFERED.items()}
        self.models = {name: Choice() for name in _OFFERED}
        lines = []
        for name in _OFFERED:
            self.ticks[name].setFixedWidth(_TICK_WIDTH)
            self.ticks[name].clicked.connect(self.guarded(partial(self._on_ticked, name)))
            self.models[name].setPlaceholderText("Choose one for this organ")
            self.models[name].setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self.models[name].activated.connect(self.guarded(partial(self._on_model, name)))
            lines.append(row(self.ticks[name], self.models[name], wide=[self.models[name]]))
        self._details = Text()
        tip = "Give the study the models, threshold and sizes that you have used on this slide"
        self.adopt_button = button(
            "Use this slide's settings for all", self.guarded(self._adopt), tip
        )
        self.run_button = main_button("", self.guarded(self._run))
        self.run_button.setToolTip(
            "Each slide is analysed in its own regions, or whole if it has none, and keeps its "
            "corrections. You can go on working meanwhile."
        )
        self.results_button = main_button("Results", self.guarded(show_results))
        buttons = row(self.run_button, self.results_button)
        self.setLayout(column(*lines, self._details, self.adopt_button, buttons, self.jobs))
        live.updated.connect(lambda _: self.refresh())
        self.refresh()

    def _usual(self, name: str) -> dict[str, Any]:
        return {"model": chosen_model(self.session, _OFFERED[name])}

    def _chosen(self) -> AnalysisSettings:
        """Give the study's analyses. Until it has chosen any, they follow its slides."""
        if chosen := self.live.analyses or self._on_this_slide():
            return chosen
        used = Counter(self._models_used(Detection.name, self.live.slides)).most_common(1)
        return {Detection.name: {"model": used[0][0]} if used else self._usual(Detection.name)}

    def _models_used(self, name: str, slides: Sequence[StudySlide]) -> list[str]:
        """List the model of each slide's result, if it has one and the study has that model."""
        task = _OFFERED[name].task
        known = self.session.folder.model_names(task) if task else []
        statuses = filter(None, (self.live.statuses.get(slide.id) for slide in slides))
        results = filter(None, (status.digest.analyses.get(name) for status in statuses))
        return [one.provenance.model for one in results if one.provenance.model in known]

    def _may_change_models(self, slides: Sequence[StudySlide]) -> bool:
        """Ask before results of other models give way to those of the study's."""
        for name, settings in self._chosen().items():
            model = settings.get("model", getattr(ANALYSES[name], "model", ""))
            used = self._models_used(name, slides) if name in _OFFERED else []
            if others := [one for one in used if one != model]:
                question = (
                    f"Another model, such as '{model_title(others[0])}', was used on "
                    f"{describe_count(len(others), 'slide')}. Use '{model_title(model)}' instead?"
                )
                if not dialogs.ask_yes(self, "Run on all", question):
                    return False
        return True

    def _on_this_slide(self) -> AnalysisSettings:
        """Give the settings of what has been run on the shown slide."""
        if self.shown is None:
            return {}
        state, run = self.shown.state, self.shown.state.run
        used = {
            name: state.made_with.get(name, {}) | {"model": result.provenance.model}
            for name, result in state.results.items()
            if name in _OFFERED
        }
        if run and not run.card.capabilities.imported:
            own: dict[str, Any] = {"model": run.card.name}
            if run.card.capabilities.has_nucleus_sizes:
                own["sizes"] = self.session.settings(Detection.name).get("sizes")
            if run.threshold != run.card.threshold:
                own["threshold"] = run.threshold
            used = {Detection.name: own} | used
        return {name: _given(settings) for name, settings in used.items()}

    def refresh(self) -> None:
        chosen, is_idle = self._chosen(), not self.jobs.busy
        for name, kind in _OFFERED.items():
            assert kind.task is not None
            model = chosen.get(name, self._usual(name)).get("model", getattr(kind, "model", ""))
            self.models[name].offer(model_titles(self.session, kind.task, model), model)
            self.ticks[name].setChecked(name in chosen)
            for control in (self.models[name], self.ticks[name]):
                control.setEnabled(is_idle)
        self._details.say(_describe(chosen))
        differs = any(own != _given(chosen.get(n, {})) for n, own in self._on_this_slide().items())
        self.adopt_button.setVisible(differs and is_idle)
        count = len(self._selected())
        is_some = 1 < count < len(self.live.slides)
        self.run_button.setText(f"Run on {count:,} selected" if is_some else "Run on all")
        self.run_button.setEnabled(is_idle)
        self.setVisible(bool(self.live.slides))

    def _choose(self, analyses: AnalysisSettings) -> None:
        try:
            self.live.study.choose_analyses(**analyses)
            self.session.last_settings |= analyses
        finally:
            self.live.reload()

    def _on_ticked(self, name: str) -> None:
        others = {one: settings for one, settings in self._chosen().items() if one != name}
        if self.ticks[name].isChecked():
            self._on_model(name)
        elif others:
            self._choose(others)
        else:
            self.refresh()
            self.jobs.say("A study needs one analysis. Tick another first.")

    def _on_model(self, name: str) -> None:
        model, chosen = self.models[name].currentData(), self._chosen()
        if model is None or chosen.get(name, {}).get("model") != model:
            chosen[name] = _given({"model": model})  # a threshold belongs to its model
        self._choose(chosen)

    def _adopt(self) -> None:
        self._choose(self._chosen() | self._on_this_slide())

    def _run(self) -> None:
        slides = selected if len(selected := self._selected()) > 1 else self.live.slides
        if not self._may_change_models(slides):
            return
        self._choose(self._chosen())

        def work(study: Study, worker: Worker) -> list[SlideOutcome]:
            return run_on_all(study, slides, _Listener(worker), device=choose_device("auto"))

        options = {"on_items": self.live.reload, "cancelled_text": _CANCELLED}
        self.work("Starting…", work, self._finished, **options)

    def _finished(self, outcomes: list[SlideOutcome]) -> None:
        failures = [f"{one.slide.name}: {one.failure}" for one in outcomes if one.failure]
        analysed = sum(bool(one.analysed) for one in outcomes if not one.failure)
        kept = len(outcomes) - analysed - len(failures)
        sentences = [
            analysed and f"Analysed {describe_count(analysed, 'slide')}.",
            kept and f"Already up to date: {describe_count(kept, 'slide')}.",
            failures and f"Could not analyse {describe_count(len(failures), 'slide')}:",
        ]
        self.report(" ".join(str(one) for one in sentences if one), failures)


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _describe(chosen: AnalysisSettings) -> str:
    """Put into words the settings that the lists do not show."""
    words: dict[str, Callable[[Any], str]] = {
        "threshold": "threshold {:.2f}".format,
        "sizes": lambda sizes: "nuclei of {:g} to {:g} µm".format(*sizes),
        "stride_um": "a patch every {:g} µm".format,
    }
    given = [item for settings in chosen.values() for item in _given(settings).items()]
    parts = [words[name](value) for name, value in given if name in words]
    return f"With {', '.join(parts)}." if parts else ""
