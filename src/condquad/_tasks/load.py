"""A result, from its study file alone."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.na_values import GivenNaValues
from .._emulators.data import MIN_RUNS
from .._errors import MUTED, NoAnswerError, StoreError, is_refusal
from .._inverse.calibration import Calibration
from .._inverse.inference import Evidence
from .._inverse.solution import Solution
from .._measures.description import describe
from .._measures.rebuilding import NotDataError, rebuild
from .._progress import shows_progress
from .._questions.outcomes.events import Limits
from .._results.posterior import Posterior, warn_of_concerns
from .._study import binding
from .._study.fits import Fits
from .._study.plan import Problem
from .._study.records import observations_from
from .._study.results import check_for_marks, declare_na_values
from .._study.saved_options import SavedOptions
from .._study.saved_tables import refit
from .._study.snapshot import Snapshot, checksums
from .._study.stopping import Question
from .._study.store import Store
from .._study.store_faults import DAMAGED
from .._text import wording
from .._types import Distribution


@shows_progress
def load(
    path: str | os.PathLike[str],
    *,
    x_dist: Distribution = None,
    theta_dist: Distribution = None,
    log_likelihood: Callable[[Any, Any], Any] | None = None,
    na_values: GivenNaValues = None,
) -> Any:
    """Open what `save` wrote, or the `store` of any call, without f.

    Parameters
    ----------
    path : path
        The study file. It is only read.
    x_dist, theta_dist : distribution, optional
        The original ones. They are needed only where they held a function or a large table, or
        the file is of format 1 or 2.
    log_likelihood : callable, optional
        For a calibration's `store`, or to infer again. What `save` wrote needs none.
    na_values : float or list of floats, optional
        As in `parametric`. By default, the file's own.

    Returns
    -------
    Posterior or Calibration
        The store of another call, such as `probability`, gives the `Posterior` of its f.

    Notes
    -----
    The release that wrote the file gives the same answers, with no search for a model. A later
    one may fit the runs again. Failed runs are left out, with a warning. Nothing that the file
    names is run, apart from SciPy's and condquad's own distributions. A damaged file raises
    `StoreError`.

    Examples
    --------
    >>> import pathlib, tempfile, condquad as cq
    >>> from scipy import stats
    >>> posterior = cq.parametric(lambda x, t: x**2 * t, stats.norm(), stats.uniform(), budget=24)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     posterior.save(pathlib.Path(folder, "square.db"))
    ...     again = cq.load(pathlib.Path(folder, "square.db"))
    >>> round(again(0.5).mean, 3)
    0.5
    """
    result = reopen(path, x_dist, theta_dist, log_likelihood, na_values).result
    return warn_of_concerns(result) if isinstance(result, Posterior) else result


@dataclass(frozen=True)
class Reopened:
    result: Posterior | Calibration
    limits: Limits | None  # if the study asked for the chance of passing them
    had_goal: bool
    unheeded_failures: int  # failed runs, unless `save` knowingly left them out
    settings: dict[str, Any]  # with the distributions that the result is under


def reopen(
    path: str | os.PathLike[str],
    x_dist: Distribution = None,
    theta_dist: Distribution = None,
    log_likelihood: Any = None,
    na_values: GivenNaValues = None,
    as_asked: bool = False,
) -> Reopened:
    """If `as_asked`, a study of a probability leaves out the checks of the mean, as it did."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path is {path!r}. Give the path of a study file.")
    if log_likelihood is not None and not callable(log_likelihood):
        raise TypeError("log_likelihood must be a function of (y, x).")
    with closing(Store(path, create=False)) as file, _reading(file):
        store = Snapshot.of(file).in_memory()  # so that no new fit or label changes the file
    store.name = file.name
    declare_na_values(store, na_values)
    snapshot = Snapshot.of(store)
    if not store.get("table"):
        check_for_marks(store, snapshot.tables["finished"])
    is_given = x_dist is not None or theta_dist is not None
    with _reading(store):
        saved = _checked_result(snapshot, store)
        x_dist = _distribution(store, "x") if x_dist is None else x_dist
        theta_dist = _distribution(store, "theta") if theta_dist is None else theta_dist
        question = store.get("question") or {}
        limits = Limits.read(**question["limits"]) if "limits" in question else None
        solution = None
        if saved and "calibration" in saved and log_likelihood is None:
            solution = Solution.from_record(saved["calibration"])
        evidence = _evidence(store, question.get("evidence"), log_likelihood, bool(solution))
        is_table = bool(store.get("table"))
    with _reading(store, is_given):
        if is_table:
            posterior = refit(store, x_dist, theta_dist)
        else:
            asked = Question(
                limits=limits, keeps_infinity=bool(evidence and not evidence.observations)
            )
            asked = replace(asked, evidence=evidence, about_mean=not (limits and as_asked))
            posterior = _fitted(store, Problem.read(x_dist, theta_dist), asked)
        posterior = _as_saved(posterior, saved) if saved else posterior
        result: Posterior | Calibration = posterior
        if evidence and not log_likelihood:
            result = Calibration(posterior, evidence, x_dist, solution)
    if evidence and log_likelihood:  # whose errors are the function's own
        result = Calibration(posterior, evidence, x_dist)
    described = {"x": describe(x_dist), "theta": describe(theta_dist)}
    for step in saved["steps"] if saved else ():
        described = {
            key: step[f"{key}_dist"] or description for key, description in described.items()
        }
    settings = {**snapshot.settings, "distributions": described}
    failures = 0 if saved else len(snapshot.tables["failed"].ids)
    return Reopened(result, limits, "goal" in question, failures, settings)


