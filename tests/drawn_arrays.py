"""Drawn tissue microarrays, whose cores' names are known."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_histonuclei.slides.tissue import TissueMask

#: µm per pixel of the drawings.
MPP = 16.0


class Array(NamedTuple):
    mask: np.ndarray
    #: The x, y of each core that is there, by name.
    cores: dict

    @property
    def tissue(self):
        return TissueMask(self.mask > 0, 1)

    def rgb(self, faint=()):
        image = np.full((*self.mask.shape, 3), 244, np.uint8)
        image[self.mask > 0] = (205, 130, 190)
        for name in faint:
            disc = cv2.circle(np.zeros_like(self.mask), np.int32(self.cores[name]), 26, 1, -1)
            image[(disc & self.mask) > 0] = (241, 232, 240)
        grain = np.random.default_rng(0).integers(-12, 12, self.mask.shape)
        return np.uint8(image + (grain * (image[..., 1] < 200))[..., None])


def draw_array(
    seed=0,
    rows=5,
    columns=7,
    *,
    radius=20,
    pitch=(56, 56),
    turn=0.0,
    shear=0.0,
    bend=0.0,
    jitter=0.02,
    missing=0.0,
    broken=0.0,
    shifted=0.0,
    dust=0,
    absent=(),
    gap_after_row=None,
    gap_after_column=None,
    strays=(),
):
    """Lengths other than ``radius`` and ``pitch`` are in pitches, and a gap is (index, width)."""
    rng = np.random.default_rng(seed)
    names = [f"{chr(65 + row)}{column + 1}" for row in range(rows) for column in range(columns)]
    places = np.array([(column, row) for row in range(rows) for column in range(columns)], float)
    for axis, gap in enumerate([gap_after_column, gap_after_row]):
        if gap:
            places[places[:, axis] > gap[0], axis] += gap[1]
    places += rng.normal(0, jitter, places.shape)
    places += rng.uniform(-0.22, 0.22, places.shape) * (rng.random((len(places), 1)) < shifted)
    places = np.concatenate([places, np.reshape(strays, (-1, 2))])
    places[:, 1] += bend * (2 * places[:, 0] / columns - 1) ** 2
    places[:, 0] += shear * places[:, 1]
    cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    centres = places * pitch @ [[cos, sin], [-sin, cos]]
    centres += 3 * radius - centres.min(axis=0)
    mask = np.zeros(np.int32(centres.max(axis=0) + 3 * radius)[::-1], np.uint8)

    cores = {}
    for name, centre in zip(names + [None] * len(strays), centres, strict=True):
        if name and (name in absent or rng.random() < missing):
            continue
        y, x = np.mgrid[-2 * radius : 2 * radius, -2 * radius : 2 * radius] / radius
        core = np.hypot(x, y * rng.uniform(0.95, 1.05)) < rng.uniform(0.94, 1.04)
        if name and rng.random() < broken:
            angle = rng.uniform(0, 2 * np.pi)
            along = x * np.cos(angle) + y * np.sin(angle)
            core &= [along > 0, np.abs(along - 0.1) > 0.12, np.hypot(x, y) > 0.55][rng.integers(3)]
        left, top = np.int32(centre) - 2 * radius
        mask[top : top + 4 * radius, left : left + 4 * radius] |= core
        if name:
            cores[name] = centre
    for _ in range(dust):
        cv2.circle(mask, rng.integers(mask.shape[::-1]).tolist(), int(rng.integers(1, 4)), 1, -1)
    return Array(mask, cores)


def draw_hard_array(seed):
    """Draw an array with every fault that should not change a name."""
    rng = np.random.default_rng([seed, 1])
    pitch = rng.uniform(41, 70)
    return draw_array(
        seed,
        int(rng.integers(4, 11)),
        int(rng.integers(5, 14)),
        pitch=(pitch, pitch * rng.uniform(1, 1.25)),
        turn=rng.uniform(-20, 20),
        shear=rng.uniform(-0.15, 0.15),
        bend=rng.uniform(-0.4, 0.4),
        jitter=0.04,
        missing=rng.uniform(0, 0.25),
        broken=rng.uniform(0, 0.3),
        shifted=0.08,
        dust=30,
    )
