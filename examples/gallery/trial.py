import numpy as np
import pandas as pd
from heormodel.models.markov import CohortSpec, MarkovModel
from scipy import stats

import condquad as cq


def arm(p, name):
    """A drug slows the progress from stable to severe disease."""
    treated = name == "drug"
    progress = -np.expm1(-p["progress"] * np.exp(treated * p["log_ratio"]))
    stable = [0.98 * (1 - progress), 0.98 * progress, 0.02]
    transition = np.array([stable, [0, 1 - p["death"], p["death"]], [0, 0, 1]])
    costs = np.array([1000 + 2200 * treated, p["care"], 0])
    return CohortSpec(transition, costs, np.array([0.85, p["utility"], 0]))


cohort = MarkovModel(
    states=("stable", "severe", "dead"),
    interventions=("usual", "drug"),
    transitions_and_rewards=arm,
    n_cycles=40,
)


def outcomes(x):
    found = cohort.evaluate(pd.DataFrame(x).rename_axis("iteration"))
    return {"costs": found.costs_wide(), "effects": found.effects_wide()}


def trial(x, size, rng):
    """The estimated log hazard ratio, if a third of the patients progress."""
    return rng.normal(x["log_ratio"], np.sqrt(12 / size))


inputs = {
    "progress": stats.gamma(40, scale=0.004),
    "log_ratio": stats.norm(-0.45, 0.2),
    "death": stats.beta(20, 80),
    "care": stats.gamma(16, scale=500),
    "utility": stats.beta(25, 25),
}
SIZES = np.array([100, 200, 400, 800, 1600])


def study(seed):
    options = {"wtp": 15_000, "population": 5000, "rng": seed}
    return cq.evsi(outcomes, inputs, trial=trial, size=SIZES, budget=64, **options)


if __name__ == "__main__":
    value = study(0)
    best = np.argmax(value.mean - 500_000 - 2000 * SIZES)
    print(f"The greatest net gain is with {SIZES[best]} patients, who are worth", value[best])
    value.plot().figure.savefig("trial.png")
