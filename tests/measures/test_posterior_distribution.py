"""The posterior of a calibration as the x_dist of other calls."""

import json
import pickle

import numpy as np
import pytest
from scipy import special, stats

import condquad as cq
from condquad._arrays.layout import NO_THETA
from condquad._inverse.distribution import posterior_distribution
from condquad._kernels.kernels import Shape
from condquad._kernels.means import Mixed, SharedCubature
from condquad._kernels.product import ProductKernel
from condquad._measures.calibrated import Calibrated
from condquad._measures.description import describe
from condquad._measures.family import Family, read_fixed
from condquad._measures.mixture import GaussianMixture
from condquad._measures.sobol import sobol_scores

TWO_MODES = GaussianMixture(
    np.array([0.3, 0.7]),
    np.array([[-1.0, 0.8], [1.0, -0.3]]),
    np.array([[[0.04, 0.03], [0.03, 0.09]], [[0.09, -0.04], [-0.04, 0.06]]]),
)
PRIOR = {"a": stats.norm(1, 2), "k": 3, "b": stats.lognorm(0.5)}
BIMODAL = Calibrated(PRIOR, TWO_MODES)


def dense():
    """a, b and their probabilities, on a grid with b along the last axis."""
    u = np.stack(np.meshgrid(*[np.linspace(-3, 3, 601)] * 2, indexing="ij"), axis=-1)
    parts = zip(TWO_MODES.weights, TWO_MODES.means, TWO_MODES.covs, strict=True)
    mass = sum(w * stats.multivariate_normal(mean, cov).pdf(u) for w, mean, cov in parts)
    return 1 + 2 * u[..., 0], np.exp(u[..., 1] / 2), mass / mass.sum()


def smooth(x):
    return np.sin(x["a"] / 2) + x["k"] * (x["b"] - 1.2)


def holds(estimate, truth, within):
    assert abs(estimate.mean - truth) < min(within, 4 * estimate.std + 1e-6)


def tilted(prior, log_likelihood):
    """The posterior from importance sampling, with those draws and their weights."""
    family = Family(prior, NO_THETA, np.empty((1, 0)))
    measure = family.at(np.empty((1, 0)))
    scores = sobol_scores(measure.dim, 0, 4096, 0)
    x = family.layout.present(family.inputs(measure.values(scores), scores[:, :0]))
    weights = special.softmax(log_likelihood(x))
    free = measure.free & ~measure.hidden
    return posterior_distribution(prior, free, scores[:, free], weights), x, weights


def test_scores_undo_values_into_far_tails_and_across_a_gap():
    apart = GaussianMixture(TWO_MODES.weights, 20 * TWO_MODES.means, TWO_MODES.covs)
    scores = 4 * np.random.default_rng(0).standard_normal((2000, 2))
    for mixture in (TWO_MODES, apart):
        points = mixture.values(scores)
        np.testing.assert_allclose(mixture.scores(points), scores, atol=1e-6)
        first = stats.norm(mixture.means[:, 0], np.sqrt(mixture.covs[:, 0, 0]))
        above = first.sf(points[:, :1]) @ mixture.weights
        np.testing.assert_allclose(above, stats.norm.sf(scores[:, 0]), rtol=1e-6)


@pytest.mark.slow
def test_a_linear_gaussian_posterior_has_its_mean_variance_and_tail():
    matrix = np.array([[1.0, 0.5], [0.0, 1.0]])
    observed = np.array([1.0, -0.5])
    cov = np.linalg.inv(np.eye(2) + matrix.T @ matrix / 0.25)
    total = stats.norm((cov @ matrix.T @ observed / 0.25).sum(), np.sqrt(cov.sum()))
    x_dist = cq.calibrate(
        lambda x: x @ matrix.T, [stats.norm()] * 2, observed=observed, noise=0.5, budget=16, rng=0
    ).x_dist
    x_dist = pickle.loads(pickle.dumps(x_dist))
    assert repr(x_dist) == "<Calibrated distribution of 2 input(s)>"
    square = cq.integrate(lambda x: x.sum(axis=1) ** 2, x_dist, budget=16, rng=0)
    assert square.mean == pytest.approx(total.moment(2), rel=0.04)
    values = read_fixed(x_dist, "x_dist", "x").values(sobol_scores(2, 0, 2**14, 0))
    assert (values.sum(axis=1) > total.isf(0.01)).mean() == pytest.approx(0.01, rel=0.2)


def test_two_modes_are_integrated_and_a_study_resumes(tmp_path):
    a, b, mass = dense()
    options = {"budget": 32, "rng": 0, "store": tmp_path / "study.db"}
    estimate = cq.integrate(smooth, BIMODAL, **options)
    holds(estimate, (mass * smooth({"a": a, "b": b, "k": 3})).sum(), 0.01)
    told = json.loads(json.dumps(describe(BIMODAL)))
    assert told["prior"] == describe(PRIOR)
    mixture = GaussianMixture(*(np.array(told[key]) for key in ("weights", "means", "covs")))
    again = cq.integrate(smooth, Calibrated(PRIOR, mixture), **options)
    assert again.mean == pytest.approx(estimate.mean)
    with pytest.raises(cq.StoreError, match="x_dist differs"):
        cq.integrate(smooth, PRIOR, **options)


