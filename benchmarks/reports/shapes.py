"""Curves as outputs: the error on an epidemic against a peer."""

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import by_case, command_line, rms
from benchmarks.peers import recorded
from benchmarks.publishing import publish, short, table

DAYS, BUDGET = 365, 256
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


def peer_errors(seeds):
    exact = truth()
    means = by_case(peer, [()], seeds, "PCA")[()]
    return {"epidemic": np.median([rms(mean - exact) for mean in means])}


def ours(seed):
    posterior = cq.parametric(epidemic, INPUTS, DISTANCING, budget=BUDGET, rng=seed)
    found = posterior["infectious"](THETAS)
    return found.mean, *found.interval()


def accuracy(seeds=3):
    theirs, their_seeds = recorded.measured("PCA", peer_errors, 3)
    found = by_case(ours, [()], range(seeds), "curves")[()]
    errors, low, high = np.swapaxes(found, 0, 1) - truth()
    own = np.median([rms(each) for each in errors])
    row = [BUDGET, short(own), short(theirs["epidemic"]), f"{np.mean(low * high <= 0):.2f}"]
    text = table(["Runs", "Error", "PCA with scikit-learn", "Coverage"], [row])
    publish("shapes", text, f"{seeds}, and {their_seeds} for the peer")


if __name__ == "__main__":
    command_line([accuracy])
