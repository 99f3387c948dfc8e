"""Accuracy, bundled and retrained: python benchmarks/accuracy.py NUCLEI_FOLDER"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import COMMAND, command

from napari_histonuclei.training.datasets import read_dataset, write_dataset


def evaluate(model, data, label=None):
    result = json.loads(subprocess.check_output([COMMAND, "evaluate", model, data, "--json"]))
    figures = ("precision", "recall", "f1", "over_detected", "mean_class_f1", "balanced_accuracy")
    text = ", ".join(f"{name} {result[name]:.4f}" for name in figures if name in result)
    classes = "".join(
        f", {name} {one['f1']:.3f}"
        for name, one in result.get("classes", {}).items()
        if "sensitivity" not in one
    )
    print(f"{label or model} on {data.name}: {text}{classes}", flush=True)


def main():
    folder = Path(sys.argv[1])
    for model, name in [
        ("cnn", "monuseg_test"),
        ("cnn", "brca_m2c"),
        ("log", "monuseg_test"),
        ("log", "tnbc"),
        ("cnn-breast", "brca_m2c"),
        ("log-cnn", "monuseg_test"),
        ("sdae", "monuseg_test"),
    ]:
        evaluate(model, folder / name)
    images = read_dataset(folder / "bone_marrow")
    with tempfile.TemporaryDirectory() as scratch:
        two, nine = Path(scratch, "first two"), Path(scratch, "other nine")
        write_dataset(images[:2], two)
        write_dataset(images[2:], nine)
        evaluate("cnn", nine)
        for seed in range(3):
            model = Path(scratch, f"{seed}.safetensors")
            run = command("train", "detector", two, "--from", "cnn", "-o", model, "--seed", seed)
            evaluate(model, nine, f"retrained in {run.seconds:.1f} s, seed {seed},")
        evaluate(model, folder / "monuseg_test", "retrained")


if __name__ == "__main__":
    main()