@pytest.mark.slow
@pytest.mark.parametrize("seen", ["values", "scores"])
def test_evppi_agrees_with_quadrature(seen):
    a, b, mass = dense()
    f, benefit = smooth, smooth({"a": a, "b": b, "k": 3})
    if seen == "scores":  # a model on the scores has no closed form for a conditional mean
        measure = read_fixed(BIMODAL, "x_dist", "x")

        def f(x):
            return measure.scores(np.column_stack([x["a"], x["k"], x["b"]])) @ [1, 0, 0.5]

        benefit = f({"a": a.ravel(), "b": b.ravel(), "k": np.full(a.size, 3)}).reshape(a.shape)
    value = cq.evppi(f, BIMODAL, of="b", budget=32, rng=0)
    given = (mass * benefit).sum(axis=0)
    holds(value, np.maximum(given, 0).sum() - max(given.sum(), 0), 1e-3 if f is smooth else 0.05)


def test_evppi_under_one_component_is_in_closed_form():
    mean, cov = TWO_MODES.means[0], TWO_MODES.covs[0]
    prior = {"a": stats.norm(), "k": 0.2, "b": stats.norm()}
    x_dist = Calibrated(prior, GaussianMixture(np.ones(1), mean[None], cov[None]))
    value = cq.evppi(lambda x: x["a"] + x["k"] + x["b"], x_dist, of="b", budget=12, rng=0)
    holds(value, cov[1].sum() / np.sqrt(2 * np.pi * cov[1, 1]), 1e-4)


@pytest.mark.slow
def test_a_far_tail():
    stds = np.sqrt(TWO_MODES.covs[:, 1, 1])
    truth = stats.norm(TWO_MODES.means[:, 1], stds).sf(2.2) @ TWO_MODES.weights
    x_dist = Calibrated([stats.norm()] * 2, TWO_MODES)
    chance = cq.probability(lambda x: x[:, 1], x_dist, above=2.2, budget=12, rng=0)
    holds(chance, truth, 0.4 * truth)


def test_kernel_means_of_a_mixture_are_sums_over_a_grid():
    kernel = ProductKernel((Shape.RBF, Shape.RBF), np.array([0.7, 1.3]))
    mixed = Mixed(kernel, TWO_MODES.weights[:, None], TWO_MODES.means[:, None], TWO_MODES.covs)
    a, b, mass = (each[::12, ::12].ravel() for each in dense())
    grid = SharedCubature(kernel, np.c_[(a - 1) / 2, 2 * np.log(b)], mass[None] / mass.sum())
    points = np.random.default_rng(0).standard_normal((5, 2))
    assert mixed.mean(points) == pytest.approx(grid.mean(points), abs=1e-8)
    assert mixed.double_mean() == pytest.approx(grid.double_mean())
    assert mixed.characteristic(points) == pytest.approx(grid.characteristic(points), abs=1e-8)
    assert mixed.moments()((2, 1)) == pytest.approx(grid.moments()((2, 1)))


def test_runs_made_for_the_prior_serve_the_posterior():
    a, b, mass = dense()
    truth = (mass * smooth({"a": a, "b": b, "k": 3})).sum()
    x = {name: PRIOR[name].rvs(48, random_state=j) for j, name in enumerate("ab")}
    y = smooth({**x, "k": 3})
    holds(cq.fit(x=x, y=y, x_dist=BIMODAL)(), truth, 0.01)
    holds(cq.fit(x=x, y=y, x_dist=PRIOR).under(BIMODAL)(), truth, 0.01)


def test_it_stands_beside_inputs_that_depend_on_theta():
    a, _, mass = dense()

    def x_dist(theta):
        return {("a", "k", "b"): BIMODAL, "c": stats.norm(theta)}

    fit = cq.parametric(lambda x, _: x["a"] + x["c"], x_dist, stats.uniform(), budget=24, rng=0)
    holds(fit(0.5), (mass * a).sum() + 0.5, 1e-3)


def test_other_entries_stay_as_they_were():
    fixed = {"seed": cq.Seed(), "z": cq.Draws(5), "level": cq.Fidelity({1: 1, 8: 4}), "site": "A"}
    prior = {"a": stats.norm(), **fixed, "k": 3, "b": stats.uniform()}
    x_dist, _, _ = tilted(prior, lambda x: x["a"] + x["z"][:, 0] / 4)
    measure = read_fixed(x_dist, "x_dist", "x")
    x = measure.layout.present(measure.values(sobol_scores(measure.dim, 0, 1024, 1)))
    assert x.keys() == prior.keys()
    assert (set(x["level"]), set(x["site"]), set(x["k"])) == ({8}, {"A"}, {3})
    assert len(set(x["seed"])) > 1000
    assert [x["a"].mean(), x["z"][:, 0].mean()] == pytest.approx([1, 0], abs=0.1)
    assert measure.layout.constants == (("k", 3),)


@pytest.mark.parametrize(
    "other",
    [
        stats.multivariate_normal([0, 1], [[1, 0.8], [0.8, 1]]),
        stats.dirichlet([2, 3]),
        cq.Copula([stats.uniform(), stats.norm()], 0.7),
        Calibrated([stats.norm(), stats.uniform()], TWO_MODES),
        [stats.poisson(2), cq.Categorical([1, 4])],
        cq.Samples(np.random.default_rng(0).random((30, 2))),
        cq.Transform(np.tanh, [stats.norm()] * 2),
    ],
)
def test_any_prior_gives_the_moments_of_its_draws(other):
    def columns(x):
        return np.column_stack([x["a"], x["v"]])

    prior = {"a": stats.uniform(), "v": other}
    x_dist, x, weights = tilted(prior, lambda x: -((x["v"][:, 0] - x["a"]) ** 2))
    json.dumps(describe(x_dist))
    _, drawn, _ = tilted(pickle.loads(pickle.dumps(x_dist)), lambda x: 0 * x["a"])
    assert columns(drawn).mean(axis=0) == pytest.approx(weights @ columns(x), abs=0.015)
    assert np.cov(columns(drawn).T) == pytest.approx(
        np.cov(columns(x).T, aweights=weights), abs=0.03
    )
