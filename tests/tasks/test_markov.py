"""Transition matrices, and strategies by name."""

import numpy as np
import pytest
from scipy import stats

import condquad as cq

ROWS = [stats.dirichlet([6, 2, 2]), stats.dirichlet([1, 7, 2])]


def test_a_constant_row():
    def f(x):
        return (x["P"] @ x["P"])[:, 0, 2]

    value = cq.integrate(f, {"P": [*ROWS, [0, 0, 1]]}, budget=32, rng=0)
    assert value.mean == pytest.approx(12 / 110 + 0.04 + 0.2, abs=4 * value.std)
    with pytest.raises(ValueError, match="same length"):
        cq.integrate(f, {"P": [*ROWS, [0, 1]]}, budget=32)


@pytest.mark.slow
def test_the_value_of_some_transitions():
    def f(x):
        return x["P"][:, 0, 0] - 0.6

    groups = [["P[0,2]"], ["P[0,1]", "P[0,2]"]]
    value = cq.evppi(f, {"P": [ROWS[0], [0, 0, 1]]}, of=groups, budget=32, rng=0)
    one = 0.75 * stats.beta(2, 8).expect(lambda p: 0.2 - p, ub=0.2)
    two = stats.beta(6, 4).expect(lambda p: p - 0.6, lb=0.6)
    assert (np.abs(value.mean - [one, two]) < np.minimum(4 * value.std, 2e-3)).all()


@pytest.mark.parametrize("vectorized", [True, False])
def test_strategies_keep_their_names(vectorized):
    def f(x):
        return {
            "costs": {"drug": 50 + x, "SoC": 0 * x},
            "effects": {"SoC": 6 + 0 * x, "drug": 7 + x},
        }

    value = cq.integrate(f, stats.norm(), budget=16, rng=0, vectorized=vectorized)
    assert value["costs"]["drug"].mean == value["costs[drug]"].mean == pytest.approx(50)
    assert value.to_frame()["index"].tolist() == ["SoC", "drug"] * 2
