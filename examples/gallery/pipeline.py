import fluids
import numpy as np
from scipy import stats

import condquad as cq

LENGTH = 5000  # m


def parts(x, size):
    """The Reynolds number, and the drop in pressure (bar) if the flow is laminar or turbulent."""
    bore = size["diameter"] - 2 * x["wax"]
    speed = x["flow"] / (np.pi * bore**2 / 4)
    reynolds = fluids.Reynolds(V=speed, D=bore, rho=900, mu=x["viscosity"])

    def drop(friction):
        return fluids.dP_from_K(fluids.K_from_f(friction, LENGTH, bore), 900, speed) / 1e5

    turbulent = fluids.Clamond(reynolds, x["roughness"] / bore)
    return {"reynolds": reynolds, "laminar": drop(64 / reynolds), "turbulent": drop(turbulent)}


def regime(y, x, size):
    return np.where(y["reynolds"] < 2040, y["laminar"], y["turbulent"])


inputs = {
    "flow": stats.lognorm(0.25, scale=0.035),  # m³/s
    "viscosity": stats.lognorm(0.4, scale=0.07),  # Pa s
    "roughness": stats.loguniform(2e-5, 3e-4),  # m
    "wax": stats.uniform(0, 0.006),  # m
}
sizes = {"diameter": stats.uniform(0.15, 0.2)}


def study(seed):
    drop = cq.parametric(parts, inputs, sizes, budget=48, vectorized=False, rng=seed).apply(regime)
    return drop, drop.crossing(5)


if __name__ == "__main__":
    drop, diameter = study(0)
    print("Diameter at which the mean drop is 5 bar:", diameter)
    print("Chance of over 8 bar there:", drop.outcome(diameter.mean).probability(above=8))
    ax = drop.plot(answer=diameter)
    ax.set_ylabel("Mean drop in pressure (bar)")
    ax.figure.savefig("pipeline.png")
