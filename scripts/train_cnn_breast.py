"""Train the bundled ``cnn-breast``: python scripts/train_cnn_breast.py NUCLEI_FOLDER OUTPUT_FILE

It fine-tunes the bundled ``cnn`` on the classes of brca_m2c, without the test split. It takes
about seven minutes on one core. Then run measure_detector.py on the file.
"""

import sys
from pathlib import Path

from train_cnn import LICENCE, report, training_images

from napari_histonuclei import load_model
from napari_histonuclei.training.datasets import hold_out_patients
from napari_histonuclei.training.detection.learning import learn
from napari_histonuclei.training.detection.train import calibrate


def main():
    folder, output = map(Path, sys.argv[1:])
    parent = load_model("cnn")
    # The same patients that were held out of the parent.
    training, held_out = hold_out_patients(
        [i for i in training_images(folder) if i.dataset == "brca_m2c"], 0.1
    )
    learned = learn(parent, training, name="cnn-breast", steps=5000, rate=0.006, progress=report)
    detector = calibrate(learned.detector, held_out).with_card(
        description="Finds nuclei in breast cancer H&E, as lymphocyte, tumour or stroma.",
        training_data=parent.card.training_data,
        licence=LICENCE,
    )
    detector.save(output)
    print(detector.card.describe())


if __name__ == "__main__":
    main()
