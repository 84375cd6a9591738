"""calibrate against exact posteriors and PyVBMC, and simulation-based calibration."""

import argparse
import time

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import by_case, run_all
from benchmarks.problems.inverse import PROBLEMS, SMALL_PRIOR, cooling, growth
from benchmarks.publishing import publish, short, table

# PyVBMC 1.5 at the problems' own budgets, from one seed: marginals, and the log evidence.
RECORDED = {
    "school": (0.91, 1.2),
    "spill": (0.064, 0.19),
    "dose": (0.63, 0.43),
    "well": (0.83, 27),
    "predators": (0.027, 0.06),
}
SIMULATORS = {"Deterministic": (cooling, {}, 16), "Stochastic": (growth, {"seed": cq.Seed()}, 40)}
NOISE = 0.05


def exact(name):
    return PROBLEMS[name].exact()


def ours(name, seed):
    """Draws, the log evidence, its interval, runs and seconds."""
    problem, start = PROBLEMS[name], time.perf_counter()
    options = {"observed": problem.observed, "noise": problem.noise, "budget": problem.budget}
    fit = cq.calibrate(problem.f, problem.prior, **options, rng=seed)
    seconds = time.perf_counter() - start
    evidence = fit.log_evidence
    return fit.sample(8000, rng=0), evidence.mean, evidence.interval(), problem.budget, seconds


def pyvbmc(name, own_budget, seed):
    """In the prior's normal scores. Its own budget is up to 50 (d + 2) runs."""
    from pyvbmc import VBMC

    problem, start = PROBLEMS[name], time.perf_counter()
    ones = np.ones((1, len(problem.prior)))

    def log_joint(scores):
        return problem.log_likelihood(np.atleast_2d(scores))[0] + stats.norm.logpdf(scores).sum()

    options = {"display": "off"} | ({} if own_budget else {"max_fun_evals": problem.budget})
    bounds = (-np.inf * ones, np.inf * ones, -ones, ones)
    found, result = VBMC(log_joint, 0 * ones, *bounds, options=options, seed=seed).optimize()
    seconds = time.perf_counter() - start
    draws = problem.inputs(found.sample(8000)[0])
    return draws, result["elbo"], None, result["func_count"], seconds


def cells(trials, truth):
    """Medians: both errors, the runs and the seconds."""
    exact_draws, evidence = truth
    rows = []
    for draws, estimate, _, runs, seconds in trials:
        pairs = zip(draws.T, exact_draws.T, strict=True)
        error = np.mean([stats.wasserstein_distance(a, b) / b.std() for a, b in pairs])
        rows.append([error, abs(estimate - evidence), runs, seconds])
    error, miss, runs, seconds = np.median(rows, axis=0)
    return f"{short(error)} ({short(miss)})", f"{runs:.0f}", short(seconds)


def accuracy(names, seeds, peer):
    truths = dict(zip(names, run_all(exact, [(name,) for name in names], "exact"), strict=True))
    found = by_case(ours, [(name,) for name in names], seeds, "calibrate")
    rows = []
    held = []
    for name in names:
        errors, runs, seconds = cells(found[name,], truths[name])
        rows.append([name, runs, errors, "{} ({})".format(*RECORDED[name]), seconds])
        # The reference has an error of its own, of up to about 0.1.
        held += [
            low - 0.1 <= truths[name][1] <= high + 0.1 for _, _, (low, high), *_ in found[name,]
        ]
    figures = table(["Problem", "Runs", "`calibrate`", "PyVBMC 1.5, one seed", "Seconds"], rows)
    summary = (
        f"Medians over {len(seeds)} seeds. The log evidence's 95% interval comes within 0.1, the "
        f"reference's own error, of the reference in {sum(held)} of {len(held)} calls."
    )
    publish("calibration", f"{figures}\n\n{summary}")
    if peer:
        cases = [(name, own) for name in names for own in (False, True)]
        theirs = by_case(pyvbmc, cases, seeds[:peer], "PyVBMC")
        rows = [
            [
                name,
                *(cell for own in (False, True) for cell in cells(theirs[name, own], truths[name])),
            ]
            for name in names
        ]
        header = [
            "Problem",
            "PyVBMC, same budget",
            "Runs",
            "Seconds",
            "At its own budget",
            "Runs",
            "Seconds",
        ]
        publish(
            "calibration-peer",
            f"{table(header, rows)}\n\nSeeds for each figure: {len(seeds[:peer])}.",
        )


def holds(name, seed):
    """Whether each 90% interval holds the input behind one data set from the prior."""
    f, randomness, budget = SIMULATORS[name]
    rng = np.random.default_rng([seed, 1])
    x = {key: dist.rvs(1, random_state=rng) for key, dist in SMALL_PRIOR.items()}
    observed = rng.normal(f(x | {"seed": rng.integers(2**31, size=1)})[0], NOISE)
    options = {"observed": observed, "noise": NOISE, "budget": budget, "rng": seed}
    frame = cq.calibrate(f, SMALL_PRIOR | randomness, **options).to_frame(0.9)
    return [row.low <= x[row.input][0] <= row.high for row in frame.itertuples()]


def coverage(sets):
    found = by_case(holds, [(name,) for name in SIMULATORS], range(sets), "data sets")
    rows = [
        [name, SIMULATORS[name][2], sets, *(f"{share:.0%}" for share in np.mean(held, axis=0))]
        for (name,), held in found.items()
    ]
    header = ["Simulator", "Runs", "Data sets", *(f"Holds the {key}" for key in SMALL_PRIOR)]
    publish("calibration-coverage", table(header, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="*", default=list(PROBLEMS), choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", type=int, default=100, help="data sets for each simulator")
    parser.add_argument("--pyvbmc", type=int, default=0, metavar="SEEDS", help="also measure it")
    arguments = parser.parse_args()
    if arguments.problems:
        accuracy(arguments.problems, range(arguments.seeds), arguments.pyvbmc)
    if arguments.sets:
        coverage(arguments.sets)
