from functools import cache

import numpy as np
import skfem
from scipy import stats
from skfem.helpers import dot, grad

import condquad as cq


@cache
def elements(cells):
    edges = np.linspace(0, 1, cells + 1)
    return skfem.Basis(skfem.MeshTri.init_tensor(edges, edges), skfem.ElementTriP1())


def plate(x, theta):
    """The peak temperature of a square plate with cold edges, under a heater."""

    @skfem.BilinearForm
    def conduction(u, v, w):
        return np.exp(x["slope"] * w.x[0] + x["ripple"] * np.sin(6 * w.x[1])) * dot(
            grad(u), grad(v)
        )

    @skfem.LinearForm
    def heater(v, w):
        distance = np.hypot(w.x[0] - x["place"], w.x[1] - 0.5) / theta["radius"]
        return v * np.exp(-(distance**2)) / theta["radius"] ** 2

    basis = elements(int(x["cells"]))
    system = skfem.condense(conduction.assemble(basis), heater.assemble(basis), D=basis.get_dofs())
    return skfem.solve(*system).max()


inputs = {
    "slope": stats.norm(0, 0.5),
    "ripple": stats.norm(0, 0.3),
    "place": stats.uniform(0.3, 0.4),
}
meshes = cq.Fidelity({12: 1, 32: 3, 96: 28})  # cells along an edge, and the cost of a solve
radius = {"radius": stats.uniform(0.08, 0.2)}


def study(seed):
    return cq.parametric(
        plate, inputs | {"cells": meshes}, radius, budget=24, vectorized=False, rng=seed
    )


if __name__ == "__main__":
    posterior = study(0)
    print("Mean peak under a heater of radius 0.1:", posterior({"radius": 0.1}))
    posterior.plot().figure.savefig("plate.png")
