"""Train the bundled ``cnn`` detector: python scripts/train_cnn.py NUCLEI_FOLDER OUTPUT_FILE

NUCLEI_FOLDER holds the four public sets below, laid out as docs/training.md describes.
It takes about an hour on one core.
"""

import argparse
from pathlib import Path

from napari_histonuclei.training.datasets import (
    read_dataset,
    without_test_patients,
)
from napari_histonuclei.training.detector import train_detector

SETS = {
    "nuinsseg": ("Mahbod et al., 2024", "CC BY 4.0"),
    "tnbc": ("Naylor et al., 2019", "CC BY 4.0"),
    "brca_m2c": ("Abousamra et al., 2021", "BSD-3-Clause"),
    "consep": ("Graham et al., 2019", "Apache-2.0"),
}
LICENCE = "CC BY 4.0"


def training_images(folder):
    """Every image of the four sets, except brca_m2c's test patients, kept to measure classes."""
    images = []
    for name in SETS:
        found = read_dataset(folder / name)
        images += without_test_patients(found) if name == "brca_m2c" else found
    return images


def credited(card):
    return tuple(
        data.model_copy(update=dict(zip(("credit", "licence"), SETS[data.name], strict=True)))
        for data in card.training_data
    )


def report(step, steps, loss):
    if step % 500 == 0:
        print(f"step {step} of {steps}: loss {loss:.4f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    detector = train_detector(
        training_images(options.folder),
        name="cnn",
        steps=45_000,
        checkpoint=options.output,
        progress=report,
    )
    detector = detector.with_card(
        description="A small convolutional network that finds nuclei in H&E from any organ.",
        training_data=credited(detector.card),
        licence=LICENCE,
    )
    detector.save(options.output)
    print(detector.card.describe())


if __name__ == "__main__":
    main()
