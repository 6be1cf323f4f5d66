import pytest

import cohorts


@pytest.mark.parametrize(("factor", "warned"), [(1, False), (1.1, False), (9.01, True), (1 / 9.01, True)])
def test_a_site_whose_unit_differs_is_warned(caplog, factor, warned):
    frames = [cohorts.patients(400, seed) for seed in range(3)]
    frames[2]["lactate"] *= factor
    cohorts.train(cohorts.study(trees={"trees": 1}), *frames)
    assert [("'lactate'" in message) for message in caplog.messages] == [True] * warned
