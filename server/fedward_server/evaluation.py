"""A model's figures on pooled patients, from sums alone. With several classes, each is taken against the rest."""

import math

import numpy as np

from fedward_server.curves import Bands
from fedward_server.distributions import choose_cuts, find_cells
from fedward_server.results import Evaluation, OutcomeFigures
from fedward_server.steps import Step, ask, together
from fedward_shared.arrays import Doubles, Floats
from fedward_shared.cells import COUNT_SCALE, from_keys
from fedward_shared.census import Census
from fedward_shared.scores import AurocSpread, Curve, CurveSums, LogLoss, RiskCells, RiskHistogram, RiskSums
from fedward_shared.study import Study

_EXACT_CELLS = 4096
_NOISY_BANDS = 48
_FEWEST_IN_CLASS = 3  # With fewer test patients, a rank sum would give away a patient's risk, and mean little.
_Z_95 = 1.959964


def log_loss(model: str, census: Census) -> Step[float]:
    query = LogLoss(model=model, split=census.split, rows=census.rows)
    return float((yield from ask(query))[0]) / query.scale / census.rows


def mean_risk_and_brier(model: str, census: Census, outcome: int) -> Step[list[float]]:
    query = RiskSums(model=model, split=census.split, rows=census.rows, outcome=outcome)
    return [total / query.scale / census.rows for total in (yield from ask(query)).tolist()]


def evaluate(model: str, study: Study, census: Census) -> Step[Evaluation]:
    names = [study.layout.class_names[code] for code in study.layout.outcomes]
    figures = yield from together(_evaluate_outcome(model, study, census, k) for k in range(len(names)))
    aurocs = [outcome.auroc for outcome in figures if outcome and outcome.auroc is not None]
    return Evaluation(
        auroc=sum(aurocs) / len(aurocs) if aurocs else None,
        log_loss=(yield from log_loss(model, census)),
        outcomes=dict(zip(names, figures, strict=True)),
    )


def _evaluate_outcome(model: str, study: Study, census: Census, outcome: int) -> Step[OutcomeFigures | None]:
    positive = np.arange(len(census.class_rows)) == study.layout.outcomes[outcome]
    rows = np.array([census.class_rows[~positive].sum(), census.class_rows[positive].sum()])
    # With several classes a patient can be counted in more than one of the rest, which is near enough for a divisor.
    patients = [int(census.class_patients[side].sum()) for side in (~positive, positive)]
    if min(patients) < _FEWEST_IN_CLASS:
        return None
    sizes = float(census.patient_rows[~positive].max()), float(census.patient_rows[positive].max())
    bounds = yield from _risk_bounds(model, study, census, outcome, max(sizes))
    histogram = RiskHistogram(
        model=model, split=census.split, outcome=outcome, bounds=bounds, negative_rows=sizes[0], positive_rows=sizes[1]
    )
    noise = np.array(sizes) * (study.privacy == "guarded")
    mean_risk, brier = yield from mean_risk_and_brier(model, census, outcome)
    bands = Bands.of(bounds, (yield from ask(histogram)).reshape(3, -1) / COUNT_SCALE, rows, noise, mean_risk)
    guess = bands.with_tail()

    def curve_sums(negatives: Curve, positives: Curve) -> Step[Doubles]:
        query = CurveSums(
            model=model, split=census.split, rows=census.rows, outcome=outcome, negatives=negatives, positives=positives
        )
        return (yield from ask(query)) / query.scale

    # For any blend F of the two classes' distributions, AUROC = 1/2 + mean F(positives) - mean F(negatives).
    # Those are exact whole-cohort sums, and an error in F moves both alike, so little of the bands' noise is left.
    ranking, (*precision_curves, precision_offset) = guess.ranking(1, 1), guess.precision_curves()
    places, precisions = yield from together([curve_sums(ranking, ranking), curve_sums(*precision_curves)])
    auroc = float(np.clip(0.5 + places[1] / rows[1] - places[0] / rows[0], 0, 1))

    weights = [math.sqrt(count / (count - 1)) / size for count, size in zip(patients, rows, strict=True)]
    spread = AurocSpread(
        model=model,
        split=census.split,
        rows=census.rows,
        outcome=outcome,
        negatives=guess.ranking(1, 0),
        positives=guess.ranking(0, 1),
        weights=(weights[0], weights[1]),
        auroc=auroc,
    )
    half_width = _Z_95 * math.sqrt((yield from ask(spread))[0] / spread.scale + bands.ranking_variance())
    return OutcomeFigures(
        auroc=auroc,
        auroc_interval=(max(auroc - half_width, 0), min(auroc + half_width, 1)),
        auprc=float(np.clip((precisions.sum() + precision_offset) / rows[1], 0, 1)),
        brier=brier,
        mean_risk=mean_risk,
        observed_rate=rows[1] / census.rows,
        roc=bands.roc(),
        calibration=bands.calibration(study.min_patients * max(sizes)),
    )


def _risk_bounds(model: str, study: Study, census: Census, outcome: int, patient_rows: float) -> Step[Floats]:
    """Return bounds from 0 to just over 1. A risk that many rows share gets a band to itself."""
    noise = patient_rows * (study.privacy == "guarded")
    (cells,) = yield from find_cells(
        lambda starts, width: RiskCells(
            model=model, split=census.split, outcome=outcome, patient_rows=patient_rows, starts=starts, width=width
        ),
        columns=1,
        resolution=16 * _NOISY_BANDS if noise else _EXACT_CELLS,
        fewest=max(2, study.min_patients * noise),
        noise=noise,
    )
    keys = np.concatenate([cells.starts, cells.ends])
    if noise and len(keys):
        cuts = choose_cuts(cells.counts, _NOISY_BANDS, study.min_patients * noise / 2)
        tied = (cells.ends - cells.starts == 1) & (cells.counts > census.rows / _NOISY_BANDS)
        keys = np.concatenate([cells.starts[cuts], cells.starts[tied], cells.ends[tied], keys[:1]])
    risks, top = from_keys(keys), np.nextafter(np.float32(1), np.float32(2))
    return np.unique(np.concatenate([np.array([0, top], np.float32), risks[(risks > 0) & (risks < top)]]))
