"""The pictures in the README, the tutorial and docs/method.md."""

import contextlib
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import condquad as cq
from benchmarks.harness import PROBLEMS
from benchmarks.publishing import DOCS, panels, save


def _band(ax, at, estimate, label):
    ax.plot(at, estimate.mean, label=label)
    ax.fill_between(at, *estimate.interval(), alpha=0.25, lw=0)


def _run(page):
    """The names that the page's Python blocks define."""
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(code, names)
    return names


def readme():
    names = _run(DOCS.parent / "README.md")
    (ax,) = panels(1, size=(6, 2.4))
    names["posterior"].plot(ax, answer=names["share"])
    ax.figure.savefig(DOCS / "figures" / "readme.png", dpi=110)


def tutorial():
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        _run(DOCS / "tutorial.md")
        for picture in Path().glob("*.png"):
            shutil.copy(picture, DOCS / "figures")


def stages():
    problem, thetas = PROBLEMS["sir"], np.linspace(0.1, 0.8, 60)
    truth = problem.truth(thetas)

    study = cq.Study(problem.x_dist, problem.theta_dist, method="two-stage", n_theta=6, rng=1)
    posterior = study.run(problem.f, budget=48)
    groups, runs, axes = posterior.groups, study.finished, panels(2, size=(4.5, 3.1))
    theta, rates = groups.theta[2], np.linspace(0.02, 1.1, 200)
    own = runs.theta == theta
    # A regression on x shows the process that stage I integrates.
    _band(
        axes[0],
        rates,
        cq.fit(runs.y[own], theta=runs.x[own])(rates),
        "Posterior, with 95% interval",
    )
    axes[0].plot(rates, problem.f(rates, theta), "k:", label="Truth")
    axes[0].plot(runs.x[own], runs.y[own], "ko", ms=4, label="Runs")
    axes[0].fill_between(
        rates, 1.5e4 * problem.x_dist(theta).pdf(rates), color="0.85", label="Density of x"
    )
    axes[0].set(
        title=f"Stage I: integrate f at θ = {theta:.2f}", xlabel="x", ylabel="f", ylim=(0, 1.1e5)
    )
    _band(axes[1], thetas, posterior(thetas), None)
    axes[1].plot(thetas, truth, "k:")
    axes[1].errorbar(
        groups.theta,
        groups.mean,
        2 * np.sqrt(groups.variance),
        fmt="s",
        ms=3,
        c="C1",
        label="Stage I integrals",
    )
    axes[1].set(title="Stage II: regress them on θ", xlabel="θ", ylabel="I(θ)")
    save(axes, "two-stage")

    study, axes = cq.Study(problem.x_dist, problem.theta_dist, rng=0), panels(3, size=(3.2, 2.5))
    estimate, runs = study.run(problem.f, budget=36)(thetas), study.finished
    dots = axes[0].scatter(runs.theta, runs.x, c=runs.y, s=18)
    axes[0].figure.colorbar(dots, ax=axes[0]).ax.set_title("f")
    axes[0].set(title="36 runs of f", xlabel="θ", ylabel="x")
    _band(axes[1], thetas, estimate, "Estimate, with 95% interval")
    axes[1].plot(thetas, truth, "k:", label="Truth")
    axes[1].set(title="I(θ), the expected epidemic peak", xlabel="θ")
    _band(axes[2], thetas, cq.Estimate(estimate.mean - truth, estimate.std), None)
    axes[2].axhline(0, c="k", ls=":")
    axes[2].set(title="Its error", xlabel="θ")
    save(axes, "joint")


if __name__ == "__main__":
    readme()
    tutorial()
    stages()
