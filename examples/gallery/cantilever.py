import numpy as np
import skfem
from scipy import stats
from skfem.models.elasticity import linear_elasticity

import condquad as cq

LENGTH, WIDTH = 2000, 40  # mm
grid = skfem.MeshQuad.init_tensor(np.linspace(0, 1, 9), np.linspace(-0.5, 0.5, 2))


def cantilever(x, size):
    """A tapered steel plate in plane stress, fixed at its root and loaded at its tip."""
    depth = size["root"] + (size["tip"] - size["root"]) * grid.p[0] - x["corrosion"]
    mesh = skfem.MeshQuad(np.array([LENGTH * grid.p[0], depth * grid.p[1]]), grid.t)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementQuad2()), intorder=4)
    shear = x["modulus"] / 2.6
    stiffness = WIDTH * linear_elasticity(shear * 6 / 7, shear).assemble(basis)
    tip = basis.get_dofs(lambda p: p[0] == LENGTH).all("u^2")
    force = np.zeros(basis.N)
    force[tip] = x["load"] / len(tip)
    u = skfem.solve(*skfem.condense(stiffness, force, D=basis.get_dofs(lambda p: p[0] == 0)))
    stress = x["modulus"] * np.abs(basis.interpolate(u).grad[0, 0]).max()
    mass = 7.85e-6 * LENGTH * WIDTH * (size["root"] + size["tip"]) / 2
    return {"mass": mass, "usage": stress / x["strength"], "sag": u[tip].mean()}


inputs = {
    "load": stats.gumbel_r(20e3, 2.5e3),  # N
    "strength": stats.lognorm(0.07, scale=355),  # MPa
    "modulus": stats.lognorm(0.04, scale=210e3),
    "corrosion": stats.uniform(0, 4),  # mm
}
sizes = {"root": stats.uniform(155, 50), "tip": stats.uniform(40, 50)}


def study(seed):
    p = cq.parametric(cantilever, inputs, sizes, budget=128, vectorized=False, rng=seed)
    risk = p["usage"].outcome().probability(above=1)
    limits = [(risk, None, 1e-4), (p["sag"], None, 35)]
    return risk, p["mass"].minimum(subject_to=limits, confidence=0.95)


if __name__ == "__main__":
    risk, best = study(0)
    print(best)
    axes = np.log10(risk).plot(answer=best)
    axes.flat[0].set_title("log10 of the chance of yielding")
    axes.flat[1].set_title("95% half-width")
    axes.flat[0].figure.savefig("cantilever.png")
