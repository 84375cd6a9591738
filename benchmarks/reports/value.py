"""The value of information against a GAM: `evsi`, `evsi_from_runs`, tables, and their speed."""

import sys
import time
from functools import cache

import numpy as np
from scipy import special, stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, rms
from benchmarks.problems.reference import HEALTH_COV, HEALTH_MEAN, net_benefit
from benchmarks.publishing import publish, short, table

HEALTH = stats.multivariate_normal(HEALTH_MEAN, HEALTH_COV)
SIZES = (10, 50, 250)
DRUG = {
    "response": stats.beta(6, 9),
    "harm": stats.beta(3, 27),
    "gain": stats.lognorm(0.2, scale=0.8),
    "price": stats.gamma(100, scale=52),
}


def drug(x):
    return 20_000 * (x["response"] * x["gain"] - 0.5 * x["harm"]) - x["price"]


def responders(x, size, rng):
    return rng.binomial(size, x["response"])


def trial_value(size):
    """A sum over the trial's results."""
    counts, means = np.arange(size + 1), {name: dist.mean() for name, dist in DRUG.items()}
    after = drug(means | {"response": (6 + counts) / (15 + size)})
    return stats.betabinom.pmf(counts, size, 6, 9) @ np.maximum(after, 0) - max(drug(means), 0)


def gam_fit(difference, x):
    """Splines with a penalty from generalised cross-validation: a tensor for up to four inputs,
    as in R's voi, and beyond that a tensor for each pair."""
    from pygam import LinearGAM, s, te

    dim = x.shape[1]
    terms = s(0) if dim == 1 else te(*range(min(dim, 4)), n_splines=10 if dim == 2 else 4)
    if dim > 4:
        pairs = [te(i, j, n_splines=4) for i in range(dim) for j in range(i)]
        terms = sum(pairs[1:], pairs[0])
    return LinearGAM(terms).gridsearch(x, difference, progress=False).predict(x)


def gam(difference, x):
    fitted = gam_fit(difference, x)
    return np.maximum(fitted, 0).mean() - max(fitted.mean(), 0)


def trials(rows, seed):
    """From the model at 128 runs beside a GAM on 1,000, or both from a table of 5,000 rows."""
    rng, truth = np.random.default_rng(seed), np.array(list(map(trial_value, SIZES)))
    x = {name: dist.rvs(max(rows, 1000), random_state=rng) for name, dist in DRUG.items()}
    asked = {"trial": responders, "size": SIZES, "rng": seed}
    if rows == 128:
        found = cq.evsi(drug, DRUG, budget=rows, **asked)
    else:
        found = cq.evsi_from_runs(drug(x), x, **asked)
    theirs = np.array([gam(drug(x), responders(x, size, rng)[:, None]) for size in SIZES])
    return Trial.of(found, truth), found.mean / truth - 1, theirs / truth - 1


def report_trials():
    rows = []
    for (runs,), found in by_case(trials, [(128,), (5000,)], range(20), "evsi").items():
        each, ours, theirs = zip(*found, strict=True)
        name = "`evsi`, 128 runs" if runs == 128 else "`evsi_from_runs`, 5,000 rows"
        score = Score.of(each)
        rows.append(
            [
                name,
                f"{rms(ours):.2%}",
                f"{rms(theirs):.1%}",
                f"{score.coverage:.2f}",
                f"{score.width:.1f}",
            ]
        )
    return table(["Call", "RMSE", "GAM", "Coverage", "Width"], rows)


def screening(z):
    """A skewed, kinked model of eight inputs, from normal scores of which two are correlated."""
    cure, cost = special.expit(z[:, 0] + 0.5 * z[:, 1]), np.exp(0.5 * z[:, 2] + 0.3 * z[:, 3])
    return (
        6 * cure * (1 + 0.3 * z[:, 4])
        - 2 * cost
        - np.maximum(z[:, 5], 0)
        + np.sin(z[:, 6]) * z[:, 7]
    )


MODELS = {
    "health": (lambda x: np.diff(net_benefit(x))[:, 0], HEALTH_MEAN, HEALTH_COV),
    "screening": (
        screening,
        np.zeros(8),
        np.eye(8) + 0.5 * (np.outer(*np.eye(8)[[0, 4]]) + np.outer(*np.eye(8)[[4, 0]])),
    ),
}
GROUPS = {
    "health": [(5,), (4, 13), (6, 15), (5, 14, 15), (4, 5, 13, 14), (4, 5, 6, 13, 14, 15)],
    "screening": [(0,), (2,), (0, 2), (1, 3, 5), (0, 2, 4, 5, 6)],
}


@cache
def evppi_of(name, group):
    """By nested quasi-Monte Carlo on the conditional normal."""
    (f, mean, cov), known = MODELS[name], list(group)
    order = known + [j for j in range(len(mean)) if j not in known]
    root, dim = np.linalg.cholesky(cov[np.ix_(order, order)])[np.argsort(order)], len(known)
    outer, inner = (
        special.ndtri(stats.qmc.Sobol(d, seed=0).random(n))
        for d, n in ((dim, 2**14), (len(mean) - dim, 256))
    )
    inner = np.vstack([inner, -inner]) @ root[:, dim:].T
    values = np.array([f(mean + root[:, :dim] @ z + inner).mean() for z in outer])
    return np.maximum(values, 0).mean() - max(values.mean(), 0)


def tabled(name, group, seed):
    (f, mean, cov), truth = MODELS[name], evppi_of(name, group)
    x = stats.multivariate_normal(mean, cov).rvs(1000, random_state=seed)
    return Trial.of(cq.evppi_from_runs(f(x), x, of=group), truth), gam(f(x), x[:, group]) - truth


def report_tables():
    rows, ratios = [], []
    cases = [(name, group) for name, groups in GROUPS.items() for group in groups]
    for case, found in by_case(tabled, cases, range(20), "tables").items():
        each, theirs = zip(*found, strict=True)
        ours = rms([t.errors for t in each])
        ratios.append(rms(theirs) / ours)
        rows.append([*case, short(ours), short(rms(theirs)), f"{Score.of(each).coverage:.2f}"])
    text = table(["Model", "Positions", "RMSE", "GAM", "Coverage"], rows)
    return (
        f"{text}\n\nThe GAM's error is {stats.gmean(ratios):.2f} times ours, as a geometric mean."
    )


def seconds(job):
    def once():
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def report_speed():
    x = np.random.default_rng(0).normal(size=(1000, 77))
    effects, costs = screening(x) + x[:, 8:].sum(axis=1) / 10, 9000 * (x[:, 0] + x[:, 9])

    def ours(of, wtp):
        return seconds(lambda: cq.evppi_from_runs(effects, x, of=of, costs=costs, wtp=wtp))

    theirs = seconds(lambda: [gam(2e4 * effects - costs, x[:, [j]]) for j in range(77)])
    rows = [
        [
            "501 values of `wtp`, over one",
            f"{ours(0, np.linspace(0, 5e4, 501)) / ours(0, 2e4):.2f}",
        ],
        ["Each of 77 inputs, over pyGAM", f"{ours('each', 2e4) / theirs:.2f}"],
    ]
    return table(["With 1,000 rows", "Time"], rows)


REPORTS = {"evsi": report_trials, "tables": report_tables, "value-speed": report_speed}

if __name__ == "__main__":
    for name in sys.argv[1:] or REPORTS:
        publish(name, REPORTS[name]())
