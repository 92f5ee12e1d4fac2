"""The small data sets that come with scikit-learn."""

import csv
from pathlib import Path

from app.spec.columns import ColumnType

SAMPLES = {
    "breast_cancer": "diagnosis",
    "diabetes": "progression",
    "digits": "digit",
    "iris": "species",
    "wine": "cultivar",
}
"""Each sample's name, and that of its last column, which is the one to predict."""

TYPES: dict[str, dict[str, ColumnType]] = {"digits": {"digit": "categorical"}}
"""Where the cells alone would mislead."""


def write_sample(name: str, destination: Path) -> None:
    # The import takes a second, which no other upload should pay.
    from sklearn import datasets

    sample = datasets.load_diabetes(scaled=False) if name == "diabetes" else getattr(datasets, f"load_{name}")()
    targets = sample.target_names[sample.target] if "target_names" in sample else sample.target
    with destination.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*sample.feature_names, SAMPLES[name]])
        writer.writerows([*row, target] for row, target in zip(sample.data.tolist(), targets.tolist(), strict=True))
