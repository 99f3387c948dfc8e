"""Files that cannot be opened, and what to tell their owners."""

from __future__ import annotations

from pathlib import Path

from ...core.errors import HistonucleiError

#: The most pixels that a file may force us to decode in one piece.
MAX_FLAT_PIXELS = 400_000_000

BY_QUPATH = "Convert it to OME-TIFF, as with File > Export images in QuPath."
_BY_PHILIPS = "Export it as TIFF from Philips' software, or convert it with isyntax2raw."
_BY_SCANNER = "Export it as SVS, OME-TIFF or DICOM from the scanner's own software."
_BY_EDITOR = "Save it as TIFF or PNG in an image editor."

#: For each ending, the kind of file and how to convert it. Some are TIFFs that hold only a preview.
UNSUPPORTED_KINDS = {
    suffix: (kind, advice)
    for suffixes, kind, advice in (
        (".vsi .ets", "Olympus VSI", BY_QUPATH),
        (".oir .oib .oif", "this Olympus format", BY_QUPATH),
        (".isyntax .i2syntax", "Philips iSyntax", _BY_PHILIPS),
        (".nd2", "Nikon ND2", BY_QUPATH),
        (".lif", "Leica LIF", BY_QUPATH),
        (".zvi .lsm", "this Zeiss format", BY_QUPATH),
        (".ims", "Imaris", BY_QUPATH),
        (".im3", "Akoya IM3", BY_QUPATH),
        (".afi .ndpis", "a set of channels in separate files", BY_QUPATH),
        (".jp2 .j2k .jpx .jpf", "a bare JPEG 2000 image", BY_QUPATH),
        (".kfb .sdpc .mds .mdsx .tmap .ibl .rts .iris .szi", "this scanner's format", _BY_SCANNER),
        (".webp .gif .heic .heif .avif .jxl .jxr .psd .psb", "this picture format", _BY_EDITOR),
    )
    for suffix in suffixes.split()
}


def unsupported(path: Path, kind: str, advice: str = BY_QUPATH) -> HistonucleiError:
    """The error for a sound file of a kind that we cannot read."""
    return HistonucleiError(f"{path.name} cannot be opened: {kind} is not supported. {advice}")


def damaged(path: Path) -> HistonucleiError:
    """The error for a file whose header makes no sense."""
    return HistonucleiError(
        f"{path.name} is damaged or incomplete, as after an interrupted copy. Copy it again."
    )


def too_large(path: Path, width: int, height: int) -> HistonucleiError:
    """The error for an image that would have to be decoded in one huge piece."""
    return HistonucleiError(
        f"{path.name} holds {width:,} × {height:,} pixels in one piece, and the limit is "
        f"{MAX_FLAT_PIXELS // 10**6} million. Save it as a tiled TIFF."
    )
