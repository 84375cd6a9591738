"""Random problems of which every question is asked, with answers that are found by brute force."""

from functools import cached_property

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline

import condquad as cq

GRID = np.linspace(0, 1, 41)
MARGINALS = {
    "normal": lambda r: stats.norm(r.uniform(-2, 8), r.uniform(0.3, 2)),
    "uniform": lambda r: stats.uniform(r.uniform(0, 3), r.uniform(0.5, 4)),
    "lognormal": lambda r: stats.lognorm(r.uniform(0.1, 0.6), scale=10 ** r.uniform(-3, 3)),
    "gamma": lambda r: stats.gamma(r.uniform(3, 20)),
    "beta": lambda r: stats.beta(r.uniform(2, 6), r.uniform(2, 12)),
    "gumbel": lambda r: stats.gumbel_r(10, r.uniform(0.5, 2)),
}
# Each takes three standardised combinations of the inputs, and θ.
SHAPES = {
    "smooth": lambda a, b, c, t: np.sin(0.8 * a + 2 * t) + 0.4 * b * t + 0.15 * c**2 + t,
    "saturating": lambda a, b, c, t: special.expit(1.5 * a + 5 * t - 2.5) * (3 + 0.3 * b) + 0.1 * c,
    "decades": lambda a, b, c, t: np.exp(0.6 * a + 0.3 * b * t - 5 * t + 0.2 * np.tanh(c)),
    "ratio": lambda a, b, c, t: (5 + a + 3 * t) / (1 + np.exp(0.5 * b - t)) + 0.1 * c,
    "weakest link": lambda a, b, c, t: np.minimum(a + 3 * t, 1.5 + 0.7 * b) + 0.2 * c,
    "floor": lambda a, b, c, t: np.maximum(a + 2.5 * t - 1, 0) * np.exp(0.2 * b),
    "regimes": lambda a, b, c, t: (
        np.exp(0.3 * b - t) * (1 + 40 * special.expit(2 * a + 5 - 14 * t) * np.exp(0.4 * c))
    ),
    "resonance": lambda a, b, c, t: (
        np.exp(0.1 * c) / np.hypot(1 - (0.5 + t + 0.08 * a) ** 2, 0.3 * np.exp(0.2 * b))
    ),
    "jump": lambda a, b, c, t: 0.5 * b + t + 2 * (a + 2 * t > 1.3) + 0.1 * c,
    "bowl": lambda a, b, c, t: (3 * t - 1.4 + 0.3 * a) ** 2 + 0.3 * np.cos(b) + 0.1 * c,
}
NOISES = ["none"] * 6 + ["normal", "skewed", "counts", "events"]


class Problem:
    """A random f, its inputs, its noise and the way in which it is fitted, all from one seed."""

    def __init__(self, seed, shapes=SHAPES):
        r = self.rng = np.random.default_rng(seed)
        self.seed, self.shape, self.noise = seed, r.choice(list(shapes)), r.choice(NOISES)
        self.way, inputs = (
            r.choice(["parametric", "parametric", "fit"]),
            r.choice([1, 2, 2, 3, 3, 4, 6, 8, 12, 20]),
        )
        self.x_dist = [MARGINALS[kind](r) for kind in r.choice(list(MARGINALS), inputs)]
        self.runs = int(
            min(r.choice([12, 20]) * (inputs + 2) * (1 + 2 * (self.noise != "none")), 300)
        )
        weights = (
            r.normal(size=(inputs, 3))
            * r.permuted(np.tile(r.uniform(0.3, 0.8) ** np.arange(inputs), (3, 1)), axis=1).T
        )
        self._weights, self._shape = weights / np.linalg.norm(weights, axis=0), shapes[self.shape]
        self._centre, self._spread = np.array([(d.mean(), d.std()) for d in self.x_dist]).T
        pilot = self._latent(self.nodes(self.x_dist, 0, 12), r.uniform(size=4096))
        self._level, self._size, self.unit = (
            np.median(pilot),
            pilot.std(),
            10.0 ** r.choice([0, 0, -5, 4]),
        )

    def __str__(self):
        kind = f"{self.shape}, noise {self.noise}, {len(self.x_dist)} inputs"
        return f"{self.seed}: {kind}, {self.way} on {self.runs} runs"

    def nodes(self, dists, scramble, power=15):
        u = stats.qmc.Sobol(len(dists), seed=scramble).random_base2(power)
        return np.column_stack([d.ppf(column) for d, column in zip(dists, u.T, strict=True)])

    def _latent(self, x, theta):
        # tanh keeps a skewed input from giving f a tail heavier than lognormal.
        scores = 5 * np.tanh((np.reshape(x, (len(x), -1)) - self._centre) / self._spread / 5)
        return self._shape(*(scores @ self._weights).T, theta)

    def law(self, x, theta):
        """The distribution of one run, or its value where there is no noise."""
        y = self._latent(x, theta)
        standard = (y - self._level) / self._size
        return {
            "none": lambda: self.unit * y,
            "normal": lambda: stats.norm(self.unit * y, 0.3 * self.unit * self._size),
            "skewed": lambda: stats.expon(self.unit * y, 0.3 * self.unit * self._size),
            "counts": lambda: stats.poisson(2 * np.logaddexp(0, 2 * np.tanh(standard / 2))),
            "events": lambda: stats.bernoulli(special.expit(1.5 * standard - 1)),
        }[self.noise]()

    def f(self, x, theta):
        law = self.law(x, theta)
        return law if self.noise == "none" else np.atleast_1d(1.0 * law.rvs(random_state=self.rng))

    def mean(self, x, theta):
        law = self.law(x, theta)
        return law if self.noise == "none" else law.mean()

    @cached_property
    def posterior(self):
        if self.way == "parametric":
            return cq.parametric(
                self.f, self.x_dist, stats.uniform(), budget=self.runs, store=False, rng=self.seed
            )
        theta, x = (
            self.rng.uniform(size=self.runs),
            np.column_stack([d.rvs(self.runs, self.rng) for d in self.x_dist]),
        )
        return cq.fit(
            self.f(x, theta), x=x, theta=theta, x_dist=self.x_dist, theta_dist=stats.uniform()
        )


