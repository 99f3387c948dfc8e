"""Train the bundled ``sdae``: python scripts/train_sdae.py NUCLEI_FOLDER OUTPUT_FILE

It learns from the four training sets that have outlines, in about ten minutes on one core.
"""

import sys
from pathlib import Path

from train_cnn import publish, report

from napari_histonuclei.training.datasets import read_dataset
from napari_histonuclei.training.patches.sets import NUCLEUS_CLASSES, nucleus_patches
from napari_histonuclei.training.patches.train import (
    NUCLEUS_PATCH_UM,
    measure_held_out,
    patch_mpp,
    train_patches,
)

PATCHES = {"nuinsseg": 400_000, "tnbc": 200_000, "consep": 400_000, "ucsb_breast": 150_000}


def with_test_figures(model, folder):
    """Add the figures on MoNuSeg's test set, which nothing was chosen on, to the card."""
    images = read_dataset(folder / "monuseg_test")
    test = measure_held_out(model, [nucleus_patches(one, model.card.mpp, 20_000) for one in images])
    test = test.model_copy(update={"method": f"{test.method} in MoNuSeg's test set, seven organs"})
    return model.with_card(accuracy=(test, *model.card.accuracy))


def main():
    folder, output = map(Path, sys.argv[1:])
    mpp, sets = patch_mpp(NUCLEUS_PATCH_UM), []
    for name, count in PATCHES.items():
        images = read_dataset(folder / name)
        sets += [nucleus_patches(image, mpp, count // len(images)) for image in images]
    model = train_patches(
        sets,
        NUCLEUS_CLASSES,
        name="sdae",
        mpp=mpp,
        standardised=True,
        pretraining_steps=1500,
        tuning_steps=40_000,
        tuning_decay=0,
        batch=256,
        progress=report,
    )
    description = (
        "A stacked denoising autoencoder that tells nuclei from other tissue in H&E, "
        f"in patches {NUCLEUS_PATCH_UM:g} µm wide."
    )
    publish(with_test_figures(model, folder), description, output)


if __name__ == "__main__":
    main()
