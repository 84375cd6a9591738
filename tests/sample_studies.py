"""The problems behind the sample studies, and how the released code wrote them.

Running this file under a release writes that release's samples, with its answers beside them.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import stats

import condquad as cq


def _named(x, theta):
    return np.exp(-x["rate"] * theta["time"]) + x["a"] * x["b"]


def _several(x, theta):
    return {"wave": np.cos(x + 2 * theta), "square": x**2 * theta}


def _fragile(x, theta):
    return np.where(x > 1.5, np.nan, np.cos(x + 2 * theta))


_PAIR = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
_PRICE = cq.Transform(lambda u, spot: spot * np.exp(0.2 * u), stats.norm())
# f, x_dist, theta_dist and options.
PROBLEMS = {
    "named": (_named, {"rate": stats.gamma(2), ("a", "b"): _PAIR}, {"time": stats.uniform()}, {}),
    "outputs": (_several, stats.norm(), stats.uniform(), {"method": "two-stage"}),
    "failed": (_fragile, stats.norm(), stats.uniform(), {}),
    "transform": (lambda x, t: np.maximum(x - 0.5, 0), _PRICE, stats.uniform(), {}),
}


def _shaped(x, theta):
    rate = x["rate"] * np.where(theta == "fast", 2, 1)
    return {"path": np.exp(-np.outer(rate, np.linspace(0, 1, 30))), "rate": rate}


# What format 2 added: labels, arrays and bounds.
_SPEED = cq.Categorical(["slow", "fast"])
SHAPES = _shaped, {"rate": stats.gamma(2)}, _SPEED, {"bounds": {"path": (0, 1)}}
THETAS = [0.25, 0.5, 0.75]


def _mixed(x, theta):
    walk = x["z"].sum(axis=1) / 20**0.5
    return theta * x["n"] + x["row"]["age"] / 50 + 0.1 * walk**2 + 1 / x["steps"]


_INPUTS = {
    "n": stats.poisson(3),
    "row": cq.Samples({"age": np.arange(20, 80)}),
    "z": cq.Draws(20),
    "steps": cq.Fidelity({10: 1, 1000: 4}),
}
# Counts, a table, a simulator's own draws and levels of fidelity, with runs left pending.
MIXED = _mixed, _INPUTS, stats.uniform()


def answer(name, store, budget):
    f, x_dist, theta_dist, options = PROBLEMS[name]
    with cq.Study(x_dist, theta_dist, store=store, rng=0, **options) as study:
        return study.run(f, budget=budget, skip_failed=True)(THETAS)


def write_mixed(store):
    with cq.Study(*MIXED[1:], store=store, kernel=cq.Matern(2.5), rng=0) as study:
        study.run(MIXED[0], budget=32)
        study.ask(3)


def write_calibration(path):
    """A line through 12 observations, whose posterior has the mean (1, 2) to within 0.02."""
    times = np.linspace(0, 1, 12)
    options = {"observed": 1 + 2 * times, "noise": 0.01, "budget": 12, "rng": 0}
    fit = cq.calibrate(lambda x: x[:, :1] + x[:, 1:] * times, [stats.norm(0, 3)] * 2, **options)
    fit.save(path)
    cq.parametric(lambda x, t: x[:, 1] * t, fit.x_dist, stats.uniform(), budget=16, rng=0).save(
        path.replace("calibration", "projection")
    )


if __name__ == "__main__":
    stem, answers = Path(__file__).parent / "samples" / f"study-{sys.argv[1]}", {}
    for name in PROBLEMS:
        estimate = answer(name, f"{stem}-{name}.db", 49)
        answers[name] = {"mean": estimate.mean.tolist(), "std": estimate.std.tolist()}
    cq.parametric(*SHAPES[:3], budget=32, store=f"{stem}-shapes.db", rng=0, **SHAPES[3])
    write_mixed(f"{stem}-mixed.db")
    write_calibration(f"{stem}-calibration.db")
    Path(f"{stem}-answers.json").write_text(json.dumps(answers, indent=1) + "\n")
