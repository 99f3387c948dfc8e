"""Train the bundled ``log-cnn``: python scripts/train_log_cnn.py NUCLEI_FOLDER OUTPUT_FILE

It takes about twenty minutes on one core that has bfloat16 instructions. Then run
measure_detector.py on the file.
"""

import sys
from pathlib import Path

from teacher import half_precision
from train_cnn import publish, report, training_images

from napari_histonuclei.training.detection.train import train_detector


def main():
    folder, output = map(Path, sys.argv[1:])
    with half_precision():
        detector = train_detector(
            training_images(folder),
            name="log-cnn",
            windows="log",
            steps=5000,
            checkpoint=output,
            progress=report,
        )
    description = (
        "The network of Khoshdeli, Cong and Parvin, on the Laplacian of Gaussian of hematoxylin. "
        "It is far slower than cnn."
    )
    publish(detector, description, output)


if __name__ == "__main__":
    main()
