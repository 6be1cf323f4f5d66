"""Invented tables of any shape, for timing. Nothing was tuned on them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml

_TELLING = 10  # So many numbers bear on the label, as does each column of categories.
_STEPS = 4


class Shape(NamedTuple):
    rows: int = 4000
    numbers: int = 20
    classes: int = 2
    categories: int = 3  # In each of five further columns.
    sites: int = 3


def write_study(shape: Shape, folder: Path) -> None:
    """Write study.yaml, and the rows once as all.csv and once as a Parquet file a site."""
    random = np.random.default_rng(shape)
    numbers = random.standard_normal((shape.rows, shape.numbers), np.float32)
    margins = numbers[:, :_TELLING] @ random.normal(0, 0.5, (_TELLING, shape.classes))
    numbers[random.random(numbers.shape, np.float32) < 0.1] = np.nan
    frame = pd.DataFrame(numbers.round(3)).add_prefix("x")
    features: dict[str, Any] = dict.fromkeys(frame.columns, "number")
    names = np.array([f"k{k}" for k in range(shape.categories)])
    for j in range(5):
        codes = random.integers(shape.categories, size=shape.rows)
        margins += random.normal(0, 0.3, (shape.categories, shape.classes))[codes]
        frame[f"c{j}"], features[f"c{j}"] = names[codes], names.tolist()
    margins[:, 0] += 2
    frame = frame.assign(id=np.arange(shape.rows), y=(margins + random.gumbel(size=margins.shape)).argmax(axis=1))
    table: dict[str, Any] = {"patient": "id", "label": "y", "features": features}
    table |= {"positive": 1} if shape.classes == 2 else {"classes": list(range(shape.classes))}
    table["sequence"] = {name: [f"x{_STEPS * i + step}" for step in range(_STEPS)] for i, name in enumerate("ab")}
    folder.mkdir()
    (folder / "study.yaml").write_text(yaml.safe_dump({"table": table}, sort_keys=False), encoding="utf-8")
    frame.head(50_000).to_csv(folder / "all.csv", index=False)
    for site in range(shape.sites):
        frame.iloc[site :: shape.sites].to_parquet(folder / f"site{site}.parquet", index=False)
