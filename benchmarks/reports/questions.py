"""Questions with and without a goal."""

from functools import cache

import numpy as np
from scipy import optimize, special, stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, command_line, rms
from benchmarks.peers import recorded, regressions
from benchmarks.publishing import publish, short, table, yes_or_no

NODES, WEIGHTS = special.roots_hermitenorm(80)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
SLOPES, CENTRE = np.array([0.9, 0.6, 0.4, 0.3]), np.array([0.3, 0.6, 0.45, 0.7, 0.2, 0.55])


def branin(a, b):
    bowl = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 5 * a


def smoothed_branin(t):
    return WEIGHTS @ branin(t[0] + 0.5 * NODES[:, None], t[1] + 0.5 * NODES) @ WEIGHTS


def dose_for(share):
    def reached(dose):
        return WEIGHTS @ special.expit(4 * np.log(dose / 100) + np.linalg.norm(SLOPES) * NODES)

    return optimize.brentq(lambda dose: reached(dose) - share, 20, 400)


def straddle_shortfall():
    spot, sigma = stats.lognorm(0.1, scale=100).ppf(np.arange(0.5, 2e6) / 2e6), np.sqrt(0.0392)
    d = np.log(spot / 100) / sigma + sigma / 2
    loss = 2 * (spot * special.ndtr(d) - 100 * special.ndtr(d - sigma)) - spot + 100
    return np.sort(loss)[-20_000:].mean()


def noise(seeds):
    return np.array([np.random.default_rng(seed).normal() for seed in seeds])


def six(x, theta):
    return -np.exp(-(((theta + x[:, None] * SLOPES[[0, 1, 2, 3, 0, 1]] - CENTRE) ** 2).sum(axis=1)))


def mean_wait(seeds, load):
    gaps, work = np.array(
        [np.random.default_rng(s).exponential(size=(2, 100)) for s in seeds]
    ).T.swapaxes(0, 1)
    walk = np.cumsum(load * work - gaps, axis=0)
    return (walk - np.minimum.accumulate(np.minimum(walk, 0))).mean(axis=0)


UNIT, NORMAL = stats.uniform(), stats.norm()
# f, x_dist, theta_dist, budget, goal, truth
QUESTIONS = {
    "robust optimum": (
        lambda x, t: branin(*(t + x).T),
        [stats.norm(0, 0.5)] * 2,
        [stats.uniform(-5, 15), stats.uniform(0, 15)],
        80,
        lambda p: p.minimum().theta,
        lambda: optimize.minimize(smoothed_branin, [-3.5, 13], method="Nelder-Mead", tol=1e-12).x,
    ),
    "effective dose": (
        lambda x, dose: special.expit(4 * np.log(dose / 100) + x @ SLOPES),
        [NORMAL] * 4,
        stats.uniform(20, 380),
        64,
        lambda p: p.crossing(0.9),
        lambda: dose_for(0.9),
    ),
    "delta of a call": (
        lambda x, t: np.maximum(t[:, 0] * np.exp(t[:, 1] * x - t[:, 1] ** 2 / 2) - 100, 0),
        NORMAL,
        [stats.uniform(70, 60), stats.uniform(0.1, 0.4)],
        128,
        lambda p: p.gradient([105, 0.2])[0],
        lambda: special.ndtr(np.log(1.05) / 0.2 + 0.1),
    ),
    "shortfall": (
        lambda x, spot: np.abs(spot * np.exp(x @ [0.16, 0.1, 0.06] - 0.0196) - 100),
        [NORMAL] * 3,
        stats.lognorm(0.1, scale=100),
        128,
        lambda p: p.expected_shortfall(0.99),
        straddle_shortfall,
    ),
    "six parameters": (
        six,
        stats.norm(0, 0.1),
        [UNIT] * 6,
        128,
        lambda p: p.minimum().theta,
        lambda: CENTRE,
    ),
    "noisy optimum": (
        lambda s, t: (t[:, 0] * np.exp(-4 * t[:, 0])) * 10 * np.sin(2.5 * t[:, 1]) + 0.1 * noise(s),
        cq.Seed(),
        [UNIT] * 2,
        200,
        lambda p: p.maximum().theta,
        lambda: np.array([0.25, np.pi / 5]),
    ),
    "noisy best value": (
        lambda s, t: np.sin(9 * t) * t + 0.2 * noise(s),
        cq.Seed(),
        UNIT,
        128,
        lambda p: p.maximum().value,
        lambda: max((t := np.linspace(0, 1, 10**5)) * np.sin(9 * t)),
    ),
    "threshold of events": (
        lambda s, t: 1.0 * (noise(s) < 6 * t - 3),
        cq.Seed(),
        UNIT,
        256,
        lambda p: p.crossing(0.8),
        lambda: (special.ndtri(0.8) + 3) / 6,
    ),
}
HELD_OUT = {"six parameters", "noisy optimum", "noisy best value"}


