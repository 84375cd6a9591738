"""Random problems with known answers: `Problem(seed)` always gives the same one.

f is a sum, a product or a ridge function of one-dimensional pieces, so I(θ) comes from
one-dimensional quadrature. θ is uniform on (0, 1). Nothing here uses condquad's numerics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, legendre
from scipy import optimize, special, stats

import condquad as cq

# Each kind is as likely as it is frequent in its list.
KINDS = {
    "function": [
        "smooth",
        "smooth",
        "polynomial",
        "penalty",
        "kink",
        "jump",
        "peak",
        "ripple",
        "power law",
    ],
    "input": [
        "normal",
        "uniform",
        "lognormal",
        "gamma",
        "discrete",
        "labels",
        "correlated",
        "θ-dependent",
    ],
    "inputs": [1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 8],
    "form": ["sum", "product", "ridge"],
    "noise": ["none"] * 5 + ["normal", "skewed", "varying"],
    "scale": [1, 1, 1, 1e-6, 1e6],
    "offset": [0, 0, 0, 10, 1e4],
    "call": ["parametric"] * 3 + ["integrate", "integrate", "fit", "fit", "two-stage"],
    "budget": [24] * 4 + [32] * 5 + [48] * 3 + [64] * 2 + [96, 128],
    "question": ["value", "value", "difference", "expect", "quantile", "crossing"],
}
THETA = stats.uniform()
MIDDLE = 0.5  # the θ of a single integral
_NODES, _WEIGHTS = legendre.leggauss(10)
_GRID = np.linspace(0, 1, 1025)


@dataclass(frozen=True)
class Input:
    """x = at(v), for a normal score v whose mean is drift · (θ − ½)."""

    declared: Callable[[float], Any]  # from θ to its distribution
    at: Callable
    standardised: Callable  # from x to a number of order one
    drift: float = 0.0
    atoms: tuple | None = None  # values and probabilities, if it is discrete
    mean: float | None = None  # if it is continuous and positive

    def expect(self, piece, theta):
        """E[piece(x)] at each θ."""
        if self.atoms:
            return np.full(len(theta), piece.function(self.atoms[0]) @ self.atoms[1])
        # Panels shrink towards the one place where the piece may not be smooth.
        graded = piece.score + np.outer([-1, 1], 0.05 * 0.5 ** np.arange(40)).ravel()
        edges = np.unique(np.r_[np.linspace(-11, 11, 441), graded, piece.score])
        half = np.diff(edges)[:, None] / 2
        scores = (edges[:-1, None] + half * (1 + _NODES)).ravel()
        terms = (half * _WEIGHTS).ravel() * piece.function(self.at(scores))
        offsets = scores - self.drift * (theta[:, None] - MIDDLE)
        return np.exp(-(offsets**2) / 2) @ terms / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Piece:
    function: Callable  # of one input
    score: float  # the normal score of its kink, jump or peak


def _normal(centre=0.0, std=1.0, drift=0.0):
    dist = stats.norm(centre, std)
    return Input(
        lambda theta: stats.norm(centre + std * drift * (theta - MIDDLE), std) if drift else dist,
        lambda v: centre + std * v,
        lambda x: (x - centre) / std,
        drift,
    )


def _lognormal(sigma, median):
    mean = median * np.exp(sigma**2 / 2)
    return Input(
        lambda _: stats.lognorm(sigma, scale=median),
        lambda v: median * np.exp(sigma * v),
        lambda x: (x / mean - 1) / np.sqrt(np.expm1(sigma**2)),
        mean=mean,
    )


def _fixed(dist, **rest):
    mean, std = dist.mean(), dist.std()

    def at(v):
        tail = special.ndtr(-np.abs(v))
        return np.where(v < 0, dist.ppf(tail), dist.isf(tail))

    return Input(lambda _: dist, at, lambda x: (x - mean) / std, **rest)


def _labels(rng):
    labels = np.array(list("abcde")[: rng.integers(2, 6)])
    chances = rng.dirichlet(np.full(len(labels), 3))
    effects = rng.standard_normal(len(labels))
    dist = cq.Categorical(labels.tolist(), chances)
    return Input(
        lambda _: dist,
        lambda v: labels[np.searchsorted(np.cumsum(chances)[:-1], special.ndtr(v))],
        lambda x: effects[np.searchsorted(labels, np.asarray(x, str))],
        atoms=(labels, chances),
    )


def _input(kind, rng):
    unit = 10 ** rng.uniform(-1, 2)
    drift = rng.uniform(0.5, 2.5) if kind == "θ-dependent" else 0.0
    if kind == "lognormal":
        return _lognormal(rng.uniform(0.2, 0.7), unit)
    if kind == "uniform":
        return _fixed(stats.uniform(unit * rng.normal(), unit))
    if kind == "gamma":
        dist = stats.gamma(rng.uniform(1.5, 6), scale=unit)
        return _fixed(dist, mean=dist.mean())
    if kind == "discrete":
        counts = stats.poisson(rng.uniform(1, 12))
        dist = counts if rng.random() < 0.5 else stats.binom(rng.integers(3, 20), 0.4)
        return _fixed(dist, atoms=(np.arange(100), dist.pmf(np.arange(100))))
    if kind == "labels":
        return _labels(rng)
    return _normal(3 * unit * rng.normal(), unit, drift)


def _piece(kind, of, rng):
    """A function of order one. A penalty applies to 2% to 8% of the input's mass."""
    score = special.ndtri(rng.uniform(0.92, 0.98) if kind == "penalty" else rng.uniform(0.15, 0.85))
    place = of.standardised(of.at(np.array([score])))[0] - (1e-3 if of.atoms else 0)
    a, b, c = rng.normal(size=3)
    size = rng.random()
    cubic = c / 10 * (rng.random() < 0.3)
    smooth = [np.sin, np.tanh, lambda z: np.logaddexp(0, 2 * z) / 2][rng.integers(3)]
    shape = {
        "smooth": lambda z: smooth((0.5 + size) * z + a),
        "polynomial": lambda z: a * z + b / 3 * z**2 + cubic * z**3,
        "penalty": lambda z: a * z + b / 3 * z**2 + (3 + 30 * size) * np.maximum(z - place, 0),
        "kink": lambda z: np.maximum(z - place, 0) + a / 3 * z,
        "jump": lambda z: (z > place) + a / 3 * z,
        "peak": lambda z: 2 / (1 + ((z - place) / (0.15 + 0.45 * size)) ** 2),
        "ripple": lambda z: smooth(z) + 0.03 * 10**size * np.sin((5 + 8 * abs(b)) * z + a),
        "power law": lambda z: np.abs(z - place) ** (0.3 + 1.4 * size),
    }[kind]
    if kind == "power law" and of.mean:
        return Piece(lambda x: (x / of.mean) ** (2.5 * size - 0.4), score)
    return Piece(lambda x: shape(of.standardised(x)), score)


