import numpy as np
import pytest
from scipy import stats

import condquad as cq

NORMAL = stats.norm()
Z = NORMAL.ppf(0.975)


def assert_close(estimate, exact, within):
    assert np.shape(estimate.mean) == np.shape(exact)
    assert np.all(np.abs(estimate.mean - exact) <= np.minimum(4 * estimate.std + 1e-9, within))


@pytest.fixture(scope="module")
def posterior():
    rng = np.random.default_rng(0)
    theta = rng.uniform(0, 2, 64)
    x = dict(zip("abc", 1.3 * rng.normal(size=(3, 64)), strict=True))
    y = {"y": x["a"] + theta * x["b"] + x["a"] * x["c"], "z": theta * x["c"]}
    return cq.fit(y, theta=theta, x=x, x_dist=dict.fromkeys("abc", NORMAL))


def test_indices_along_theta(posterior):
    theta = np.array([0.0, 1.0, 2.0])
    indices = posterior["y"].sobol_indices(theta)
    variance = 2 + theta[:, None] ** 2
    ones = np.ones(3)
    assert_close(indices.first_order, np.c_[ones, theta**2, 0 * ones] / variance, 0.005)
    assert_close(indices.total_order, np.c_[2 * ones, theta**2, ones] / variance, 0.005)
    row = indices.to_frame().query("theta == 2 and name == 'b' and order == 'total'")
    assert row["mean"].item() == pytest.approx(4 / 6, abs=0.005)


def test_a_group_holds_its_interactions(posterior):
    assert_close(posterior["y"].sobol_indices(1.0, of=["a", "c"]).first_order, 2 / 3, 0.005)


def test_indices_follow_another_distribution(posterior):
    other = posterior["y"].under({"c": 0.0, "b": stats.norm(0, 0.5), "a": NORMAL})
    assert_close(other.sobol_indices(1.0).first_order["b"], 0.2, 0.005)
    assert_close(other.one_way(1.0).high["b"], Z / 2, 0.005)


def test_shares_of_no_variance_may_be_anything(posterior):
    low, high = posterior["z"].sobol_indices(0.0).total_order.interval()
    assert (high - low > 0.9).all()


def test_dependent_inputs_count_as_one():
    inputs = {"row": stats.dirichlet([8, 2, 2]), "hr": stats.norm(0, 0.1)}
    x = {"row": inputs["row"].rvs(40, 0), "hr": inputs["hr"].rvs(40, 1)}
    posterior = cq.fit(x["row"][:, 0] + x["hr"], x=x, x_dist=inputs)
    share = stats.beta(8, 4).var() / (0.01 + stats.beta(8, 4).var())
    assert_close(posterior.sobol_indices().first_order["row"], share, 0.01)
    last = stats.beta(2, 10).ppf(0.975)
    assert_close(posterior.one_way().high["row[2]"], 0.8 * (1 - last), 0.01)
    with pytest.raises(ValueError, match="splits the correlated"):
        cq.sobol_indices(pytest.fail, inputs, of="row[0]", budget=16)


def test_inputs_that_are_all_correlated_are_sent_to_shapley_effects():
    with pytest.raises(ValueError, match=r"only correlated .* shapley_effects"):
        cq.sobol_indices(pytest.fail, stats.multivariate_normal(cov=[[2, 1], [1, 2]]), budget=16)


def test_one_way_holds_each_input(posterior):
    result = posterior.one_way(2.0)
    assert_close(result.high, Z * np.array([[1, 2, 0], [0, 0, 2]]), 0.005)
    assert_close(result.low["b"], [-2 * Z, 0], 0.005)
    assert result.points["a"] == pytest.approx((-Z, Z))
    assert len(result.to_frame()) == 12
    with pytest.raises(ValueError, match="takes one"):
        posterior.one_way([0.0, 1.0])


def test_one_way_conditions_correlated_inputs_and_skips_labels():
    pair = stats.multivariate_normal(cov=[[1, 0.5], [0.5, 1]])
    inputs = {("a", "b"): pair, "kind": cq.Categorical(["p", "q"])}
    a, b = pair.rvs(32, 0).T
    x = {"a": a, "b": b, "kind": np.tile(["p", "q"], 16)}
    result = cq.fit(a + b, x=x, x_dist=inputs).one_way()
    assert_close(result.high, [1.5 * Z, 1.5 * Z], 0.005)
    assert "kind" in result.high.diagnostics.notes[-1]


def test_sensitivity_needs_x():
    posterior = cq.fit(np.arange(20.0) % 7)
    for question in (posterior.sobol_indices, posterior.one_way):
        with pytest.raises(TypeError, match="needs a model of f"):
            question()


def test_the_tornado_has_the_widest_swing_on_top(posterior, pyplot):
    panel = posterior["y"].one_way(2.0).plot()
    assert [tick.get_text()[0] for tick in panel.get_yticklabels()] == ["b", "a", "c"]
    assert panel.patches[0].get_width() == pytest.approx(-2 * Z, abs=0.01)


def test_the_tornado_writes_out_ranges_that_can_be_told_apart(pyplot):
    inputs = {"wide": stats.uniform(1000, 2000), "narrow": stats.uniform(1000, 2)}
    x = {name: own.rvs(24, seed) for seed, (name, own) in enumerate(inputs.items())}
    panel = cq.fit(x["wide"] + x["narrow"], x=x, x_dist=inputs).one_way().plot()
    ticks = [tick.get_text() for tick in panel.get_yticklabels()]
    assert ticks == ["wide (1,050 to 2,950)", "narrow (1,000 to 1,002)"]


def test_a_parameter_called_order_keeps_its_column():
    theta, *x = np.random.default_rng(0).normal(size=(3, 24))
    posterior = cq.fit(x[0] + x[1], theta={"order": theta}, x=np.transpose(x), x_dist=[NORMAL] * 2)
    frame = posterior.sobol_indices({"order": 0.25}).to_frame()
    assert set(frame["order"]) == {"first", "total"}
    assert set(frame["theta.order"]) == {0.25}
