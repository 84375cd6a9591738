"""From runs to a Model: which method serves, and within what limits."""

import functools
from dataclasses import replace
from functools import partial

import numpy as np

from .._arguments import MAX_RUNS
from .._arrays.layout import Layout
from .._arrays.outputs import check_outputs
from .._kernels.kernels import Matern, Shape, check_kernel
from .._kernels.product import ProductKernel
from .._measures.measure import Measure, Target
from .._threads import one_thread
from .._types import Array
from .balanced import Balanced, balanced_groups
from .bounds import Bounds
from .candidates import FitCache, Kernels
from .coefficients import model_coefficients
from .data import Data
from .forms import fullest_form, likeliest_form
from .joint import MAX_DENSE, Joint
from .ladder import FEWEST_AT_LEVEL, Laddered
from .latent.sampled import with_latent_rival
from .memory import check_memory
from .model import Model
from .noise import with_noise
from .repeats import is_exact, merged, without_copies
from .selection import choose_joint
from .sharing import arrange
from .spline import Spline
from .surrogate import Surrogate
from .two_stage.averages import autocorrelation_time, average_groups, is_serial, is_sorted
from .two_stage.quadrature import common_nodes, integrate_groups
from .two_stage.stage_two import MIN_GROUPS, TwoStage
from .two_stage.stein import WhitenedDraws, integrate_draws

METHODS = ("auto", "joint", "two-stage")
MIN_RUNS = 4
_KRONECKER_NODES = 64  # with fewer shared nodes, pooling runs across θ is worth more
# On the joint model's variances, from the benchmarks' `margin`. It fades with few runs.
MARGIN = 0.8
_FEW_RUNS = 16
_DRAFTED = 4  # as many surrogates as the active design heeds
_REPLICATED = 8  # runs at each θ from which a group's own spread is worth estimating


def check_option(value: object, allowed: tuple[str, ...], argument: str) -> None:
    if value not in allowed:
        raise ValueError(f"{argument} is {value!r}. Use one of {', '.join(map(repr, allowed))}.")


def check_kernels(kernels: Kernels, measure: Measure, theta: Layout) -> None:
    check_kernel(kernels.x, measure.dim, "kernel")
    check_kernel(kernels.theta, theta.dim, "theta_kernel")
    if isinstance(kernels.x, Matern) and kernels.x_in_own_units and measure.needs_rbf.any():
        raise ValueError(
            "kernel is a Matérn with a set lengthscale, which has no tractable mean under a "
            "correlated x_dist. Leave the lengthscale to be learned, or use cq.RBF."
        )


def check_size(runs: int, outputs: int) -> None:
    if runs < MIN_RUNS:
        raise ValueError(f"There are {runs} finished run(s), and a fit needs {MIN_RUNS}. Add runs.")
    if runs > MAX_RUNS:
        raise ValueError(f"There are {runs:,} runs, and the limit is {MAX_RUNS:,}. Use a subset.")
    check_outputs(outputs)


@functools.cache
def prepare_to_fit() -> None:
    """Load the compiled loops, so that the wait for the first runs pays for it."""
    kernel = ProductKernel((Shape.RBF,), np.ones(1))
    points = np.eye(2)[None, :, :1]
    with one_thread():
        kernel.slopes(points, gram := kernel.gram(points), gram, points[..., 0])


def fit_model(
    runs: Data,
    outputs: Layout,
    method: str,
    kernels: Kernels,
    cache: FitCache | None = None,
    draws: list[WhitenedDraws] | None = None,
    bounds: Bounds | None = None,
    draft: bool = False,
) -> Model:
    """Fit runs with x and its distribution, with `draws` and their scores, or with θ alone.

    A `draft` serves only a design, so where there are curves it fits only the leading terms.
    """
    check_size(len(runs), outputs.dim)
    table = runs
    choices = cache or FitCache()
    ladder = runs.measure.ladder
    if draws:
        method = "two-stage"
        terms = arrange(replace(runs, theta=np.hstack([runs.theta, draws[0].draws])), outputs, True)
    else:
        runs = without_copies(runs)
        if not runs.x.size and method != "two-stage" and len(distinct := merged(runs)) >= MIN_RUNS:
            runs = distinct
        method = _method_for(runs, method)
        if method != "two-stage":
            runs = runs.take(np.lexsort(np.hstack([runs.y, runs.x, runs.theta]).T))
            runs = merged(runs) if runs.x.size else runs
            kernels = replace(kernels, noiseless=is_exact(table))
        terms = arrange(runs, outputs, method == "two-stage")
    if draft and terms.bases:
        terms = replace(terms, sets=terms.sets[:_DRAFTED])
    curves = {f"output {s}": (b, j) for b in terms.bases for j, s in enumerate(b.slots[:-1])}
    columns = runs.theta.shape[1] + runs.x.shape[1] + outputs.dim
    check_memory(len(runs), columns, len(terms.sets), method == "two-stage", has_theta=False)

    def joint(part: Data, name: str) -> Surrogate:
        seen = likeliest_form(part, kernels)
        label = name if seen is part else f"{name}, seeing {seen.measure.free.sum()}"
        plain = Joint(seen, choices.recall(label, partial(choose_joint, seen, kernels)), kernels)
        part = fullest_form(part)
        if name in curves:
            return model_coefficients(plain, part, runs, *curves[name], kernels, choices)
        plain = with_noise(plain, seen, kernels)
        rival = with_latent_rival(plain, part, kernels, choices, name)
        groups = balanced_groups(part) if rival is plain and kernels == Kernels() else []
        return Balanced(plain, part, groups) if groups else rival

    def laddered(part: Data, name: str) -> Surrogate:
        assert ladder is not None
        return Laddered(part, ladder, lambda gap, level: joint(gap, f"{name}, level {level}"))

    def two_stage(part: Data, name: str) -> Surrogate:
        if runs.x.size:
            return TwoStage(integrate_groups(part, kernels, choices, name), kernels, choices, name)
        groups = runs.groups()
        theta = runs.theta[[rows[0] for rows in groups]]
        y = part.y
        first = integrate_draws(theta, draws, y) if draws else average_groups(theta, groups, y)
        return TwoStage(replace(first, theta_levels=runs.theta_levels), kernels, choices, name)

    limits = (bounds or Bounds()).limits(runs, outputs)
    build = two_stage if method == "two-stage" else laddered if ladder else joint
    model = Model(runs, outputs, method, terms, limits, build)
    model.table = table
    model.kernels = replace(kernels, noiseless=False)
    if method == "regression":
        model.inflation = _serial_inflation(table, model)
    return model


