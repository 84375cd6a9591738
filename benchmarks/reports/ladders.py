"""Models with several levels of fidelity at equal cost."""

from functools import cache

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, command_line, rms
from benchmarks.peers import recorded
from benchmarks.publishing import publish, short, table


def pendulum(x, push):
    """Its energy after 6 s, by `level` semi-implicit Euler steps."""
    steps, angle, speed = x["level"].astype(int), x["angle"].copy(), push.copy()
    for step in range(steps.max()):
        h = np.where(step < steps, 6 / steps, 0)
        speed = speed - h * (x["damping"] * speed + x["gravity"] * np.sin(angle) - x["wind"])
        angle = angle + h * speed
    return speed**2 / 2 + x["gravity"] * (1 - np.cos(angle))


def beam(x, width):
    """The rough model leaves out shear, and scales the side load wrongly."""
    full, section = x["level"] == "full", x["modulus"] * width * x["depth"]
    side = np.where(full, 1, 0.7) * x["side"] / width**2
    return (4e6 * np.hypot(x["load"] / x["depth"] ** 2, side) + full * 300 * x["load"]) / section


def misleading(x, theta):
    true = np.sin(x["a"] + theta) * np.exp(x["b"] / 3)
    return np.where(x["level"] == "true", true, np.cos(3 * x["b"] - theta))


def heat(x, time):
    """The middle of a rod with a skewed start, by finite differences on `level` cells."""
    modes, cells = np.arange(1, 8)[:, None], x["level"]
    rates = (2 * cells * np.sin(np.pi * modes / (2 * cells))) ** 2 * x["diffusivity"]
    start = np.sin(np.pi * modes * x["spot"]) * np.exp(-((modes * x["width"]) ** 2))
    return (start * np.sin(np.pi * modes / 2) * np.exp(-rates * time)).sum(axis=0)


# f, x_dist without the level, theta_dist, costs, budget
LADDERS = {
    "pendulum": (
        pendulum,
        {
            "angle": stats.norm(0.5, 0.2),
            "damping": stats.lognorm(0.3, scale=0.2),
            "gravity": stats.uniform(3, 2),
            "wind": stats.norm(0, 0.1),
        },
        stats.uniform(0, 2.5),
        {50: 1, 200: 4, 1600: 32},
        32,
    ),
    "beam": (
        beam,
        {
            "load": stats.lognorm(0.2, scale=1000),
            "side": stats.norm(500, 150),
            "modulus": stats.lognorm(0.1, scale=2.9e7),
            "depth": stats.uniform(2.5, 1.5),
        },
        stats.uniform(1.5, 2.5),
        {"rough": 1, "full": 20},
        32,
    ),
    "misleading": (
        misleading,
        {"a": stats.norm(), "b": stats.norm()},
        stats.uniform(0, 2),
        {"cheap": 1, "true": 20},
        48,
    ),
    "heat": (
        heat,
        {
            "diffusivity": stats.lognorm(0.4),
            "spot": stats.beta(2, 4),
            "width": stats.uniform(0.1, 0.3),
        },
        stats.uniform(0.005, 0.1),
        {8: 1, 16: 4, 32: 16, 64: 64},
        24,
    ),
}


def sampled(name, count, seed):
    _, inputs, theta_dist, _, _ = LADDERS[name]
    *columns, last = stats.qmc.Sobol(len(inputs) + 1, rng=seed).random(count).T
    return {k: d.ppf(u) for (k, d), u in zip(inputs.items(), columns, strict=True)}, theta_dist.ppf(
        last
    )


def at_level(name, level):
    return lambda x, theta: LADDERS[name][0](x | {"level": np.full(len(theta), level)}, theta)


@cache
def questions(name):
    (_, _, theta_dist, costs, _), (x, _) = LADDERS[name], sampled(name, 2**15, 0)
    thetas = theta_dist.ppf(np.arange(0.5, 8) / 8)
    if name == "misleading":
        return thetas, np.sin(thetas) * np.exp(1 / 18 - 1 / 2)
    return thetas, np.array(
        [at_level(name, list(costs)[-1])(x, np.full(2**15, t)).mean() for t in thetas]
    )


def kriging(name, share, seed):
    """SMT's MFK on nested Sobol points, with this share of the cost at the last level."""
    from smt.applications.mfk import MFK

    _, _, _, costs, budget = LADDERS[name]
    model, prices = MFK(print_global=False), np.array(list(costs.values()))
    sizes = (
        np.r_[(1 - share) / (len(prices) - 1) / prices[:-1], share / prices[-1]]
        * budget
        * prices[-1]
    )
    x, theta = sampled(name, int(sizes[0]), seed)
    for j, (level, size) in enumerate(zip(costs, sizes.astype(int), strict=True)):
        own = {key: column[:size] for key, column in x.items()}
        points, y = (
            np.column_stack([*own.values(), theta[:size]]),
            at_level(name, level)(own, theta[:size]),
        )
        model.set_training_values(points, y, name=j if j < len(prices) - 1 else None)
    model.train()
    nodes = np.transpose(list(sampled(name, 4096, 1)[0].values()))
    thetas, truth = questions(name)
    return [model.predict_values(np.c_[nodes, np.full(4096, t)]).mean() for t in thetas] - truth


def ours(name, laddered, seed):
    (f, inputs, theta_dist, costs, budget), (thetas, truth) = LADDERS[name], questions(name)
    if laddered:
        inputs = inputs | {"level": cq.Fidelity(costs)}
    else:
        f = at_level(name, list(costs)[-1])
    posterior = cq.parametric(f, inputs, theta_dist, budget=budget, rng=seed)
    return Trial.of(posterior(thetas), truth)


def kriging_errors(seeds):
    """At the better of two splits of the cost."""
    shares = (0.5, 0.75)
    found = by_case(kriging, [(name, share) for name in LADDERS for share in shares], seeds, "MFK")
    return {name: min(rms(found[name, share]) for share in shares) for name in LADDERS}


def accuracy(seeds=4):
    theirs, their_seeds = recorded.measured("MFK", kriging_errors, 10)
    cases = [(name, laddered) for name in LADDERS for laddered in (True, False)]
    found = by_case(ours, cases, range(seeds), "runs")
    rows = []
    for name in LADDERS:
        errors = [rms([t.errors for t in found[name, laddered]]) for laddered in (True, False)]
        cells = map(short, [*errors, theirs[name]])
        score = Score.of(found[name, True])
        rows.append([name, *cells, f"{score.coverage:.2f}", short(score.width)])
    header = ["RMSE", "`Fidelity`", "Last level alone", "MFK", "Coverage", "Width"]
    publish("ladders", table(header, rows), f"{seeds}, and {their_seeds} for MFK")


if __name__ == "__main__":
    command_line([accuracy])
