"""The 95% intervals hold the truth about as often as they claim, and are not idly wide.

The cases are mostly ones whose intervals have little slack, since a loss of coverage shows there
first. Errors within one fit move together, so the bounds count each fit as one trial: they lie
about three standard errors below 0.95.
"""

import numpy as np
from helpers import NORMAL, UNIT, tolerate_doubt

import condquad as cq

SEEDS, THETAS = range(20), np.linspace(0.02, 0.98, 13)

# f, x_dist, the exact I and the standard deviation of the noise.
SMOOTH = (
    lambda x, t: np.cos(x.sum(axis=1) * (0.5 + t)),
    [NORMAL] * 2,
    lambda t: np.exp(-((0.5 + t) ** 2)),
    0,
)
CREASE = (lambda x, t: np.abs(x - t**2), UNIT, lambda t: t**4 - t**2 + 0.5, 0)
VEE = (
    lambda x, t: np.abs(x - t) - 1,
    NORMAL,
    lambda t: 2 * NORMAL.pdf(t) + t * (2 * NORMAL.cdf(t) - 1) - 1,
    0,
)
NOISY = (lambda x, t: np.sin(5 * t) + t * x**2, NORMAL, lambda t: np.sin(5 * t) + t, 0.2)
NOISIER = (lambda x, t: np.sin(5 * t) + x, UNIT, lambda t: np.sin(5 * t) + 0.5, 0.3)
CASES = {
    "smooth": (SMOOTH, {}),
    "smooth, Sobol": (SMOOTH, {"design": "sobol"}),
    "smooth, two-stage": (SMOOTH, {"method": "two-stage", "budget": 81}),
    "kinked": (CREASE, {}),
    "kinked, Sobol": (VEE, {"design": "sobol"}),
    "noisy": (NOISY, {}),
    "noisy, Sobol": (NOISIER, {"design": "sobol"}),
}


def trial(problem, options, seed):
    """The share of THETAS covered, and the root-mean-square half-width and error."""
    f, x_dist, exact, noise = problem
    rng = np.random.default_rng(1000 + seed)
    estimate = cq.parametric(
        lambda x, t: f(x, t) + rng.normal(0, noise, len(t)),
        x_dist,
        UNIT,
        **{"budget": 32, "rng": seed} | options,
    )(THETAS)
    (low, high), truth = estimate.interval(), exact(THETAS)
    sizes = np.sqrt(np.mean(np.square([(high - low) / 2, estimate.mean - truth]), axis=1))
    return np.mean((low <= truth) & (truth <= high)), *sizes


@tolerate_doubt
def test_intervals_cover_the_truth_without_idle_width():
    covered, half_width, error = np.transpose(
        [[trial(*case, seed) for case in CASES.values()] for seed in SEEDS]
    )
    coverage = covered.mean(axis=1)
    width = np.median(half_width, axis=1) / (1.96 * np.median(error, axis=1))  # 1 is ideal
    for name, share, ratio in zip(CASES, coverage, width, strict=True):
        print(f"{name}: coverage {share:.3f}, width {ratio:.2f}")
    assert coverage.mean() > 0.9
    assert coverage.min() > 0.8
    assert np.median(width) < 3
    assert width.max() < 6
