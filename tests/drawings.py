"""Two kinds of tissue that any method should tell apart."""

import cv2
import numpy as np


def draw_kind(kind, width, height, seed):
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((height // 3 + 2, width // 25 + 2), np.float32)
    fibres = cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
    rgb = ([225, 150, 195] + fibres * [8, 18, 12]).clip(0, 255).astype(np.uint8)
    if kind == "cellular":
        grid = np.mgrid[-16 : height + 16 : 16, -16 : width + 16 : 16].reshape(2, -1).T
        for y, x in grid + rng.integers(16, size=2):
            centre = (np.array([x, y]) + rng.integers(-3, 4, 2)).tolist()
            cv2.circle(rgb, centre, 5, (85, 55, 140), -1, cv2.LINE_AA)
    return (rgb + rng.normal(0, 3, rgb.shape)).clip(0, 255).astype(np.uint8)
