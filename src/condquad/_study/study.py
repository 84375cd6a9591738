"""The loop of asking for runs, hearing their results and fitting them."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.columns import check_same_order
from .._arrays.outputs import read_outputs
from .._arrays.reading import read_points
from .._design.fixed import Proposal
from .._errors import StoreError
from .._kernels.kernels import Kernel
from .._models.bounds import Bounds, GivenBounds
from .._models.candidates import Kernels
from .._results.goal import Goal, check_goal
from .._results.posterior import Posterior, warn_of_concerns
from .._seeds import read_rng
from .._types import Distribution, RandomState
from . import results, run_errors
from .checks import check_count, check_flags
from .fits import Fits
from .plan import Plan, Problem
from .program import Program
from .results import Runs
from .runner import NoNumbers, Runner
from .saved_options import SavedOptions
from .simulator import VECTORIZED_HINT, Simulator
from .spending import Spending, add_runs
from .stopping import GivenTolerance, Tolerance
from .store import Store


class Study:
    """Runs of f for one problem, made anywhere and at any pace.

    Parameters
    ----------
    x_dist, theta_dist, method, design, n_theta, kernel, theta_kernel, bounds, goal, rng
        As in `parametric`. Without `theta_dist` the study is of a single integral.
    store : path, optional
        An SQLite file that keeps every run. A file that exists is continued: it keeps its
        own seed, and its own options wherever none are given here. `goal` may differ, and
        `theta_dist` may be wider than it first was.
    reset_options : bool
        Drop the options that `store` holds, so that those not given take their defaults.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> from scipy import stats
    >>> study = cq.Study(stats.norm(), stats.uniform(), rng=0)
    >>> for _ in range(2):
    ...     batch = study.ask(32)
    ...     study.tell(batch.ids, np.cos(batch.x * batch.theta))
    >>> round(study.fit()(0.5).mean, 2)
    0.88
    """

    def __init__(
        self,
        x_dist: Distribution,
        theta_dist: Distribution = None,
        *,
        method: str = "auto",
        design: str = "auto",
        n_theta: int | None = None,
        kernel: Kernel | None = None,
        theta_kernel: Kernel | None = None,
        bounds: GivenBounds = None,
        goal: Goal | None = None,
        store: str | os.PathLike[str] | None = None,
        reset_options: bool = False,
        rng: RandomState = None,
    ) -> None:
        check_flags(reset_options=reset_options)
        check_goal(goal)
        problem, kernels = Problem.read(x_dist, theta_dist), Kernels(kernel, theta_kernel)
        plan = Plan(problem, method, design, n_theta, kernels, int(read_rng(rng).integers(2**63)))
        stated = Bounds.read(bounds)
        self._store = Store(store)
        self._options = SavedOptions(plan, stated, self._store, reset_options)
        self._plan = self._options.plan
        self._family, self._fits = problem.family, Fits(self._store, self._options, goal)

    def _runs(self, status: str) -> Runs:
        return results.present(self._store, self._store.read(status), status)

    @property
    def finished(self) -> Runs:
        """The runs that have a result."""
        return self._runs("finished")

    @property
    def pending(self) -> Runs:
        """The runs that were asked for and await a result."""
        return self._runs("pending")

    @property
    def failed(self) -> Runs:
        """The runs that failed, with their messages. Telling a result for one mends it."""
        return self._runs("failed")

    def ask(self, n: int) -> Runs:
        """`n` new runs to make, chosen in the light of those finished and those pending."""
        with self._options.on_trial():
            check_count(n, "n", 1)
            while (
                ids := add_runs(self._store, self._plan, self._fits, self._store.count(), n)
            ) is None:
                pass
        return results.present(self._store, self._store.read(ids=ids), "pending")

    def tell(self, ids: ArrayLike, y: Any) -> None:
        """Record results, all or none, in any order. NaN marks a run as failed.

        `y` is ``(n,)``, ``(n, ...)`` or a dict of such arrays, or one result for one id.
        Telling the same result again is harmless; a different one is an error.
        """
        numbers = np.asarray(ids)
        if numbers.ndim > 1 or numbers.dtype.kind not in "iuf" or (numbers % 1 != 0).any():
            raise ValueError(f"ids is {ids!r}. Give whole numbers, from the ids of a batch.")
        values, layout = read_outputs(y, len(numbers) if numbers.ndim else None, "y")
        whole = numbers.astype(int).ravel().tolist()
        results.check_labels(ids, whole, y)
        results.record(self._store, whole, values, layout, "y", strict=True)

    def add(self, y: Any, *, x: Any, theta: Any = None) -> Runs:
        """Record runs that were made earlier, at inputs of your own choosing."""
        family = self._family
        if (theta is None) != (family.theta.dim == 0):
            raise TypeError("theta must be given if, and only if, the study has a theta_dist.")
        check_same_order({"y": y, "x": x, "theta": theta})
        points, single = read_points(x, "x", family.layout)
        where = points[:, :0] if theta is None else read_points(theta, "theta", family.theta)[0]
        if len(where) != len(points):
            raise ValueError(
                f"theta has {len(where)} rows and x has {len(points)}. Give one of each a run."
            )
        values, layout = read_outputs(y, None if single else len(points), "y")
        family.check_support(points, where)
        with self._store.transaction():
            ids = self._store.append(where, points, None, Proposal.adaptive(where, points).cells)
            results.record(self._store, ids, values, layout, "y", strict=False)
        return results.present(self._store, self._store.read(ids=ids), "finished")

    def _stop_if_failed(self, cause: Exception | None = None, hint: str = "") -> None:
        if self._store.count("failed"):
            raise run_errors.some_failed(self, self._store, hint) from cause

    def fit(self, *, skip_failed: bool = False) -> Posterior:
        """The posterior from the finished runs. Failed runs stop it unless they are skipped."""
        with self._options.on_trial():
            check_flags(skip_failed=skip_failed)
            if not skip_failed:
                self._stop_if_failed()
            posterior = self._fits.final()
        return warn_of_concerns(posterior)

    def run(
        self,
        f: Callable[..., Any],
        *,
        budget: int,
        tol: GivenTolerance = None,
        rtol: GivenTolerance = None,
        vectorized: bool = True,
        executor: Any = None,
        overlap: bool = False,
        chunk_size: int | None = None,
        timeout: float | None = None,
        retry: bool = False,
        skip_failed: bool = False,
        progress: bool | None = None,
    ) -> Posterior:
        """Run f on the pending runs and on new ones until the study has `budget`, then fit.

        The options are those of `parametric`.
        """
        with self._options.on_trial():
            self._plan.check_budget(budget)
            target = Tolerance.read(tol, rtol, self._fits.question)
            check_flags(
                vectorized=vectorized,
                retry=retry,
                skip_failed=skip_failed,
                progress=progress,
                overlap=overlap,
            )
            if chunk_size is not None:
                check_count(chunk_size, "chunk_size", 1)
            store, layouts = self._store, (self._family.layout, self._family.theta)
            if isinstance(f, Program):
                f, vectorized = f._for_problem(*layouts), False
            simulator = Simulator(f, *layouts, vectorized, timeout, executor is not None)
            runner = Runner(store, simulator, executor, chunk_size if vectorized else 1)
            if overlap and runner.size is None:
                raise TypeError(
                    "overlap needs to know how many workers executor has. Give a "
                    "ProcessPoolExecutor, a ThreadPoolExecutor or a Dask Client."
                )
            if retry:
                store.reopen_failed()
            with keeping_runs(self), closing(runner):
                spending = Spending(store, self._options, self._fits, budget, target)
                try:
                    reached = spending.spend(runner, progress, overlap)
                except NoNumbers:
                    raise run_errors.no_result(self, store) from None
                except (BrokenExecutor, CancelledError) as error:
                    raise run_errors.executor_stopped(self, error) from error
            if runner.blank and not store.count("finished"):
                raise run_errors.no_result(self, store)
            if not skip_failed or not store.count("finished"):
                pointwise = vectorized and not store.count("finished")
                self._stop_if_failed(runner.cause, f" {VECTORIZED_HINT}" if pointwise else "")
            with keeping_runs(self):
                posterior = self._fits.final()
        if target:
            concerns = posterior.diagnostics.concerns
            if not reached:
                concerns += (
                    f"The budget of {budget} runs ended before {target} was reached with all "
                    f"checks passed; the half-width is {target.worst(posterior)[0]:.3g}. "
                    "Raise the budget.",
                )
            checked = replace(posterior.diagnostics, tol_reached=reached, concerns=concerns)
            posterior.diagnostics = checked
        return warn_of_concerns(posterior)

    def close(self) -> None:
        """Close the file. Results are committed as they arrive, so this saves nothing."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Study: {results.tally(self._store)}>"


@contextmanager
def keeping_runs(study: Study) -> Iterator[None]:
    """Whatever interrupts the work, Ctrl-C included, carries the finished runs out with it."""
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not isinstance(error, StoreError) and (kept := study._store.count("finished")):
            error.study = study  # type: ignore[union-attr]
            where = study._store.name if study._store.shared else "this exception's .study"
            error.add_note(f"{kept} finished runs are kept in {where}.")
        raise
