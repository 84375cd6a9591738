"""I(θ) for every θ."""

from collections.abc import Callable
from typing import Any

from .._arrays.na_values import GivenNaValues
from .._emulators.bounds import GivenBounds
from .._kernels.kernels import Kernel
from .._progress import shows_progress
from .._results.goal import Goal
from .._results.posterior import Posterior
from .._study.options import LEFT_OUT
from .._study.stopping import GivenTolerance
from .._study.study import GivenStore, Study
from .._types import Distribution, RandomState


@shows_progress
def parametric(
    f: Callable[..., Any],
    x_dist: Distribution,
    theta_dist: Distribution,
    *,
    budget: int,
    goal: Goal | None = None,
    tol: GivenTolerance = None,
    rtol: GivenTolerance = None,
    bounds: GivenBounds = LEFT_OUT,
    method: str = LEFT_OUT,
    design: str = LEFT_OUT,
    n_theta: int | None = LEFT_OUT,
    kernel: Kernel | None = LEFT_OUT,
    theta_kernel: Kernel | None = LEFT_OUT,
    vectorized: bool = True,
    executor: Any = None,
    overlap: bool = False,
    chunk_size: int | None = None,
    timeout: float | None = None,
    store: GivenStore = None,
    same_f: bool = False,
    retry: bool = False,
    skip_failed: bool = False,
    na_values: GivenNaValues = None,
    progress: bool | None = None,
    rng: RandomState = None,
) -> Posterior:
    """Estimate I(θ) = E[f(X, θ)] with X ~ x_dist(θ), for every θ at once.

    Parameters
    ----------
    f : callable
        ``f(x, theta)``. Each argument comes in the form it was declared in: ``(n,)`` for a
        scalar distribution, ``(n, d)`` for a list or a multivariate one, a dict of ``(n,)``
        arrays for a dict. It returns ``(n,)``, ``(n, ...)`` or a dict of such arrays.
    x_dist : distribution or callable
        A SciPy distribution, a list or dict of independent ones, a `Transform`, or a
        function that takes one θ and returns one of these.
    theta_dist : distribution
        Where θ lies, and how much each value matters.
    budget : int
        The most runs of f, counting those already in `store`.
    goal : callable, optional
        From a `Posterior` to an `Estimate`, such as ``lambda p: p.minimum().value``. Runs go
        where they most shrink its variance, and `tol` applies to it.
    tol, rtol : float or dict by output, optional
        Stop once the 95% half-width, averaged over θ, is below `tol`, or `rtol` times abs(I).
    bounds : (low, high) or dict by output, optional
        The range of f, with None for an open end. Means, intervals and draws stay inside it.
    method : {"auto", "joint", "two-stage"}
        One model over (x, θ), or an integral at each θ and then a regression.
    design : {"auto", "sobol", "iid", "shared", "active"}
        Where to run f. "shared" uses the same quantiles of x at every θ, and "active" adapts
        to the results, in batches.
    n_theta : int, optional
        Make the runs in this many groups of equal θ.
    kernel, theta_kernel : RBF or Matern, optional
        The kernels on x and on θ. By default they are chosen from the runs.
    vectorized : bool
        If False, f gets one run at a time.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Where to run f. The result is the same as without one.
    overlap : bool
        Choose new runs while others are still running, which keeps the workers busy. The result
        then depends on the order in which runs end.
    chunk_size : int, optional
        Runs in each call of a vectorized f. Results are kept call by call.
    timeout : float, optional
        Seconds a run may take before it counts as failed.
    store : path or False, optional
        An SQLite file that keeps every run. Repeating the call continues from it, with the file's
        own `bounds`, `method`, `design`, `n_theta` and kernels wherever they are left out.
        By default, costly runs are kept in the user's cache folder until the call returns.
        False writes no file.
    same_f : bool
        Take the runs in `store` as those of this f. By default one is repeated, as a check.
    retry : bool
        Try the failed runs in `store` again.
    skip_failed : bool
        Leave failed runs out, with a warning, instead of raising `RunError`.
    na_values : float or list of floats, optional
        Results that mark a failed run, such as -999. ``()`` says that every number is real. By
        default, a result that repeats far from all the others stops the call.
    progress : bool, optional
        Show the runs and the fits as they go. By default, long work in a terminal or a notebook.
    rng : int or numpy.random.Generator, optional
        The same seed gives the same result.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> posterior = cq.parametric(
    ...     lambda x, t: x**2, lambda t: stats.norm(t), stats.uniform(), budget=32, rng=0
    ... )
    >>> round(posterior(0.5).mean, 3)
    1.25
    """
    if theta_dist is None:
        raise TypeError("theta_dist is None. Give a distribution, or use cq.integrate for no θ.")
    choices: dict[str, Any] = {"method": method, "design": design, "n_theta": n_theta}
    choices |= {"kernel": kernel, "theta_kernel": theta_kernel, "bounds": bounds, "goal": goal}
    study = Study(x_dist, theta_dist, store=store, rng=rng, **choices)
    return study.run(
        f,
        budget=budget,
        tol=tol,
        rtol=rtol,
        vectorized=vectorized,
        executor=executor,
        overlap=overlap,
        chunk_size=chunk_size,
        timeout=timeout,
        retry=retry,
        skip_failed=skip_failed,
        same_f=same_f,
        na_values=na_values,
        progress=progress,
    )
