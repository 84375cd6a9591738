"""The 99.5% value at risk from 20,000 inner paths, against least-squares Monte Carlo."""

import warnings
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import by_case, command_line, rms
from benchmarks.publishing import publish, short, table

LEVEL = 0.995
SCENARIOS = 10_000
RUNS, PATHS = 250, 80


@dataclass(frozen=True)
class Book:
    """A linear position, and sold options on baskets of the factors."""

    factors: int
    options: int
    strike: float
    linear: float

    def parts(self):
        rng = np.random.default_rng(self.factors)
        common = rng.normal(size=(SCENARIOS, 1))
        scenarios = 0.5 * common + 0.75**0.5 * rng.normal(size=(SCENARIOS, self.factors))
        baskets = rng.normal(size=(self.factors, self.options)) * 0.7 ** np.c_[: self.factors]
        return scenarios, baskets / np.linalg.norm(baskets, axis=0)

    def loss(self, theta, baskets, paths, rng):
        """At one scenario or many, averaged over inner paths."""
        moves = theta @ baskets + 0.7 * rng.normal(size=(paths, *theta.shape[:-1], self.options))
        payoffs = 10 * np.maximum(moves - self.strike, 0).sum(axis=-1)
        return self.linear * theta.sum(axis=-1) + payoffs.mean(axis=0)

    def value_at_risk(self):
        scenarios, baskets = self.parts()
        d = (scenarios @ baskets - self.strike) / 0.7
        options = 7 * (d * stats.norm.cdf(d) + stats.norm.pdf(d)).sum(axis=1)
        losses = self.linear * scenarios.sum(axis=1) + options
        return np.quantile(losses, LEVEL, method="inverted_cdf")


BOOKS = {
    "one option at the money, 3 factors": Book(3, 1, 0.0, 0.0),
    "three options, 6 factors": Book(6, 3, 0.5, 0.5),
    "two options far out, 6 factors": Book(6, 2, 2.0, 0.3),
    "mostly linear, 10 factors": Book(10, 4, 1.0, 2.0),
}


def least_squares(scenarios, losses, degree):
    axes = range(scenarios.shape[1])
    terms = (t for k in range(degree + 1) for t in combinations_with_replacement(axes, k))
    design = np.column_stack([scenarios[:, list(term)].prod(axis=1) for term in terms])
    return np.quantile(design @ np.linalg.lstsq(design, losses)[0], LEVEL, method="inverted_cdf")


def trial(name, seed):
    """The errors of least squares by degree, then of ours with whether each is covered."""
    warnings.simplefilter("ignore", cq.ReliabilityWarning)
    book = BOOKS[name]
    scenarios, baskets = book.parts()
    truth = book.value_at_risk()
    losses = book.loss(scenarios, baskets, 2, np.random.default_rng(100 + seed))
    degrees = range(1, 5 if book.factors < 10 else 4)
    rivals = [least_squares(scenarios, losses, degree) - truth for degree in degrees]
    aimed = cq.parametric(
        lambda own, theta: book.loss(theta, baskets, PATHS, np.random.default_rng(own)),
        cq.Seed(),
        cq.Samples(scenarios),
        budget=RUNS,
        vectorized=False,
        goal=lambda posterior: posterior.quantile(LEVEL),
        rng=seed,
    )
    tabled = cq.fit(losses, theta=scenarios, theta_dist=cq.Samples(scenarios))
    ours = [posterior.quantile(LEVEL) for posterior in (tabled, aimed)]
    covered = [each.interval()[0] <= truth <= each.interval()[1] for each in ours]
    return rivals, [each.mean - truth for each in ours], covered


def accuracy(seeds=6):
    cases = [(name,) for name in BOOKS]
    rows = []
    for (name,), trials in by_case(trial, cases, range(seeds), "risk").items():
        rivals, ours, covered = (np.transpose(each) for each in zip(*trials, strict=True))
        best = min(map(rms, rivals))
        leads = (short(best / rms(errors)) for errors in ours)
        rows.append([name, short(best), *leads, ", ".join(f"{c.mean():.2f}" for c in covered)])
    header = ["Book", "RMSE of least squares", "Lead of `fit`", "Lead with a goal"]
    publish("nested-risk", table([*header, "Coverage"], rows), seeds)


if __name__ == "__main__":
    command_line([accuracy])
