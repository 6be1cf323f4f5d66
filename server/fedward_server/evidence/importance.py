"""What a model's risks depend on: mean absolute SHAP values with their direction, and permutation importance."""

import numpy as np

from fedward_server.curves import Bands
from fedward_server.evidence.subgroups import level_names
from fedward_server.results import Contribution, Contributions, Shuffled
from fedward_server.steps import Step, ask
from fedward_server.survey import Spread
from fedward_shared.cells import from_keys
from fedward_shared.census import Census
from fedward_shared.combined import ANOMALY_SCORE
from fedward_shared.evidence.importance import CUTS, SCALE, ContributionSums, ShuffledRanks, bin_counts
from fedward_shared.model_folder import Model
from fedward_shared.study import Study

_GUARDED_LIMIT = 2.0  # In log odds. It is the size of the noise, and few contributions are larger.
_BYTES_EXPLAINED = 2**27  # Explaining a patient takes about as long as the model is large.
_FEWEST_EXPLAINED, _MOST_EXPLAINED = 100, 1000
_SHUFFLED_A_CLASS = 500


def contributions(
    name: str, model: Model, study: Study, census: Census, outcome: int, spreads: list[Spread]
) -> Step[Contributions]:
    """The largest come first. A band or category is left out if few of the sampled patients are in it."""
    layout, guarded, bins = study.layout, study.privacy == "guarded", bin_counts(study.layout)
    wanted = np.clip(_BYTES_EXPLAINED / len(model.fitted.model_dump_json()), _FEWEST_EXPLAINED, _MOST_EXPLAINED)
    cuts = [_quartiles(spread) for spread in spreads]
    query = ContributionSums(
        model=name,
        split=census.split,
        outcome=outcome,
        share=min(wanted / census.patients, 1),
        largest=_GUARDED_LIMIT if guarded else 64,
        typical=model.typical,
        cuts=np.array([(*own, *[np.inf] * (CUTS - len(own))) for own in cuts], np.float32),
        bins=sum(bins),
    )
    total = (yield from ask(query)) / SCALE
    patients, (sizes, binned) = max(total[0], 1), np.split(total[1:], [len(bins) + 1])
    found = (
        {ANOMALY_SCORE: Contribution(size=max(sizes[-1], 0) / patients)}
        if model.description.preparation.anomaly_score
        else {}
    )
    by_feature = np.split(binned.reshape(2, -1), np.cumsum(bins)[:-1], axis=1)
    for j, (column, feature) in enumerate(layout.features.items()):
        levels = zip(level_names(feature, cuts[j]), *by_feature[j], strict=False)
        means = {level: summed / count for level, count, summed in levels if count >= study.min_patients}
        found[column] = Contribution(size=max(sizes[j], 0) / patients, by_level=means)
    return Contributions(
        patients=round(patients),
        outcome=layout.class_names[layout.outcomes[outcome]],
        noise=guarded * query.largest / patients,
        features=dict(sorted(found.items(), key=lambda item: -item[1].size)),
    )


def _quartiles(spread: Spread) -> tuple[float, ...]:
    """Rounded to read well. A value that many patients share may make fewer than three."""
    starts, _, counts = spread.cells
    values, middles = from_keys(starts), counts.cumsum() - counts / 2
    # Noise alone fills some cells far from any real value.
    real = np.flatnonzero((values == 0) | ((np.abs(values) > 1e-9) & (np.abs(values) < 1e18)))[1:]
    if not len(real):
        return ()
    places = np.searchsorted(middles[real], np.arange(1, CUTS + 1) / (CUTS + 1) * counts.sum())
    return tuple(sorted({float(f"{value:z.3g}") for value in values[real.take(places, mode="clip")].tolist()}))


def shuffled(name: str, study: Study, census: Census, bands: dict[int, Bands], features: list[str]) -> Step[Shuffled]:
    """Return the fall in AUROC for each feature, from rank sums on the ranking that the model had before."""
    outcomes, columns = np.array(study.layout.outcomes), list(study.layout.features)
    rankings = {k: own.with_tail().ranking(*1 / own.below[:, -1]) for k, own in bands.items()}
    query = ShuffledRanks(
        model=name,
        split=census.split,
        shares=tuple(np.minimum(_SHUFFLED_A_CLASS / census.class_patients.clip(1), 1).tolist()),
        features=np.array([columns.index(feature) for feature in features], np.int64),
        rankings=tuple(rankings.get(k, next(iter(rankings.values()))) for k in range(len(outcomes))),
    )
    counts, moves = np.split((yield from ask(query)) / SCALE, [len(query.shares)])
    sides = np.array([counts.sum() - counts[outcomes], counts[outcomes]]).T.clip(1)[list(bands)]
    falls = np.mean(moves.reshape(len(features), -1, 2)[:, list(bands)] / sides @ [1, -1], axis=1)
    noise = np.sqrt(np.sum(sides**-2.0)) / len(bands) * (study.privacy == "guarded")
    return Shuffled(noise=noise, falls=dict(zip(features, falls.tolist(), strict=True)))
