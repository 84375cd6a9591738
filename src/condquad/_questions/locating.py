"""What crossings and optima share: their draws of the error, and their diagnostics."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .._arrays.outputs import describe_outputs
from .._estimates.diagnostics import Diagnostics
from .._estimates.estimate import Presentation
from .._plots.mark import Mark
from .._quadrature.random_function import RandomFunction
from .._types import Array
from .._uncertainty.intervals import half_width
from .._uncertainty.uncertain import Uncertain
from .domain import Domain

_MOST_OUTPUTS = 64  # each needs a search of its own


@dataclass(frozen=True)
class Answer:
    value: Uncertain  # a θ, (d,), then any further numbers
    height: float
    concerns: list[str]
    notes: list[str] = field(default_factory=list)
    probability: float = 1.0  # that it is the right one, where there are several


def checked_at(
    function: RandomFunction, answers: list[Answer], diagnostics: Diagnostics
) -> Diagnostics:
    """The diagnostics, with what these answers found and what is amiss where they lie."""
    places = np.array([answer.value.mean[: function.range.layout.dim] for answer in answers])
    concerns = [concern for answer in answers for concern in answer.concerns]
    notes = [note for answer in answers for note in answer.notes]
    return diagnostics._warned([*concerns, *function.concerns(places)], notes)


def presentation_of(
    function: RandomFunction, domain: Domain, answers: list[Answer], kind: str
) -> Presentation:
    """A plot can show a single answer."""
    answer, *others = answers
    if others:
        return Presentation()
    dim = len(domain.labelled)
    point = answer.value.mean[:dim]
    half = np.where(domain.labelled, 0, half_width(0.95) * answer.value.std[:dim])
    low = np.minimum(np.clip(point - half, *domain.ends), point)
    high = np.maximum(np.clip(point + half, *domain.ends), point)
    return Presentation(mark=Mark(kind, point, low, high, function.outputs.names[0], answer.height))


def single_outputs(function: RandomFunction, question: str) -> list[RandomFunction]:
    if (outputs := function.outputs).dim > _MOST_OUTPUTS:
        raise ValueError(
            f"{question} takes up to {_MOST_OUTPUTS} outputs, and f has "
            f"{describe_outputs(outputs)}. Pick an entry, as in posterior['cost'], or have f also "
            "return the number that matters."
        )
    return [function.select(np.array([column])) for column in range(outputs.dim)]


def opposite_pairs(value: Uncertain) -> Array:
    """Draws of its error, (2 × PATHS, ...)."""
    paths = value.total_paths()
    return np.concatenate([paths, -paths])


def located(
    value: Uncertain, mean: Array, std: Array, changes: Callable[[Array], Array], focus: Array
) -> Uncertain:
    """An answer with this std, whose linear form is the odd part of what errors do to it.

    `focus` holds θ at which the answer may lie, each as often as it is likely.
    """
    answer = value.through(mean, changes, std)
    alike = [site.theta.shape[1] == focus.shape[1] for site in answer.sites]
    pairs = zip(answer.sites, alike, strict=True)
    sites = tuple(replace(site, focus=focus) if same else site for site, same in pairs)
    return replace(answer, sites=sites)
