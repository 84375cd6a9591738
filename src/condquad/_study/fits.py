"""A study's finished runs as a model and a posterior, with the search kept in its file."""

import hashlib
import json
from dataclasses import replace

from .._arrays.layout import Layout
from .._models.candidates import FitCache
from .._models.data import Data
from .._models.fitting import apply_margin, check_size, fit_model
from .._models.model import Model
from .._models.reweighted import with_sampling_error
from .._results.checks import diagnose, with_advice_on_noise
from .._results.expectation import Expectation
from .._results.goal import Goal, checked, linearise, sketch
from .._results.posterior import Posterior
from .._results.tape import Functional
from .plan import Plan
from .saved_options import SavedOptions
from .stopping import Question
from .store import Store, Table


class Fits:
    def __init__(self, store: Store, options: SavedOptions, goal: Goal | None) -> None:
        self._store = store
        self._options = options
        self._plan = options.plan
        self._family = self._plan.problem.family
        self._theta_measure = self._plan.problem.theta_measure
        self._fitted: tuple[int, Model] | None = None
        self.notes: list[str] = []  # on how the runs were made
        self.goal = goal and checked(goal)
        self.question = Question(self.goal, aimed=goal is not None)

    @property
    def plan(self) -> Plan:
        """An answer that needs f everywhere is served best by Sobol points, unless it aims."""
        question = self.question
        everywhere = question.conditional and not question.aimed and self._plan.design == "auto"
        return replace(self._plan, design="sobol") if everywhere else self._plan

    def _data(self, table: Table) -> tuple[Data, Layout]:
        check_size(len(table.ids), 1)
        y = table.y
        outputs = self._store.layout("y")
        assert outputs is not None
        if self.question.outputs:
            y, outputs = self.question.outputs(y, outputs)
        runs = Data(table.theta, table.latent, y, *self._family.at_distinct(table.theta))
        return replace(runs, theta_levels=self._family.theta.levels), outputs

    def model(self, draft: bool = False) -> Model:
        """The fit to the finished runs, rebuilt from stored choices if they are for these runs."""
        if self._fitted and self._fitted[0] == self._store.count("finished"):
            return self._fitted[1]
        table = self._store.read("finished")
        question = self.question
        runs, outputs = self._data(table)
        facts = [self._options.record, question.conditional, outputs.dim]
        setting = json.dumps(facts, sort_keys=True)
        digest = hashlib.sha256(setting.encode() + table.ids.astype("<i8").tobytes()).hexdigest()
        stamp = {"version": FitCache.VERSION, "setting": setting, "digest": digest}
        stored = self._store.get("fit") or {}
        alike = all(stored.get(key) == stamp[key] for key in ("version", "setting"))
        known = alike and stored["digest"] == digest
        choices = stored["choices"] if alike else None
        cache = FitCache(choices) if known else FitCache(earlier=choices)
        kernels = replace(self._plan.kernels, conditional=question.conditional)
        bounds = self._plan.bounds
        searched = len(cache.stored)
        model = fit_model(runs, outputs, self._plan.method, kernels, cache, None, bounds, draft)
        apply_margin(model)
        if (not known or len(cache.stored) > searched) and self._store.writable:
            self._store.set("fit", stamp | {"choices": cache.stored})
        if not (draft and model.bases):
            self._fitted = len(table.ids), model
        return model

    def posterior(self) -> Posterior:
        model = with_sampling_error(self.model(), self._family)
        count = self._store.count
        concerns = []
        notes = [*self._options.notes, *self.notes]
        if failed := count("failed"):
            concerns.append(
                f"{failed} failed run(s) are left out. That can bias the result, if runs fail "
                "where f is unusual."
            )
        if pending := count("pending"):
            notes.append(f"{pending} pending run(s) are not included.")
        options = self.question.conditional
        diagnostics = diagnose(model, self._family.theta, concerns, notes, options)
        if not any(shape for _, shape in self._family.layout.random):
            diagnostics = with_advice_on_noise(diagnostics)
        return Posterior(Expectation(model, self._family), self._theta_measure, diagnostics)

    def final(self) -> Posterior:
        posterior = self.posterior()
        if self.goal:
            posterior._goal = sketch(self.goal, posterior)[0]
            if posterior._goal is None:
                concern = "The goal has no answer under this fit, so the runs were not aimed at it."
                concerns = (*posterior.diagnostics.concerns, concern)
                posterior.diagnostics = replace(posterior.diagnostics, concerns=concerns)
        return posterior

    def aims(self, model: Model) -> list[Functional]:
        if not (self.question.aimed and self.question.answer):
            return []
        if not self.goal and all(each.leader().candidate.exact for _, each in model.surrogates):
            return []  # nothing is left to aim at
        return linearise(self.question.answer, self.posterior())

    def try_goal(self) -> None:
        """On a fit that is thrown away, since its runs depend on which ended first."""
        assert self.goal is not None
        runs, outputs = self._data(self._store.read("finished"))
        model = fit_model(runs, outputs, "joint", self._plan.kernels, bounds=self._plan.bounds)
        diagnostics = diagnose(model, self._family.theta, [], [])
        sketch(
            self.goal,
            Posterior(Expectation(model, self._family), self._theta_measure, diagnostics),
        )
