"""Train the network that checks pixel size and focus. python scripts/train_checks.py DATA_FOLDER

It needs no labels but the nuclei's points: each patch is cut at a scale and blurred by an amount
that are drawn at random, and the network learns to tell both.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import torch
from safetensors.numpy import save_file
from torch import nn

from napari_histonuclei.analyses.checks.network import (
    BEST_MPP,
    LAYERS,
    OCTAVES,
    PATCH,
    WEIGHTS_FILE,
    network_input,
)
from napari_histonuclei.slides.synthetic import synthetic_tissue
from napari_histonuclei.training.datasets import read_dataset

STEPS = 12_000
BATCH = 48
#: Each set's share of the patches. Sets whose pixel size is only an estimate get less.
SHARES = {
    "brca_m2c": 0.3,
    "consep": 0.19,
    "tnbc": 0.12,
    "nuinsseg": 0.2,
    "dsb2018_colour": 0.03,
    "colorectal": 0.13,
    "synthetic": 0.03,
}
REDUCTIONS = (1, 2, 3, 4, 6, 8, 12, 16)


class Example(NamedTuple):
    levels: dict  # the image, by the factor that it was reduced by
    mpp: float
    xy: np.ndarray | None  # None where the nuclei are not marked


def example(rgb, mpp, xy):
    levels = {
        factor: cv2.resize(rgb, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        for factor in REDUCTIONS
    }
    return Example(levels, mpp, xy)


def read_examples(data, name):
    if name == "synthetic":
        drawn = [synthetic_tissue(700, 700, seed=100 + seed, glass=False) for seed in range(6)]
        return [example(rgb, 0.5, xy) for rgb, xy in drawn]
    if name == "colorectal":
        folder = data / "subtype" / name
        tiles = pd.read_csv(folder / "index.csv")[::2]
        no_nuclei = {"empty": np.empty((0, 2)), "adipose": np.empty((0, 2))}
        return [
            example(cv2.imread(folder / file, cv2.IMREAD_COLOR_RGB), mpp, no_nuclei.get(tissue))
            for file, tissue, mpp in zip(tiles.file, tiles["class"], tiles.mpp, strict=True)
        ]
    return [
        example(cv2.imread(image.picture, cv2.IMREAD_COLOR_RGB), image.mpp, image.xy)
        for image in read_dataset(data / "nuclei" / name)
        if image.split != "test"
    ]


def draw_patch(examples, rng):
    """Cut one patch. Returns it with its log2 µm per pixel, its blur in µm and its nuclei."""
    while True:
        levels, native_mpp, xy = examples[rng.integers(len(examples))]
        mpp = BEST_MPP * 2 ** (rng.uniform(-OCTAVES, OCTAVES) * rng.choice([0.7, 1]))
        side = PATCH * mpp / native_mpp
        room = np.array(levels[1].shape[1::-1]) - side
        if room.min() >= 0:
            break
    corner = rng.random(2) * room
    factor = max(f for f in REDUCTIONS if f == 1 or f <= 1.1 * mpp / native_mpp)
    step = mpp / native_mpp / factor
    margin = 6  # so that the blur has real pixels to draw on
    left, top = corner / factor + (0.5 - margin) * step - 0.5
    rgb = cv2.warpAffine(
        levels[factor],
        np.array([[step, 0, left], [0, step, top]]),
        (PATCH + 2 * margin,) * 2,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    ).astype(np.float32)
    blur_um = rng.choice([0, rng.uniform(0.2, 1), rng.uniform(1, 3.2)], p=[0.5, 0.28, 0.22])
    if blur_um:
        rgb = cv2.GaussianBlur(rgb, (0, 0), blur_um / mpp)
    elif rng.random() < 0.3:  # some scanners sharpen
        rgb += rng.random() * (rgb - cv2.GaussianBlur(rgb, (0, 0), 0.5 / mpp))
    rgb = np.rot90(rgb[margin:-margin, margin:-margin], rng.integers(4))
    nuclei = np.nan if xy is None else ((xy >= corner) & (xy < corner + side)).all(axis=1).sum()
    return restain(rgb, rng), (np.log2(mpp), blur_um, nuclei)


def restain(rgb, rng):
    """Mix the channels' densities at random, as other stains and cameras would, and add noise."""
    density = -np.log(np.clip(rgb, 4, 255) / 255)
    if rng.random() < 0.25:
        density = as_immunostain(density, rng)
    mixing = np.eye(3) + rng.normal(0, 0.12, (3, 3))
    if rng.random() < 0.15:  # a lone counterstain has much the same in each
        mixing = np.outer(rng.uniform(0.3, 1.1, 3), [1, rng.uniform(-0.4, 0.3), 0]) + 0.1 * mixing
    light = 255 * np.exp(-cv2.transform(density, mixing * 2 ** rng.uniform(-1.5, 0.6)))
    noise = rng.standard_normal((PATCH, PATCH, 1), np.float32) * rng.exponential(0.8)
    return np.clip(light + noise, 0, 255).round()


