"""The loop of asking for runs, hearing their results and fitting them."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.columns import check_same_order
from .._arrays.layout import Layout
from .._arrays.outputs import read_outputs
from .._arrays.reading import read_points
from .._design.fixed import Proposal
from .._errors import StoreError
from .._kernels.kernels import Kernel
from .._models.bounds import Bounds, GivenBounds
from .._models.candidates import FitCache, Kernels
from .._models.data import Data
from .._models.fitting import apply_margin, check_size, fit_model
from .._models.model import Model
from .._models.reweighted import with_sampling_error
from .._results.checks import diagnose, with_advice_on_noise
from .._results.expectation import Expectation
from .._results.goal import Goal, check_goal, checked, linearise, sketch
from .._results.posterior import Posterior, warn_of_concerns
from .._results.tape import Functional
from .._seeds import read_rng
from .._types import Array, Distribution, RandomState
from . import results, run_errors
from .checks import check_count, check_flags
from .plan import Plan, Problem
from .program import Program
from .progress import progress_bar
from .proposing import Proposer, wants_model
from .results import Runs
from .runner import NoNumbers, Runner
from .saved_options import SavedOptions
from .simulator import VECTORIZED_HINT, Simulator
from .stopping import GivenTolerance, Question, Tolerance
from .store import Store, Table

_TRIAL_RUNS = 16  # after which a goal is tried, so that a slip in it costs few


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
        self._family, self._theta_measure = problem.family, problem.theta_measure
        self._fitted: tuple[int, Model] | None = None
        self._goal = goal and checked(goal)
        self._question = Question(self._goal, aimed=goal is not None)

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
            while (ids := self._extend(self._store.count(), n)) is None:
                pass
        return results.present(self._store, self._store.read(ids=ids), "pending")

    def _extend(
        self, expected: int, count: float, cost: float = np.inf, to_fit: bool = False
    ) -> range | None:
        """Add runs, unless another process has added some since there were `expected`."""
        plan, asked = self._plan, self._store.read()
        model = self._model(draft=True) if wants_model(plan, asked) else None
        so_far = Proposal(asked.theta, asked.latent, asked.cells)
        proposal = Proposer(plan, so_far, model, self._aims(model) if model else []).propose(
            count, cost
        )
        if not len(proposal.theta):
            return range(0)
        if not np.isfinite(proposal.latent).all():
            raise ValueError("x_dist gave a quantile that is not finite. Check its parameters.")
        if to_fit:
            plan.check_groups(np.vstack([asked.theta, proposal.theta]))
        x = self._family.inputs(proposal.latent, proposal.theta)
        base = proposal.latent if self._family.transformed else None
        with self._store.transaction():
            if self._store.count() != expected:
                return None
            return self._store.append(proposal.theta, x, base, proposal.cells)

    def _aims(self, model: Model) -> list[Functional]:
        if not (self._question.aimed and self._question.answer):
            return []
        if not self._goal and all(each.leader().candidate.exact for _, each in model.surrogates):
            return []  # nothing is left to aim at
        return linearise(self._question.answer, self._posterior())

    def _try_goal(self) -> None:
        """On a fit that is thrown away, since its runs depend on which ended first."""
        assert self._goal is not None
        runs, outputs = self._data(self._store.read("finished"))
        model = fit_model(runs, outputs, "joint", self._plan.kernels, bounds=self._options.bounds)
        diagnostics = diagnose(model, self._family.theta, [], [])
        sketch(
            self._goal,
            Posterior(Expectation(model, self._family), self._theta_measure, diagnostics),
        )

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

    def _data(self, table: Table) -> tuple[Data, Layout]:
        check_size(len(table.ids), 1)
        y, outputs = table.y, self._store.layout("y")
        assert outputs is not None
        if self._question.outputs:
            y, outputs = self._question.outputs(y, outputs)
        runs = Data(table.theta, table.latent, y, *self._family.at_distinct(table.theta))
        return replace(runs, theta_levels=self._family.theta.levels), outputs

    def _model(self, draft: bool = False) -> Model:
        """The fit to the finished runs, rebuilt from stored choices if they are for these runs."""
        if self._fitted and self._fitted[0] == self._store.count("finished"):
            return self._fitted[1]
        table, question = self._store.read("finished"), self._question
        runs, outputs = self._data(table)
        # The version is hashed too, so that a release which ignores it also refits.
        facts = [self._options.record, FitCache.VERSION, question.conditional, outputs.dim]
        setting = json.dumps(facts, sort_keys=True)
        digest = hashlib.sha256(setting.encode() + table.ids.astype("<i8").tobytes()).hexdigest()
        stamp = {"version": FitCache.VERSION, "setting": setting, "digest": digest}
        stored = self._store.get("fit") or {}
        alike = all(stored.get(key) == stamp[key] for key in ("version", "setting"))
        known, choices = alike and stored["digest"] == digest, stored["choices"] if alike else None
        cache = FitCache(choices) if known else FitCache(earlier=choices)
        kernels = replace(self._plan.kernels, conditional=question.conditional)
        bounds, searched = self._options.bounds, len(cache.stored)
        model = fit_model(runs, outputs, self._plan.method, kernels, cache, None, bounds, draft)
        apply_margin(model)
        if (not known or len(cache.stored) > searched) and self._store.writable:
            self._store.set("fit", stamp | {"choices": cache.stored})
        if not (draft and model.bases):
            self._fitted = len(table.ids), model
        return model

    def _posterior(self) -> Posterior:
        model = with_sampling_error(self._model(), self._family)
        count, concerns, notes = self._store.count, [], [*self._options.notes]
        if failed := count("failed"):
            concerns.append(
                f"{failed} failed run(s) are left out. That can bias the result, if runs fail "
                "where f is unusual."
            )
        if pending := count("pending"):
            notes.append(f"{pending} pending run(s) are not included.")
        options = self._question.conditional
        diagnostics = diagnose(model, self._family.theta, concerns, notes, options)
        if not any(shape for _, shape in self._family.layout.random):
            diagnostics = with_advice_on_noise(diagnostics)
        return Posterior(Expectation(model, self._family), self._theta_measure, diagnostics)

    def _final(self) -> Posterior:
        posterior = self._posterior()
        if self._goal:
            posterior._goal = sketch(self._goal, posterior)[0]
            if posterior._goal is None:
                concern = "The goal has no answer under this fit, so the runs were not aimed at it."
                concerns = (*posterior.diagnostics.concerns, concern)
                posterior.diagnostics = replace(posterior.diagnostics, concerns=concerns)
        return posterior

    def _stop_if_failed(self, cause: Exception | None = None, hint: str = "") -> None:
        if self._store.count("failed"):
            raise run_errors.some_failed(self, self._store, hint) from cause

    def fit(self, *, skip_failed: bool = False) -> Posterior:
        """The posterior from the finished runs. Failed runs stop it unless they are skipped."""
        with self._options.on_trial():
            check_flags(skip_failed=skip_failed)
            if not skip_failed:
                self._stop_if_failed()
            posterior = self._final()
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
            target = Tolerance.read(tol, rtol, self._question)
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
                reached = self._spend(runner, budget, target, progress, overlap)
            if runner.blank and not store.count("finished"):
                raise run_errors.no_result(self, store)
            if not skip_failed or not store.count("finished"):
                pointwise = vectorized and not store.count("finished")
                self._stop_if_failed(runner.cause, f" {VECTORIZED_HINT}" if pointwise else "")
            with keeping_runs(self):
                posterior = self._final()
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

    def _spend(
        self,
        runner: Runner,
        budget: int,
        tol: Tolerance | None,
        progress: bool | None,
        overlap: bool,
    ) -> bool:
        """Make runs until the budget ends or `tol` is reached, and say whether it was."""
        store, schedule = self._store, replace(self._plan.schedule, aimed=self._question.aimed)
        below, spent, worth = self._standing(budget)
        done = min(spent, budget) - worth * store.pending_below(below)
        check = self._check_of_outputs(tol)
        untried = bool(self._goal and not self._plan.ladder) and (
            budget > 8 * _TRIAL_RUNS or not schedule.active
        )

        def report(runs: int) -> None:
            nonlocal check, untried
            bar.update(runs * worth)
            if check and (outputs := store.layout("y")):
                once, check = check, None
                once(store.read("finished").y, outputs)
            if untried and store.count("finished") >= _TRIAL_RUNS:
                untried = False
                self._try_goal()

        def is_met() -> bool:
            enough = store.count("finished") >= schedule.fewest_runs
            return tol is not None and enough and self._meets(tol)

        def add_batch(asked: int, spent: float) -> bool:
            count, cost = np.inf, schedule.next_cost(spent, budget, tol is not None) - spent
            if not self._plan.ladder:
                total = schedule.next_total(store.cells()[:asked], budget, tol is not None)
                count = cost = total - asked
            # None are added once every row of a table has been run, or no level is affordable.
            return cost >= 1 and self._extend(asked, count, cost, to_fit=True) != range(0)

        def extend() -> int:
            if (store.count("finished") or not store.count("failed")) and not is_met():
                add_batch(store.count(), self._standing(budget)[1])
            return self._standing(budget)[0]

        with progress_bar(progress, done, budget) as bar:
            if check:
                report(0)  # earlier results may already tell
            while True:
                asked, (below, spent, worth) = store.count(), self._standing(budget)
                self._drain(runner, below, report, extend if overlap else None)
                if overlap:
                    asked, spent = store.count(), self._standing(budget)[1]
                if is_met():
                    return True
                if (asked and not store.count("finished")) or not add_batch(asked, spent):
                    return False

    def _standing(self, budget: int) -> tuple[int, float, float]:
        """How many runs the budget covers, what all have cost, and the mean cost of one pending."""
        if not (ladder := self._plan.ladder):
            return min(count := self._store.count(), budget), count, 1
        table = self._store.read()
        costs, pending = ladder.shares[ladder.levels(table.latent)], self._store.read("pending").ids
        covered = int((costs.cumsum() <= budget + 1e-6).sum())
        return (
            covered,
            costs.sum(),
            costs[pending[pending < len(costs)]].sum() / max(len(pending), 1),
        )

    def _drain(
        self,
        runner: Runner,
        below: int,
        report: Callable[[int], None],
        extend: Callable[[], int] | None,
    ) -> None:
        try:
            runner.drain(below, report, extend)
        except NoNumbers:
            raise run_errors.no_result(self, self._store) from None
        except (BrokenExecutor, CancelledError) as error:
            raise run_errors.executor_stopped(self, error) from error
        except (ValueError, TypeError):
            self._options.accept()  # the fault is not theirs, and the pending runs follow them
            raise

    def _check_of_outputs(self, tol: Tolerance | None) -> Callable[[Array, Layout], None] | None:
        """What can be refused only once the first results show the outputs."""

        def check(y: Array, outputs: Layout) -> None:
            self._options.bounds.by_columns(outputs)
            if tol:
                tol.by_columns(outputs)
            if self._question.check:
                self._question.check(y, outputs)

        return check

    def _meets(self, tol: Tolerance) -> bool:
        posterior = self._posterior()
        found = posterior.diagnostics
        pressing = sum(found._doubts.get(concern, True) for concern in found.concerns)
        if pressing > bool(self._store.count("failed")):
            return False
        half, allowed = tol.worst(posterior)
        return half <= allowed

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
