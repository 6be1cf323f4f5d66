"""Features of the patient and of the stay in progress."""

from typing import Any

import numpy as np
import pyarrow as pa

from fedward_client.features.batches import Batch
from fedward_client.features.events import rows_where
from fedward_client.features.series import NEVER, at
from fedward_shared.arrays import Doubles, Ints
from fedward_shared.features.columns import Trait
from fedward_shared.features.windows import HOUR, Window
from fedward_shared.table import fold

HOSPITAL_ONSET = 48 * HOUR


def trait_values(batch: Batch, trait: Trait) -> Doubles:
    stays = batch.records.stays
    match trait.name:
        case "age":
            return batch.age
        case "sex":
            return batch.of_patient("sex", lambda column: _codes(column, trait.categories))
        case "ward":
            rows = batch.current_stay(stays["ward"].is_valid().to_numpy())
            return at(_codes(stays["ward"], trait.categories), rows, np.nan)
        case "urgent":
            rows = batch.current_stay(rows_where(stays["kind"], lambda kind: kind == "hospital"))
            return at(stays["urgent"].cast(pa.float64()).to_numpy(), rows, np.nan)
        case "setting":
            settings = {"icu": "icu", "emergency": "emergency", "ward": "ward", "hospital": "ward"}
            current = [batch.stay_start(kind) != NEVER for kind in settings]
            return np.select(current, [trait.categories.index(setting) for setting in settings.values()], np.nan)
        case "days_since_admission":
            return _since_admission(batch) / (24 * HOUR)
        case "onset":
            return (_since_admission(batch) > HOSPITAL_ONSET).astype(np.float64)
        case "hours_before_icu":
            return _hours(batch.stay_start("hospital"), batch.stay_start("icu"))
        case _:
            return _hours(batch.stay_start(trait.name.removeprefix("hours_in_")), batch.times)


def _since_admission(batch: Batch) -> Ints:
    return batch.times - batch.spans(Window("admission")).start


def _hours(start: Ints, end: Ints) -> Doubles:
    return np.where((start == NEVER) | (end == NEVER), np.nan, (end - start) / HOUR)


def _codes(column: Any, categories: tuple[str, ...]) -> Doubles:
    """Return each text's place among the categories, or NaN."""
    texts = column.cast(pa.string()).combine_chunks().dictionary_encode()
    places = {fold(category): place for place, category in enumerate(categories)}
    codes = np.array([places.get(fold(text), np.nan) for text in texts.dictionary.to_pylist()], np.float64)
    return at(codes, texts.indices.fill_null(-1).to_numpy(), np.nan)