@cache
def truth(name):
    return QUESTIONS[name][-1]()


def asked(name, aimed, seed):
    f, x_dist, theta_dist, budget, goal, _ = QUESTIONS[name]
    posterior = cq.parametric(
        f, x_dist, theta_dist, budget=budget, goal=goal if aimed else None, rng=seed
    )
    return Trial.of(goal(posterior), truth(name))


def goals(seeds=10):
    cases = [(name, aimed) for name in QUESTIONS for aimed in (False, True)]
    found = by_case(asked, cases, range(seeds), "goals")
    rows = []
    for name in QUESTIONS:
        pair = found[name, False], found[name, True]
        errors = [short(rms([t.errors for t in each])) for each in pair]
        covered = ", ".join(f"{Score.of(each).coverage:.2f}" for each in pair)
        rows.append([name, yes_or_no(name not in HELD_OUT), QUESTIONS[name][3], *errors, covered])
    header = ["Question", "In development", "Runs", "RMSE, plain", "RMSE, goal", "Coverage"]
    publish("goals", table(header, rows), seeds)
    report_regret(found["robust optimum", True])


def regret(theta):
    return smoothed_branin(theta) - smoothed_branin(truth("robust optimum"))


def optuna_regret(repeats, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    f, _, _, budget, *_ = QUESTIONS["robust optimum"]
    rng = np.random.default_rng(seed)

    def mean(trial):
        at = [trial.suggest_float("a", -5, 10), trial.suggest_float("b", 0, 15)]
        return f(rng.normal(0, 0.5, (repeats, 2)), np.array(at)).mean()

    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
    study.optimize(mean, n_trials=budget // repeats)
    # The trial that a regression favours, since the least result is partly luck.
    tried = np.array([list(trial.params.values()) for trial in study.trials])
    fitted = regressions.gaussian_process(tried, [trial.value for trial in study.trials])(tried)
    return regret(tried[fitted.argmin()])


def optuna_regrets(seeds):
    found = by_case(optuna_regret, [(1,), (2,), (4,)], seeds, "Optuna")
    return {str(repeats): np.mean(each) for (repeats,), each in found.items()}


def report_regret(trials):
    theirs, their_seeds = recorded.measured("Optuna", optuna_regrets, 10)
    own = np.mean([regret(truth("robust optimum") + trial.errors) for trial in trials])
    header = ["condquad", *(f"Optuna, means of {repeats}" for repeats in theirs)]
    text = table(header, [map(short, [own, *theirs.values()])])
    publish("regret", text, f"{len(trials)}, and {their_seeds} for Optuna")


@cache
def paired_differences():
    seeds = np.arange(100_000) + 2**31
    return mean_wait(seeds, 0.85) - mean_wait(seeds, 0.8)


def _difference(seed):
    def goal(posterior):
        return posterior.difference(0.85, 0.8)

    posterior = cq.parametric(
        mean_wait, cq.Seed(), stats.uniform(0.3, 0.65), budget=256, goal=goal, rng=seed
    )
    return Trial.of(goal(posterior), paired_differences().mean())


def difference(seeds=8):
    trials = by_case(_difference, [()], range(seeds), "difference")[()]
    errors = rms([t.errors for t in trials]), paired_differences().std() / np.sqrt(128)
    row = [*map(short, errors), f"{Score.of(trials).coverage:.2f}"]
    header = ["RMSE, 256 runs", "128 pairs with common seeds", "Coverage"]
    publish("difference", table(header, [row]), seeds)


if __name__ == "__main__":
    command_line([goals, difference])
