"""One-way sensitivity: I with each input in turn held low and high."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._arrays.outputs import shape_of
from .._checks.fit_view import View
from .._emulators.basis import MOST_APART
from .._estimates.chart import tornado_chart
from .._estimates.estimate import Estimate, Presentation
from .._estimates.labels import Labels, output_labels
from .._estimates.paired import Paired
from .._measures.block import Block
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._types import Array
from .._uncertainty.uncertain import add
from .at_theta import AtTheta
from .input_groups import separable

_LEVELS = np.array([0.025, 0.975])
_DRAWS = 2**15  # for the quantiles of an input that has no quantile function
_SAMPLING_TOLERANCE = 1e-4  # of the spread of f: a sampling error that no plot would show


@dataclass(frozen=True, eq=False, repr=False)
class OneWay(Paired):
    """I with each input held at its 2.5% and 97.5% points. Made by `Posterior.one_way`.

    Attributes
    ----------
    low, high : Estimate
        I with an input at its 2.5% point, and at its 97.5% point. The inputs lie along the last
        axis, and can be picked by name.
    baseline : Estimate
        I with no input held.
    points : mapping from str to (float, float)
        Those two values of each input.
    """

    low: Estimate
    high: Estimate
    baseline: Estimate
    points: Mapping[str, tuple[float, float]]

    def _pair(self) -> list[tuple[Estimate, Labels]]:
        values = np.array(list(self.points.values())).T
        ends = zip((self.low, self.high), values, ("2.5%", "97.5%"), strict=True)
        return [(end, {"value": x, "point": np.array(at, object)}) for end, x, at in ends]

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw a tornado for each output, with the widest swing on top, and return the axes."""
        return tornado_chart(self._columns(level), np.ravel(self.baseline.mean), ax, level)


def one_way(view: View, theta: Array, baseline: Estimate) -> OneWay:
    """`baseline` is I at `theta`, (1, d). Only the changes from it are sampled."""
    if view.outputs.dim > MOST_APART:
        raise ValueError(
            f"one_way takes up to {MOST_APART:,} outputs, and there are {view.outputs.dim:,}. "
            "Pick one with posterior[name]."
        )
    place = AtTheta(view, theta)
    measure = place.measure
    names = measure.layout.names
    blocks = [(block, span) for block, span in measure.parts() for _ in range(block.dim)]
    varying = [j for inputs in separable(measure) for j in inputs if measure.free[j]]
    inputs = [j for j in varying if not measure.levels[j] and _can_hold_one(blocks[j][0])]
    # The last share of a simplex has no score of its own.
    inputs = sorted({*inputs, *(j for j, (block, _) in enumerate(blocks) if block.is_simplex)})
    if not inputs:
        raise ValueError(
            "one_way needs an input that is a number and can be held alone, and x_dist has none. "
            "Compare other distributions with under."
        )
    points = {j: _quantiles(measure, j, blocks[j][0]) for j in inputs}

    def design(normals: Array) -> Array:
        """A sample, then the same with each input low, then with each high."""
        scores = normals[:, : measure.dim]
        x = measure.values(scores)
        held = (_holding(measure, scores, x, j, points[j][end]) for end in (0, 1) for j in inputs)
        return np.array([x, *held])

    def changes(values: Array) -> Array:
        means = (values[1:] - values[0]).mean(axis=1)
        return np.asarray(means.reshape(2, len(inputs), -1).swapaxes(1, 2))

    enough = _SAMPLING_TOLERANCE * view.fit.terms.scale[view.columns, None]
    change = place.estimate(lambda scores: (design(scores), changes), enough, "one way")
    value = add(baseline._value.reshape((1, -1, 1)).broadcast_to(change.shape), change)
    value = value.within(*view.expectation.bounds[..., None])
    value = value.reshape((2, *shape_of(view.outputs), len(inputs)))

    notes = []
    if left_out := [names[j] for j in varying if j not in inputs]:
        notes = [f"one_way leaves out {left_out}: labels, or inputs that cannot be held alone."]
    assert baseline.diagnostics is not None
    held_names = tuple(names[j] for j in inputs)
    labels = {name: span[..., None] for name, span in output_labels(view.outputs).items()}
    shown = Presentation(labels | {"name": np.array(held_names, object)})
    both = Estimate._of(value, baseline.diagnostics._warned((), notes), held_names, shown)
    ends = {names[j]: (float(low), float(high)) for j, (low, high) in points.items()}
    return OneWay(both[0], both[1], baseline, ends)


def _can_hold_one(block: Block) -> bool:
    return block.dim == 1 or block.divisible or block.is_simplex


def _quantiles(measure: Measure, column: int, block: Block) -> Array:
    if block.has_scores and not block.is_simplex:
        marginal = measure.select(np.arange(measure.dim) == column)
        return np.sort(marginal.values(special.ndtri(_LEVELS)[:, None])[:, 0])
    span = next(columns for each, columns in measure.parts() if columns.stop > column)
    draws = block.values(sobol_scores(block.dim, 0, _DRAWS, 0))[:, column - span.start]
    return np.asarray(np.quantile(draws, _LEVELS, method="inverted_cdf"))


def _holding(measure: Measure, scores: Array, x: Array, column: int, value: float) -> Array:
    """The draws `x`, of these `scores`, given that one input has this value."""
    known = np.arange(measure.dim) == column
    held = np.where(known, value, x)
    block, span = next(part for part in measure.parts() if part[1].stop > column)
    if block.is_simplex:  # a Dirichlet's other shares keep their proportions
        others = np.where(known[span], 0, x[:, span])
        total = np.maximum(others.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        held[:, span] = np.where(known[span], value, others / total * (1 - value))
    elif block.correlated and block.dim > 1:
        held = measure.values_given(scores, known, held)
    return held
