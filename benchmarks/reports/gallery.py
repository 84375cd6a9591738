"""The gallery's pages: each script's code, output and picture, and its error beside a rival's."""

import importlib
import subprocess
import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

from benchmarks.harness import Score, Trial, rms, run_all
from benchmarks.peers.regressions import gaussian_process
from benchmarks.publishing import DOCS, publish, short, table
from benchmarks.reports.value import gam

SCRIPTS = Path(__file__).parents[2] / "examples" / "gallery"
sys.path.insert(0, str(SCRIPTS))
SEEDS = range(10)
script = cache(importlib.import_module)


def sobol(dists, count, seed):
    points = stats.qmc.Sobol(len(dists), seed=seed).random(2 ** int(np.ceil(np.log2(count))))[
        :count
    ]
    return np.transpose([dist.ppf(column) for dist, column in zip(dists, points.T, strict=True)])


def emulated(run, x_dists, theta_dist, budget, at, seed, noise):
    """scikit-learn's process over Sobol runs of (x, θ), averaged over x."""
    points, rng = sobol([*x_dists, theta_dist], budget, seed), np.random.default_rng(seed)
    predict = gaussian_process(points, [run(point, rng) for point in points], noise)
    draws = sobol([*x_dists, theta_dist], 4096, 0)[:, :-1]
    return np.array([predict(np.c_[draws, np.full(4096, theta)]).mean() for theta in at])


def gauss(dist, order):
    nodes, weights = special.roots_legendre(order)
    if dist.dist.name == "uniform":
        return dist.ppf((nodes + 1) / 2), weights / 2
    nodes, weights = special.roots_hermitenorm(order)
    return dist.ppf(special.ndtr(nodes)), weights / weights.sum()


def tensor(dists, order):
    rules = [zip(*gauss(dist, order), strict=True) for dist in dists]
    points = np.array(list(product(*rules)))
    return points[..., 0], points[..., 1].prod(axis=1)


class Clinic:
    at, rival = np.linspace(4.5, 9.5, 6), "scikit-learn's process on the arrival rate"

    def run(self, point, rng):
        return script("clinic").clinic(rng.normal(size=(3, 60)), point[-1])

    def truth(self, rate):
        rng = np.random.default_rng(int(10 * rate))
        return np.mean([self.run([rate], rng) for _ in range(12_000)])

    def both(self, seed):
        ((name, dist),) = script("clinic").rates.items()
        theirs = emulated(self.run, [], dist, 256, self.at, seed, 0.5)
        return script("clinic").study(seed)({name: self.at}), theirs


class Outbreak:
    at, rival = np.linspace(0.03, 0.14, 6), "scikit-learn's process on both inputs"

    def run(self, point, rng):
        x = {"days": point[0], "seed": rng.integers(2**31)}
        return script("outbreak").outbreak(x, {"transmission": point[1]})

    def truth(self, rate):
        rng, days = np.random.default_rng(0), sobol([script("outbreak").inputs["days"]], 4096, 0)
        return np.mean([self.run([own, rate], rng) for own in days[:, 0]])

    def both(self, seed):
        case = script("outbreak")
        dists = [case.inputs["days"]], case.transmission["transmission"]
        theirs = emulated(self.run, *dists, 256, self.at, seed, 0.1)
        return case.study(seed)({"transmission": self.at}), theirs


class Plate:
    at, rival = np.linspace(0.09, 0.27, 6), "scikit-learn's process on the finest mesh"

    def run(self, point, _=None):
        x = dict(zip(script("plate").inputs, point[:-1], strict=True)) | {"cells": 96}
        return script("plate").plate(x, {"radius": point[-1]})

    def truth(self, radius):
        points, weights = tensor(script("plate").inputs.values(), 5)
        return weights @ [self.run([*point, radius]) for point in points]

    def both(self, seed):
        case = script("plate")
        theirs = emulated(
            self.run, case.inputs.values(), case.radius["radius"], 24, self.at, seed, 1e-4
        )
        return case.study(seed)({"radius": self.at}), theirs


