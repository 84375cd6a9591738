"""From runs to a Fit: which method serves, and within what limits."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from .._arguments import MAX_RUNS
from .._arrays.layout import Layout
from .._arrays.outputs import check_outputs
from .._emulators.basis import MOST_APART
from .._emulators.bounds import Bounds
from .._emulators.candidates import FitCache
from .._emulators.data import MIN_RUNS, Data
from .._emulators.gp import MAX_DENSE
from .._emulators.multifidelity import FEWEST_AT_LEVEL
from .._emulators.output_terms import OutputTerms, arrange
from .._emulators.repeats import merged, without_copies
from .._emulators.search_space import Kernels, SearchSpace
from .._kernels.kernels import Matern, Shape, check_kernel
from .._kernels.product import ProductKernel
from .._measures.family import Family
from .._measures.measure import Measure
from .._measures.target import Targets
from .._threads import one_thread, threads_for
from .._types import Array, Indices
from .fit import DirectFit, Fit, JointFit, TwoStageFit, emulate
from .known_noise import errs_with_its_mean, neighbours_variances, weighted_mean
from .memory import check_memory
from .spline import Spline
from .two_stage.averages import average_groups
from .two_stage.common_seeds import shared_loadings
from .two_stage.quadrature import common_nodes, integrate_groups
from .two_stage.stage_two import MIN_GROUPS, TwoStage
from .two_stage.stein import WhitenedDraws, integrate_draws

METHODS = ("auto", "joint", "two-stage")
_KRONECKER_NODES = 64  # with fewer shared nodes, pooling runs across θ is worth more
_MOST_TESTED = 4096  # rows whose errors are compared with their std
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


@cache
def prepare_to_fit() -> None:
    """Load the compiled loops, so that the wait for the first runs pays for it."""
    kernel = ProductKernel((Shape.RBF,), np.ones(1))
    points = np.eye(2)[None, :, :1]
    with one_thread():
        gram = kernel.gram(points)
        kernel.slopes(points, gram, gram, points[..., 0])


@dataclass(frozen=True)
class FitOptions:
    method: str = "auto"
    space: SearchSpace = field(default_factory=SearchSpace)
    bounds: Bounds = field(default_factory=Bounds)
    own_design: bool = False  # whether a study chose the runs


def fit_runs(
    table: Data,
    outputs: Layout,
    family: Targets,
    options: FitOptions,
    choices: FitCache | None = None,
    draws: list[WhitenedDraws] | None = None,
) -> Fit:
    """Fit runs with x and its distribution, with `draws` and their scores, or with θ alone."""
    check_size(len(table), outputs.dim)
    choices = choices or FitCache()
    limits = options.bounds.limits(table, outputs)
    runs = table if draws or options.own_design else without_copies(table)
    if not draws and _method_for(runs, options.method) == "joint":
        return emulate(table, outputs, family, limits, options.space, choices)
    # Stage I reports on each output, so it takes a basis only where it must.
    seen = replace(runs, theta=np.hstack([runs.theta, draws[0].draws])) if draws else runs
    terms = arrange(seen, outputs, MOST_APART)
    columns = runs.theta.shape[1] + runs.x.shape[1] + outputs.dim
    check_memory(len(runs), columns, len(terms.sets), True, has_theta=False)
    with threads_for(len(runs)):
        stages = [
            _two_stages(runs, terms, chosen, options.space.kernels, choices, draws)
            for chosen in terms.sets
        ]
    return TwoStageFit(
        method="two-stage",
        table=table,
        runs=runs,
        outputs=outputs,
        family=family,
        terms=terms,
        stated_bounds=limits,
        space=options.space,
        key=runs.key,
        estimators=stages,
        arrangement="kronecker" if stages and stages[0].first.shared else "grouped",
    )


def fit_means(
    table: Data, outputs: Layout, family: Targets, options: FitOptions
) -> tuple[Fit, FitCache, bool]:
    """Fit rows with known noise, and say if some had to be weighed by their neighbours' noise."""
    stated = table.known_noise
    assert stated is not None
    pooled = neighbours_variances(table)
    choices = FitCache()
    if np.allclose(stated, pooled, rtol=1e-9, atol=0):
        return fit_runs(table, outputs, family, options, choices), choices, False
    fit = fit_runs(replace(table, known_noise=pooled), outputs, family, options, choices)
    rows = np.arange(0, len(table), len(table) // _MOST_TESTED + 1)
    if isinstance(fit, JointFit):
        with one_thread():
            fitted = fit.terms.in_own_units(fit.terms_at(table.take(rows).as_points()))
    else:
        fitted = table.y.mean(axis=0)
    biased = errs_with_its_mean(table.y[rows] - fitted, stated[rows], pooled[rows])
    if not biased.all():
        table = replace(table, known_noise=np.where(biased, pooled, stated))
        choices = FitCache()
        fit = fit_runs(table, outputs, family, options, choices)
    return fit, choices, bool(biased.any())


def _two_stages(
    runs: Data,
    terms: OutputTerms,
    chosen: Indices,
    kernels: Kernels,
    choices: FitCache,
    draws: list[WhitenedDraws] | None,
) -> TwoStage:
    name = f"term {chosen[0]}"
    part = replace(runs, y=terms.runs.y[:, chosen])
    if runs.x.size:
        first = integrate_groups(part, kernels, choices, name)
    elif terms.runs.known_noise is not None and not runs.theta.size:
        first = weighted_mean(part.y, terms.runs.known_noise[:, chosen])
    else:
        groups = runs.groups()
        theta = runs.theta[[rows[0] for rows in groups]]
        y = part.y
        first = integrate_draws(theta, draws, y) if draws else average_groups(theta, groups, y)
    return TwoStage(first, runs.theta_levels, kernels, choices, name)


def regress(theta: Array, y: Array, outputs: Layout, names: Layout | None = None) -> Fit:
    """y on θ, from rows that are random draws. One number needs no search for a kernel."""
    runs = Data.without_x(theta, y)
    family = Family(None, names or Layout.unnamed("theta", theta.shape[1]), theta[:1])
    if theta.shape[1] > 1:
        return fit_runs(runs, outputs, family, FitOptions())
    terms = arrange(runs, outputs, MOST_APART)
    with one_thread():
        splines = [Spline(terms.runs.outputs(chosen)) for chosen in terms.sets]
    return DirectFit.of_table(
        runs,
        outputs,
        method="regression",
        family=family,
        terms=terms,
        estimators=splines,
        arrangement="low-rank",
    )


def shares_seeds(runs: Data) -> bool:
    """Whether replicates, with no x, have the same luck at every θ."""
    if runs.x.size or not runs.theta.size or runs.known_noise is not None:
        return False
    sizes = runs.group_sizes
    if len(sizes) < MIN_GROUPS or np.median(sizes) < 2:
        return False
    return shared_loadings(runs.groups(), runs.y) is not None


def _method_for(runs: Data, asked: str) -> str:
    """The one place that chooses between "joint" and "two-stage"."""
    if fidelity := runs.measure.fidelity:
        if asked == "two-stage":
            raise ValueError('method="two-stage" does not apply with a Fidelity. Leave it out.')
        if (count := fidelity.counts(merged(runs).x)[-1]) < FEWEST_AT_LEVEL:
            raise ValueError(
                f"There are {count} finished run(s) at the last level of the Fidelity, and a fit "
                f"needs {FEWEST_AT_LEVEL}. Add runs at that level."
            )
        return "joint"
    if runs.known_noise is not None and (runs.x.size or len(runs.group_sizes) > 1):
        return "joint"  # stage I would learn the noise afresh
    if runs.x.size:
        if asked != "auto" or not runs.theta.size:
            return asked if runs.theta.size else "joint"
        large = len(runs) > MAX_DENSE and runs.group_sizes.min() >= _KRONECKER_NODES
        table = common_nodes(runs, runs.groups()) if large else None
        on_grid = table is not None and table.shape[1] >= _KRONECKER_NODES and len(table) >= 8
        return "two-stage" if on_grid else "joint"
    if asked != "two-stage" and len(distinct := merged(runs)) >= MIN_RUNS:
        runs = distinct
    sizes = runs.group_sizes
    if runs.theta.size and len(sizes) < 2:
        raise ValueError("theta has the same value in every row. Leave it out for one integral.")
    needed = 3 if asked == "two-stage" else _REPLICATED
    replicated = len(sizes) >= MIN_GROUPS and np.median(sizes) >= needed
    if len(sizes) == 1 or (replicated and asked != "joint"):
        return "two-stage"
    if asked != "joint" and shares_seeds(runs):
        return "two-stage"
    if asked == "two-stage":
        raise ValueError('method="two-stage" needs groups of runs with equal θ. Use method="auto".')
    return "joint"
