"""Experiments on calibration, convergence rates and extrapolation."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import condquad as cq
from benchmarks.harness import PROBLEMS, Score, Trial, by_case, named_questions, rms
from benchmarks.publishing import panels, publish, save, table
from benchmarks.switches import SWITCHES
from condquad._quadrature.two_stage import stage_one
from condquad._uncertainty.factors import FACTORS

LEVELS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99])
SETTINGS = {
    f"Two-stage, T = {t}, N = {n}": ("two-stage", t * n, {"n_theta": t, "design": "iid"})
    for t, n in ((8, 8), (8, 32), (32, 8), (32, 32))
} | {f"Defaults, {runs} runs": ("auto", runs, {}) for runs in (16, 256)}


@contextmanager
def uncorrected():
    """The plain posterior of the same model, with every correction switched off."""
    factors = {
        "misspecification": 1,
        "per_hyperparameter": 0,
        "per_picked_term": 0,
    }
    with (
        mock.patch.multiple(FACTORS, **factors, check_weights=(0, 0, 0, 1)),
        mock.patch.multiple(
            stage_one, COMMON_SHARE=0, pool_with_neighbours=lambda _, amplitude, __: amplitude
        ),
        SWITCHES["Stacking"].off(),
    ):
        yield


def _coverage(setting, name, seed):
    problem, (thetas, truth) = PROBLEMS[name], named_questions(name)
    method, budget, options = SETTINGS[setting]
    study = cq.Study(problem.x_dist, problem.theta_dist, method=method, rng=seed, **options)
    ours, runs = study.run(problem.f, budget=budget)(thetas), study.finished
    with uncorrected():
        posterior = cq.fit(runs.y, theta=runs.theta, x=runs.x, x_dist=problem.x_dist, method=method)
        plain = posterior(thetas)
        mean, std = plain.mean, plain.std
    intervals = [
        [ours.interval(level), stats.norm.interval(level, mean, std + 1e-300)] for level in LEVELS
    ]
    low, high = np.moveaxis(intervals, 2, 0)
    return ((low <= truth) & (truth <= high)).mean(axis=2)


def calibration(seeds=3):
    names = ("linear2", "sir", "butterfly", "dose", "rough", "exceedance")
    cases = [(setting, name) for setting in SETTINGS for name in names]
    found = by_case(_coverage, cases, range(seeds), "calibration")
    axes = panels(3, 2, (3.0, 2.6))
    for ax, setting in zip(axes, SETTINGS, strict=True):
        ours, plain = np.mean([found[setting, name] for name in names], axis=(0, 1)).T
        ax.plot([0, 1], [0, 1], c="0.7", lw=0.8)
        ax.plot(LEVELS, ours, ".-", lw=2, label="condquad")
        ax.plot(LEVELS, plain, ".-", label="Without the corrections")
        ax.set(title=setting, xlabel="Nominal coverage", ylabel="Observed coverage")
    save(axes, "calibration")
    publish("calibration", "![Nominal against observed coverage](figures/calibration.png)", seeds)


RIDGE = 0.01


def _two_stage_errors(groups, size, seed):
    """Ours, and that of the same stage I followed by a regression whose ridge is fixed."""
    problem, thetas = PROBLEMS["rough"], (np.arange(256) + 0.5) / 256
    options = {"method": "two-stage", "design": "iid", "n_theta": groups, "rng": seed}
    options |= {"kernel": cq.Matern(1.5), "theta_kernel": cq.Matern(1.5), "budget": groups * size}
    posterior = cq.parametric(problem.f, problem.x_dist, problem.theta_dist, **options)
    first, truth = posterior.groups, problem.truth(thetas)
    fixed = GaussianProcessRegressor(
        kernels.ConstantKernel() * kernels.Matern(nu=1.5),
        alpha=first.variance / first.mean.var() + RIDGE,
        normalize_y=True,
    ).fit(first.theta[:, None], first.mean)
    return rms(posterior(thetas).mean - truth), rms(fixed.predict(thetas[:, None]) - truth)


def rates(seeds=6):
    sizes, counts = np.array([4, 8, 16, 32]), np.array([8, 16, 32, 64])
    by_n = by_case(_two_stage_errors, [(256, int(n)) for n in sizes], range(seeds), "rate in N")
    by_t = by_case(
        _two_stage_errors, [(int(t), 128) for t in counts], range(2 * seeds), "rate in T"
    )
    in_n, in_t = (np.exp(np.log(list(each.values())).mean(axis=1)).T for each in (by_n, by_t))
    axes, rows = panels(2, size=(4.2, 3.0)), []
    for ax, what, at, errors, theory, colour in (
        (axes[0], "In N, at T = 256", sizes, in_n[0], -2, "C0"),
        (axes[1], "In T, at N = 128", counts, in_t[0], -2, "C0"),
        (axes[1], f"In T, with the ridge fixed at {RIDGE}", counts, in_t[1], -0.25, "C1"),
    ):
        slope = np.polyfit(np.log(at), np.log(errors), 1)[0]
        label = "Ridge that vanishes" if colour == "C0" else f"Ridge fixed at {RIDGE}"
        ax.loglog(at, errors, "o-", c=colour, label=label)
        ax.loglog(at, errors[0] * (at / at[0]) ** theory, ":", c="0.4", label="Bound from theory")
        ax.annotate(
            f"slope {slope:.2f}", (at[-2], errors[-2]), (-58, -10), textcoords="offset points"
        )
        ax.set(xticks=at, xticklabels=at, ylabel="RMSE")
        ax.minorticks_off()
        rows.append([what, f"{slope:.2f}", theory])
    axes[0].set_xlabel("N, runs in each group")
    axes[1].set_xlabel("T, groups")
    save(axes, "rates")
    text = table(["Rate", "Fitted slope", "Bound from theory"], rows)
    publish("rates", text, f"{seeds} in N, and {2 * seeds} in T")


def _beyond(shape, gap, seed):
    """I(0), from noisy runs at t from `gap` to 1."""
    rng = np.random.default_rng(seed)
    curve = {"smooth": lambda t: np.exp(-2 * t), "steep": lambda t: 1 / (1 + 5 * t)}[shape]
    t = np.linspace(gap, 1, 12).repeat(32)
    y = curve(t) + rng.normal(0, 0.02, len(t))
    return Trial.of(cq.fit(y, theta=t)(0.0), 1.0), y[:32].mean() - 1


def distance(seeds=10):
    gaps, shapes = (0.025, 0.05, 0.1, 0.2, 0.4), {"smooth": "exp(−2t)", "steep": "1 / (1 + 5t)"}
    found = by_case(_beyond, [(s, g) for s in shapes for g in gaps], range(seeds), "extrapolation")
    axes, rows = panels(2, size=(4.2, 3.0)), []
    for ax, (shape, formula) in zip(axes, shapes.items(), strict=True):
        trials, nearest = zip(*(zip(*found[shape, gap], strict=True) for gap in gaps), strict=True)
        half_widths = [np.median([t.half_widths for t in each]) for each in trials]
        ax.loglog(gaps, [rms([t.errors for t in each]) for each in trials], ".-", label="RMSE")
        ax.loglog(gaps, half_widths, "--", c="C0", label="95% half-width")
        ax.loglog(gaps, list(map(rms, nearest)), ".-", c="C1", label="RMSE of the nearest group")
        ax.set(title=f"I(t) = {formula}", xlabel="Nearest t", xticks=gaps, xticklabels=gaps)
        ax.minorticks_off()
        rows.append([formula, *(f"{Score.of(each).coverage:.2f}" for each in trials)])
    axes[0].set_ylabel("Error in I(0)")
    save(axes, "distance")
    publish("distance", table(["Coverage, by the nearest t", *gaps], rows), seeds)
