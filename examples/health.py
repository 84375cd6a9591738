"""The value of more research on two treatments, in the 19-input model of Brennan and others."""

import numpy as np
from scipy import stats

import condquad as cq

# Four inputs are correlated, so they share one distribution under a tuple of names.
means, spreads = [0.7, 3.0, 0.8, 3.0], np.array([0.1, 0.5, 0.1, 1.0])
cov = (0.6 + 0.4 * np.eye(4)) * np.outer(spreads, spreads)
x_dist = {
    ("response_a", "years_a", "response_b", "years_b"): stats.multivariate_normal(means, cov),
    "day_cost": stats.norm(400, 200),
}
for name, first, second in [
    ("price", (1000, 1), (1500, 1)),
    ("admitted", (0.1, 0.02), (0.08, 0.02)),
    ("days", (5.2, 1), (6.1, 1)),
    ("utility", (0.3, 0.1), (0.3, 0.05)),
    ("harmed", (0.25, 0.1), (0.2, 0.05)),
    ("harm", (-0.1, 0.02), (-0.1, 0.02)),
    ("harm_years", (0.5, 0.2), (0.5, 0.2)),
]:
    x_dist |= {f"{name}_a": stats.norm(*first), f"{name}_b": stats.norm(*second)}


def net_benefit(x, arm):
    p = {name.removesuffix(f"_{arm}"): values for name, values in x.items()}
    gain = p["response"] * p["utility"] * p["years"] + p["harmed"] * p["harm"] * p["harm_years"]
    return 10_000 * gain - p["price"] - p["admitted"] * p["days"] * p["day_cost"]


def f(x):
    return {arm: net_benefit(x, arm) for arm in "ab"}


studies = {"trial": ["response_a", "response_b"], "follow-up": ["years_a", "years_b"]}
print(cq.evppi(f, x_dist, of=studies | {"everything": "all"}, budget=256, rng=0))
