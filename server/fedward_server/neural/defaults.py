"""Options that the study leaves out, chosen from pooled counts."""

from typing import Any

import numpy as np

from fedward_shared.census import Census
from fedward_shared.neural.options import NetworkOptions
from fedward_shared.study import Study

_COMMON_ROWS = 40_000  # So many of the commonest class are enough for a round, unless the others are more.
_STEPS_A_ROUND = 32
_EVENTS_TO_STOP_BY = 50


def settle_network(options: NetworkOptions, study: Study, census: Census) -> NetworkOptions:
    """An option whose default follows from one in the grid stays open, until a setting of the grid is settled."""
    settled = [_defaults(point, study, census) | point.given() for point in options.points()]
    common = {name: value for name, value in settled[0].items() if all(other[name] == value for other in settled)}
    return options.model_validate(common | options.given() | {"kind": options.kind})


def _defaults(options: NetworkOptions, study: Study, census: Census) -> dict[str, Any]:
    commonest = int(np.argmax(census.class_rows))
    common_rows, events = (
        int(census.class_rows[commonest]),
        census.class_patients.sum() - census.class_patients[commonest],
    )
    kept = options.negative_sample or min(round(max(_COMMON_ROWS, 2 * (census.rows - common_rows)) / common_rows, 4), 1)
    round_rows = census.rows - (1 - kept) * common_rows
    stops_early = options.rounds is None and events * study.validation.validation_fraction >= _EVENTS_TO_STOP_BY
    adam = options.optimiser == "adam"
    return {
        "layers": len(options.width) if options.width and len(options.width) > 1 else 1,
        "width": [64],
        "activation": "gelu",
        "dropout": 0.3,
        "loss": "log-loss",
        "optimiser": "sgd",
        "learning_rate": 0.001 if adam else 0.02,
        "momentum": 0.9,
        "l2": 1e-3,
        "batch_size": int(np.clip(round_rows // _STEPS_A_ROUND, 32, 512)),
        "epochs": 1,
        "negative_sample": max(kept, 1e-4),
        "rounds": 200 if stops_early else 40,
        "early_stopping": 10 if stops_early else 0,
        "strategy": "fedavg",
        "server_learning_rate": 0.01 if options.strategy == "fedadam" else 1,
        "proximal": 0.01 if options.strategy == "fedprox" else 0,
    }
