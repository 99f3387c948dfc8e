"""Train the bundled ``cnn`` detector: python scripts/train_cnn.py NUCLEI_FOLDER OUTPUT_FILE

NUCLEI_FOLDER holds the four public sets below, laid out as docs/training.md describes.
It takes about an hour and a half on one core. Then run measure_detector.py on the file.
"""

import sys
from functools import partial
from pathlib import Path

from teacher import half_precision, taught, train_teacher

from napari_histonuclei.models.detection.fitting import fit_steps
from napari_histonuclei.models.detection.heat_map import HeatMapDetector
from napari_histonuclei.training.datasets import (
    hold_out_patients,
    read_dataset,
    without_test_patients,
)
from napari_histonuclei.training.detection.examples import load_example
from napari_histonuclei.training.detection.recipes import network_of, sampler_for
from napari_histonuclei.training.detection.train import (
    AUGMENTATION,
    CALIBRATION_CROPS,
    MODEL_MPP,
    calibrate,
    train_detector,
)

SETS = {
    "nuinsseg": ("Mahbod et al., 2024", "CC BY 4.0"),
    "tnbc": ("Naylor et al., 2019", "CC BY 4.0"),
    "brca_m2c": ("Abousamra et al., 2021", "BSD-3-Clause"),
    "consep": ("Graham et al., 2019", "Apache-2.0"),
}
CREDITS = SETS | {"ucsb_breast": ("Gelasca et al., 2008", "CC BY 3.0")}
LICENCE = "CC BY 4.0"


def training_images(folder):
    """Every image of the four sets, except brca_m2c's test patients, kept to measure classes."""
    images = []
    for name in SETS:
        found = read_dataset(folder / name)
        images += without_test_patients(found) if name == "brca_m2c" else found
    return images


def publish(model, description, output):
    """Save a model with its data credited, and show its card."""
    credited = tuple(
        data.model_copy(update=dict(zip(("credit", "licence"), CREDITS[data.name], strict=True)))
        for data in model.card.training_data
    )
    model = model.with_card(description=description, training_data=credited, licence=LICENCE)
    model.save(output)
    print(model.card.describe())


def report(step, steps, loss):
    if step % 500 == 0:
        print(f"step {step} of {steps}: loss {loss:.4f}", flush=True)


def distil(student, teacher, examples, steps=25_000):
    """Go on training, on the teacher's heat maps, which are less noisy than the points."""
    examples = [taught(teacher, example) for example in examples]
    sampler = sampler_for(student.card, examples, strength=AUGMENTATION, seed=1)
    network, typical = network_of(student), sampler.batch(CALIBRATION_CROPS).density
    with half_precision():
        batches = partial(sampler.batch, 14)
        for step, loss in enumerate(fit_steps(network, batches, steps=steps, rate=0.006), 1):
            report(step, steps, loss)
    return HeatMapDetector(student.card, network.export(typical))


def main():
    folder, output = map(Path, sys.argv[1:])
    images = training_images(folder)
    detector = train_detector(images, name="cnn", steps=45_000, checkpoint=output, progress=report)
    training, held_out = hold_out_patients(images, 0.1)
    examples = [load_example(image, MODEL_MPP, ()) for image in training]
    detector = distil(detector, train_teacher(examples, report), examples)
    description = "A small convolutional network that finds nuclei in H&E from any organ."
    publish(calibrate(detector, held_out), description, output)


if __name__ == "__main__":
    main()
