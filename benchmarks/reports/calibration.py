"""calibrate against exact posteriors and PyVBMC, and simulation-based calibration."""

from functools import partial

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import by_case, command_line, run_all
from benchmarks.peers import recorded
from benchmarks.problems.inverse import PROBLEMS, SMALL_PRIOR, cooling, growth
from benchmarks.publishing import publish, short, table

SIMULATORS = {"Deterministic": (cooling, {}, 16), "Stochastic": (growth, {"seed": cq.Seed()}, 40)}
NOISE = 0.05


def exact(name):
    return PROBLEMS[name].exact()


def ours(name, seed):
    """Draws, the log evidence, and its interval."""
    problem = PROBLEMS[name]
    options = {"observed": problem.observed, "noise": problem.noise, "budget": problem.budget}
    fit = cq.calibrate(problem.f, problem.prior, **options, rng=seed)
    return fit.sample(8000, rng=0), fit.log_evidence.mean, fit.log_evidence.interval()


def pyvbmc(name, seed):
    """Draws and the log evidence, found in the prior's normal scores at the same budget."""
    from pyvbmc import VBMC

    problem = PROBLEMS[name]
    ones = np.ones((1, len(problem.prior)))

    def log_joint(scores):
        return problem.log_likelihood(np.atleast_2d(scores))[0] + stats.norm.logpdf(scores).sum()

    options = {"display": "off", "max_fun_evals": problem.budget}
    bounds = (-np.inf * ones, np.inf * ones, -ones, ones)
    found, result = VBMC(log_joint, 0 * ones, *bounds, options=options, seed=seed).optimize()
    return problem.inputs(found.sample(8000)[0]), result["elbo"]


def errors(trials, truth):
    """The median error of the marginals, and that of the log evidence."""
    exact_draws, evidence = truth
    rows = []
    for draws, estimate, *_ in trials:
        pairs = zip(draws.T, exact_draws.T, strict=True)
        error = np.mean([stats.wasserstein_distance(a, b) / b.std() for a, b in pairs])
        rows.append([error, abs(estimate - evidence)])
    return np.median(rows, axis=0).tolist()


def pyvbmc_errors(truths, seeds):
    found = by_case(pyvbmc, [(name,) for name in truths], seeds, "PyVBMC")
    return {name: errors(found[name,], truth) for name, truth in truths.items()}


def accuracy(seeds=2):
    cases = [(name,) for name in PROBLEMS]
    truths = dict(zip(PROBLEMS, run_all(exact, cases, "exact"), strict=True))
    theirs, their_seeds = recorded.measured("PyVBMC", partial(pyvbmc_errors, truths), 1)
    rows = []
    for (name,), trials in by_case(ours, cases, range(seeds), "calibrate").items():
        pairs = errors(trials, truths[name]), theirs[name]
        cells = [f"{short(error)} ({short(miss)})" for error, miss in pairs]
        # The reference has an error of its own, of up to about 0.1.
        held = sum(low - 0.1 <= truths[name][1] <= high + 0.1 for *_, (low, high) in trials)
        rows.append([name, PROBLEMS[name].budget, *cells, f"{held} of {seeds}"])
    header = ["Problem", "Runs", "`calibrate`", "PyVBMC", "Log evidence held, to within 0.1"]
    publish("calibrate", table(header, rows), f"{seeds}, and {their_seeds} for PyVBMC")


def holds(name, seed):
    """Whether each 90% interval holds the input behind one data set from the prior."""
    f, randomness, budget = SIMULATORS[name]
    rng = np.random.default_rng([seed, 1])
    x = {key: dist.rvs(1, random_state=rng) for key, dist in SMALL_PRIOR.items()}
    observed = rng.normal(f(x | {"seed": rng.integers(2**31, size=1)})[0], NOISE)
    options = {"observed": observed, "noise": NOISE, "budget": budget, "rng": seed}
    frame = cq.calibrate(f, SMALL_PRIOR | randomness, **options).to_frame(0.9)
    return [row.low <= x[row.input][0] <= row.high for row in frame.itertuples()]


def coverage(seeds=30):
    """Each seed is another data set."""
    found = by_case(holds, [(name,) for name in SIMULATORS], range(seeds), "data sets")
    rows = [
        [name, SIMULATORS[name][2], *(f"{count} of {seeds}" for count in np.sum(held, axis=0))]
        for (name,), held in found.items()
    ]
    header = ["Simulator", "Runs", *(f"Holds the {key}" for key in SMALL_PRIOR)]
    publish("calibrate-coverage", table(header, rows), seeds)


if __name__ == "__main__":
    command_line([accuracy, coverage])
