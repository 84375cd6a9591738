"""The value of information against a GAM, and Sobol indices against SciPy's."""

from functools import cache

import numpy as np
from scipy import special, stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, command_line, rms
from benchmarks.peers import recorded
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


def evsi(seeds=8):
    rows = []
    for (runs,), found in by_case(trials, [(128,), (5000,)], range(seeds), "evsi").items():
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
    publish("evsi", table(["Call", "RMSE", "GAM", "Coverage", "Width"], rows), seeds)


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
# For each model one input, a pair, and a large group.
GROUPS = [("health", group) for group in [(5,), (6, 15), (4, 5, 6, 13, 14, 15)]]
GROUPS += [("screening", group) for group in [(2,), (0, 2), (0, 2, 4, 5, 6)]]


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


def random_rows(name, seed):
    f, mean, cov = MODELS[name]
    x = stats.multivariate_normal(mean, cov).rvs(1000, random_state=seed)
    return f(x), x


def tabled(name, group, seed):
    return Trial.of(cq.evppi_from_runs(*random_rows(name, seed), of=group), evppi_of(name, group))


def gam_error(name, group, seed):
    y, x = random_rows(name, seed)
    return gam(y, x[:, group]) - evppi_of(name, group)


def gam_errors(seeds):
    found = by_case(gam_error, GROUPS, seeds, "GAM")
    return {f"{name} {group}": rms(errors) for (name, group), errors in found.items()}


def tables(seeds=20):
    """The rows' own luck is most of the error, so the GAM should have the same seeds."""
    theirs, their_seeds = recorded.measured("GAM", gam_errors, 20)
    rows = []
    for (name, group), each in by_case(tabled, GROUPS, range(seeds), "tables").items():
        errors = rms([t.errors for t in each]), theirs[f"{name} {group}"]
        rows.append([name, group, *map(short, errors), f"{Score.of(each).coverage:.2f}"])
    text = table(["Model", "Positions", "RMSE", "GAM", "Coverage"], rows)
    publish("tables", text, f"{seeds}, and {their_seeds} for the GAM")


EVPPI = {(4, 13): 247.91, (6, 15): 536.52, (4, 5, 13, 14): 841.22}


def simulated(seed):
    estimate = cq.evppi(net_benefit, HEALTH, of=list(EVPPI), budget=256, rng=seed)
    return [Trial.of(estimate[j], truth) for j, truth in enumerate(EVPPI.values())]


def evppi(seeds=5):
    found = by_case(simulated, [()], range(seeds), "evppi")[()]
    rows = []
    for (group, truth), each in zip(EVPPI.items(), zip(*found, strict=True), strict=True):
        error = rms([t.errors for t in each])
        rows.append([group, truth, short(error), f"{Score.of(each).coverage:.2f}"])
    publish("evppi", table(["Positions", "Truth", "RMSE", "Coverage"], rows), seeds)


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def sensitivity(seed):
    first, second, both = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    truth = np.array([first, second, 0, first + both, second, both]) / (first + second + both)
    dists = [stats.uniform(-np.pi, 2 * np.pi)] * 3
    ours = cq.sobol_indices(ishigami, dists, budget=256, rng=seed)
    theirs = stats.sobol_indices(func=lambda x: ishigami(x.T), n=64, dists=dists, rng=seed)
    joined = cq.Estimate(
        np.r_[ours.first_order.mean, ours.total_order.mean],
        np.r_[ours.first_order.std, ours.total_order.std],
    )
    return Trial.of(joined, truth), np.r_[theirs.first_order, theirs.total_order] - truth


def sobol(seeds=5):
    each, theirs = zip(*by_case(sensitivity, [()], range(seeds), "sobol")[()], strict=True)
    largest = [np.abs(errors).max(axis=1) for errors in ([t.errors for t in each], theirs)]
    row = [*(short(np.median(own)) for own in largest), f"{Score.of(each).coverage:.2f}"]
    header = ["Largest error, 256 runs", "SciPy's, 320 runs", "Coverage"]
    publish("sobol", table(header, [row]), seeds)


if __name__ == "__main__":
    command_line([evppi, tables, evsi, sobol])
