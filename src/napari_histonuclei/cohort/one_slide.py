"""Bring one slide's result up to date: keep it if it is finished, or else analyse the slide."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..core.version import __version__
from ..core.warnings import join_warnings
from ..slides.slide import Slide
from .records import (
    Context,
    HasSlideSettings,
    Outcome,
    Record,
    Say,
    SlideTask,
    Target,
    readable,
    stamp,
)
from .result_files import publish, staged
from .scenes import Scene

#: The JPEG comment by which an overview is told from a slide, whatever it is called.
OVERVIEW_COMMENT = "napari-histonuclei"
_OVERVIEW_QUALITY = 85


class GivenMpp(NamedTuple):
    """A pixel size from the user, in µm, and whether it also replaces one that a slide states."""

    value: float | None = None
    overrides: bool = False

    def applied_to(self, stated_mpp: float | None) -> float | None:
        """Return the size to give a slide that states ``stated_mpp``, or None to leave it."""
        return self.value if self.overrides or stated_mpp is None else None


@dataclass(frozen=True)
class SlideRun:
    """One analysis of one scene, and the place for its result."""

    analysis: SlideTask
    scene: Scene
    target: Target
    mpp: GivenMpp

    def finished_record(self) -> Record | None:
        """Return the record of an earlier result, if this run would only repeat it."""
        record = self.target.earlier_record()
        if record is None:
            return None
        given_mpp: object = self.mpp.applied_to(record.stated_mpp)
        if given_mpp is None and record.stated_mpp is None:
            given_mpp = record.settings.get("given_mpp")  # a size that was filled in stands
        settings = self._settings() | {"given_mpp": given_mpp}
        return record if record.is_finished(self.target, self.scene.revision, settings) else None

    def run(self, context: Context, say: Say) -> Record:
        """Return the result's record, analysing the scene if need be.

        ``say`` hears of files that were set aside.
        """
        if record := self.finished_record():
            place = readable(self.scene.path.absolute())
            if record.slide != place:  # it is now reached through another link
                record.slide = place
                record.save(self.target.record)
            return record
        # Taken first, so that a change during the analysis leaves its result out of date.
        settings = self._settings()
        with self.scene.open() as opened, staged(self.target) as staging:
            settings["given_mpp"] = given_mpp = self.mpp.applied_to(opened.mpp)
            slide = opened if given_mpp is None else opened.with_mpp(given_mpp)
            outcome = self.analysis(slide, staging, context)
            overview = Image.fromarray(outcome.picture)
            overview.save(staging.picture, quality=_OVERVIEW_QUALITY, comment=OVERVIEW_COMMENT)
            record = self._record(outcome.slide or slide, outcome, settings, stated_mpp=opened.mpp)
            publish([*outcome.files, staging.picture], record, self.target, say)
        return record

    def _settings(self) -> dict[str, Any]:
        settings = dict(self.analysis.settings)
        if isinstance(self.analysis, HasSlideSettings):
            settings |= self.analysis.settings_for(self.scene.path, self.scene.number)
        return _as_saved(settings)

    def _record(
        self, slide: Slide, outcome: Outcome, settings: dict[str, Any], stated_mpp: float | None
    ) -> Record:
        """Describe an outcome. Its files are listed when they are published."""
        on_every_row = {
            "mpp": slide.mpp,
            "mpp_source": slide.pixel_size.origin if slide.pixel_size else None,
            "output": outcome.files[0].name if outcome.files else None,
            "warnings": join_warnings(outcome.warnings) or None,
        }
        return Record(
            version=__version__,
            kind=self.analysis.kind,
            slide=readable(self.scene.path.absolute()),
            scene=self.scene.number,
            fingerprint=slide.fingerprint,
            revision=self.scene.revision,
            slide_stamp=stamp(self.scene.path),
            mpp=slide.mpp,
            stated_mpp=stated_mpp,
            settings=settings,
            files={},
            rows=_as_saved([row | on_every_row for row in outcome.rows]),
            message=readable(outcome.message),
            legend=outcome.legend,
            warnings=outcome.warnings,
            tables=_as_saved(outcome.tables),
            searched=None if outcome.searched is None else outcome.searched.wkb_hex,
        )


def _as_saved(value: Any) -> Any:
    """Pass a value through JSON, so that it is the same whether it is new or read back."""
    text = json.dumps(value, default=np.generic.item)
    return json.loads(text, parse_constant=lambda not_a_number: None)