def regress(theta: Array, y: Array, outputs: Layout) -> Model:
    """y on θ, from rows that are random draws. One number needs no search for a kernel."""
    runs = Data.without_x(theta, y)
    if theta.shape[1] > 1:
        return fit_model(runs, outputs, "auto", Kernels())
    terms = arrange(runs, outputs, True)
    limits = Bounds().limits(runs, outputs)
    with one_thread():
        return Model(runs, outputs, "regression", terms, limits, lambda part, _: Spline(part))


def refit(model: Model, runs: Data) -> Model:
    """A joint model of the same outputs, from runs that are seen in another way."""
    again = fit_model(runs, model.outputs, "joint", model.kernels)
    again.stated_bounds = model.stated_bounds
    again.bounds = model.bounds
    return again


def apply_margin(model: Model) -> None:
    """For a study's own designs, on which it was fitted. The checks overstate no noise."""
    if model.method != "joint" or not model.runs.theta.size or model.runs.measure.ladder:
        return
    if all(each.leader().process.noise.mean() <= 0.01 for _, each in model.surrogates):
        model.inflation = MARGIN + (1 - MARGIN) * min(_FEW_RUNS / len(model.runs), 1)


def _method_for(runs: Data, asked: str) -> str:
    """The one place that chooses between "joint", "two-stage" and "regression"."""
    if ladder := runs.measure.ladder:
        if asked == "two-stage":
            raise ValueError('method="two-stage" does not apply with a Fidelity. Leave it out.')
        if (count := ladder.counts(merged(runs).x)[-1]) < FEWEST_AT_LEVEL:
            raise ValueError(
                f"There are {count} finished run(s) at the last level of the Fidelity, and a fit "
                f"needs {FEWEST_AT_LEVEL}. Add runs at that level."
            )
        return "joint"
    if runs.x.size:
        if asked != "auto" or not runs.theta.size:
            return asked if runs.theta.size else "joint"
        large = len(runs) > MAX_DENSE and runs.group_sizes.min() >= _KRONECKER_NODES
        table = common_nodes(runs, runs.groups()) if large else None
        on_grid = table is not None and table.shape[1] >= _KRONECKER_NODES and len(table) >= 8
        return "two-stage" if on_grid else "joint"
    sizes = runs.group_sizes
    if runs.theta.size and len(sizes) < 2:
        raise ValueError("theta has the same value in every row. Leave it out for one integral.")
    needed = 3 if asked == "two-stage" else _REPLICATED
    replicated = len(sizes) >= MIN_GROUPS and np.median(sizes) >= needed
    if len(sizes) == 1 or (replicated and asked != "joint"):
        return "two-stage"
    if asked == "two-stage":
        raise ValueError('method="two-stage" needs groups of runs with equal θ. Use method="auto".')
    return "regression"


def _serial_inflation(runs: Data, model: Model) -> float:
    """The autocorrelation time of the residuals, in the order of the table."""
    rows = np.hstack([runs.theta, runs.y])[:20_000]
    moved = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
    parts = np.array_split(moved, len(moved) // 1024 + 1)
    residuals = np.vstack([runs.y[at] - model.mean(Target(runs.theta[at])) for at in parts])
    residuals /= np.where(model.scale > 0, model.scale, 1)
    noisy = residuals[:, residuals.std(axis=0) > 1e-3]
    if not noisy.size or is_sorted(runs.y[:20_000]) or not is_serial([noisy]):
        return 1.0
    return float(autocorrelation_time(noisy).max())
