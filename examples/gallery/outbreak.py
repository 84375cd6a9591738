import EoN
import networkx as nx
import numpy as np
from scipy import stats

import condquad as cq

CONTACTS = nx.barabasi_albert_graph(400, 3, seed=0)


def outbreak(x, theta):
    """The share of a contact network that is ever infected, from 10 first cases."""
    rates, rng = (theta["transmission"], 1 / x["days"]), np.random.default_rng(x["seed"])
    *_, recovered = EoN.fast_SIR(CONTACTS, *rates, initial_infecteds=range(390, 400), rng=rng)
    return recovered[-1] / len(CONTACTS)


inputs = {"days": stats.lognorm(0.3, scale=5), "seed": cq.Seed()}
transmission = {"transmission": stats.uniform(0.02, 0.13)}


def study(seed):
    options = {"bounds": (0, 1), "vectorized": False, "rng": seed}
    return cq.parametric(outbreak, inputs, transmission, budget=256, **options)


if __name__ == "__main__":
    posterior, at = study(0), {"transmission": 0.08}
    print("Mean share infected:", posterior(at))
    print("Chance that over half are:", posterior.outcome(at).probability(above=0.5))
    posterior.plot().figure.savefig("outbreak.png")
