import io
import tarfile
from itertools import islice

import numpy as np
import pandas as pd
import pytest

from exports import column, counted, read_site
from fedward_client.records.source import load_sources
from fedward_shared.vocabulary.concepts import CONCEPTS

SOURCE = {"source": "physionet-2019"}
HEADER = "HR|FiO2|Age|Gender|Unit1|Unit2|HospAdmTime|ICULOS|SepsisLabel\n"


def hours(times):
    return (np.asarray(times) - np.datetime64("2000-01-01")) / np.timedelta64(1, "h")


def rows(table, *names):
    columns = [hours(table[name]) if name in ("time", "known") else column(table, name) for name in names]
    return list(zip(*columns, strict=True))


def test_lines_become_hours(tmp_path):
    (tmp_path / "p01.psv").write_text(HEADER + "NaN|NaN|60.5|0|0|1|-2.5|3|0\n80|0.4|60.5|0|0|1|-2.5|4|1\n")
    (tmp_path / "p02.psv").write_text(HEADER + "90|NaN|70|1|NaN|NaN|0.5|1|1\n")
    (tmp_path / "p03.psv").write_text(HEADER + "lost|NaN|70|1|1|0|-1|1|0\n")
    (tmp_path / "p04.psv").write_text(HEADER.replace("|SepsisLabel", "") + "NaN|NaN|70|1|1|0|-1|1\n")
    (tmp_path / "p05.psv").write_text(HEADER + "NaN|NaN|70|1|1|0|-1|1|1\nNaN|NaN|70|1|1|0|-1|2|0\n")
    records, audit = read_site(tmp_path, SOURCE)
    seen, stays = records.observations, records.stays
    assert rows(seen, "patient", "known", "concept", "value") == [
        (0, 3, "fio2", 40), (0, 3, "heart_rate", 80), (0, 3, "scored_hour", 1), (0, 4, "scored_hour", 1),
        (0, 10, "sepsis_onset", 1),
        (1, 0, "heart_rate", 90), (1, 1, "scored_hour", 1), (1, 7, "sepsis_onset", 1),
        (2, 0, "sepsis_onset", 0), (2, 1, "scored_hour", 1),
        (3, 1, "scored_hour", 1),
        (4, 1, "scored_hour", 1), (4, 2, "scored_hour", 1),
    ]  # fmt: skip
    assert (
        counted(audit.set_aside, "observations", "not a number")
        == counted(audit.set_aside, "observations", "labels")
        == 1
    )
    assert column(records.patients, "id") == ["p01", "p02", "p03", "p04", "p05"]
    assert column(records.patients, "sex")[:2] == ["female", "male"]
    assert -hours(records.patients["birth"])[0] / 8766 == pytest.approx(60.5)
    assert rows(stays, "time", "known", "kind", "ward")[:4] == [
        (-2.5, -2.5, "hospital", None), (0, 0, "icu", "SICU"), (0, 0, "icu", None), (0.5, 0, "hospital", None),
    ]  # fmt: skip
    assert stays["end"].null_count == len(stays)


def test_the_challenges_files_can_be_rebuilt_from_their_records(tmp_path, reference):
    files = {}
    with tarfile.open(reference / "physionet-2019/training_setB.tar.xz") as archive:
        for member in islice((member for member in archive if member.isfile()), 300):
            name, data = member.name.rpartition("/")[2], archive.extractfile(member).read()
            (tmp_path / name).write_bytes(data)
            files[name.removesuffix(".psv")] = pd.read_csv(io.BytesIO(data), sep="|").set_index("ICULOS")
    lines = pd.concat([files[name] for name in sorted(files)], keys=range(len(files)))
    seen = read_site(tmp_path, SOURCE)[0].observations.to_pandas()
    seen["hour"] = hours(seen.known).astype(int)
    scored, onsets = seen[seen.concept == "scored_hour"], seen[seen.concept == "sepsis_onset"].set_index("patient")
    assert list(zip(scored.patient, scored.hour, strict=True)) == list(lines.index)
    onset = onsets.loc[scored.patient]
    assert lines.SepsisLabel.sum() > 0
    assert ((onset.value.values == 1) & (scored.hour.values >= onset.hour.values - 6) == lines.SepsisLabel).all()
    for name, code in load_sources(tmp_path)[0].codes.items():
        expected = (lines[name] * (100 if name == "FiO2" else 1)).dropna()
        expected = expected[expected.between(*CONCEPTS[code.concept].limits)]
        found = seen[seen.concept == code.concept]
        assert list(zip(found.patient, found.hour + 1, strict=True)) == list(expected.index), name
        np.testing.assert_allclose(found.value, expected, rtol=1e-6)
