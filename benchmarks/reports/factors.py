"""Fit the factors on the variance together, by the interval score on the survey's problems.

The score (Gneiting and Raftery, 2007) is the width plus 40 times any miss, so it punishes both.
Each answer's score counts in units of its present width. A variance is linear in these factors,
so each problem is fitted once. Copy the result into `_uncertainty/factors.py`.
"""

import argparse

import numpy as np
from scipy import optimize

from condquad._uncertainty.factors import FACTORS
from condquad._uncertainty.intervals import half_width
from condquad._uncertainty.sources import Source

from ..harness import run_all
from ..problems.survey import Problem

THETAS = np.linspace(0.04, 0.96, 8)
NAMES = ("misspecification", "per_hyperparameter", "disagreement", "extrapolation")
PRESENT = np.array([getattr(FACTORS, name) for name in NAMES])
PARTS = ((Source.MODEL, Source.NOISE), (Source.DISAGREEMENT,), (Source.UNSEEN,))


def answers(seed):
    """A row for each mean and difference: its error in stds, the shares of PARTS, and p/n."""
    problem = Problem(seed)
    posterior = problem.posterior
    scrambles = [problem.nodes(problem.x_dist, each, 14) for each in range(4)]
    truths = np.array([[problem.mean(x, theta).mean() for theta in THETAS] for x in scrambles])
    fit = posterior._fit
    process = fit.emulators[0].base_gp.process
    tuned = process._objective.effective_parameters(process._parameters) / len(fit.runs)
    pairs = [
        (posterior(THETAS), truths),
        (posterior.difference(THETAS[4:], THETAS[:4]), truths[:, 4:] - truths[:, :4]),
    ]
    rows = []
    for estimate, truth in pairs:
        shares = [sum(map(estimate._value.share_of, part)) for part in PARTS]
        errors = np.abs(estimate.mean - truth.mean(axis=0)) / estimate.std
        facts = np.broadcast_arrays(errors, *shares, tuned)
        is_known = truth.std(axis=0, ddof=1) / 2 < 0.3 * estimate.std  # the truth has an error too
        rows.append(np.transpose(facts)[is_known & np.isfinite(estimate.std)])
    return np.vstack(rows)


def half_widths(factors, rows):
    """In units of the present std."""
    _, model, disagreement, unseen, tuned = rows.T
    ratios = factors / PRESENT
    on_model = ratios[0] * (1 + factors[1] * tuned) / (1 + PRESENT[1] * tuned)
    rest = np.maximum(1 - model - disagreement - unseen, 0)
    variance = on_model * model + ratios[2] * disagreement + ratios[3] ** 2 * unseen
    return half_width(0.95) * np.sqrt(variance + rest)


def score(factors, rows):
    widths = half_widths(factors, rows)
    return np.mean(2 * widths + 40 * np.maximum(rows[:, 0] - widths, 0))


def fitted(rows):
    """A weak prior holds any factor in place that these problems say little about."""

    def penalised(logs):
        return score(PRESENT * np.exp(logs), rows) + 0.05 * logs @ logs

    return PRESENT * np.exp(optimize.minimize(penalised, 0 * PRESENT, method="Powell").x)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=5000, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many problems")
    options = parser.parse_args()
    seeds = range(options.start, options.start + options.count)
    rows = np.vstack(run_all(answers, [(seed,) for seed in seeds], "problems"))
    for label, factors in (("Present", PRESENT), ("Fitted", fitted(rows))):
        covered = np.mean(rows[:, 0] <= half_widths(factors, rows))
        values = ", ".join(
            f"{name} {value:.2g}" for name, value in zip(NAMES, factors, strict=True)
        )
        print(f"{label}: {values}; score {score(factors, rows):.3f}, coverage {covered:.3f}")


if __name__ == "__main__":
    main()
