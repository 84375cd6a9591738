"""The same runs, fitted again for a question that their first model cannot answer."""

from dataclasses import replace

import numpy as np

from .._measures.family import Family
from .._models.fitting import refit
from .._models.model import Model
from .._models.reweighted import with_sampling_error
from .._types import Distribution
from .checks import diagnose
from .diagnostics import Diagnostics
from .expectation import Expectation


def _require_inputs(integral: Expectation, question: str) -> Family:
    family = integral.family
    if not (integral.model.runs.x.size and isinstance(family, Family)):
        raise TypeError(
            f"{question} needs a model of f over x, and this fit has none. Give fit both x and "
            "x_dist."
        )
    if family.transformed:
        raise TypeError(
            f"{question} needs a model of f over x, and under a Transform, or a Copula of discrete "
            "marginals, it is over the draws behind x. Give the base as x_dist, and apply phi in f."
        )
    return family


def model_of_f(integral: Expectation) -> tuple[Model, Family]:
    """One that can be evaluated at any x, which stage I of a two-stage fit cannot."""
    family = _require_inputs(integral, "predict")
    model = integral.model
    return refit(model, model.table) if model.stages else model, family


def model_of_spread(integral: Expectation, known: Diagnostics) -> tuple[Model, Family, Diagnostics]:
    """One for which all that a seed does is noise."""
    model = integral.model
    family = integral.family
    if not (isinstance(family, Family) and integral.seen.size + model.runs.x.size):
        raise TypeError("outcome needs the runs themselves, with x and x_dist or with theta.")
    runs = model.table
    x = model.table.x.copy()
    for column, shape in family.latent.random:
        if not shape and len(np.unique(x[:, column])) < len(x):
            x[:, column] = np.arange(len(x))
    if x.size and (model.stages or (x != runs.x).any()):
        model = refit(model, replace(runs, x=x))
        known = replace(known, outputs=diagnose(model, family.theta, [], []).outputs)
    return model, family, known


def under(
    integral: Expectation, x_dist: Distribution, known: Diagnostics
) -> tuple[Expectation, Diagnostics]:
    old = _require_inputs(integral, "under")
    runs = integral.model.table
    if x_dist is None:
        raise TypeError("x_dist is None. Give the new distribution of x.")
    family = Family(x_dist, old.theta, runs.theta[:1])
    layout = family.layout
    order = (
        layout.positions(old.layout.names, "The x of the runs")
        if layout.named and old.layout.named
        else None
    )
    if family.transformed or layout.dim != old.layout.dim:
        raise ValueError(
            f"x_dist must have the same inputs as the runs, {list(old.layout.names[:40])}, "
            "and no Transform."
        )
    order = order or list(range(layout.dim))
    labels = dict(old.layout.labels)
    x = runs.x[:, order]
    if {order[j] for j, _ in layout.labels} != set(labels) or len(layout.random) != len(
        old.layout.random
    ):
        raise ValueError(
            "x_dist must have labels, seeds and draws where the runs do, and only there."
        )
    for j, own in layout.labels:
        if set(own) != set(labels[order[j]]):
            raise ValueError(
                f"x_dist has the labels {list(own)} for {layout.names[j]!r}, and the runs have "
                f"{list(labels[order[j]])}. List them all, with a chance of 0 for any to leave out."
            )
        x[:, j] = np.array([own.index(label) for label in labels[order[j]]])[x[:, j].astype(int)]
    measure, at = family.at_distinct(runs.theta)
    model = refit(integral.model, replace(runs, x=x, measure=measure, at=at))
    model = with_sampling_error(model, family)
    inherited = [concern for concern in known.concerns if "failed run" in concern]
    return Expectation(model, family), diagnose(model, old.theta, inherited, [])
