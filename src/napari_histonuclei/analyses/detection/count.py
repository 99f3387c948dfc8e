"""A slide's count of nuclei, in numbers and in words."""

from __future__ import annotations

from typing import NamedTuple

from ...core.wording import describe_area, describe_count


class NucleusCount(NamedTuple):
    nuclei: int
    tissue_mm2: float
    unread_mm2: float
    #: Nuclei outside the tissue that was searched, which the density leaves out.
    beyond: int = 0

    @property
    def nuclei_per_mm2(self) -> float | None:
        return (self.nuclei - self.beyond) / self.tissue_mm2 if self.tissue_mm2 else None

    def describe(self) -> str:
        if self.nuclei_per_mm2 is None:
            return f"{_nuclei(self.nuclei)}." if self.nuclei else "No tissue found."
        text = (
            f"{_nuclei(self.nuclei - self.beyond)} in {describe_area(self.tissue_mm2)} of "
            f"tissue: {self.nuclei_per_mm2:,.0f} per mm²."
        )
        if self.beyond:
            text += f" {self.beyond:,} more outside the area searched."
        return text


def _nuclei(count: int) -> str:
    return describe_count(count, "nucleus", "nuclei")
