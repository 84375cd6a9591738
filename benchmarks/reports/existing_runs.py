"""`fit`, `extrapolate` and `log_evidence` against the usual methods."""

import numpy as np
from scipy import interpolate, signal, stats

import condquad as cq
from benchmarks.harness import (
    DATA,
    PROBLEMS,
    Score,
    Trial,
    by_case,
    command_line,
    named_questions,
    rms,
)
from benchmarks.peers import regressions
from benchmarks.problems import radiata
from benchmarks.publishing import publish, short, table


def _score(name, theta, x):
    dist = PROBLEMS[name].x_dist(theta)
    if name == "sir":
        return 10 * theta / x - 10
    return np.linalg.solve(dist.cov, (dist.mean - x).T).T


def _stein(name, seed):
    theta, x, y = regressions.groups(PROBLEMS[name], 16, 16, np.random.default_rng(seed))
    score = np.concatenate([_score(name, *pair) for pair in zip(theta, x, strict=True)])
    thetas, truth = named_questions(name)
    posterior = cq.fit(y.ravel(), theta=theta.repeat(16, axis=0), x=np.concatenate(x), score=score)
    return Trial.of(posterior(thetas), truth), regressions.gaussian_process(theta, y.mean(axis=1))(
        thetas
    ) - truth


def _evidence(which, given, seed):
    pines = np.genfromtxt(DATA / "radiata" / "radiata.csv", delimiter=",", names=True)
    model, t = (
        radiata.Regression(pines[{"model 1": "x", "model 2": "z"}[which]], pines["y"]),
        np.linspace(0, 1, 16) ** 5,
    )
    values, draws, score = model.ladder(t, 64, np.random.default_rng(seed))
    extras = {"draws": draws, "score": score} if given == "scores" else {}
    estimate = cq.log_evidence(t, values, **extras)
    return Trial.of(estimate, model.log_evidence()), radiata.stepping_stone(
        t, values
    ) - model.log_evidence()


def _trapezoid(g, h):
    return np.trapezoid(g(np.linspace(0, 1, round(1 / h) + 1)), dx=h)


# The estimate at step h for a random constant c, its limit, and its order.
SEQUENCES = {
    "Euler": lambda c: (lambda h: (1 + c * h) ** (1 / h), np.exp(c), 1),
    "central difference": lambda c: (lambda h: np.sin(2 * c * h) / h, 2 * c, 2),
    "trapezoid": lambda c: (lambda h: _trapezoid(lambda x: 1 / (1 + c * x), h), np.log1p(c) / c, 2),
    "trapezoid of a root": lambda c: (
        lambda h: _trapezoid(lambda x: x ** (c / 3), h),
        3 / (3 + c),
        1 + c / 3,
    ),
}


def _limit(name, variant, seed):
    rng, h = np.random.default_rng(seed), 0.5 ** np.arange(1, 6)
    at, truth, order = SEQUENCES[name](rng.uniform(0.5, 2))
    values = np.array([at(step) for step in h])
    std = abs(values[-1] - truth) / 3 if variant == "noisy" else None
    values += rng.normal(0, std or 0, 5)
    estimate = cq.extrapolate(h, values, std=std)
    return Trial.of(estimate, truth), values[-1] + (values[-1] - values[-2]) / (
        2**order - 1
    ) - truth


def _autoregression(rng, shape, memory=0.8):
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - memory**2)
    return signal.lfilter([1], [1, -memory], shocks)


