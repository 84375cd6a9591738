"""Tables, copulas, Dirichlet rows and labels."""

from functools import cache

import numpy as np
from scipy import special, stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, command_line, rms
from benchmarks.peers import regressions
from benchmarks.publishing import publish, short, table

THETAS, THETA_DIST = np.linspace(0.55, 1.95, 8), stats.uniform(0.5, 1.5)
MARGINALS = [
    stats.lognorm(0.4),
    stats.gamma(3, scale=0.3),
    stats.beta(2, 5),
    stats.weibull_min(1.6),
    stats.skewnorm(4),
    stats.lognorm(0.25, scale=2),
]
CORRELATION = 0.6 ** np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
ALPHAS = [[80, 15, 5], [10, 60, 30]]
POLICIES = dict(zip("ABCDEF", [0.3, -0.5, 0.9, 0.0, -0.2, 0.6], strict=True))


def smooth(x, theta):
    level = x[:, 0] * theta / (x[:, 5] + x[:, 1])
    return np.log1p(level * (1 + x[:, 2])) + 0.3 * np.tanh(x[:, 3] - 0.5 * x[:, 4] * theta)


def cohort(x, theta):
    """Discounted quality-adjusted years in a model of well, ill and dead."""
    well, ill, total = 1.0, 0.0, 0.0
    falls_ill = x[:, 1] / theta
    for year in range(30):
        total += 0.97**year * (0.9 * well + 0.6 * ill)
        well, ill = (
            well * (1 - falls_ill - x[:, 2]) + ill * x[:, 3],
            well * falls_ill + ill * x[:, 4],
        )
    return total


def _copula(uniforms):
    scores = special.ndtri(uniforms) @ np.linalg.cholesky(CORRELATION).T
    return np.column_stack(
        [m.ppf(special.ndtr(z)) for m, z in zip(MARGINALS, scores.T, strict=True)]
    )


def _dirichlet(uniforms):
    gammas = stats.gamma(np.ravel(ALPHAS)).ppf(uniforms).reshape(-1, 2, 3)
    return (gammas / gammas.sum(axis=2, keepdims=True)).reshape(-1, 6)


def _sobol(count, dim, seed):
    return stats.qmc.Sobol(dim, rng=seed).random(count) + 2.0**-31


@cache
def case(name):
    """f, x_dist, the exact I, and 4,096 or so draws for the emulator to average over."""
    if name == "Samples":
        rows = _copula(np.random.default_rng(0).random((4000, 6)))
        f, x_dist, few = smooth, cq.Samples(rows), rows
    else:
        f, draw, x_dist = {
            "Copula": (smooth, _copula, cq.Copula(MARGINALS, CORRELATION)),
            "Dirichlet rows": (cohort, _dirichlet, [stats.dirichlet(a) for a in ALPHAS]),
        }[name]
        rows = draw(_sobol(2**20, 6, 0))
        few = rows[:4096]
    return f, x_dist, np.array([f(rows, theta).mean() for theta in THETAS]), few


def _against_emulator(name, seed):
    f, x_dist, truth, rows = case(name)
    ours = Trial.of(cq.parametric(f, x_dist, THETA_DIST, budget=256, rng=seed)(THETAS), truth)
    x, theta = rows[256 * seed : 256 * (seed + 1)], THETA_DIST.ppf(_sobol(256, 1, seed)[:, 0])
    predict = regressions.gaussian_process(np.c_[x, theta], f(x, theta))
    emulated = [predict(np.c_[rows, np.full(len(rows), t)]).mean() for t in THETAS]
    x = rows[np.random.default_rng(seed).choice(len(rows), 256)]
    return ours, rms(emulated - truth), rms([f(x, t).mean() for t in THETAS] - truth)


def _policy(x, effect):
    shared = np.exp(0.4 * x[:, 0]) * np.cos(x[:, 1] - 0.5 * x[:, 2] ** 2 / 2) + np.sin(x[:, 2])
    return shared + effect * (1 + 0.3 * np.tanh(x[:, 0] + effect * x[:, 1]))


def _against_separate(_, seed):
    inputs, effects = [stats.norm()] * 3, list(POLICIES.values())
    draws = special.ndtri(_sobol(2**20, 3, 0))
    truth = np.array([_policy(draws, effect).mean() for effect in effects])
    posterior = cq.parametric(
        lambda x, t: _policy(x, np.vectorize(POLICIES.get)(t)),
        inputs,
        cq.Categorical(list(POLICIES)),
        budget=256,
        rng=seed,
    )
    separate = [
        cq.integrate(lambda x, e=e: _policy(x, e), inputs, budget=43, rng=seed).mean
        for e in effects
    ]
    return Trial.of(posterior(list(POLICIES)), truth), rms(separate - truth), np.nan


def accuracy(seeds=2):
    names = [("Samples",), ("Copula",), ("Dirichlet rows",)]
    found = by_case(_against_emulator, names, range(seeds), "inputs")
    found |= by_case(_against_separate, [("Six policies",)], range(seeds), "policies")
    rows = []
    for (name,), each in found.items():
        trials, rival, plain = zip(*each, strict=True)
        score = Score.of(trials)
        leads = (np.median(errors) / score.error for errors in (rival, plain))
        cells = ("" if np.isnan(lead) else short(lead) for lead in leads)
        rows.append([name, short(score.error), *cells, f"{score.coverage:.2f}"])
    header = ["256 runs", "Error", "Lead", "Over 256 rows", "Coverage"]
    publish("inputs", table(header, rows), seeds)


if __name__ == "__main__":
    command_line([accuracy])