@contextmanager
def _reading(store: Store, has_arguments: bool = False) -> Iterator[None]:
    """The file may hold anything, so what goes wrong is put down to it, unless to an argument."""
    try:
        yield
    except (StoreError, NoAnswerError, Warning):
        raise
    except Exception as error:
        if has_arguments and is_refusal(error):
            raise
        cause = f"{type(error).__name__}: {str(error)[:300].rstrip('.')}"
        raise StoreError(f"Cannot use {store.name} ({cause}). {DAMAGED}") from error


def _checked_result(snapshot: Snapshot, store: Store) -> dict[str, Any] | None:
    """What `save` added, unless the study has gone on since."""
    table = snapshot.tables["finished"]
    if len(table.ids) < MIN_RUNS:
        raise StoreError(
            f"Cannot use {store.name}: it has {len(table.ids)} finished run(s), and a fit needs "
            f"{MIN_RUNS}. Add runs."
        )
    if not all(np.isfinite(each).all() for each in (table.theta, table.x, table.y)):
        raise ValueError("a finished run is not finite")
    fit = store.get("fit") or {}
    digests = checksums(table)
    if fit.get("runs", {}).get("ids") != digests["ids"]:
        return None
    if fit["runs"] != digests:
        raise ValueError("its runs do not match their checksum")
    result: dict[str, Any] | None = fit.get("result")
    return result


def _distribution(store: Store, key: str) -> Distribution:
    described = store.get("distributions")
    if described is None and not store.get(key)["names"]:
        return None
    try:
        if described is not None:
            return rebuild(described[key])
        cause = "files of formats 1 and 2 do not hold it"
    except NotDataError as error:
        cause = f"that holds {error}"
    remedy = wording(
        f"Pass the original, as in cq.load(path, {key}_dist=...).",
        "Name the problem file, as in: condquad report problem.py --store study.db",
    )
    raise StoreError(f"Cannot use {store.name} without its {key}_dist, as {cause}. {remedy}")


def _evidence(store: Store, record: Any, log_likelihood: Any, is_solved: bool) -> Evidence | None:
    if log_likelihood is not None:
        return Evidence(None, log_likelihood)
    if record is None:
        return None
    if record["kind"] == "observations":
        return Evidence(observations_from(record), None)
    if is_solved:
        return Evidence(None, None)
    remedy = wording(
        "Pass it, as in cq.load(path, log_likelihood=...).",
        "Repeat the calibrate command, which makes no run twice.",
    )
    raise StoreError(f"Cannot use {store.name} without its log_likelihood, a function. {remedy}")


def _fitted(store: Store, problem: Problem, question: Question) -> Posterior:
    fits = Fits(store, SavedOptions(binding.bind(problem, store), None, store), None)
    fits.question = question
    return fits.final()


def _as_saved(posterior: Posterior, saved: dict[str, Any]) -> Posterior:
    """The posterior after its saved steps, with what was known only while it ran."""
    token = MUTED.set(True)
    try:
        for step in saved["steps"]:
            if step["entry"] is not None:
                posterior = posterior[step["entry"]]
                continue
            theta_dist = rebuild(step["theta_dist"])
            posterior = posterior.under(rebuild(step["x_dist"]), theta_dist=theta_dist)
    finally:
        MUTED.reset(token)
    diagnostics = posterior.diagnostics
    concerns = dict.fromkeys([*diagnostics.concerns, *map(str, saved["concerns"])])
    notes = dict.fromkeys([*map(str, saved["notes"]), *diagnostics.notes])
    posterior.diagnostics = replace(
        diagnostics, concerns=tuple(concerns), notes=tuple(notes), tol_reached=saved["tol_reached"]
    )
    return posterior
