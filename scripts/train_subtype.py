"""Train the bundled subtype models: python scripts/train_subtype.py SUBTYPE_FOLDER OUTPUT_FOLDER

SUBTYPE_FOLDER holds colorectal/ and breakhis/. It takes about five minutes on one core.
"""

import sys
from pathlib import Path

from napari_histonuclei.training.subtype.cases import read_cases
from napari_histonuclei.training.subtype.train import train_subtype

#: The folder, the folds, the credit, the licence and the description.
MODELS = {
    "colorectal": (
        "colorectal",
        10,
        "Kather et al., 2016",
        "Creative Commons Attribution",
        "Eight kinds of tissue in H&E of colorectal cancer, in tiles of 74 µm. All ten patients "
        "were from one laboratory.",
    ),
    "breast": (
        "breakhis",
        10,
        "Spanhol et al., 2016",
        "non-commercial research only",
        "Probabilities of eight subtypes, in H&E of breast tumours. It learned from few "
        "patients of one laboratory, and is hardly better than always saying malignant.",
    ),
}


def main():
    folder, output = map(Path, sys.argv[1:])
    for name, (data, folds, credit, licence, description) in MODELS.items():
        model, report, _ = train_subtype(read_cases(folder / data), name=name, folds=folds)
        terms = {"credit": credit, "licence": licence}
        model = model.with_card(
            description=f"{description} {model.card.description}",
            training_data=tuple(one.model_copy(update=terms) for one in model.card.training_data),
            licence=licence,
        )
        model.save(output / f"{name}.safetensors")
        print(model.card.describe(), report.describe(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
