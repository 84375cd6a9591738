"""The distribution of one run of six stochastic simulators."""

import numpy as np
from scipy import special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor

import condquad as cq
from benchmarks.harness import Trial, by_case, command_line, rms
from benchmarks.publishing import publish, short, table

THETA = np.arange(0.5, 8) / 8
LEVELS = (0.25, 0.9)


def outbreak(rng, x, theta):
    """The final size of a Reed–Frost epidemic, which may die out."""
    well, ill = np.full(len(x), 199), np.ones(len(x), int)
    while ill.any():
        ill = rng.binomial(well, -np.expm1(-3 * np.exp(x / 4) * (1 - 0.6 * theta) * ill / 200))
        well = well - ill
    return 200.0 - well


def counts(rng, x, theta):
    return 1.0 * rng.poisson(np.exp(2 * theta + 0.3 * x))


def claims(rng, x, theta):
    """A compound Poisson sum, with an atom at 0."""
    return rng.gamma(2 * rng.poisson(0.4 + 2 * theta), np.exp(0.2 * x))


def uneven(rng, x, theta):
    std = 0.1 + 0.6 * np.exp(-(((theta - 0.7) / 0.2) ** 2))
    return np.sin(3 * theta) + 0.2 * x + std * rng.normal(size=len(x))


def skew(rng, x, theta):
    """From a long lower tail to a long upper one."""
    up, down = rng.exponential(size=(2, len(x)))
    return theta * up - (1 - theta) * down + 0.2 * x


def switch(rng, x, theta):
    """Two modes, whose shares change."""
    high = rng.random(len(x)) < special.expit(5 * theta - 2.5 + x)
    return 3 * high + theta + 0.4 * rng.normal(size=len(x))


# With the limit whose chance is asked for.
SIMULATORS = {outbreak: 10, counts: 3, claims: 0, uneven: 0.8, skew: 0.3, switch: 2}


def _peers(theta, y, limit):
    """Logistic and quantile regression, and two least squares for the std, all cubic in θ."""
    seen, asked = (np.polynomial.legendre.legvander(2 * t - 1, 3)[:, 1:] for t in (theta, THETA))
    chance = LogisticRegression(C=10).fit(seen, y > limit).predict_proba(asked)[:, 1]
    each = [QuantileRegressor(quantile=q, alpha=0).fit(seen, y).predict(asked) for q in LEVELS]
    squares = (y - LinearRegression().fit(seen, y).predict(seen)) ** 2
    variance = LinearRegression().fit(seen, squares).predict(asked)
    return chance, np.transpose(each), np.sqrt(np.maximum(variance, 0))


def _trials(f, seed):
    limit, rng, size = SIMULATORS[f], np.random.default_rng(0), 40_000
    many = np.array([f(rng, rng.normal(size=size), np.full(size, t)) for t in THETA])
    quantiles = np.quantile(many, LEVELS, axis=1, method="inverted_cdf").T
    truths = (many > limit).mean(axis=1), quantiles, many.std(axis=1)
    rng = np.random.default_rng(seed + 1)
    theta, x = stats.qmc.Sobol(2, rng=rng).random(256).T
    x = special.ndtri(x)
    y = f(rng, x, theta)
    outcome = cq.fit(y, x=x, theta=theta, x_dist=stats.norm()).outcome(THETA)
    ours = outcome.probability(above=limit), outcome.quantile(LEVELS), outcome.std()
    return [
        (Trial(*(np.ravel(v - truth) for v in (own.mean, *own.interval()))), peer - truth)
        for own, peer, truth in zip(ours, _peers(theta, y, limit), truths, strict=True)
    ]


def accuracy(seeds=3):
    rows = []
    for (f,), each in by_case(_trials, [(f,) for f in SIMULATORS], range(seeds), "fits").items():
        cells, covered = [], []
        for question in zip(*each, strict=True):
            ours, peer = zip(*question, strict=True)
            cells.append(f"{short(rms([t.errors for t in ours]))} ({short(rms(peer))})")
            covered.append(f"{np.mean([t.covered for t in ours]):.2f}")
        rows.append([f.__name__, *cells, ", ".join(covered)])
    header = ["RMSE (regression's)", "`probability`", "`quantile`", "`std`", "Coverage"]
    publish("outcomes", table(header, rows), seeds)


if __name__ == "__main__":
    command_line([accuracy])
