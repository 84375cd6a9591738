"""Every kind of input through every call: the exact answer, or a refusal that says why.

A new kind of input is one row of KINDS, and a new call is one function in CALLS.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, assert_right
from scipy import integrate, stats

import condquad as cq

PEAK = NORMAL.pdf(0)  # E[max(Z, 0)]
BUDGET = 40


@dataclass(frozen=True)
class Kind:
    """An x_dist, and what is known of a weighted sum S of its inputs."""

    x_dist: Any
    total: Callable  # S, from x in the form that f is promised
    mean: float  # of S at θ = 0
    variance: float
    drift: float = 0  # the mean at θ is mean + drift × θ
    gain: float | None = None  # E[max(E[S - mean | the first input], 0)]
    shares: list[float] | None = None  # of the variance, for each input
    refused: dict[str, str] = field(default_factory=dict)  # call: the words of its refusal

    def characteristic(self, t):
        """E[exp(itS)] at θ = 0."""
        name = next(name for name, kind in KINDS.items() if kind is self)
        if name in NOT_NORMAL:
            return NOT_NORMAL[name](t)
        return np.exp(1j * t * self.mean - t**2 * self.variance / 2)

    def f(self, x, theta=0):
        """With a wave in S and θ, so that no polynomial fits and a process is integrated."""
        total = self.total(x)
        standard = (total - self.mean - self.drift * theta) / self.variance**0.5
        return total**2 + theta * total + self.variance * np.cos(standard + theta) / 2

    def exact(self, theta=0):
        mean = self.mean + self.drift * theta
        wave = self.characteristic(self.variance**-0.5) * np.exp(
            1j * (theta - self.mean / self.variance**0.5)
        )
        return self.variance + mean**2 + theta * mean + self.variance * wave.real / 2

    def benefit(self, x):
        """Of two options, the second ahead by S - mean."""
        return np.outer(self.total(x), [1, 2]) - [0, self.mean]


def scalar(x):
    assert x.ndim == 1
    return x


PAIR = stats.multivariate_normal([1, -0.5], [[1, 0.5], [0.5, 2]])
CORRELATED = {"sobol_indices": "correlated inputs"}
HIDDEN = dict.fromkeys(
    ["fit", "evppi", "evppi_from_runs", "sobol_indices"], "x_dist is a Transform"
)
NO_THETA = dict.fromkeys(
    ["integrate", "Rule", "evppi", "evppi_from_runs", "sobol_indices"], "x_dist is a function"
)
TOGETHER = CORRELATED | dict.fromkeys(["evppi", "evppi_from_runs"], "only be learned together")
ROWS = np.random.default_rng(0).gamma(4, 0.25, (3000, 2)).cumsum(axis=1)
WEIGHTS = np.arange(3000) / np.arange(3000).sum()
KINDS = {
    "continuous": Kind(
        stats.gamma(4, scale=0.25), scalar, 1, 0.25, gain=stats.poisson(4).pmf(4), shares=[1]
    ),
    "discrete": Kind(stats.poisson(6), scalar, 6, 6, gain=6 * stats.poisson(6).pmf(6), shares=[1]),
    "list": Kind(
        [UNIT, stats.norm(1, 0.25)],
        lambda x: x @ [1, 2],
        2.5,
        1 / 3,
        gain=1 / 8,
        shares=[0.25, 0.75],
    ),
    "dict": Kind(
        {"b": stats.norm(1, 0.25), "a": UNIT},
        lambda x: x["a"] + 2 * x["b"],
        2.5,
        1 / 3,
        gain=PEAK / 2,
        shares=[0.75, 0.25],
    ),
    "multivariate normal": Kind(
        PAIR, lambda x: x @ [0.5, 0.25], 0.375, 0.5, gain=0.625 * PEAK, refused=CORRELATED
    ),
    "tuple of names": Kind(
        {("b", "a"): PAIR},
        lambda x: x["b"] / 2 + x["a"] / 4,
        0.375,
        0.5,
        gain=0.625 * PEAK,
        refused=CORRELATED,
    ),
    "new-style": Kind(stats.Normal(mu=1, sigma=0.5), scalar, 1, 0.25, gain=PEAK / 2, shares=[1]),
    "Transform": Kind(
        cq.Transform(lambda u, theta: 3 * u**2, UNIT), scalar, 1, 0.8, refused=HIDDEN
    ),
    "function of theta": Kind(
        lambda theta: stats.norm(1 + theta, 0.5), scalar, 1, 0.25, drift=1, refused=NO_THETA
    ),
    "Samples": Kind(
        cq.Samples({"a": ROWS[:, 0], "b": ROWS[:, 1]}, WEIGHTS),
        lambda x: x["a"] + x["b"],
        WEIGHTS @ ROWS.sum(axis=1),
        float(np.cov(ROWS.sum(axis=1), aweights=WEIGHTS, ddof=0)),
        refused=TOGETHER,
    ),
    "Copula": Kind(
        cq.Copula({"a": stats.lognorm(0.5), "b": stats.norm(1, 0.5)}, 0.6),
        lambda x: np.log(x["a"]) + x["b"],
        1,
        0.8,
        gain=0.8 * PEAK,
        refused=CORRELATED,
    ),
    "Categorical": Kind(
        cq.Categorical(["low", "high", "mid"], [0.5, 0.2, 0.3]),
        lambda x: 1 + 3 * (x == "high") + (x == "mid"),
        1.9,
        1.29,
        gain=0.45,
        shares=[1],
    ),
    "Dirichlet": Kind(
        stats.dirichlet([2, 3, 5]),
        lambda x: 1 + x[:, 1],
        1.3,
        0.21 / 11,
        gain=3 / 8 * stats.beta(2, 8).expect(lambda p: 0.2 - p, ub=0.2),
        refused=CORRELATED,
    ),
    "multivariate t": Kind(
        stats.multivariate_t([1, 2], [[0.2, 0.1], [0.1, 0.2]], df=30),
        lambda x: x.sum(axis=1),
        3,
        0.6 * 30 / 28,
        refused=TOGETHER,
    ),
    "arrays and constants": Kind(
        {"v": stats.norm([1, 2], 0.5), "c": 2},
        lambda x: x["v"].sum(axis=1) + x["c"],
        5,
        0.5,
        gain=PEAK / 2,
        shares=[0.5, 0.5, 0],
    ),
    "Transform in a dict": Kind(
        {"a": cq.Transform(lambda u: 3 * u**2, UNIT), "kind": "only"},
        lambda x: x["a"] * (x["kind"] == "only"),
        1,
        0.8,
        refused=HIDDEN,
    ),
}


@cache
def by_quadrature(t, dist, total=float):
    return dist.expect(lambda x: np.cos(t * total(x))) + 1j * dist.expect(
        lambda x: np.sin(t * total(x))
    )


def squared(u):
    return 3 * u**2


# E[exp(itS)] of each kind whose S is not normal.
NOT_NORMAL = {
    "continuous": lambda t: (1 - 0.25j * t) ** -4,
    "discrete": lambda t: np.exp(6 * np.expm1(1j * t)),
    **dict.fromkeys(
        ["list", "dict"], lambda t: np.expm1(1j * t) / (1j * t) * np.exp(2j * t - t**2 / 8)
    ),
    **dict.fromkeys(
        ["Transform", "Transform in a dict"], lambda t: by_quadrature(t, UNIT, squared)
    ),
    "Samples": lambda t: WEIGHTS @ np.exp(1j * t * ROWS.sum(axis=1)),
    "Categorical": lambda t: np.exp(1j * t * np.array([1, 4, 2])) @ [0.5, 0.2, 0.3],
    "Dirichlet": partial(by_quadrature, dist=stats.beta(3, 7, loc=1)),
    "multivariate t": partial(by_quadrature, dist=stats.t(30, 3, 0.6**0.5)),
}


def random_runs(kind):
    return cq.Study(kind.x_dist, UNIT, design="iid", rng=1).ask(2 * BUDGET)


# Each call returns an estimate and its exact value.
def parametric(kind, method, budget):
    posterior = cq.parametric(kind.f, kind.x_dist, UNIT, budget=budget, method=method, rng=0)
    assert posterior.diagnostics.method == method
    return posterior(THETAS), kind.exact(THETAS)


def one_integral(kind):
    return cq.integrate(kind.f, kind.x_dist, budget=BUDGET, rng=0), kind.exact()


def nested(kind):
    estimate = cq.nested(kind.f, kind.x_dist, UNIT, np.sqrt, budget=BUDGET, rng=0)
    return estimate, integrate.quad(lambda theta: np.sqrt(kind.exact(theta)), 0, 1)[0]


def fit(kind):
    runs = random_runs(kind)
    posterior = cq.fit(kind.f(runs.x, runs.theta), theta=runs.theta, x=runs.x, x_dist=kind.x_dist)
    return posterior(THETAS), kind.exact(THETAS)


def study_reopened(kind):
    opened = partial(cq.Study, kind.x_dist, UNIT, store="study.db", rng=0)
    with opened() as study:
        runs = study.ask(BUDGET)
        study.tell(runs.ids[:10], kind.f(runs.x, runs.theta)[:10])
    with opened() as study:
        runs = study.pending
        assert len(runs) == BUDGET - 10
        study.tell(runs.ids, kind.f(runs.x, runs.theta))
    with opened() as study:
        return study.fit()(THETAS), kind.exact(THETAS)


def rule(kind):
    rule = cq.Rule(kind.x_dist, 256, rng=0)
    return rule.apply(kind.f(rule.nodes)), kind.exact()


def evppi(kind):
    return cq.evppi(kind.benefit, kind.x_dist, of=0, budget=BUDGET, rng=0), kind.gain


def evppi_from_runs(kind):
    x = random_runs(kind).x
    return cq.evppi_from_runs(kind.benefit(x), x, of=0, x_dist=kind.x_dist), kind.gain


def sobol_indices(kind):
    indices = cq.sobol_indices(kind.total, kind.x_dist, budget=BUDGET, rng=0)
    return indices.first_order, kind.shares


CALLS = {
    "joint": partial(parametric, method="joint", budget=BUDGET),
    "two-stage": partial(parametric, method="two-stage", budget=256),
    "integrate": one_integral,
    "nested": nested,
    "fit": fit,
    "Study": study_reopened,
    "Rule": rule,
    "evppi": evppi,
    "evppi_from_runs": evppi_from_runs,
    "sobol_indices": sobol_indices,
}


# The dearer calls take every other kind in turn, and the long tests take the rest.
DEAR = ["nested", "evppi", "two-stage", "evppi_from_runs", "sobol_indices", "Study"]
SLOW = {(name, call) for i, call in enumerate(DEAR) for name in list(KINDS)[i % 2 :: 2]}


@pytest.mark.parametrize(
    ("name", "call"),
    [
        pytest.param(name, call, marks=[pytest.mark.slow] * ((name, call) in SLOW))
        for name in KINDS
        for call in CALLS
    ],
)
def test_contract(name, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kind = KINDS[name]
    if call in kind.refused:
        with pytest.raises((TypeError, ValueError), match=kind.refused[call]):
            CALLS[call](kind)
    else:
        estimate, exact = CALLS[call](kind)
        # A table of random runs misses some of x_dist, and a gain is small beside f's spread.
        unseen = 0.2 * exact if call == "evppi_from_runs" else 0.0
        assert_right(estimate, exact, 0.01 * np.abs(exact) + 1e-4, unseen)
