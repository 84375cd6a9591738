"""A study's finished runs as a fit and a posterior, with the search kept in its file."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks.fit_checks import with_advice_on_noise
from .._emulators.candidates import FitCache
from .._emulators.data import MIN_RUNS, Data
from .._emulators.missing import MissingRegion
from .._emulators.search_space import SearchSpace
from .._errors import NoAnswerError
from .._estimates.diagnostics import Concern, as_concern
from .._quadrature.fit import Fit
from .._quadrature.fitting import FitOptions, check_size, fit_runs
from .._quadrature.functional import Functional
from .._results.goal import Goal, ask_quietly, checked, linearise
from .._results.posterior import Posterior, posterior_of
from .._threads import one_thread
from .._types import MINUS_INFINITY, Array
from .plan import Plan
from .records import evidence_record, limits_record
from .results import check_for_marks
from .saved_options import SavedOptions
from .snapshot import Snapshot, checksums
from .stopping import Question
from .store import RunTable, Store


class Fits:
    def __init__(self, store: Store, options: SavedOptions, goal: Goal | None) -> None:
        self._store = store
        self._options = options
        self._plan = options.plan
        self._family = self._plan.problem.family
        self._theta_measure = self._plan.problem.theta_measure
        self._latest: Fit | None = None
        self._latest_state: object = None
        self._fitted_from: tuple[RunTable, dict[str, Any]] | None = None  # its runs, and its cache
        self.notes: list[str] = []  # on how the runs were made
        self.goal = goal and checked(goal)
        self.question = Question(self.goal, aimed=goal is not None)

    @property
    def question(self) -> Question:
        return self._question

    @question.setter
    def question(self, question: Question) -> None:
        self._question = question
        record: dict[str, Any] = {"goal": True} if self.goal else {}
        if question.limits:
            record["limits"] = limits_record(question.limits)
        if question.evidence:
            record["evidence"] = evidence_record(question.evidence)
        self._options.question = record or None

    @property
    def plan(self) -> Plan:
        """The plan, with the design that "auto" means for this question."""
        question = self.question
        if question.limits:
            return replace(self._plan, for_tails=True)
        if self._plan.design == "auto" and question.conditional and not question.aimed:
            return replace(self._plan, design="sobol")  # it needs f everywhere
        if self._plan.design == "auto" and self.goal and self._plan.two_stage:
            return replace(self._plan, design="active")
        return self._plan

    def _fitted(self, table: RunTable, choices: FitCache, draft: bool, method: str) -> Fit:
        check_size(len(table.ids), 1)
        y = table.y
        outputs = self._store.layout("y")
        if self.question.outputs:
            y, outputs = self.question.outputs(y, outputs)
        runs = self._as_data(table.theta, table.latent, y)
        signed = bool((limits := self.question.limits) and limits.cross_zero(y, outputs))
        space = SearchSpace(
            self._plan.kernels, self.question.conditional, signed=signed, draft=draft
        )
        space = replace(space, pooled=self.question.evidence is not None)
        options = FitOptions(method, space, self._plan.bounds, own_design=True)
        infinite = (runs.y == MINUS_INFINITY).any(axis=1)
        if infinite.any() and not self.question.keeps_infinity:
            raise ValueError(
                "store holds runs whose result is -inf, which only calibrate with a log_likelihood "
                "can use. Give another file."
            )
        if (count := np.count_nonzero(~infinite)) < MIN_RUNS:
            raise NoAnswerError(
                f"f is -inf in all but {count} of {len(runs)} runs. Narrow the prior, or add runs."
            )
        finite = runs.take(np.flatnonzero(~infinite)) if infinite.any() else runs
        fit = fit_runs(finite, outputs, self._family, options, choices)
        fit = replace(fit, missing=self._missing(table, draft))
        if not infinite.any():
            return fit
        others = runs.take(np.flatnonzero(infinite))
        others = replace(others, y=np.where(others.y == MINUS_INFINITY, -np.inf, others.y))
        signs = replace(runs, y=np.where(infinite, 1.0, -1.0)[:, None])
        return replace(fit, infinite=others, infinite_region=MissingRegion.around(signs))

    def _missing(self, finished: RunTable, draft: bool) -> MissingRegion | None:
        """The region of failed runs, and of pending ones that later runs have overtaken."""
        failed, pending = (self._store.read(status) for status in ("failed", "pending"))
        slow = (pending.ids < finished.ids.max()) & (not draft)
        if not (len(failed.ids) or slow.any()):
            return None
        theta = np.vstack([finished.theta, failed.theta, pending.theta[slow]])
        latent = np.vstack([finished.latent, failed.latent, pending.latent[slow]])
        signs = np.where(np.arange(len(theta)) < len(finished.ids), -1.0, 1.0)[:, None]
        return MissingRegion.find(self._as_data(theta, latent, signs))

    def _as_data(self, theta: Array, latent: Array, y: Array) -> Data:
        measure, at = self._family.at_distinct(theta)
        return Data(theta, latent, y, measure, at, theta_levels=self._family.theta.levels)

    def _state(self) -> object:
        return self._store.count("finished"), self._store.na_values

    def fit(self, draft: bool = False) -> Fit:
        """The fit of the finished runs.

        A `draft` only steers the design, and updates the last winners.
        """
        latest = self._latest
        serves = latest and (draft or not latest.space.draft)
        if latest and serves and self._latest_state == self._state():
            return latest
        table = self._store.read("finished")
        check_for_marks(self._store, table)
        facts = [self._options.record, self.question.conditional, bool(self.question.outputs)]
        if limits := self.question.limits:
            facts.append(limits_record(limits))
        if self.question.evidence:
            facts.append("calibration")
        setting = json.dumps(facts, sort_keys=True)
        digest = hashlib.sha256(setting.encode() + table.ids.astype("<i8").tobytes()).hexdigest()
        stored = self._store.get("fit") or {}
        alike = (stored.get("version"), stored.get("setting")) == (FitCache.VERSION, setting)
        known = alike and stored["digest"] == digest and (draft or not stored["draft"])
        earlier = stored["choices"] if alike else None
        choices = FitCache(earlier) if known else FitCache(earlier=earlier)
        draft = stored["draft"] if known else draft
        searched = len(choices.stored)
        self._latest = self._fitted(table, choices, draft, self._plan.method)
        self._latest_state = len(table.ids), self._store.na_values
        record: dict[str, Any] = {"version": FitCache.VERSION, "setting": setting, "digest": digest}
        record |= {"runs": checksums(table), "count": len(table.ids), "draft": draft}
        record["choices"] = choices.stored
        self._fitted_from = (table, record)
        if (not known or len(choices.stored) > searched) and self._store.writable:
            with self._store.transaction():
                # Another process may have stored a draft as late, from which all must then go on.
                other = self._store.get("fit") or {}
                is_late = other.get("setting") == setting and other.get("count", 0) >= len(
                    table.ids
                )
                if not (draft and is_late and not known):
                    self._store.set("fit", record)
        return self._latest

    def posterior(self) -> Posterior:
        concerns = []
        notes = [*self._options.notes, *self.notes]
        if failed := self._store.count("failed"):
            text = (
                f"{failed} failed run(s) are left out. Where they cluster, the interval allows for "
                "not knowing f. Others are taken to fail at random."
            )
            concerns.append(Concern.of(text, "runs", pressing=False))
        if pending := self._store.count("pending"):
            notes.append(f"{pending} pending run(s) are not included.")
        options = self.question.conditional
        posterior = posterior_of(self.fit(), self._theta_measure, concerns, notes, options)
        if not self.question.about_mean:
            kept = [c for c in posterior.diagnostics.concerns if as_concern(c).about == "runs"]
            posterior.diagnostics = replace(posterior.diagnostics, concerns=tuple(kept))
        if not any(shape for _, shape in self._family.layout.random):
            posterior.diagnostics = with_advice_on_noise(posterior.diagnostics)
        return posterior

    def _snapshot(self) -> Snapshot:
        """The study as of the latest fit, since it may go on, or close, before it is saved."""
        assert self._fitted_from is not None
        finished, cache = self._fitted_from
        store = self._store
        with store.transaction(write=False):
            tables = {status: store.read(status) for status in ("pending", "failed")}
            settings = store.settings() | self._options.settings | {"fit": cache}
            late = np.setdiff1d(store.ids("finished"), finished.ids)  # of another process
            if len(late):
                tables["pending"] = store.read(
                    ids=[*tables["pending"].ids.tolist(), *late.tolist()]
                )
        return Snapshot(settings, tables | {"finished": finished})

    def final(self) -> Posterior:
        posterior = self.posterior()
        posterior._origin = self._snapshot()
        if self.goal:
            posterior._goal = ask_quietly(self.goal, posterior)
            if posterior._goal is None:
                concern = "The goal has no answer under this fit, so the runs were not aimed at it."
                concerns = (*posterior.diagnostics.concerns, concern)
                posterior.diagnostics = replace(posterior.diagnostics, concerns=concerns)
        return posterior

    def steering(self) -> tuple[Fit | None, list[Functional]]:
        """A fit to choose the next runs by, and what they should be aimed at."""
        question = self.question
        try:
            fit = self.fit(draft=True)
        except NoAnswerError:  # too few results to fit yet
            return None, []
        if not (question.aimed and question.answer):
            return fit, []
        if len(fit.fitted) < len(fit.terms.sets):  # a goal may be about any part of a curve
            fit = self.fit()
        if question.steer:
            with one_thread():
                return fit, question.steer(fit.emulated, self._plan.seed)
        if not self.goal and all(each.base_gp.candidate.exact for each in fit.emulated.emulators):
            return fit, []  # nothing is left to aim at
        return fit, linearise(question.answer, posterior_of(fit, self._theta_measure))

    def try_goal(self) -> None:
        """Ask the goal of a fit that is thrown away, as its runs depend on which ended first."""
        assert self.goal is not None
        fit = self._fitted(self._store.read("finished"), FitCache(), False, "joint")
        ask_quietly(self.goal, posterior_of(fit, self._theta_measure))
