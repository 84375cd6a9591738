"""Discrete inputs, extreme scales and odd families give the right value."""

import numpy as np
import pytest
from helpers import NORMAL, UNIT
from scipy import special, stats

import condquad as cq


@pytest.mark.parametrize(
    "x_dist",
    [
        [stats.bernoulli(0.3)],
        [stats.bernoulli(0.001)],
        [stats.bernoulli(0.5)] * 3,
        [stats.binom(5, 0.1), stats.randint(0, 3)],
        [stats.binom(10, 0.3, loc=0.1)],
        [stats.rv_discrete(values=([0, 1, 1000], [0.6, 0.39, 0.01]))],
    ],
)
def test_few_values_are_summed_exactly(x_dist):
    def f(x):
        return 1000 * np.sin(7 * x @ np.arange(1, len(x_dist) + 1) + 1)

    axes = [np.unique(dist.ppf(np.linspace(1e-9, 1 - 1e-9, 200_001))) for dist in x_dist]
    values = np.array(np.meshgrid(*axes)).reshape(len(axes), -1)
    mass = [d.cdf(v + 0.25) - d.cdf(v - 0.25) for d, v in zip(x_dist, values, strict=True)]
    found = cq.integrate(f, x_dist, budget=40, rng=0)
    assert found.mean == pytest.approx(np.prod(mass, axis=0) @ f(values.T), abs=1e-4)
    assert found.std < 0.01


def test_noise_on_few_values_is_still_noise(rng):
    found = cq.integrate(
        lambda x: x + rng.normal(size=len(x)), stats.bernoulli(0.3), budget=64, rng=0
    )
    assert 0.08 < found.std < 0.4
    assert abs(found.mean - 0.3) < 3 * found.std


def test_a_few_values_of_theta_are_summed_exactly():
    posterior = cq.parametric(np.add, NORMAL, stats.binom(3, 0.4), budget=32, rng=0)
    assert posterior.expect(np.square).mean == pytest.approx(0.72 + 1.44, abs=1e-4)
    np.testing.assert_allclose(posterior.quantile([0.2, 0.22, 0.9]).mean, [0, 1, 2], atol=1e-3)


@pytest.mark.parametrize(
    ("x_dist", "f", "truth"),
    [
        (stats.zipf(3), lambda k: 1 / k, special.zeta(4) / special.zeta(3)),
        (stats.zipf(1.6), lambda k: 1 / k, special.zeta(2.6) / special.zeta(1.6)),
        (stats.yulesimon(2), lambda k: 1 / k, np.pi**2 / 3 - 2.5),
        (stats.poisson(3, loc=-0.7), np.square, 3 + 2.3**2),
        (stats.vonmises(2, loc=1), np.cos, np.cos(1) * special.i1(2) / special.i0(2)),
    ],
)
def test_odd_families(x_dist, f, truth):
    found = cq.integrate(f, x_dist, budget=32, design="sobol" if f is np.cos else "auto", rng=0)
    assert abs(found.mean - truth) <= 4 * found.std + 1e-6 < 0.05


@pytest.mark.parametrize("seed", range(1, 4))
def test_rounding_is_no_heavy_tail_where_most_runs_tie(seed):
    found = cq.integrate(lambda k: 1 / k, stats.zipf(3), budget=32, rng=seed)
    assert found.std < 1e-6
    assert found.mean == pytest.approx(special.zeta(4) / special.zeta(3), abs=1e-9)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_scales(unit, rng):
    posterior = cq.parametric(
        lambda x, t: unit * ((x / unit) ** 2 @ [1, 1] + t / unit),
        [stats.norm(0, unit), stats.expon(scale=unit)],
        stats.uniform(0, unit),
        budget=40,
        rng=0,
    )
    z = rng.normal(size=200)
    rule = cq.Rule(NORMAL, 32, rng=0)
    for found, truth in [
        (posterior(unit / 2), 3.5),
        (posterior.expect(), 3.5),
        (posterior.quantile(0.9), 3.9),
        (cq.fit(unit * z**2, x=unit * z, score=-z / unit)(), 1),
        (cq.evppi_from_runs(unit * z, unit * z, of=0), 0.3989),
        (cq.evppi_from_runs(unit * z, unit * z, of="all"), 0.3989),
        (rule.apply(unit * rule.nodes**2), 1),
    ]:
        assert abs(found.mean / unit - truth) < 4 * found.std / unit + 1e-9 < 0.5
        assert found.std > 0


def test_indices_of_rounding_error_are_refused():
    with pytest.raises(ValueError, match="but for rounding"):
        cq.sobol_indices(
            lambda x: (x[:, 0] + 1) - x[:, 0] * 3 / 3 + np.sin(x[:, 1]) ** 2 + np.cos(x[:, 1]) ** 2,
            [UNIT] * 2,
            budget=32,
            rng=1,
        )


def test_a_stable_distribution_is_refused_with_a_remedy():
    with pytest.raises(ValueError, match="Transform"):
        cq.integrate(np.cos, stats.levy_stable(1.5, 0), budget=16)


@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2))])
def test_a_mean_that_rests_on_rare_values_is_right_or_warned_of(seed, recwarn):
    found = cq.integrate(lambda x: x, stats.gamma(0.001), budget=24, design="sobol", rng=seed)
    warned = any(each.category is cq.ReliabilityWarning for each in recwarn)
    assert np.isfinite(found.mean)
    assert warned or abs(found.mean - 0.001) < 3 * found.std
