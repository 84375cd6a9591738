"""From runs to a Model: which method serves, and within what limits."""

import numpy as np

from .._arrays.layout import Layout
from .._kernels.kernels import Matern, check_kernel
from .._measures.family import Family
from .._measures.measure import Measure
from .candidates import FitCache, Kernels
from .data import Data
from .joint import MAX_DENSE, Joint
from .memory import check_memory
from .model import SEPARATE_OUTPUTS, Model
from .selection import choose_joint
from .surrogate import Surrogate
from .two_stage.quadrature import common_nodes, integrate_groups
from .two_stage.stage_two import TwoStage

METHODS = ("auto", "joint", "two-stage")
MIN_RUNS, MAX_RUNS = 4, 2_000_000
MAX_OUTPUTS = 1000
_KRONECKER_NODES = 64  # with fewer shared nodes, pooling runs across θ is worth more


def check_option(value: object, allowed: tuple[str, ...], argument: str) -> None:
    if value not in allowed:
        raise ValueError(f"{argument} is {value!r}. Use one of {', '.join(map(repr, allowed))}.")


def check_kernels(kernels: Kernels, measure: Measure, theta: Layout) -> None:
    check_kernel(kernels.x, measure.dim, "kernel")
    check_kernel(kernels.theta, theta.dim, "theta_kernel")
    if isinstance(kernels.x, Matern) and kernels.x_in_own_units and measure.correlated:
        raise ValueError(
            "kernel is a Matérn with a set lengthscale, which has no tractable mean under a "
            "correlated x_dist. Leave the lengthscale to be learned, or use cq.RBF."
        )


def check_size(runs: int, outputs: int) -> None:
    if runs < MIN_RUNS:
        raise ValueError(f"There are {runs} finished run(s), and a fit needs {MIN_RUNS}. Add runs.")
    if runs > MAX_RUNS:
        raise ValueError(f"There are {runs:,} runs, and the limit is {MAX_RUNS:,}. Use a subset.")
    if outputs > MAX_OUTPUTS:
        raise ValueError(
            f"There are {outputs:,} outputs, and the limit is {MAX_OUTPUTS:,}. Fit them in "
            "parts, or use cq.Rule, which takes any number."
        )


def fit_model(
    runs: Data, family: Family, outputs: Layout, method: str, kernels: Kernels, cache: FitCache
) -> Model:
    """Fit runs whose distribution is known, or runs that have no x."""
    check_size(len(runs), outputs.dim)
    if not (runs.theta.shape[1] and runs.x.shape[1]):
        method = "joint" if runs.x.shape[1] else "regression"
    elif method == "auto":
        table = common_nodes(runs, runs.groups()) if len(runs) > MAX_DENSE else None
        on_grid = table is not None and table.shape[1] >= _KRONECKER_NODES and len(table) >= 8
        method = "two-stage" if on_grid else "joint"

    columns = runs.theta.shape[1] + runs.x.shape[1] + outputs.dim
    models = outputs.dim if outputs.dim <= SEPARATE_OUTPUTS else 1
    check_memory(len(runs), columns, models, method == "two-stage", has_theta=False)

    def joint(part: Data, name: str) -> Surrogate:
        return Joint(part, cache.recall(name, lambda: choose_joint(part, kernels)), kernels)

    def two_stage(part: Data, name: str) -> Surrogate:
        first, quadrature = integrate_groups(part, kernels, cache, name)
        return TwoStage(first, kernels, cache, name, quadrature)

    if method == "two-stage":
        return Model(runs, family, outputs, method, two_stage)
    canonical = runs.take(np.lexsort(np.hstack([runs.y, runs.x, runs.theta]).T))
    return Model(canonical.without_repeats(), family, outputs, method, joint)
