"""A paragraph for a paper's methods, from what the slides' results were really made with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..analyses.detection.job import Detection
from ..analyses.registry import ANALYSES
from ..core.version import __version__
from ..core.wording import describe_area, describe_count
from .digest import AnalysisDigest
from .status import OK, SlideStatus

_DIGEST_SHOWN = 12
_SETTINGS_IN_WORDS = {
    "threshold": "a score threshold of {:g}",
    "stride": "a stride of {:g} pixels",
    "stride_um": "a stride of {:g} µm",
}


def methods_paragraph(statuses: Sequence[SlideStatus], analyses: Sequence[str]) -> str:
    sentences = [_material(statuses), _regions(statuses)]
    for name in analyses:
        sentences += _analysis(statuses, name)
    if Detection.name in analyses:
        sentences.append("Densities are per mm² of the tissue that was searched.")
        sentences.append(_corrections(statuses))
    return " ".join(filter(None, sentences))


def _slides(count: int) -> str:
    return describe_count(count, "slide")


def _material(statuses: Sequence[SlideStatus]) -> str:
    patients = {one.slide.patient for one in statuses}
    whose = "" if "" in patients else f" from {describe_count(len(patients), 'patient')}"
    text = f"A study of {_slides(len(statuses))}{whose} was analysed with napari-histonuclei"
    results = (result for one in statuses for result in one.digest.analyses.values())
    sizes = sorted({round(mpp, 3) for one in results if (mpp := one.provenance.mpp)})
    extremes = " to ".join(f"{size:g}" for size in dict.fromkeys(sizes[:1] + sizes[-1:]))
    return f"{text} {__version__}." + (f" Pixels measured {extremes} µm." if sizes else "")


def _regions(statuses: Sequence[SlideStatus]) -> str:
    digests = [one.digest for one in statuses]
    sentences = []
    if drawn := [one.regions for one in digests if one.regions]:
        classes = sorted({name for one in digests for name in one.region_classes})
        named = f" ({', '.join(classes)})" if classes else ""
        regions = describe_count(sum(drawn), "region")
        sentences.append(f"Results are for {regions}{named} on {_slides(len(drawn))}")
        rest = len(digests) - len(drawn)
        sentences[0] += f", and for all of the tissue on {_slides(rest)}." if rest else "."
    if excluded := sum(one.exclusions > 0 for one in digests):
        sentences.append(f"Areas were excluded on {_slides(excluded)}.")
    if painted := sum(one.tissue_painted for one in digests):
        sentences.append(f"The tissue mask was edited on {_slides(painted)}.")
    return " ".join(sentences)


def _made_with(result: AnalysisDigest) -> str:
    made = result.provenance
    if not made.model:
        return "points placed by hand"
    if not made.model_digest:
        return f"points imported from {made.model}"
    is_checksum = made.model_digest.isalnum()
    identity = f"checksum {made.model_digest[:_DIGEST_SHOWN]}" if is_checksum else made.model_digest
    settings = [
        words.format(value)
        for name, words in _SETTINGS_IN_WORDS.items()
        if (value := result.settings.get(name))
    ]
    return " and ".join([f"the model {made.model} ({identity})", *settings])


def _analysis(statuses: Sequence[SlideStatus], name: str) -> list[str]:
    results = [one.digest.analyses[name] for one in statuses if name in one.digest.analyses]
    title = ANALYSES[name].title if name in ANALYSES else name.capitalize()
    ways = Counter(map(_made_with, results)).most_common()
    sentences = []
    if ways:
        listed = "; ".join(f"with {way} on {_slides(count)}" for way, count in ways)
        sentences.append(f"{title} were analysed {listed}.")
    judged = (row for one in results if one.provenance.judges_regions for row in one.rows)
    if any(0 < (row["share_searched"] or 0) < 1 for row in judged):
        sentences.append("Large regions were judged on an even sample of their tiles.")
    unfit = Counter(standing for one in statuses if (standing := one.standing(name)) != OK)
    if unfit:
        listed = "; ".join(f"{standing} on {_slides(count)}" for standing, count in unfit.items())
        sentences.append(f"[To resolve before publishing. {title}: {listed}.]")
    return sentences


def _corrections(statuses: Sequence[SlideStatus]) -> str:
    corrected = [own for one in statuses if (own := one.digest.corrected) != type(own)()]
    if not corrected:
        return "No nuclei were corrected by hand."
    placed = describe_count(sum(one.placed for one in corrected), "nucleus", "nuclei")
    deleted = sum(one.deleted for one in corrected)
    reclassified = sum(one.reclassified for one in corrected)
    text = (
        f"Corrections by hand on {_slides(len(corrected))} added {placed}, removed {deleted:,} and "
        f"reclassified {reclassified:,}, where a moved point counts as removed and added."
    )
    if fields := sum(one.fields for one in corrected):
        area = describe_area(sum(one.checked_mm2 for one in corrected))
        text += f" Every nucleus was checked in {describe_count(fields, 'field')} ({area})."
    return text
