"""A large detector on a pretrained ResNet-18. It is too slow to ship, so it teaches ``cnn``."""

from dataclasses import replace

import cv2
import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional

from napari_histonuclei.models.detection.architecture import FLARE
from napari_histonuclei.models.optimisers import pace
from napari_histonuclei.stains.density import optical_density
from napari_histonuclei.training.detection.crops import CropSampler
from napari_histonuclei.training.detection.train import AUGMENTATION, MODEL_MPP

STEPS, BATCH, RATE, RIM = 7000, 10, 0.002, 16


def half_precision():
    """Twice as fast where the processor has the instructions, and very slow where it has not."""
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=native, cache_enabled=False)


def block(source, width, kernel):
    conv = nn.Conv2d(source, width, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


class Teacher(nn.Module):
    def __init__(self):
        super().__init__()
        resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.layer1[0])
        self.fine, self.coarse = resnet.layer2, resnet.layer3
        self.lift, self.merge = block(256, 128, 1), block(128, 96, 3)
        self.head = nn.Conv2d(96, 4, 3, padding=1)
        nn.init.constant_(self.head.bias, -3)

    def forward(self, density):
        light = (10 ** -density.permute(0, 3, 1, 2) - 0.45) / 0.23
        with half_precision():
            fine = self.fine(self.stem(light))
            coarse = functional.interpolate(self.lift(self.coarse(fine)), scale_factor=2.0)
            merged = self.merge(fine + coarse)
        return functional.pixel_shuffle(self.head(merged.float()), 2)[:, 0]


def train_teacher(examples, progress):
    sampler = CropSampler(examples, mpp=MODEL_MPP, strength=AUGMENTATION, seed=0)
    teacher = Teacher().to(memory_format=torch.channels_last)
    adam = torch.optim.AdamW(teacher.parameters(), RATE, (0.9, 0.99), weight_decay=0.05, fused=True)
    for step in range(STEPS):
        adam.param_groups[0]["lr"] = RATE * pace(step, STEPS)
        density, target = map(torch.from_numpy, sampler.batch(BATCH)[:2])
        loss = functional.binary_cross_entropy_with_logits(teacher(density), target)
        adam.zero_grad()
        loss.backward()
        adam.step()
        progress(step + 1, STEPS, loss.item())
    return teacher.eval()


@torch.no_grad()
def taught(teacher, example):
    """The example with the teacher's heat map, averaged over it and its half turn."""
    height, width = example.rgb.shape[:2]
    borders = (RIM, RIM + -height % 8, RIM, RIM + -width % 8)
    padded = cv2.copyMakeBorder(example.rgb, *borders, cv2.BORDER_CONSTANT, value=example.white)
    density = torch.from_numpy(optical_density(padded, example.white, flare=FLARE))[None]
    heat = (teacher(density).sigmoid() + teacher(density.flip(1, 2)).flip(1, 2).sigmoid()) / 2
    heat = cv2.resize(heat[0].numpy(), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    heat = heat[RIM : RIM + height, RIM : RIM + width]
    return replace(example, taught=np.rint(255 * heat.clip(0, 1)).astype(np.uint8))
