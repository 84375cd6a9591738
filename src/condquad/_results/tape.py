"""How the answers that a goal asks for depend on I, to first order.

While a goal is traced, each question leaves a reading here and numbers its answers' entries.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .._types import Array, Indices

if TYPE_CHECKING:
    from .expectation import Expectation

_MOST_COLUMNS = 16  # outputs to regress on: those of a curve say little that these do not


@dataclass(frozen=True)
class Functional:
    """r linear functions of the outputs `columns` of an integral, at the points `theta`."""

    integral: "Expectation"
    theta: Array  # (m, d)
    columns: Indices
    weights: Array  # (r, m, columns)
    focus: Array  # points that the answers rest on, each as often as it matters
    contrast: bool  # whether a shift that is common to every θ would cancel


@dataclass(frozen=True)
class Reading:
    entries: Indices
    functional: Callable[[Indices], Functional]  # of some entries, counted from its first
    points: Array | None = None  # those of a reading that is linear in I
    integral: "Expectation | None" = None


@dataclass
class Tape:
    readings: list[Reading] = field(default_factory=list)
    # Errors to add to the mean, by the point they belong to, when a goal is played again.
    shifts: dict[tuple[object, bytes], Array] = field(default_factory=dict)

    def number(self, count: int) -> Indices:
        return sum(len(reading.entries) for reading in self.readings) + np.arange(count)


TAPE = ContextVar[Tape | None]("tape", default=None)


def note_linear(integral: "Expectation", points: Array, weights: Array) -> Indices | None:
    """Entries (q, k): for each output, Σ weights·I over q stencils of points, (q, s, d)."""
    if (tape := TAPE.get()) is None:
        return None
    outputs = integral.model.outputs.dim

    def functional(entries: Indices) -> Functional:
        rows, own = np.divmod(entries, outputs)
        flat = points[rows].reshape(-1, points.shape[2]) if points.size else points[0, :1]
        theta, at = np.unique(flat, axis=0, return_inverse=True)
        at = np.broadcast_to(at.reshape(-1, points.shape[1]), weights[rows].shape)
        columns, own = np.unique(own, return_inverse=True)
        table = np.zeros((len(entries), len(theta), len(columns)))
        np.add.at(table, (np.arange(len(entries))[:, None], at, own[:, None]), weights[rows])
        return Functional(
            integral,
            theta,
            columns,
            table,
            theta,
            abs(weights.sum()) < 1e-9 * np.abs(weights).sum(),
        )

    entries = tape.number(len(points) * outputs)
    tape.readings.append(Reading(entries, functional, np.vstack(list(points)), integral))
    return entries.reshape(len(points), outputs)


def thinned_columns(outputs: int) -> Indices:
    return np.unique(np.linspace(0, outputs - 1, _MOST_COLUMNS).astype(np.intp))


def regressed(
    integral: "Expectation",
    theta: Array,
    columns: Indices,
    errors: Array,
    answers: Array,
    focus: Array | None = None,
) -> Functional:
    """From draws of the errors, (draws, m, columns), and of the answers, (draws, r)."""
    scale = integral.model.scale[columns]
    standard = errors / np.where(scale > 0, scale, 1)
    draws = (standard - standard.mean(axis=0)).reshape(len(errors), -1)
    slopes = np.linalg.lstsq(draws, answers - answers.mean(axis=0), 1e-6)[0]
    slopes = slopes.T.reshape(-1, *errors.shape[1:])
    if focus is None:
        pull = (np.hypot.reduce(slopes, axis=0) * standard.std(axis=0)).sum(axis=1)
        edges = np.cumsum((pull / (pull.max() or 1)) ** 2 + 1e-9)
        focus = theta[np.searchsorted(edges, edges[-1] * np.arange(0.5, 64) / 64)]
    common = np.abs(slopes.sum(axis=1)) @ standard.std(axis=0).min(axis=0)
    contrast = bool(common.sum() < 0.3 * answers.std(axis=0).sum())
    weights = slopes / np.where(scale > 0, scale, 1)
    return Functional(integral, theta, columns, weights, focus, contrast)


def note_draws(
    integral: "Expectation",
    theta: Array,
    columns: Indices,
    errors: Array,
    answers: Array,
    focus: Array | None = None,
) -> Indices | None:
    """Entries in the shape of one draw of the answers. The arguments are those of `regressed`."""
    if (tape := TAPE.get()) is None:
        return None
    flat = answers.reshape(len(answers), -1)

    def functional(entries: Indices) -> Functional:
        return regressed(integral, theta, columns, errors, flat[:, entries], focus)

    entries = tape.number(flat.shape[1])
    tape.readings.append(Reading(entries, functional))
    return entries.reshape(answers.shape[1:])
