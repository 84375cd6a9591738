"""The table that `fit` was given, as a study file holds it, and the same fit again."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._emulators.bounds import Bounds
from .._emulators.candidates import FitCache
from .._emulators.data import Data
from .._emulators.search_space import SearchSpace
from .._estimates.diagnostics import Diagnostics
from .._measures.family import Family, read_fixed
from .._measures.measure import EMPTY
from .._measures.substituted import replacing
from .._quadrature.fitting import METHODS, FitOptions, check_option, fit_runs
from .._results.posterior import Posterior, posterior_of
from .._results.saving import Step
from .._types import Distribution
from . import binding
from .options import StudyOptions
from .plan import Problem
from .snapshot import Snapshot, checksums
from .store import Store, layout_record


@dataclass(frozen=True)
class FittedTable:
    """The origin of a posterior from `fit`. It becomes a snapshot only if it is saved."""

    runs: Data
    outputs: Layout
    family: Family
    x_dist: Distribution
    theta_dist: Distribution
    options: FitOptions
    choices: FitCache
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "FittedTable":
        return replace(self, steps=(*self.steps, step))

    def save(
        self, path: str | os.PathLike[str], diagnostics: Diagnostics, evidence: Any = None
    ) -> None:
        replace(Snapshot.of(self._stored()), steps=self.steps).save(path, diagnostics)

    def _stored(self) -> Store:
        runs = self.runs
        store = Store(None)
        x = self.family.layout if runs.x.size else EMPTY.layout
        layouts = {"theta": self.family.theta, "x": x, "base": x, "y": self.outputs}
        for key, layout in layouts.items():
            store.set(key, layout_record(layout) | _presentation(layout))
        problem = Problem(self.family, EMPTY, self.x_dist, self.theta_dist)
        store.set("distributions", problem.description)
        if runs.x.size:
            binding.sign(problem, store, runs.theta)
        ids = store.append(runs.theta, runs.x, None, np.full((len(runs), 2), -1))
        store.finish(ids, runs.y)
        kernels = self.options.space.kernels
        model = kernels.x, kernels.theta, self.options.bounds.stated
        store.set("options", StudyOptions(self.options.method, "auto", None, *model).record)
        variances = None if runs.known_noise is None else runs.known_noise.tolist()
        store.set("table", {"variances": variances})
        stamp = {"version": FitCache.VERSION, "runs": checksums(store.read("finished"))}
        store.set("fit", stamp | {"choices": self.choices.stored})
        return store


def _presentation(layout: Layout) -> dict[str, Any]:
    """What a study takes from its distributions, and a table may have none for."""
    integers = sorted(map(int, layout.integers))
    return {"titled": layout.titled, "constants": layout.constants, "integers": integers}


def _layout(store: Store, key: str) -> Layout:
    layout = store.layout(key)
    stored = store.get(key)
    constants = tuple((name, value) for name, value in stored["constants"])
    integers = frozenset(stored["integers"])
    return replace(layout, titled=stored["titled"], constants=constants, integers=integers)


def refit(store: Store, x_dist: Distribution, theta_dist: Distribution) -> Posterior:
    table = store.read("finished")
    theta = _layout(store, "theta")
    measure = None
    if theta_dist is not None:
        measure = replacing(read_fixed(theta_dist, "theta_dist", "theta"), theta)
    family = Family(x_dist, theta, table.theta[:1])
    variances = store.get("table")["variances"]
    noise = None if variances is None else np.array(variances, float).reshape(table.y.shape)
    runs = replace(Data.without_x(table.theta, table.y, noise), theta_levels=theta.levels)
    if table.x.size:
        binding.check_x_dist(Problem(family, EMPTY, x_dist, theta_dist), store)
        family.layout = _layout(store, "x")
        inputs, at = family.at_distinct(table.theta)
        runs = replace(runs, x=table.x, measure=replace(inputs, layout=family.layout), at=at)
    stored = StudyOptions.from_record(store.get("options"))
    check_option(stored.method, METHODS, "method")
    options = FitOptions(stored.method, SearchSpace(stored.kernels), Bounds.read(stored.bounds))
    cached = store.get("fit")
    choices = FitCache(cached["choices"] if cached["version"] == FitCache.VERSION else None)
    outputs = _layout(store, "y")
    posterior = posterior_of(fit_runs(runs, outputs, family, options, choices), measure)
    posterior._origin = FittedTable(runs, outputs, family, x_dist, theta_dist, options, choices)
    return posterior
