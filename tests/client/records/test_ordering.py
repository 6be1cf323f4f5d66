import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fedward_client.records.audit import Audit
from fedward_client.records.ordering import Chunk, marks_of, order_observations

STREAMS = ["a", "b", "b"]
SMALL = st.integers(0, 2)


def slow_twin(rows):
    """Each row is (patient, time, known, concept, value, stream). Here no two rows differ in their stream alone."""
    kept = []
    for patient, time, known, concept, value, stream in sorted(rows):
        standing = [row for row in kept if row[:2] == [patient, time] and row[3] == concept and row[5] is None]
        if value not in [row[4] for row in standing]:
            for row in standing:
                if row[6] == stream and row[2] < known:
                    row[5] = known
            kept.append([patient, time, known, concept, value, None, stream])
    return [tuple(row[:6]) for row in kept]


@settings(max_examples=200)
@given(st.lists(st.tuples(SMALL, SMALL, SMALL, SMALL, SMALL), max_size=80), st.integers(1, 4))
def test_ordering_equals_its_slow_twin(rows, pieces):
    patient, time, known, stream, value = np.array(rows, np.int64).reshape(-1, 5).T
    columns = patient.astype(np.int32), time, known, value.astype(np.float32), marks_of(stream)
    chunks = [Chunk(*parts) for parts in zip(*(np.array_split(column, pieces) for column in columns), strict=True)]
    table = order_observations(chunks, np.array([2, 0, 1], np.int32), STREAMS, ["a", "b"], audit := Audit())
    table.validate(full=True)
    found = [table[name].cast("int64" if name != "concept" else "string").to_pylist() for name in table.column_names]
    expected = slow_twin([([2, 0, 1][p], t, k, STREAMS[s], v, s) for p, t, k, s, v in rows])
    assert list(zip(*found, strict=True)) == expected
    assert len(table) + sum(audit.set_aside.get("observations", {}).values()) == len(rows)
