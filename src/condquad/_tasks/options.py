"""The options of `parametric`, as the other calls pass them on."""

import os
from collections.abc import Callable
from typing import Any, TypedDict

from .._kernels.kernels import Kernel
from .._models.estimate import Estimate, half_width
from .._models.posterior import Posterior
from .._study.study import Study
from .._types import Distribution, Seed


class _StudyOptions(TypedDict, total=False):
    method: str
    design: str
    n_theta: int | None
    kernel: Kernel | None
    theta_kernel: Kernel | None
    store: str | os.PathLike[str] | None
    rng: Seed


class Options(_StudyOptions, total=False):
    tol: float | None
    vectorized: bool
    executor: Any
    chunk_size: int | None
    timeout: float | None
    retry: bool
    skip_failed: bool
    progress: bool | None


def run_study(
    f: Callable[..., Any],
    x_dist: Distribution,
    theta_dist: Distribution,
    budget: int,
    options: Options,
    goal: Callable[[Posterior], Estimate] | None = None,
) -> Posterior:
    """Run a study. `tol` is held against the interval of `goal`, if there is one."""
    if unknown := sorted(set(options) - set(Options.__annotations__)):
        raise TypeError(
            f"Unknown option(s) {unknown}. The options are {list(Options.__annotations__)}."
        )
    for_study: dict[str, Any] = {
        k: v for k, v in options.items() if k in _StudyOptions.__annotations__
    }
    for_run: dict[str, Any] = {k: v for k, v in options.items() if k not in for_study}
    study = Study(x_dist, theta_dist, **for_study)
    if goal is not None:
        study._goal = lambda posterior: half_width(0.95) * goal(posterior).std
    return study.run(f, budget=budget, **for_run)
