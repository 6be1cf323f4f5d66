"""Every column against a slow twin, which first works out what could be seen and then reads it row by row."""

import statistics
from functools import cache

import numpy as np
import pytest

from fedward_client.features import batches
from fedward_client.features.matrix import feature_matrix
from fedward_shared.features import FeatureSchema
from fedward_shared.features.columns import Attribute, DaysBack, Score, Trait
from fedward_shared.features.tags import diagnosis_tags, drug_tags, organism_tags, procedure_tags
from fedward_shared.features.windows import Eventful
from fedward_shared.vocabulary.concepts import CONCEPTS

HOUR = 3_600_000_000
NAN = float("nan")


def slow_aggregate(take, points, t, bounds):
    """`points` are (time, value), oldest first."""
    x, y = [time - t for time, _ in points], [value for _, value in points]
    always = {"count": len(y), "any": bool(y), "missing": not y, "sum": sum(y)}
    if take in always or not y:
        return always.get(take, NAN)
    if take in ("under", "within", "over"):
        if isinstance(bounds, float):
            return sum(value <= bounds if take == "under" else value > bounds for value in y)
        low, high = bounds
        return sum({"under": v < low, "within": low <= v <= high, "over": v > high}[take] for v in y)
    if take in ("slope", "intercept"):
        slope, intercept = statistics.linear_regression(x, y) if len(set(x)) > 1 else (NAN, NAN)
        return slope * HOUR if take == "slope" else intercept
    if take in ("change", "last_change", "sd"):
        return {"change": y[-1] - y[0], "last_change": y[-1] - y[-2], "sd": np.std(y, ddof=1)}[take] if y[1:] else NAN
    mean = statistics.fmean(y)
    levels = {"last": y[-1], "first": y[0], "min": min(y), "max": max(y), "mean": mean}
    return (levels | {"hours_since": -x[-1] / HOUR, "deviation": y[-1] - mean})[take]


def grown(row):
    return () if row["organism"] == "unknown" else {*organism_tags(row["organism"]), f"gram_{row['gram']}"}