def as_immunostain(density, rng):
    """Drop the eosin, so that pale nuclei lie on a clear ground, and turn some of them brown."""
    nuclear = density[..., 0] - rng.uniform(0, 0.25) * density[..., 1]
    nuclear = np.maximum(nuclear - rng.uniform(0, 0.8) * np.median(nuclear), 0)
    blotches = cv2.resize(rng.standard_normal((rng.integers(4, 12),) * 2), (PATCH, PATCH))
    brown = np.clip(4 * (blotches - rng.uniform(0, 1.5)), 0, 1)[..., None]
    colours = (1 - brown) * [0.65, 0.55, 0.3] + brown * rng.uniform(1, 4) * np.array(
        [0.4, 0.6, 0.8]
    )
    return (nuclear[..., None] * colours).astype(np.float32)


def build_network():
    blocks, channels = [], 2
    for width, stride in LAYERS:
        convolution = nn.Conv2d(channels, width, 3, stride, 1, bias=False)
        blocks.append(nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)))
        channels = width
    return nn.Sequential(*blocks, nn.Conv2d(channels, 4, 1)).to(memory_format=torch.channels_last)


def loss_of(outputs, truth):
    log_mpp, log_precision, blur_um, log_nuclei = outputs.flatten(2).unbind(1)
    true_log_mpp, true_blur_um, true_nuclei = truth.T
    votes = log_precision.clamp(max=8).exp()
    error = (votes * log_mpp).sum(1) / votes.sum(1) - true_log_mpp
    precision = votes.mean(1)
    # Laplace's likelihood, which a few misleading patches sway less than a Gaussian's.
    scale_loss = (2 * precision).sqrt() * error.abs() - 0.5 * precision.log()
    blur_loss = nn.functional.smooth_l1_loss(blur_um.mean(1), true_blur_um, beta=0.3)
    marked = true_nuclei.isfinite()
    count_error = log_nuclei.exp().sum(1)[marked].log1p() - true_nuclei[marked].log1p()
    return scale_loss.mean() + 1.5 * blur_loss + 0.5 * count_error.abs().mean()


def save(network):
    *blocks, head = network.eval()
    arrays = {"head.kernel": head.weight[..., 0, 0].T, "head.bias": head.bias}
    for index, (convolution, norm, _) in enumerate(blocks):
        fused = nn.utils.fuse_conv_bn_eval(convolution, norm)
        arrays[f"{index}.kernel"] = fused.weight.permute(2, 3, 1, 0)
        arrays[f"{index}.bias"] = fused.bias
    halves = {name: array.detach().half().contiguous().numpy() for name, array in arrays.items()}
    save_file(halves, WEIGHTS_FILE)


def main():
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    sets = [read_examples(Path(sys.argv[1]), name) for name in SHARES]
    network = build_network()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 8e-3, total_steps=STEPS, pct_start=0.1
    )
    losses = []
    for step in range(1, STEPS + 1):
        chosen = rng.choice(len(sets), BATCH, p=list(SHARES.values()))
        patches, truth = zip(*(draw_patch(sets[index], rng) for index in chosen), strict=True)
        inputs = torch.from_numpy(network_input(np.stack(patches)))
        loss = loss_of(network(inputs), torch.tensor(truth, dtype=torch.float32))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 250 == 0:
            print(f"step {step}: loss {np.mean(losses[-250:]):.3f}", flush=True)
    save(network)


if __name__ == "__main__":
    main()