def _roots(curve, level):
    excess = curve - level
    changes = np.flatnonzero(np.diff(excess(_GRID) > 0))
    return [optimize.brentq(excess, *_GRID[j : j + 2], xtol=1e-15) for j in changes]


def _quantile(curve, level):
    def share_below(height):
        lengths = np.diff([0, *_roots(curve, height), 1])
        return lengths[int((curve - height)(0) > 0) :: 2].sum()

    heights = curve(_GRID)
    ends = heights.min() - 1, heights.max() + 1
    return optimize.brentq(lambda height: share_below(height) - level, *ends, xtol=1e-14)


class Problem:
    """`kinds` describes it, `solve()` gives condquad's Estimate, and `truth` is the answer.

    An error below `rounding` counts as none.
    """

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        kinds = {name: options[rng.integers(len(options))] for name, options in KINDS.items()}
        if kinds["input"] == "correlated":
            kinds["inputs"] = max(kinds["inputs"], 2)
            kinds["form"] = kinds["form"].replace("product", "ridge")
        elif kinds["input"] not in ("normal", "θ-dependent") and kinds["form"] == "ridge":
            kinds["form"] = str(rng.choice(["sum", "product"]))
        if kinds["call"] == "integrate":
            kinds["question"] = "value"
        self.seed = seed
        self.kinds = kinds
        self._choose_inputs(rng)
        self._choose_function(rng)
        self._choose_question(rng)

    def __str__(self):
        return ", ".join(f"{name} {kind}" for name, kind in self.kinds.items())

    def _choose_inputs(self, rng):
        kind, count = self.kinds["input"], self.kinds["inputs"]
        alike = kind == "correlated" or self.kinds["form"] == "ridge"
        again = "normal" if kind == "θ-dependent" else kind  # SciPy is slow to make one at each θ
        others = ["normal"] if alike else [again, again, "normal", "uniform"]
        self._inputs = [_input(rng.choice(others) if j else kind, rng) for j in range(count)]
        self._names = tuple(f"x{j}" for j in range(count))
        self._drifts = np.array([each.drift for each in self._inputs])
        decay = rng.uniform(-0.6, 0.9) if kind == "correlated" else 0.0
        self._correlation = decay ** np.abs(np.subtract.outer(range(count), range(count)))

    def _choose_function(self, rng):
        kind, count = self.kinds["function"], self.kinds["inputs"]
        plain = "polynomial" if kind in ("polynomial", "penalty") else "smooth"
        self._weights = rng.uniform(0.4, 1) ** np.arange(count) * rng.choice([-1, 1], count)
        self._couplings = rng.normal(size=count)
        self._trend = rng.choice([-1, 1]) * rng.uniform(0.5, 3), rng.normal(), rng.uniform(2, 7)
        self._bend = np.square if plain == "polynomial" else np.sin
        self._noise = 10 ** rng.uniform(-2, 0)
        self._averaged = self._inputs
        if self.kinds["form"] == "ridge":
            self._weights /= np.sqrt(self._weights @ self._correlation @ self._weights)
            self._averaged = [_normal(drift=self._weights @ self._drifts + self._couplings[0])]
        self._pieces = [
            _piece(kind if not j or rng.random() < 0.3 else plain, each, rng)
            for j, each in enumerate(self._averaged)
        ]

    def _combined(self, pieces, theta):
        """Linear in each piece, so that it serves their values and their means alike."""
        t = theta - MIDDLE
        slope, height, rate = self._trend
        trend = slope * t + height / rate * self._bend(rate * t)
        if self.kinds["form"] == "ridge":
            return trend + pieces[0]
        terms = self._weights[:, None] * (1 + np.outer(self._couplings, t)) * pieces
        return trend + (terms.sum(0) if self.kinds["form"] == "sum" else (1 + terms / 2).prod(0))

    def _in_units(self, value):
        return self.kinds["scale"] * (self.kinds["offset"] + value)

    def _choose_question(self, rng):
        def integral(theta):
            pairs = zip(self._averaged, self._pieces, strict=True)
            return self._combined(np.array([x.expect(piece, theta) for x, piece in pairs]), theta)

        curve = Chebyshev.interpolate(integral, 40, domain=[0, 1])
        theta, baseline = rng.uniform(0.05, 0.95, 2)
        level = float(rng.choice([0.1, 0.5, 0.9]))
        slope = abs(curve.deriv()(theta))
        height = self._in_units(curve(theta))
        floor = 1e-11 * (1 + np.abs(curve(_GRID)).max()) + 1e-14 * self.kinds["offset"]
        self.rounding = self.kinds["scale"] * floor
        if self.kinds["question"] == "crossing":
            once = len(_roots(curve, curve(theta))) == 1
            if not (once and slope > 0.3 * np.ptp(curve(_GRID))):
                self.kinds["question"] = "value"
        match self.kinds["question"]:
            case "value":
                theta = MIDDLE if self.kinds["call"] == "integrate" else theta
                self.question = "__call__", (theta,)
                self.truth = self._in_units(curve(theta))
            case "difference":
                self.question = "difference", (theta, baseline)
                self.truth = self.kinds["scale"] * (curve(theta) - curve(baseline))
            case "expect":
                self.question = "expect", ()
                self.truth = self._in_units(curve.integ(lbnd=0)(1))
            case "quantile":
                self.question = "quantile", (level,)
                self.truth = self._in_units(_quantile(curve, level))
            case "crossing":
                self.question = "crossing", (height,)
                self.truth = theta
                self.rounding = floor / slope
        self.integral = lambda theta: self._in_units(curve(theta))

    def x_dist(self, theta):
        dists = [each.declared(theta) for each in self._inputs]
        if self.kinds["input"] != "correlated":
            return dict(zip(self._names, dists, strict=True))
        means, stds = np.array([(dist.mean(), dist.std()) for dist in dists]).T
        cov = self._correlation * np.outer(stds, stds)
        return {self._names: stats.multivariate_normal(means, cov, allow_singular=True)}

    def draw(self, theta, rng):
        """One x at each θ."""
        scores = rng.standard_normal((len(theta), len(self._inputs)))
        scores = scores @ np.linalg.cholesky(self._correlation).T
        scores += np.outer(theta - MIDDLE, self._drifts)
        columns = zip(self._names, self._inputs, scores.T, strict=True)
        return {name: each.at(v) for name, each, v in columns}

    def f(self, x, theta, rng):
        columns = [x[name] for name in self._names]
        theta = np.broadcast_to(theta, len(columns[0]))
        z = np.array([each.standardised(c) for each, c in zip(self._inputs, columns, strict=True)])
        if self.kinds["form"] == "ridge":
            columns = [self._weights @ z + self._couplings[0] * (theta - MIDDLE)]
        pieces = [piece.function(c) for piece, c in zip(self._pieces, columns, strict=True)]
        normal = rng.standard_normal(len(theta))
        noise = {
            "none": 0,
            "normal": normal,
            "skewed": np.exp(0.8 * normal) - np.exp(0.32),
            "varying": normal * np.exp(np.tanh(z[0]) + theta - MIDDLE),
        }[self.kinds["noise"]]
        return self._in_units(self._combined(np.array(pieces), theta) + self._noise * noise)

    def solve(self):
        rng = np.random.default_rng([self.seed, 1])
        call, budget = self.kinds["call"], self.kinds["budget"]
        options = {"budget": budget, "rng": self.seed, "store": False}
        if call == "integrate":
            return cq.integrate(lambda x: self.f(x, MIDDLE, rng), self.x_dist(MIDDLE), **options)
        x_dist = self.x_dist if self._drifts.any() else self.x_dist(MIDDLE)
        if call == "fit":
            theta = rng.random(budget)
            x = self.draw(theta, rng)
            y = self.f(x, theta, rng)
            posterior = cq.fit(y, theta=theta, x=x, x_dist=x_dist, theta_dist=THETA)
        else:
            options["method"] = "two-stage" if call == "two-stage" else "auto"
            posterior = cq.parametric(lambda x, t: self.f(x, t, rng), x_dist, THETA, **options)
        method, arguments = self.question
        return getattr(posterior, method)(*arguments)
