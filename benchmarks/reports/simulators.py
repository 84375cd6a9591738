"""Stochastic simulators with Draws and as black boxes."""

from functools import cache

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, command_line, rms
from benchmarks.peers import regressions
from benchmarks.publishing import publish, short, table


def inventory(z, stock):
    """The daily cost of topping up to `stock` each week, under lognormal demand."""
    demand = np.exp(1 + 0.6 * z).reshape(len(z), 8, 7).cumsum(axis=2)
    level = stock[:, None, None] - demand
    return (np.maximum(level, 0) - 6 * np.minimum(level, 0)).mean(axis=(1, 2))


def ruin(z, premium):
    """Whether a surplus of 3 is ever used up."""
    return 1.0 * ((premium[:, None] + 0.5 * z).cumsum(axis=1).min(axis=1) < -3)


def herding(z, pull):
    """The final mean square opinion of 30 agents who drift towards their average."""
    opinion = np.zeros(z.shape[:2])
    for step in np.moveaxis(z, 2, 0):
        opinion += pull[:, None] * np.tanh(opinion.mean(axis=1, keepdims=True)) + 0.3 * step
    return (opinion**2).mean(axis=1)


SIMULATORS = {
    "inventory": (inventory, (56,), stats.uniform(12, 20)),
    "ruin": (ruin, (100,), stats.uniform(-0.05, 0.15)),
    "herding": (herding, (30, 20), stats.uniform(0, 0.25)),
}


@cache
def questions(name):
    f, shape, dist = SIMULATORS[name]
    thetas, rng = dist.ppf(np.arange(0.5, 8) / 8), np.random.default_rng(0)
    batches = (rng.standard_normal((10_000, *shape)) for _ in range(4 if len(shape) > 1 else 20))
    return thetas, np.mean([[f(z, np.full(len(z), t)).mean() for t in thetas] for z in batches], 0)


def _trials(name, seed):
    (f, shape, dist), (thetas, truth) = SIMULATORS[name], questions(name)

    def closed(seeds, theta):
        return f(np.array([np.random.default_rng(s).standard_normal(shape) for s in seeds]), theta)

    opened, black_box = (
        Trial.of(cq.parametric(g, x_dist, dist, budget=256, rng=seed)(thetas), truth)
        for g, x_dist in ((f, cq.Draws(shape)), (closed, cq.Seed()))
    )
    theta = dist.ppf(stats.qmc.Sobol(1, rng=seed).random(256)[:, 0])
    peer = regressions.gaussian_process(
        theta, closed(256 * seed + np.arange(256), theta), noise=0.5
    )
    return opened, black_box, peer(thetas) - truth


def accuracy(seeds=4):
    rows = []
    for (name,), each in by_case(_trials, [(n,) for n in SIMULATORS], range(seeds), "runs").items():
        *ours, peer = zip(*each, strict=True)
        errors = [short(rms([t.errors for t in trials])) for trials in ours]
        covered = ", ".join(f"{Score.of(trials).coverage:.2f}" for trials in ours)
        rows.append([name, "no", *errors, short(rms(peer)), covered])
    header = ["RMSE", "In development", "`Draws`", "`Seed`", "scikit-learn", "Coverage"]
    publish("simulators", table(header, rows), seeds)


if __name__ == "__main__":
    command_line([accuracy])