def _regression(noise, runs, seed):
    rng, thetas = np.random.default_rng(seed), np.linspace(0.03, 0.97, 32)
    theta = np.linspace(0, 1, 16).repeat(runs // 16) if "groups" in noise else rng.random(runs)
    errors = {
        "skewed": lambda: (rng.lognormal(0, 1, runs) - np.exp(0.5)) / 4,
        "varying": lambda: rng.normal(0, 0.02 + theta**2),
        "skewed, in groups": lambda: (rng.exponential(size=runs) - 1) * (0.2 + theta),
        "chains, in groups": lambda: _autoregression(rng, (16, runs // 16)).ravel() / 2,
        "one chain": lambda: _autoregression(rng, runs) / 2,
    }[noise]()
    y, truth = np.sin(4 * theta) + errors, np.sin(4 * thetas)
    quartic = np.polynomial.Polynomial.fit(theta, y, 4)
    return Trial.of(cq.fit(y, theta=theta)(thetas), truth), quartic(thetas) - truth


# Functions of θ and of four standard normals, and their means.
CROSSED = {
    "smooth": lambda x, t: np.cos(x * (0.4 + t[:, None] / 2)).prod(axis=1),
    "kinked": lambda x, t: np.abs(x).sum(axis=1) * np.exp(t),
}
CROSSED_MEANS = {
    "smooth": lambda t: np.exp(-2 * (0.4 + t / 2) ** 2),
    "kinked": lambda t: 4 * np.sqrt(2 / np.pi) * np.exp(t),
}


def _crossed(name, draws, seed):
    grid, thetas = np.linspace(0, 1, 8), np.linspace(0.03, 0.97, 32)
    x = np.random.default_rng(seed).normal(size=(draws, 4)).repeat(8, axis=0)
    theta, truth = np.tile(grid, draws), CROSSED_MEANS[name](thetas)
    y = CROSSED[name](x, theta)
    posterior = cq.fit(y, theta=theta, x=x, x_dist=[stats.norm()] * 4)
    averages = interpolate.CubicSpline(grid, y.reshape(draws, 8).mean(axis=0))
    return Trial.of(posterior(thetas), truth), averages(thetas) - truth


def _metropolis(runs, seed):
    """E|x|^1.5 under a normal, from a random-walk chain with its scores."""
    rng, chain = np.random.default_rng(seed), [np.zeros(2)]
    for step, chance in zip(
        rng.normal(0, 1.2, (runs + 50, 2)), rng.exponential(size=runs + 50), strict=True
    ):
        trial = chain[-1] + step
        chain.append(trial if trial @ trial - chain[-1] @ chain[-1] < 2 * chance else chain[-1])
    x, truth = np.array(chain[-runs:]), stats.chi(2).expect(lambda r: r**1.5)
    y = np.linalg.norm(x, axis=1) ** 1.5
    return Trial.of(cq.fit(y, x=x, score=-x)(), truth), y.mean() - truth


def _report(marker, function, cases, seeds, peer):
    rows = []
    for case, pairs in by_case(function, cases, range(seeds), marker).items():
        trials, theirs = zip(*pairs, strict=True)
        errors, score = (rms([t.errors for t in trials]), rms(theirs)), Score.of(trials)
        label = ", ".join(map(str, case))
        rows.append([label, *map(short, errors), f"{score.coverage:.2f}", short(score.width)])
    publish(marker, table(["Case", "RMSE", peer, "Coverage", "Width"], rows), seeds)


def crossed(seeds=6):
    _report("crossed", _crossed, [(n, k) for n in CROSSED for k in (16, 64)], seeds, "Averages")


def stein(seeds=10):
    _report("stein", _stein, [("linear2",), ("sir",)], seeds, "MC + GP")


def chain(seeds=10):
    _report("chain", _metropolis, [(200,), (1000,)], seeds, "Chain average")


def regression(seeds=12):
    kinds = ("skewed", "varying", "skewed, in groups", "chains, in groups", "one chain")
    _report("regression", _regression, [(kind, 128) for kind in kinds], seeds, "Quartic")


def limit(seeds=12):
    cases = [(name, variant) for name in SEQUENCES for variant in ("order learned", "noisy")]
    _report("limit", _limit, cases, seeds, "Richardson")


def evidence(seeds=10):
    if not DATA.exists():
        raise SystemExit("The log evidence needs CONDQUAD_DATA, as docs/architecture.md says.")
    cases = [(model, s) for s in ("scores", "no scores") for model in ("model 1", "model 2")]
    _report("evidence", _evidence, cases, seeds, "Stepping stone")


if __name__ == "__main__":
    command_line([crossed, stein, chain, regression, limit, evidence])
