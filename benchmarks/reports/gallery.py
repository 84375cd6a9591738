"""The gallery's pages: each script's code, output and picture."""

import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
from scipy import optimize, special

from benchmarks.publishing import DOCS, publish

SCRIPTS = Path(__file__).parents[2] / "examples" / "gallery"


def gauss(dist, order):
    nodes, weights = special.roots_legendre(order)
    if dist.dist.name == "uniform":
        return dist.ppf((nodes + 1) / 2), weights / 2
    nodes, weights = special.roots_hermitenorm(order)
    return dist.ppf(special.ndtr(nodes)), weights / weights.sum()


def lightest_cantilever():
    """Its mass, root and tip. Stress is linear in the load, and sag in load over modulus."""
    case = runpy.run_path(str(SCRIPTS / "cantilever.py"))
    load, strength, modulus, corrosion = case["inputs"].values()
    losses, loss_weights = gauss(corrosion, 3)
    strengths, strength_weights = gauss(strength, 12)

    @cache
    def results(root, tip):
        unit = {"load": 1, "strength": 1, "modulus": 1}
        runs = [
            case["cantilever"](unit | {"corrosion": c}, {"root": root, "tip": tip}) for c in losses
        ]
        stress, sag = np.transpose([(run["usage"], run["sag"]) for run in runs])
        risk = loss_weights @ load.sf(strengths / stress[:, None]) @ strength_weights
        mean_sag = loss_weights @ sag * load.mean() * modulus.expect(np.reciprocal)
        return runs[0]["mass"], np.log([1e-4 / risk, 35 / mean_sag])

    found = optimize.minimize(
        lambda size: results(*size)[0],
        [185, 60],
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda size: results(*size)[1]},
        options={"eps": 1e-3, "ftol": 1e-4},
    )
    return found.fun, *found.x


def report_optimum():
    mass, root, tip = lightest_cantilever()
    publish(
        "cantilever", f"It gives {mass:.2f} kg, at a root of {root:.1f} and a tip of {tip:.1f}."
    )


def report(name):
    path = SCRIPTS / f"{name}.py"
    printed = subprocess.check_output([sys.executable, path], cwd=DOCS / "figures", text=True)
    publish(f"{name}-script", f"```py\n{path.read_text('utf-8')}```\n\n```text\n{printed}```")
    if name == "cantilever":
        report_optimum()


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(path.stem for path in SCRIPTS.glob("*.py")):
        report(name)