def questions(p):
    """(name, the call, a function from nodes to the truth, the natural scale)."""
    r, post = np.random.default_rng(p.seed + 1), lambda: p.posterior
    t, other = r.uniform(0.1, 0.9), r.uniform(0.05, 0.95)
    pilot = p.nodes(p.x_dist, 7)
    runs, size = p.f(pilot, t), p.f(pilot, r.uniform(size=len(pilot))).std()
    at = lambda x, theta: p.mean(x, theta).mean()
    curves = {}

    def curve(x):
        if id(x) not in curves:
            curves[id(x)] = CubicSpline(GRID, [at(x, each) for each in GRID])(
                (np.arange(4000) + 0.5) / 4000
            )
        return curves[id(x)]

    def chance(x, limit):
        law = p.law(x, t)
        return (law > limit if p.noise == "none" else law.sf(limit)).mean()

    def spread(x):
        return np.sqrt(p.mean(x, t).var() + (0 if p.noise == "none" else p.law(x, t).var().mean()))

    yield "mean", lambda: post()(t), lambda x: at(x, t), size
    yield "difference", lambda: post().difference(t, other), lambda x: at(x, t) - at(x, other), size
    yield "expect", lambda: post().expect(), lambda x: curve(x).mean(), size
    yield "quantile of I", lambda: post().quantile(0.9), lambda x: np.quantile(curve(x), 0.9), size
    yield "minimum", lambda: post().minimum().value, lambda x: curve(x).min(), size
    if p.shape != "jump":
        yield (
            "gradient",
            lambda: post().gradient(t),
            lambda x: (at(x, t + 1e-3) - at(x, t - 1e-3)) / 2e-3,
            10 * size,
        )
    if min(at(pilot, t), at(pilot, other)) > 0.3 * size:
        yield (
            "ratio",
            lambda: post()(t) / post()(other),
            lambda x: at(x, t) / at(x, other),
            at(pilot, t) / at(pilot, other),
        )
    fresh = pilot[r.integers(len(pilot))][None]
    seen = p.f(fresh, t)[0]
    yield "predict", lambda: post().predict(fresh[0], t), lambda x: seen, 4 * size
    median, upper = p.x_dist[0].ppf([0.5, 0.95])
    shifted = [stats.uniform(median, upper - median), *p.x_dist[1:]]
    yield (
        "under",
        lambda: post().under(shifted)(t),
        lambda x: at(np.c_[shifted[0].ppf(p.x_dist[0].cdf(x[:, 0])), x[:, 1:]], t),
        size,
    )
    yield "outcome std", lambda: post().outcome(t).std(), spread, size
    whole = p.noise in ("counts", "events")
    for name, level in (("chance, 1 in 5", 0.8), ("chance, 1 in 100", 0.99)):
        limit = np.quantile(runs, level) - 0.5 * whole
        if 1e-3 < (truth := chance(pilot, limit)) < 0.9:
            scale = max(truth, 0.1)
            yield (
                name,
                lambda v=limit: post().outcome(t).probability(above=v),
                lambda x, v=limit: chance(x, v),
                scale,
            )
    if not whole:
        yield (
            "outcome quantile",
            lambda: post().outcome(t).quantile(0.95),
            lambda x: np.quantile(p.f(x, t), 0.95),
            2 * max(size, runs.std()),
        )
    if p.noise == "none" and len(p.x_dist) > 1 and runs.std() > 0.1 * size:

        def total(x):
            swapped = np.c_[np.random.default_rng(0).permutation(x[:, 0]), x[:, 1:]]
            return np.mean((p.f(x, t) - p.f(swapped, t)) ** 2) / 2 / p.f(x, t).var()

        yield "total index", lambda: post().sobol_indices(t).total_order[0], total, 0.4
    if (
        p.noise == "none"
        and p.way == "parametric"
        and (runs > (far := np.quantile(runs, 0.999))).any()
    ):
        rare = lambda: cq.probability(
            lambda x: p.f(x, t), p.x_dist, above=far, budget=p.runs, store=False, rng=p.seed
        )
        yield "probability, 1 in 1,000", rare, lambda x: chance(x, far), 0.002


def laws(p):
    """(name, one route, another)."""
    t, other = np.random.default_rng(p.seed + 2).uniform(0.1, 0.9, 2)
    post, many = p.posterior, np.r_[t, np.linspace(0, 1, 40)]
    limit = np.quantile(p.f(p.nodes(p.x_dist, 7, 12), t), 0.9) - 0.5 * (
        p.noise in ("counts", "events")
    )
    chance = lambda: post.outcome(t).probability(above=limit)
    yield "law: other θ asked", lambda: post(t), lambda: post(many)[0]
    yield "law: a difference", lambda: post.difference(t, other), lambda: post(t) - post(other)
    yield "law: a chance as a curve", chance, lambda: post.outcome().probability(above=limit)(t)
    yield (
        "law: a complement",
        chance,
        lambda: 1 - post.outcome(t).probability(below=np.nextafter(limit, np.inf)),
    )
    yield "law: the same x_dist", lambda: post(t), lambda: post.under(p.x_dist)(t)
    if p.noise == "events":
        yield (
            "law: a mean of events",
            lambda: post(t),
            lambda: post.outcome(t).probability(above=0.5),
        )
