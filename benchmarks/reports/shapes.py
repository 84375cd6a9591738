"""Curves as outputs: the error on an epidemic against a peer, and the cost of many values."""

import resource
import subprocess
import sys
import time
import warnings

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.publishing import publish, short, table

DAYS, BUDGET, SEEDS = 365, 256, range(3)
INPUTS = {
    "r0": stats.lognorm(0.1, scale=2.2),
    "infectious": stats.gamma(40, scale=7 / 40),
    "latent": stats.gamma(25, scale=4 / 25),
}
DISTANCING = stats.uniform(0, 0.3)
THETAS = np.linspace(0.015, 0.285, 10)


def epidemic(x, distancing):
    """The share of people who are infectious on each day of an SEIR model, by Runge-Kutta."""
    contact = x["r0"] * (1 - distancing) / x["infectious"]

    def slope(state):
        s, e, i = state
        onset = e / x["latent"]
        return np.array([-contact * s * i, contact * s * i - onset, onset - i / x["infectious"]])

    state, days = np.outer([1 - 1e-3, 0, 1e-3], np.ones(len(contact))), []
    for _ in range(DAYS):
        a = slope(state)
        b = slope(state + a / 2)
        c = slope(state + b / 2)
        state = state + (a + 2 * b + 2 * c + slope(state + c)) / 6
        days.append(state[2])
    return {"infectious": np.transpose(days)}


def inputs(uniform):
    return {name: dist.ppf(u) for (name, dist), u in zip(INPUTS.items(), uniform.T, strict=True)}


def truth():
    """By a product of Gauss-Hermite rules."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    grid = np.stack(np.meshgrid(*[np.arange(20)] * 3), axis=-1).reshape(-1, 3)
    x, weights = inputs(stats.norm.cdf(nodes[grid])), (weights / weights.sum())[grid].prod(axis=1)
    return np.array([weights @ epidemic(x, theta)["infectious"] for theta in THETAS])


def peer(seed):
    """PCA to 99.99% of the variance and a process for each component, on Sobol points."""
    from sklearn.decomposition import PCA
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    def features(x, theta):
        scaled = [(x[name] - dist.mean()) / dist.std() for name, dist in INPUTS.items()]
        theta = np.broadcast_to((theta - DISTANCING.mean()) / DISTANCING.std(), len(scaled[0]))
        return np.column_stack([*scaled, theta])

    uniform = stats.qmc.Sobol(4, seed=seed).random(BUDGET)
    x, theta = inputs(uniform[:, :3]), DISTANCING.ppf(uniform[:, 3])
    pca, draws = PCA(0.9999), inputs(stats.qmc.Sobol(3, seed=seed).random(4096))
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(4)) + kernels.WhiteKernel(
        1e-4, (1e-10, 1)
    )
    means = []
    for scores in pca.fit_transform(epidemic(x, theta)["infectious"]).T:
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit(features(x, theta), scores)
        means.append([process.predict(features(draws, at)).mean() for at in THETAS])
    return pca.inverse_transform(np.transpose(means))


def accuracy():
    exact, own, theirs, covered = truth(), [], [], []
    for seed in SEEDS:
        posterior = cq.parametric(epidemic, INPUTS, DISTANCING, budget=BUDGET, rng=seed)
        found = posterior["infectious"](THETAS)
        low, high = found.interval()
        own.append(np.sqrt(np.mean((found.mean - exact) ** 2)))
        theirs.append(np.sqrt(np.mean((peer(seed) - exact) ** 2)))
        covered.append(np.mean((low <= exact) & (exact <= high)))
    return np.median(own), np.median(theirs), np.mean(covered)


def cost(values):
    """Seconds and megabytes in this process, for a pulse that is cheap to compute."""
    times = np.linspace(0.5, 4, values) if values > 1 else np.array([2.0])

    def pulse(x, theta):
        lag = times - 2 - 0.3 * x[:, :1] - theta[:, None]
        return np.exp(0.2 * x[:, 1:2]) / (1 + lag**2 * np.exp(0.3 * x[:, 2:]))

    problem = pulse, [stats.norm()] * 3, stats.uniform()
    cq.parametric(*problem, budget=24, rng=0)  # loads the compiled loops
    start = time.perf_counter()
    cq.parametric(*problem, budget=BUDGET, rng=0)(THETAS)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cost_alone(values):
    printed = subprocess.check_output([sys.executable, "-m", __spec__.name, str(values)], text=True)
    return list(map(float, printed.split()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:]:
        print(*cost(int(sys.argv[1])))
        sys.exit()
    (one, _), (many, memory), (own, theirs, coverage) = *map(cost_alone, (1, 10_000)), accuracy()
    rows = [
        ["Error on the epidemic curve", short(own)],
        ["Error of PCA with scikit-learn", f"{short(theirs)}, or {short(theirs / own)} times that"],
        ["Coverage of the 95% interval", f"{coverage:.2f}"],
        ["Time for one output", f"{short(one)} s"],
        ["Time for 10,000 values a run", f"{short(many)} s, or {short(many / one)} times that"],
        ["Peak memory for 10,000 values a run", f"{memory:.0f} MB"],
    ]
    publish("shapes", table([f"At {BUDGET} runs", "Measured"], rows))
