"""calibrate against exact posteriors and two peers, on records with real errors, and on HYMOD."""

import resource
import time

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import by_case, command_line, run_all
from benchmarks.peers import inversion
from benchmarks.problems import catchment, records
from benchmarks.publishing import publish, short, table

FIRST_SEED = 6000


def _ours(problem):
    prior = [stats.norm()] * len(problem.actual)
    options = {"noise": problem.noise, "budget": problem.runs, "rng": problem.seed}
    return cq.calibrate(problem.f, prior, observed=problem.observed, **options).sample(4000, rng=0)


METHODS = {
    "`calibrate`": _ours,
    "Ensemble smoother": inversion.ensemble_smoother,
    "Emulator and MCMC": inversion.emulator_under_mcmc,
}


def _judged(method, seed):
    """Coverage, width and error beside the oracle's, over the inputs that the data inform."""
    problem = records.Problem(seed)
    draws, oracle = METHODS[method](problem), problem.oracle_std()
    informed = oracle < 0.8
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    covered = ((low <= problem.actual) & (problem.actual <= high))[informed].mean()
    errors = ((draws.mean(axis=0) - problem.actual) / oracle)[informed]
    return covered, stats.gmean((draws.std(axis=0) / oracle)[informed]), np.sqrt(np.mean(errors**2))


def real_errors(seeds=100):
    fresh = range(FIRST_SEED, FIRST_SEED + seeds)
    results = by_case(_judged, [(method,) for method in METHODS], fresh, "records")
    kinds = np.array([records.Problem(seed).errors for seed in fresh])
    rows = []
    for kind in (*records.ERRORS, "all"):
        rows.append([kind])
        for each in results.values():
            chosen = np.array(each)[(kinds == kind) | (kind == "all")]
            figures = (chosen[:, 0].mean(), *np.median(chosen[:, 1:], axis=0))
            rows[-1].append(", ".join(f"{figure:.2f}" for figure in figures))
    header = ["Errors", *(f"{method}: coverage, width, error" for method in METHODS)]
    publish("calibrate", table(header, rows), f"{fresh[0]} to {fresh[-1]}")


def _catchment(seed):
    start = time.process_time()
    options = {"log_likelihood": catchment.log_likelihood, "budget": 256, "rng": seed}
    fit = cq.calibrate(catchment.observed_flows, catchment.case()["prior"], **options)
    cost = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    peak = cq.integrate(catchment.yearly_peak, fit.x_dist, budget=48, rng=seed)
    return fit.to_frame(), peak.interval(), cost


def hymod(seeds=3):
    (exact,) = run_all(_exact_catchment, [(0,)], "MCMC")
    truth, rows = catchment.yearly_peak(exact).mean(), []
    for frame, (low, high), cost in run_all(_catchment, [(10 + s,) for s in range(seeds)], "HYMOD"):
        shift = (np.abs(frame["mean"] - exact.mean(axis=0)) / exact.std(axis=0)).max()
        ratios = frame["std"] / exact.std(axis=0)
        spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
        rows.append([short(shift), spread, f"{low:.1f} to {high:.1f}", *(f"{c:.0f}" for c in cost)])
    header = ["Largest error of a mean, in stds", "Std over the true one"]
    header += [f"Projected peak, truly {truth:.1f}", "Seconds", "Peak MB"]
    publish("hymod", table(header, rows), f"{seeds}, one a row")


def _exact_catchment(_):
    return catchment.exact_draws()


def _linear(inputs, seed):
    """The mean share of the exact marginal posteriors that the 95% intervals hold."""
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(inputs + 2, inputs)) / np.sqrt(inputs)
    observed = matrix @ rng.normal(size=inputs) + 0.1 * rng.normal(size=inputs + 2)
    cov = np.linalg.inv(np.eye(inputs) + matrix.T @ matrix / 0.01)
    exact = stats.norm(cov @ matrix.T @ observed / 0.01, np.sqrt(np.diag(cov)))
    options = {"observed": observed, "noise": 0.1, "budget": 4 * inputs + 8, "rng": seed}
    frame = cq.calibrate(lambda x: x @ matrix.T, [stats.norm()] * inputs, **options).to_frame()
    return np.mean(exact.cdf(frame["high"]) - exact.cdf(frame["low"]))


def many_inputs(seeds=2):
    held = by_case(_linear, [(40,), (100,)], range(seeds), "inputs")
    rows = [[inputs, 4 * inputs + 8, f"{np.mean(each):.2f}"] for (inputs,), each in held.items()]
    publish(
        "calibrate-inputs", table(["Inputs", "Runs", "Share of the posterior held"], rows), seeds
    )


if __name__ == "__main__":
    command_line([real_errors, hymod, many_inputs])