class Twin:
    """One patient at one time."""

    def __init__(self, facts, patient, t):
        self.t, self.person = t, facts["patients"][patient]
        self.rows = {
            table: sorted((row for row in rows if row["patient"] == patient), key=lambda r: (r["time"], r["known"]))
            for table, rows in facts.items()
            if table != "patients"
        }
        self.age = NAN if self.person["birth"] is None else (t - self.person["birth"]) / HOUR / 8766
        self.points = cache(self.points)
        starts = [[self.start(kind) for kind in kinds] for kinds in (["hospital", "icu"], ["emergency", "ward"])]
        self.admission = next((np.nanmin(pair) for pair in starts if not np.isnan(pair).all()), t)

    def seen(self, table, ending=None):
        rows = [row for row in self.rows[table] if row["known"] < self.t and row["time"] < self.t]
        return [row for row in rows if row.get(ending) is None or row[ending] >= self.t]

    def current(self, test):
        return ([{}] + [row for row in self.seen("stays", "end") if test(row)])[-1]

    def start(self, kind):
        return self.current(lambda row: row["kind"] == kind).get("time", NAN)

    def recorded(self, *concepts):
        return [(r["time"], r["value"]) for r in self.seen("observations", "replaced") if r["concept"] in concepts]

    def combined(self, names, formula, reach, anchors):
        parts, found = [self.points(name) for name in names], []
        for anchor in range(anchors):
            for time, value in parts[anchor]:
                if not any(other == time for part in parts[:anchor] for other, _ in part):
                    values = [([NAN] + [v for at, v in part if time - reach <= at <= time])[-1] for part in parts]
                    values[anchor] = value
                    found.append((time, float(np.float32(formula(*values)))))
        return [point for point in found if not np.isnan(point[1])]

    def points(self, source):
        if not isinstance(source, str):
            return self.events(source.kind, source.keys, source.option)
        own, derived = self.recorded(source), []
        if "/" in source:
            derived = self.combined(source.split("/"), lambda a, b: a / b if b else NAN, 24 * HOUR, 2)
        elif source == "map":
            derived = self.combined(["sbp", "dbp"], lambda s, d: (s + 2 * d) / 3, 0, 1)
        elif source == "gcs":
            derived = self.combined(["gcs_eye", "gcs_verbal", "gcs_motor"], lambda *parts: sum(parts), 6 * HOUR, 3)
        elif source == "pf_ratio":
            derived = self.combined(["pao2", "fio2"], lambda p, f: p / (f / 100), 4 * HOUR, 1)
        return sorted(own + [point for point in derived if point[0] not in dict(own)], key=lambda point: point[0])

    def events(self, kind, keys, option):
        key = keys[0]
        if kind == "measurements":
            return self.recorded(*keys)
        if kind == "stays":
            ended = [r for r in self.seen(kind) if r["kind"] == key and r["end"] is not None and r["end"] < self.t]
            return sorted((row["end"], (row["end"] - row["time"]) / HOUR) for row in ended)
        if kind == "cultures":
            rows = [r for r in self.seen(kind, "replaced") if option in grown(r)] if option else self.rows[kind]
            draws = {(r["time"], r["culture"], r["specimen"]) for r in rows if key in ("any", r["specimen"])}
            return sorted((time, 1) for time, *_ in draws)
        if kind in ("diagnoses", "codes"):
            unended = {row["stay"] for row in self.rows["stays"] if row["end"] is None or row["end"] >= self.t} - {None}
            rows = [r for r in self.seen("diagnoses") if r["time"] < self.admission and r["stay"] not in unended]
        else:
            rows = self.seen("notes" if kind == "words" else kind, "end" if option == "running" else None)
            rows = [row for row in rows if row.get("replaced") is None or row["replaced"] >= self.t]
        test = {
            "diagnoses": lambda row: key in diagnosis_tags(row["code"], row["edition"]),
            "codes": lambda row: row["code"].startswith(key) and ("9" in row["edition"]) == ("9" in option),
            "procedures": lambda row: key in procedure_tags(row["group"]),
            "susceptibilities": lambda row: (
                key in drug_tags(row["drug"])
                and option in (row["result"], {False: "non_susceptible"}.get(row["susceptible"]))
            ),
            "prescriptions": lambda row: key in drug_tags(row["drug"]),
            "words": lambda row: row["text"] in ("Pneumonia, left base", "pnuemonia"),
        }[kind]
        return [(row["time"], 1) for row in rows if test(row)]

    def edge(self, edge):
        if isinstance(edge, Eventful):
            ages = {-((time - self.t) // edge.step) for source in edge.sources for time, _ in self.points(source)}
            return self.t - max([0, *sorted(ages)[: edge.back]]) * edge.step
        return self.admission if edge == "admission" else self.t - edge

    def value(self, column):
        if isinstance(column, DaysBack):
            start, end = map(self.edge, column.window)
            return (self.t - start) / HOUR / 24 if start < end else NAN
        if isinstance(column, Attribute):
            texts = [None] + [row["value"] for row in self.seen("attributes") if row["name"] == column.name]
            return ({"Tap": 0, "well": 1} if column.categories else {"4": 4, "7": 7}).get(texts[-1], NAN)
        return self.trait(column.name) if isinstance(column, Trait) else self.aggregate(column)

    def inside(self, source, window):
        start, end = map(self.edge, window)
        return [point for point in self.points(source) if start <= point[0] < end]

    def aggregate(self, column):
        bounds = column.bounds
        if bounds == "normal":
            if self.age < 16:
                return NAN
            bounds = CONCEPTS[column.source].normal
        value = slow_aggregate(column.take, self.inside(column.source, column.window), self.t, bounds)
        if np.isnan(value) and column.carry:
            value = slow_aggregate("last", self.inside(column.source, column.carry), self.t, None)
        if np.isnan(value) and column.fill and not self.age < 16:
            value = statistics.fmean(CONCEPTS[column.source].normal)
        return value

    def trait(self, name):
        kinds = {row["kind"] for row in self.seen("stays", "end")}
        urgent = self.current(lambda row: row["kind"] == "hospital").get("urgent")
        return {
            "age": self.age,
            "sex": {"female": 0, "male": 1, None: NAN}[self.person["sex"]],
            "setting": 2 if "icu" in kinds else 0 if "emergency" in kinds else 1 if kinds else NAN,
            "onset": self.t - self.admission > 48 * HOUR,
            "days_since_admission": (self.t - self.admission) / HOUR / 24,
            "urgent": NAN if urgent is None else urgent,
            "ward": {"sicu": 0, "MICU": 1}.get(self.current(lambda row: row["ward"]).get("ward"), NAN),
            "hours_before_icu": (self.start("icu") - self.start("hospital")) / HOUR,
            **{f"hours_in_{kind}": (self.t - self.start(kind)) / HOUR for kind in ("hospital", "icu", "emergency")},
        }[name]


@pytest.mark.parametrize("seed", range(6))
def test_every_column_equals_its_slow_twin(seed, untidy, records_of, every_kind):
    schema, facts, rng = FeatureSchema.model_validate(every_kind), untidy(seed), np.random.default_rng(seed)
    patients, times = rng.integers(0, 3, 80), rng.integers(0, 75, 80) * HOUR + rng.choice([0, 0, 0, 1], 80)
    matrix = feature_matrix(schema, records_of(facts), patients, times.astype("datetime64[us]"))
    twins = [Twin(facts, patient, int(t)) for patient, t in zip(patients, times, strict=True)]
    for values, (name, column) in zip(matrix, schema.definitions.items(), strict=True):
        if not isinstance(column, Score):
            slow = [twin.value(column) for twin in twins]
            np.testing.assert_allclose(values, np.array(slow, float), rtol=1e-6, atol=1e-6, err_msg=name)
    missing = np.isnan(matrix)
    assert (matrix.view(np.uint32)[missing] == np.float32(np.nan).view(np.uint32)).all()
    assert not np.signbit(matrix[matrix == 0]).any()


def test_batches_and_chunks_change_nothing(untidy, records_of, every_kind, monkeypatch):
    schema, records = FeatureSchema.model_validate(every_kind), records_of(untidy(1))
    cases = np.repeat(np.arange(3), 20), (np.tile(np.arange(20), 3) * 3 * HOUR).astype("datetime64[us]")
    whole = feature_matrix(schema, records, *cases)
    monkeypatch.setattr(batches, "BATCH_CASES", 7)
    tables = {name: table for name, table in vars(records).items() if name != "setting"}
    chunked = {name: table.from_batches(table.to_batches(4), table.schema) for name, table in tables.items()}
    assert feature_matrix(schema, type(records)(**chunked), *cases).tobytes() == whole.tobytes()
    assert feature_matrix(schema, records, cases[0][:0], cases[1][:0]).shape == (len(schema.columns), 0)


def test_records_with_no_facts_give_every_column(untidy, records_of, every_kind):
    schema, records = FeatureSchema.model_validate(every_kind), records_of({"patients": untidy(0)["patients"]})
    values = feature_matrix(schema, records, np.array([0]), np.zeros(1, "datetime64[us]"))[:, 0]
    found = dict(zip(schema.columns, values, strict=True))
    assert (found["age"], found["heart_rate_count_all"], found["diagnoses_any_count_all"]) == (70, 0, 0)
    assert np.isnan([found["heart_rate_last_all"], found["ward"], found["hours_in_icu"]]).all()