class Markov:
    at, rival = np.array([100, 200, 400, 800, 1600]), "a GAM on 1,000 runs, 16 times as many"

    def benefit(self, x):
        found = script("trial").outcomes(x)
        return 5000 * np.diff(15_000 * found["effects"] - found["costs"])[:, 0]

    @staticmethod
    @cache
    def given_ratio():
        """The mean benefit as a polynomial in the log hazard ratio."""
        others = dict(script("trial").inputs)
        ratios, (points, weights) = gauss(others.pop("log_ratio"), 9)[0], tensor(others.values(), 4)
        x = dict(zip(others, points.T, strict=True))
        means = [weights @ Markov().benefit(x | {"log_ratio": ratio}) for ratio in ratios]
        return np.polynomial.Polynomial.fit(ratios, means, 8)

    def truth(self, size):
        prior, (nodes, weights) = script("trial").inputs["log_ratio"], gauss(stats.norm(), 12)
        share = prior.var() / (prior.var() + 12 / size)
        centres = prior.mean() + prior.std() * share**0.5 * special.ndtri(np.arange(0.5, 1e5) / 1e5)
        after = (
            self.given_ratio()(centres[:, None] + prior.std() * (1 - share) ** 0.5 * nodes)
            @ weights
        )
        return np.maximum(after, 0).mean() - max(after.mean(), 0)

    def both(self, seed):
        case, rng = script("trial"), np.random.default_rng(seed)
        x = {name: dist.rvs(1000, random_state=rng) for name, dist in case.inputs.items()}
        benefit = self.benefit(x)
        theirs = [gam(benefit, case.trial(x, size, rng)[:, None]) for size in self.at]
        return case.study(seed), np.array(theirs)


class Bioassay:
    at, rival = (
        np.array([2.5, 4, 6, 9, 13, 18]),
        "a fit at each of the six scales, in the same steps in all",
    )

    def truth(self, scale):
        grid = np.stack(np.meshgrid(np.arange(-6, 12, 0.05), np.arange(-10, 90, 0.05)), -1).reshape(
            -1, 2
        )
        return special.softmax(script("bioassay").log_posterior(grid, scale)) @ grid[:, 1]

    def both(self, seed):
        case = script("bioassay")
        theirs = [
            case.sample(scale, 2000 // 6, [seed, j])[:, 1].mean() for j, scale in enumerate(self.at)
        ]
        return case.study(seed)({"prior scale": self.at}), np.array(theirs)


CASES = {
    "clinic": Clinic(),
    "outbreak": Outbreak(),
    "plate": Plate(),
    "trial": Markov(),
    "bioassay": Bioassay(),
}


def truth(name, at):
    return CASES[name].truth(at)


def both(name, seed):
    return CASES[name].both(seed)


def lightest_cantilever():
    """Its mass, root and tip. Stress is linear in the load, and sag in load over modulus."""
    case = script("cantilever")
    load, strength, modulus, corrosion = case.inputs.values()
    losses, loss_weights = gauss(corrosion, 3)
    strengths, strength_weights = gauss(strength, 12)

    @cache
    def results(root, tip):
        unit = {"load": 1, "strength": 1, "modulus": 1}
        runs = [
            case.cantilever(unit | {"corrosion": c}, {"root": root, "tip": tip}) for c in losses
        ]
        stress, sag = np.transpose([(run["usage"], run["sag"]) for run in runs])
        risk = loss_weights @ load.sf(strengths / stress[:, None]) @ strength_weights
        mean_sag = loss_weights @ sag * load.mean() * modulus.expect(np.reciprocal)
        return runs[0]["mass"], np.log([1e-4 / risk, 35 / mean_sag])

    found = optimize.minimize(
        lambda size: results(*size)[0],
        [185, 60],
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda size: results(*size)[1]},
        options={"eps": 1e-3, "ftol": 1e-4},
    )
    return found.fun, *found.x


def report_optimum():
    mass, root, tip = lightest_cantilever()
    publish(
        "cantilever", f"It gives {mass:.2f} kg, at a root of {root:.1f} and a tip of {tip:.1f}."
    )


def report(name):
    path = SCRIPTS / f"{name}.py"
    printed = subprocess.check_output([sys.executable, path], cwd=DOCS / "figures", text=True)
    publish(f"{name}-script", f"```py\n{path.read_text('utf-8')}```\n\n```text\n{printed}```")
    if name == "cantilever":
        report_optimum()
        return
    case = CASES[name]
    exact = np.array(run_all(truth, [(name, at) for at in case.at], "reference"))
    found, theirs = zip(*run_all(both, [(name, seed) for seed in SEEDS], name), strict=True)
    trials = [Trial.of(estimate, exact) for estimate in found]
    ours, theirs = rms([t.errors for t in trials]), rms(theirs - exact)
    row = [short(ours), short(theirs), f"{theirs / ours:.1f}", f"{Score.of(trials).coverage:.2f}"]
    figures = table(["RMSE", "Rival's", "Lead", "Coverage"], [row])
    publish(name, f"Over {len(SEEDS)} seeds, against {case.rival}:\n\n{figures}")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*CASES, "cantilever"]:
        report(name)
