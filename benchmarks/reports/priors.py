"""Prior sensitivity on eight schools (Rubin 1981), over the scale of a half-normal prior on τ.

The posterior of τ is one-dimensional, so the truth is a quadrature, and draws can be exact.
"""

import numpy as np
from scipy import signal, special, stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, command_line, rms
from benchmarks.publishing import publish, short, table

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
SAMPLED, SCALES, PRIOR_OF_MU = 5.0, np.linspace(1, 7, 12), 5.0
RANGE = stats.uniform(1, 6)
TAU = np.arange(0.0025, 80, 0.005)


def given_tau(tau):
    """The mean and std of μ, and the log likelihood."""
    variance = ERRORS**2 + tau[:, None] ** 2
    precision = (1 / variance).sum(axis=1) + PRIOR_OF_MU**-2
    mean = (EFFECTS / variance).sum(axis=1) / precision
    misfit = (EFFECTS**2 / variance + np.log(variance)).sum(axis=1) - mean**2 * precision
    return mean, precision**-0.5, -(misfit + np.log(precision)) / 2


def mass(scale):
    return special.softmax(given_tau(TAU)[2] - (TAU / scale) ** 2 / 2)


def first_school(x):
    """Its expected effect, given μ and τ."""
    share = x["tau"] ** 2 / (x["tau"] ** 2 + ERRORS[0] ** 2)
    return x["mu"] + share * (EFFECTS[0] - x["mu"])


def draws(seed, memory):
    """4,000, from a chain whose normal scores have this correlation from step to step."""
    noise = np.random.default_rng(seed).normal(size=(2, 4200))
    z = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)[:, 200:]
    tau = np.interp(special.ndtr(z[0]), np.cumsum(mass(SAMPLED)), TAU + 0.0025)
    mean, std, _ = given_tau(tau)
    return {"mu": mean + std * z[1], "tau": tau}


def compare(memory, seed):
    from arviz_stats.base import array_stats

    x, at_grid = draws(seed, memory), first_school({"mu": given_tau(TAU)[0], "tau": TAU})
    truth = np.array([mass(scale) @ at_grid for scale in SCALES])

    def log_weights(scale):
        return x["tau"] ** 2 * (SAMPLED**-2 - scale**-2) / 2

    def x_dist(scale):
        return cq.Samples(x, special.softmax(log_weights(scale)))

    known = cq.reweight(first_school(x), log_weights, RANGE)
    costly = cq.parametric(lambda x, _: first_school(x), x_dist, RANGE, budget=128, rng=seed)
    smoothed = (array_stats.psislw(-log_weights(scale))[0] for scale in SCALES)
    theirs = np.array([special.softmax(own) @ first_school(x) for own in smoothed]) - truth
    return Trial.of(known(SCALES), truth), Trial.of(costly(SCALES), truth), theirs


def accuracy(seeds=8):
    rows = []
    for (memory,), found in by_case(compare, [(0.0,), (0.8,)], range(seeds), "priors").items():
        *ours, theirs = zip(*found, strict=True)
        errors = [short(rms([t.errors for t in each]), 3) for each in ours]
        scores = list(map(Score.of, ours))
        cover, width = (
            ", ".join(f"{getattr(s, k):.2f}" for s in scores) for k in ("coverage", "width")
        )
        rows.append(
            ["A chain" if memory else "Independent", *errors, short(rms(theirs), 3), cover, width]
        )
    header = ["Draws", "`reweight`", "`Samples`, 128 runs", "ArviZ's PSIS", "Coverage", "Width"]
    publish("priors", table(header, rows), seeds)


if __name__ == "__main__":
    command_line([accuracy])
