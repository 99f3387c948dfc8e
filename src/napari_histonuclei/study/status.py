"""Where each slide of a study stands."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..core.wording import describe_count
from .chosen_analyses import ChosenAnalyses
from .digest import SlideDigest
from .manifest import StudySlide

OK = "ok"
NOT_ANALYSED = "not analysed"
OUT_OF_DATE = "out of date"
PARTLY_ANALYSED = "partly analysed"
UNREADABLE = "saved work unreadable"


@dataclass(frozen=True)
class SlideStatus:
    slide: StudySlide
    is_missing: bool
    digest: SlideDigest = field(default_factory=SlideDigest)
    #: Why its saved work cannot be read, if so.
    problem: str = ""
    #: By analysis, why its result is out of date.
    out_of_date: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(
        slide: StudySlide, is_missing: bool, digest: SlideDigest, chosen: ChosenAnalyses
    ) -> SlideStatus:
        reasons = {name: chosen.out_of_date(name, one) for name, one in digest.analyses.items()}
        stale = {name: reason for name, reason in reasons.items() if reason}
        return SlideStatus(slide, is_missing, digest, out_of_date=stale)

    def standing(self, analysis: str) -> str:
        """Say in a word or two whether an analysis's figures can be used."""
        if self.problem:
            return UNREADABLE
        if analysis not in self.digest.analyses:
            return NOT_ANALYSED
        if analysis in self.out_of_date:
            return OUT_OF_DATE
        return PARTLY_ANALYSED if self.digest.analyses[analysis].unsearched else OK

    def remarks(self, analysis: str) -> list[str]:
        """List everything that should be said beside an analysis's figures."""
        if (result := self.digest.analyses.get(analysis)) is None:
            missing = "The slide's file is missing." if self.is_missing else ""
            return list(filter(None, [self.problem, missing]))
        reason = self.out_of_date.get(analysis)
        remarks = [reason and f"Out of date. {reason}", result.unsearched, *result.warnings]
        return list(filter(None, remarks))

    def describe(self, chosen: list[str]) -> str:
        """Say it all in a line, given the names of the study's analyses."""
        digest = self.digest
        names = chosen or [name for name, one in digest.analyses.items() if one.provenance.model]
        standings = {self.standing(name) for name in names or [*digest.analyses, ""][:1]}
        if NOT_ANALYSED in standings and len(standings) > 1:
            standings.add(PARTLY_ANALYSED)
        worst_first = (UNREADABLE, OUT_OF_DATE, PARTLY_ANALYSED, NOT_ANALYSED)
        warnings = {text for one in digest.analyses.values() for text in one.warnings}
        parts = [
            self.is_missing and "file missing",
            next((one for one in worst_first if one in standings), "analysed"),
            digest.regions and describe_count(digest.regions, "region"),
            digest.corrected.fields
            and f"{describe_count(digest.corrected.fields, 'field')} checked",
            warnings and describe_count(len(warnings), "warning"),
        ]
        return ", ".join(str(part) for part in parts if part).capitalize()
