"""Whether a study file belongs to a problem."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._errors import StoreError
from .._measures.sobol import sobol_scores
from .._types import Array
from .plan import Problem
from .store import Store

_PROBES = 8
_MOST_CALLS = 1024  # of a function x_dist, to check a Transform against stored runs


def start(problem: Problem, store: Store) -> None:
    """Record the problem in a new store."""
    family = problem.family
    measure = problem.theta_measure
    for key, layout in {"theta": family.theta, "x": family.layout, "base": family.latent}.items():
        store.set_layout(key, layout)
    store.set("distributions", problem.description)
    if not measure.private:  # or else it waits for the θ of real runs
        sign(problem, store, measure.values(_scores(0, measure.dim)))


def sign(problem: Problem, store: Store, theta: Array) -> None:
    """Store x at fixed quantiles and these θ, which tell one x_dist from another of any form."""
    if store.get("signature") is not None:
        return
    theta = theta[np.arange(_PROBES) % len(theta)]
    scores = _scores(theta.shape[1], problem.family.latent.dim)
    x = _inputs(problem, theta, scores)
    shown = _digest(x) if problem.family.at(theta).private else x.tolist()
    store.set("signature", {"scores": scores.tolist(), "theta": theta.tolist(), "x": shown})


def bind(problem: Problem, store: Store) -> Problem:
    """The problem with every label of θ that the store has met. Another problem is refused."""
    if store.get("table"):
        raise StoreError(
            f"Cannot continue {store.name}: it holds a table that fit was given. Open it with "
            "load, or give its runs to Study.add in a new file."
        )
    before = store.layout("theta")
    family = problem.family
    alike = replace(before, labels=()) == replace(family.theta, labels=())
    alike &= dict(before.labels).keys() == dict(family.theta.labels).keys()
    if not alike or store.layout("x") != family.layout or store.layout("base") != family.latent:
        raise _refusal(store, "its inputs have other names or another number")
    problem = problem.with_labels(before)
    layout = problem.family.theta
    signature = store.get("signature")
    if signature is not None:
        theta = layout.renumbered(np.array(signature["theta"]), before)
        if _is_apart(problem, theta, store):
            raise _refusal(store, "its theta_dist lies apart from this one")
        if not _agree(_inputs(problem, theta, np.array(signature["scores"])), signature["x"]):
            raise _refusal(store, "its x_dist differs")
        if family.transformed and not _reproduces_runs(problem, store, before):
            raise _refusal(store, "its runs have other values of x than this Transform gives")
    if layout != before:  # there are new labels, and all are numbered in order
        with store.transaction():
            store.replace_theta(layout.renumbered(store.read().theta, before))
            store.set("signature", signature and signature | {"theta": theta.tolist()})
            store.set_layout("theta", layout)
    return problem


def change_prior(problem: Problem, store: Store) -> None:
    """Let a calibration's runs serve under another prior of the same inputs.

    They are facts about f, whatever chose them. A saved calibration keeps its own prior.
    """
    question, family = store.get("question") or {}, problem.family
    signature = store.get("signature")
    if "evidence" not in question or question.get("saved") or family.transformed or not signature:
        return
    if (store.layout("x"), store.layout("base")) != (family.layout, family.latent):
        return
    theta = np.array(signature["theta"])
    if not _agree(_inputs(problem, theta, np.array(signature["scores"])), signature["x"]):
        with store.transaction():
            store.set("signature", None)
            store.set("fit", None)
            start(problem, store)


def check_x_dist(problem: Problem, store: Store) -> None:
    """All that `bind` need ask of a table that `fit` was given."""
    signature = store.get("signature")
    theta = np.array(signature["theta"])
    scores = np.array(signature["scores"])
    is_alike = problem.family.layout.dim == scores.shape[1]
    if not (is_alike and _agree(_inputs(problem, theta, scores), signature["x"])):
        raise _refusal(store, "its x_dist differs")


def _refusal(store: Store, cause: str) -> StoreError:
    return StoreError(
        f"Cannot use {store.name}: it belongs to a different problem, as {cause}. Give the "
        "original distributions, or choose a new file."
    )


def _scores(first: int, count: int) -> Array:
    frequencies = np.sqrt(np.arange(first, first + count) + 2)
    return np.asarray(2.5 * np.sin(np.outer(np.arange(1, _PROBES + 1), frequencies)))


def _inputs(problem: Problem, theta: Array, scores: Array) -> Array:
    return problem.family.inputs(problem.family.at(theta).values(scores), theta)


def _digest(x: Array) -> str:
    return hashlib.sha256(" ".join(f"{value:.6g}" for value in x.flat).encode()).hexdigest()


def _agree(new: Array, stored: Any) -> bool:
    if isinstance(stored, str):
        return _digest(new) == stored
    old = np.asarray(stored)
    bulk = np.ptp(np.quantile(old, [0.1, 0.9], axis=0), axis=0)
    return bool((np.abs(new - old) <= 1e-7 * bulk + 1e-12 * np.abs(old)).all())


def _is_apart(problem: Problem, probes: Array, store: Store) -> bool:
    """Whether some number in θ now lies wholly beside all that the study has had."""
    measure = problem.theta_measure
    scores = 2 * sobol_scores(measure.dim, 0, 64, 0)
    new = measure.values(scores)
    numeric = np.array(measure.layout.levels) == 0

    def is_beside(old: Array) -> bool:
        beside = (new.min(axis=0) > old.max(axis=0)) | (new.max(axis=0) < old.min(axis=0))
        return bool((beside & numeric).any())

    return is_beside(probes) and is_beside(np.vstack([probes, store.read().theta]))


def _reproduces_runs(problem: Problem, store: Store, stored_theta: Layout) -> bool:
    runs = store.read()
    family = problem.family
    if not len(runs.ids):
        return True
    rows = np.arange(len(runs.ids))
    if family.varies:
        rows = np.union1d(rows[:_MOST_CALLS], [runs.latent.argmin(0), runs.latent.argmax(0)])
    theta = family.theta.renumbered(runs.theta[rows], stored_theta)
    return _agree(family.inputs(runs.latent[rows], theta), runs.x[rows])
