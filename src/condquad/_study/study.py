"""The loop of asking for runs, hearing their results and fitting them."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import check_flags, check_positive, read_count, read_rng
from .._arrays.columns import check_same_order
from .._arrays.na_values import GivenNaValues, NaValues
from .._arrays.outputs import read_outputs
from .._arrays.reading import read_points
from .._design.fixed import Proposal
from .._emulators.bounds import GivenBounds
from .._errors import RunError, StoreError, attach_study
from .._kernels.kernels import Kernel
from .._measures.sobol import sobol_scores
from .._programs.program import Program
from .._results.goal import Goal, check_goal
from .._results.posterior import Posterior, warn_of_concerns
from .._types import Distribution, RandomState
from . import binding, results, run_errors
from .fits import Fits
from .options import LEFT_OUT, RunOptions, StudyOptions
from .plan import Plan, Problem
from .provenance import Provenance
from .random_state import branched
from .recorder import AllFailed, Recorder
from .replay import Replay
from .rescue import Rescue, delete_expired
from .results import Runs
from .runner import Runner
from .saved_options import SavedOptions
from .simulator import Simulator
from .spending import Spending, add_runs
from .stopping import GivenTolerance, Tolerance
from .store import RunTable, Store

GivenStore: TypeAlias = str | os.PathLike[str] | Literal[False] | None


class Study:
    """Runs of f for one problem, made anywhere and at any pace.

    Parameters
    ----------
    x_dist, theta_dist, method, design, n_theta, kernel, theta_kernel, bounds, goal, rng
        As in `parametric`. Without `theta_dist` the study is of a single integral.
    na_values : float or list of floats, optional
        As in `parametric`. The study keeps them, and `tell`, `add`, `run` and `fit` take others.
    store : path or False, optional
        An SQLite file that keeps every run. A file that exists is continued: it keeps its
        own seed, and its own options wherever they are left out here. `goal` may differ, and
        `theta_dist` may be wider or narrower than it first was.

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
        method: str = LEFT_OUT,
        design: str = LEFT_OUT,
        n_theta: int | None = LEFT_OUT,
        kernel: Kernel | None = LEFT_OUT,
        theta_kernel: Kernel | None = LEFT_OUT,
        bounds: GivenBounds = LEFT_OUT,
        goal: Goal | None = None,
        na_values: GivenNaValues = None,
        store: GivenStore = None,
        rng: RandomState = None,
    ) -> None:
        check_goal(goal)
        given = StudyOptions(method, design, n_theta, kernel, theta_kernel, bounds)
        problem = Problem.read(x_dist, theta_dist)
        seed = int(read_rng(rng).integers(2**63))
        Plan.of(problem, given.over(StudyOptions()), seed)  # so that a slip leaves no file
        NaValues.read(na_values)
        self._store = Store(None if store is False else store)
        with self._store.transaction(write=self._store.get("options") is None):
            if is_new := self._store.get("options") is None:
                binding.start(problem, self._store)
                self._store.set("options", StudyOptions().record | {"seed": seed})
        problem = problem if is_new else binding.bind(problem, self._store)
        self._options = SavedOptions(problem, given, self._store)
        results.declare_na_values(self._store, na_values)
        self._plan = self._options.plan
        self._family = problem.family
        self._fits = Fits(self._store, self._options, goal)
        self._rescue = Rescue(self._store) if store is None else None
        self._guarded = False
        self._from_command_line = False  # whether f is a --command, and not the problem file's

    def _present(self, table: RunTable, status: str) -> Runs:
        family = self._family
        return Runs(table, family.layout, family.theta, self._store.outputs, status)

    def _runs(self, status: str) -> Runs:
        return self._present(self._store.read(status), status)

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
        store = self._store
        ids = None
        with self._options.noted():
            n = read_count(n, "n", 1)
            while ids is None:
                ids = add_runs(store, self._fits, store.count(), n)
        self._options.accept()
        return self._present(store.read(ids=ids), "pending")

    def tell(self, ids: ArrayLike, y: Any, *, na_values: GivenNaValues = None) -> None:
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
        with self._store.transaction():
            results.declare_na_values(self._store, na_values)
            results.record(self._store, whole, values, layout, "y", strict=True)

    def add(self, y: Any, *, x: Any, theta: Any = None, na_values: GivenNaValues = None) -> Runs:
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
            results.declare_na_values(self._store, na_values)
            binding.sign(self._plan.problem, self._store, where)
            ids = self._store.append(where, points, None, Proposal.adaptive(where, points).cells)
            results.record(self._store, ids, values, layout, "y", strict=False)
        self._options.accept()
        return self._present(self._store.read(ids=ids), "finished")

    def fit(self, *, skip_failed: bool = False, na_values: GivenNaValues = None) -> Posterior:
        """The posterior from the finished runs. Failed runs stop it unless they are skipped."""
        check_flags(skip_failed=skip_failed)
        results.declare_na_values(self._store, na_values)
        if self._store.count("failed") and not skip_failed:
            raise run_errors.runs_failed(self, self._store, None, vectorized=False)
        with self._options.noted():
            posterior = self._fits.final()
        self._options.accept()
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
        same_f: bool = False,
        na_values: GivenNaValues = None,
        progress: bool | None = None,
    ) -> Posterior:
        """Run f on the pending runs and on new ones until the study has `budget`, then fit.

        The options are those of `parametric`.
        """
        store = self._store
        with self._options.noted():
            budget = self._plan.read_budget(budget)
        target = Tolerance.read(tol, rtol, self._fits.question)
        check_flags(retry=retry, skip_failed=skip_failed, progress=progress, same_f=same_f)
        options = RunOptions(vectorized, executor, overlap, chunk_size, timeout)
        results.declare_na_values(store, na_values)
        recorder = Recorder(store, vectorized and not isinstance(f, Program), skip_failed)
        with self._guarding_runs(), self._options.noted():
            with self._running(f, options, recorder) as (runner, provenance):
                if overlap and runner.size is None:
                    raise TypeError(
                        "overlap needs to know how many workers executor has. Give a "
                        "ProcessPoolExecutor, a ThreadPoolExecutor or a Dask Client."
                    )
                self._fits.notes = provenance.confirm(Replay(store, runner), same_f)
                if retry or (provenance.edited and not skip_failed):  # it may have been mended
                    store.reopen_failed()
                spending = Spending(store, self._options, self._fits, runner, budget, target)
                reached = False
                gave_up = False
                try:
                    reached = spending.spend(progress, overlap)
                except AllFailed:
                    gave_up = True
                self._fits.notes += spending.check.notes
            if store.count("failed") and (gave_up or not (skip_failed and store.count("finished"))):
                raise run_errors.runs_failed(self, store, recorder.first_failure, runner.vectorized)
            posterior = self._fits.final()
            self._options.accept()
            if target:
                posterior.diagnostics = target.reported(posterior, reached, budget)
            return warn_of_concerns(posterior)

    @contextmanager
    def _running(
        self, f: Callable[..., Any], options: RunOptions, recorder: Recorder
    ) -> Iterator[tuple[Runner, Provenance]]:
        store = self._store
        if isinstance(f, Program):
            f = self._prepared(f, options.timeout)
            options = replace(options, vectorized=False, timeout=None)
        provenance = Provenance(store, f, self._from_command_line)
        generators = provenance.fingerprint.generators
        simulator = Simulator(
            f,
            self._family.layout,
            self._family.theta,
            bool(options.vectorized),
            options.timeout,
            parallel=options.executor is not None,
            generators=frozenset(map(id, generators)),
            keeps_infinity=self._fits.question.keeps_infinity,
            na_values=store.na_values,
            watches_files=store.shared and not isinstance(f, Program),
        )
        runner = Runner(
            store, simulator, recorder, options.executor, options.chunk_size, self._plan.seed
        )
        runner.listeners.append(lambda outcome: provenance.note_files(outcome.files))
        if rescue := self._rescue:
            runner.listeners.append(lambda outcome: rescue.charge(outcome.seconds))
        with ExitStack() as stack:
            stack.enter_context(closing(runner))
            if isinstance(f, Program):
                stack.enter_context(f._supervised())
            if made := store.count() - store.count("pending"):
                stack.enter_context(branched(generators, made))
            try:
                yield runner, provenance
            except (BrokenExecutor, CancelledError) as error:
                raise run_errors.executor_stopped(self, error) from error
            finally:
                with suppress(StoreError):  # which would hide the error that is on its way
                    provenance.note_end()

    def _prepared(self, program: Program, timeout: float | None) -> Program:
        check_positive(timeout, "timeout", "number of seconds a run")
        family = self._family
        measure = self._plan.problem.theta_measure
        theta = measure.values(sobol_scores(measure.dim, 0, 1, 0))
        x = family.inputs(family.at(theta).values(sobol_scores(family.latent.dim, 0, 1, 1)), theta)
        return program._for_problem(family.layout, family.theta, (x[0], theta[0]), timeout)

    def _confirm(self, f: Callable[..., Any], vectorized: bool) -> None:
        """Refuse stored runs of another f, for a command that makes no run of its own."""
        store = self._store
        if (record := store.get("f")) and not record["command"] and store.count("finished"):
            recorder = Recorder(store, vectorized, False)
            with self._running(f, RunOptions(vectorized), recorder) as (runner, provenance):
                self._fits.notes = provenance.confirm(Replay(store, runner), False)

    @contextmanager
    def _guarding_runs(self) -> Iterator[None]:
        """Whatever interrupts a call, Ctrl-C included, says where the finished runs are."""
        if self._guarded:
            yield
            return
        store = self._store
        rescue = self._rescue
        self._guarded = True
        if rescue:
            delete_expired()
        try:
            yield
        except BaseException as error:
            if not (isinstance(error, StoreError) and store.shared) and store.count("finished"):
                attach_study(error, self)
                _tell_where(error, store, rescue.secure() if rescue else None)
            raise
        else:
            if rescue:
                rescue.discard()
        finally:
            self._guarded = False

    def close(self) -> None:
        """Close the file. Results are committed as they arrive, so none depends on this."""
        if self._options.untried:
            self._options.accept()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Study: {results.tally(self._store)}>"


def _tell_where(error: BaseException, store: Store, rescued: Path | None) -> None:
    where = store.name if store.shared else "this exception's .study"
    if rescued:
        where = f"{rescued}. To go on from them, repeat the call with store={str(rescued)!r}"
    sentence = f"{store.count('finished')} finished runs are kept in {where}."
    if isinstance(error, RunError):
        error.args = (f"{error}\n{sentence}",)
    else:
        error.add_note(sentence)
