"""Tables, copulas, labels and simplices, in x and in θ."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import NORMAL, THETAS, UNIT, assert_right
from scipy import stats

import condquad as cq
from condquad._measures.reading import read_measure

EFFECTS = {"walk-in": 0.3, "booked": -1.0, "phone": 2.0, "web": 0.0}


def draws_of(dist, rng, count=40_000):
    measure = read_measure(dist, "x_dist", "x")
    scores = rng.standard_normal((count, measure.dim))
    return measure, scores, measure.values(scores)


@pytest.mark.parametrize(
    "dist",
    [stats.dirichlet([0.7, 2, 5, 1]), stats.multivariate_t([1, 0, 2], np.eye(3) + 0.8, df=3)],
)
def test_draws_follow_scipy_and_their_scores_undo_them(dist, rng):
    measure, scores, ours = draws_of(dist, rng)
    theirs = dist.rvs(40_000, random_state=rng)
    for summary in (lambda x: x[:, 2], lambda x: x[:, 0] * x[:, 1], lambda x: (x**2).sum(axis=1)):
        assert stats.ks_2samp(summary(ours), summary(theirs)).statistic < 0.015
    np.testing.assert_allclose(measure.scores(ours), scores * measure.free, atol=1e-5)


def test_rows_are_drawn_by_their_weights(rng):
    rows, weights = rng.normal(size=(7, 3)), np.array([0, 1, 2, 3, 4, 5, 5]) / 20
    _, _, drawn = draws_of(cq.Samples(rows, weights), rng)
    shares = (drawn[:, None] == rows).all(axis=2).mean(axis=0)
    np.testing.assert_allclose(shares, weights, atol=0.01)
    assert shares[0] == 0


def test_the_answer_is_the_mean_over_all_rows_and_no_run_repeats(rng):
    rows = rng.gamma(2, size=(20_000, 2)).cumsum(axis=1)
    study = cq.Study(cq.Samples(rows), stats.randint(1, 3), rng=0)
    posterior = study.run(lambda x, t: np.sin(x[:, 0] / 3) * t + np.sqrt(x[:, 1]), budget=96)
    truth = np.sin(rows[:, 0] / 3).mean() * np.array([1, 2]) + np.sqrt(rows[:, 1]).mean()
    assert_right(posterior([1, 2]), truth, 5e-4)
    runs = study.finished
    assert len(np.unique(np.c_[runs.x, runs.theta], axis=0)) == len(runs) == 95
    assert set(map(tuple, runs.x)) <= set(map(tuple, rows))


def test_a_small_table_is_run_once_through(rng):
    rows = np.repeat(rng.normal(size=20), np.arange(1, 21))
    found = cq.integrate(np.sin, cq.Samples(rows), budget=100, rng=0)
    assert found.diagnostics.runs == 20
    assert_right(found, np.sin(rows).mean(), 1e-6)


def test_a_posterior_with_chains_and_arrays(rng):
    mu, beta = rng.normal(size=(2, 300)), rng.normal(size=(2, 300, 2))
    draws = xr.Dataset({"mu": (("chain", "draw"), mu), "beta": (("chain", "draw", "k"), beta)})
    for given in (draws, xr.DataTree.from_dict({"posterior": draws})):
        found = cq.integrate(
            lambda x: x["mu"] * x["beta"][:, 1], cq.Samples(given), budget=24, rng=0
        )
        assert_right(found, (mu * beta[..., 1]).mean(), 1e-9, unseen=1e-5)


@pytest.mark.parametrize("vectorized", [True, False])
def test_records_with_text_under_one_name(rng, vectorized):
    records = pd.DataFrame({"age": rng.uniform(20, 80, 500), "sex": rng.choice(["F", "M"], 500)})

    def cost(patient):
        return np.sqrt(patient["age"]) * (1 + (patient["sex"] == "F"))

    found = cq.integrate(
        lambda x: cost(x["patient"]) * x["price"],
        {"patient": cq.Samples(records), "price": 3},
        budget=32,
        vectorized=vectorized,
        rng=0,
    )
    assert_right(found, 3 * cost(records).mean(), 1e-3)


def test_tables_that_depend_on_theta_and_scenarios_as_theta(rng):
    rows, scenarios = rng.normal(size=300), rng.random(40)
    posterior = cq.parametric(
        lambda x, t: np.cos(x),
        lambda t: cq.Samples(rows + t),
        cq.Samples(scenarios),
        budget=32,
        rng=0,
    )
    assert_right(posterior.expect(), np.cos(rows[:, None] + scenarios).mean(), 1e-4)


def policy(x, theta):
    effect = np.vectorize(EFFECTS.get)(theta["policy"])
    return np.sin(x + theta["load"]) + effect * (1 + 0.2 * x**2)


def test_labels_in_theta_whatever_their_order():
    asked = {"policy": list(EFFECTS), "load": 0.5}
    first, second = (
        cq.parametric(
            policy, NORMAL, {"policy": cq.Categorical(labels), "load": UNIT}, budget=96, rng=0
        )
        for labels in (list(EFFECTS), list(EFFECTS)[::-1])
    )
    truth = np.sin(0.5) * np.exp(-0.5) + 1.2 * np.array(list(EFFECTS.values()))
    assert_right(first(asked), truth, 2e-3)
    np.testing.assert_array_equal(first(asked).mean, second(asked).mean)
    with pytest.raises(ValueError, match="'mail' in row 0, which is none of its labels"):
        first({"policy": "mail", "load": 0.5})


@pytest.mark.filterwarnings("ignore::condquad.ReliabilityWarning")
def test_a_label_without_runs_is_not_interpolated(rng):
    theta = np.repeat([0, 1, 2, 4, 5], 8)
    x, labels = rng.normal(size=40), cq.Categorical(range(6))
    found = cq.fit(x + theta, theta=theta, x=x, x_dist=NORMAL, theta_dist=labels)([2, 3])
    assert found.std[0] < 0.1
    assert found.std[1] > 0.5


def test_a_transition_matrix_and_the_value_of_one_row():
    rows = {"P": [stats.dirichlet([8, 2]), stats.dirichlet([3, 3])]}
    found = cq.evppi(
        lambda x: x["P"][:, 1, 0] - x["P"][:, 0, 0] + 0.3,
        rows,
        of=["P[1,0]", "P[1,1]"],
        budget=32,
        rng=0,
    )
    assert_right(found, stats.beta(3, 3).expect(lambda p: p - 0.5, lb=0.5), 1e-4)


def test_a_copula_with_a_discrete_marginal_and_as_theta():
    pair = cq.Copula([stats.bernoulli(0.5), NORMAL], 0.8)
    found = cq.integrate(lambda x: x.prod(axis=1), pair, budget=128, rng=0)
    assert_right(found, 0.8 * NORMAL.pdf(0), 0.02)
    scenarios = cq.Copula([UNIT, UNIT], 0.5)
    posterior = cq.parametric(lambda x, t: x + t.prod(axis=1), NORMAL, scenarios, budget=24, rng=0)
    assert_right(posterior.expect(), 0.25 + np.arcsin(0.25) / (2 * np.pi), 1e-4)


def test_a_dirichlet_that_depends_on_theta():
    posterior = cq.parametric(
        lambda p, t: p[:, 2], lambda t: stats.dirichlet([1, 2, 1 + t]), UNIT, budget=24, rng=0
    )
    assert_right(posterior(THETAS), (1 + THETAS) / (4 + THETAS), 1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cq.Copula([UNIT] * 3, -0.9), "not positive semi-definite"),
        (lambda: cq.Copula([UNIT] * 2, [[1, 0.2], [0.3, 1]]), "symmetric"),
        (lambda: cq.Copula([UNIT] * 2, np.eye(3)), "2 by 2"),
        (lambda: cq.Samples([1, 2], [1, -1]), "weights is -1.0 at position 1"),
        (lambda: cq.Samples([1, 2], [1]), "one for each of 2 rows"),
        (lambda: cq.Samples({"a": [1, np.nan]}), "row 1, column 'a': the value is missing"),
        (lambda: cq.Samples({"a": ["x", None]}), "missing in row 1"),
        (lambda: cq.Samples({"a": [1, 2], "b": [1]}), "equally many rows"),
        (lambda: cq.Samples([]), "at least one"),
        (lambda: cq.Categorical(["a", "a"]), "twice"),
        (lambda: cq.Categorical("ab"), "list of labels"),
        (lambda: cq.Categorical(["a", "b"], [0.5, 0.6]), "sums to 1.1"),
        (lambda: cq.Categorical(["a", "b"], {"a": 0.5, "c": 0.5}), "but the labels are"),
    ],
)
def test_bad_declarations(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_constants_need_not_be_repeated_and_are_no_inputs_to_learn(rng):
    constants = {f"c{j}": j for j in range(20)}
    z = rng.normal(size=24)
    assert_right(
        cq.fit(z**2, x={"z": z}, x_dist={"z": NORMAL} | constants)(), 1, 1e-9, unseen=0.007
    )
    posterior = cq.parametric(
        lambda x, t: x + t["a"] * t["c"], NORMAL, {"a": UNIT, "c": 2}, budget=16, rng=0
    )
    assert_right(posterior({"a": 0.5}), 1, 1e-9, unseen=0.001)


def test_many_noisy_runs_keep_their_labels_apart(rng):
    labels, u = rng.choice(list(EFFECTS), 600), rng.random(600)
    y = np.vectorize(EFFECTS.get)(labels) + u + rng.normal(size=600)
    theta_dist = {"u": UNIT, "policy": cq.Categorical(EFFECTS.keys())}
    posterior = cq.fit(y, theta={"policy": labels, "u": u}, theta_dist=theta_dist)
    found = posterior({"policy": list(EFFECTS), "u": 0.5})
    assert_right(found, np.array(list(EFFECTS.values())) + 0.5, 0.35)
