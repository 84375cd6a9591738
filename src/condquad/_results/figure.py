"""Which picture of a model to draw, and the values that go into it."""

from typing import Any

import numpy as np

from .._measures.measure import Measure
from .._models.model import Model
from .._plots import panels
from .._types import Array
from .estimate import half_width
from .expectation import Expectation

_MOST_OUTPUTS, _MOST_SLICES = 8, 24


def draw(integral: Expectation, measure: Measure | None, ax: Any) -> Any:
    model, seen = integral.model, integral.seen
    names, outputs = integral.family.theta.names, model.outputs
    if not names:
        raise TypeError("This fit has no θ to plot against. Print posterior() instead.")
    if outputs.dim > _MOST_OUTPUTS or len(names) > _MOST_SLICES:
        raise ValueError(
            f"plot draws up to {_MOST_OUTPUTS} outputs and {_MOST_SLICES} parameters. Call the "
            "posterior, and plot the part that you need."
        )
    labels = ["I(θ)"] if outputs.form == "scalar" else list(outputs.names)

    def evaluate(theta: Array) -> tuple[Array, Array]:
        mean, std = integral.marginals(theta)
        return mean, half_width(0.95) * std

    if len(names) == 2 and np.ptp(seen, axis=0).all():
        first, second = (_span(seen, measure, axis, 41) for axis in range(2))
        mean, half = evaluate(np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2))
        shape = (len(second), len(first), -1)
        mean, half = mean.reshape(shape), half.reshape(shape)
        return panels.maps(ax, names, labels, first, second, mean, half, seen)
    middle, slices = np.quantile(seen, 0.5, axis=0, method="nearest"), []
    for axis, name in enumerate(names):
        grid = _span(seen, measure, axis, 200 if len(names) == 1 else 60)
        theta = np.where(np.arange(len(names)) == axis, grid[:, None], middle)
        slices.append(panels.Band(name, grid, *evaluate(theta), seen[:, axis]))
    return panels.bands(ax, slices, labels, _groups(model) if len(names) == 1 else [])


def _span(seen: Array, measure: Measure | None, axis: int, count: int) -> Array:
    """Where θ mostly lies. A θ that takes few values, or only whole ones, keeps to those."""
    distinct = np.unique(seen[:, axis])
    if measure.discrete[axis] if measure else (distinct == np.round(distinct)).all():
        return np.asarray(distinct[np.unique(np.linspace(0, len(distinct) - 1, count).astype(int))])
    low, high = distinct[[0, -1]]
    if measure is not None:
        draws = measure.values(np.random.default_rng(0).standard_normal((4096, measure.dim)))
        low, high = np.quantile(draws[:, axis], [0.002, 0.998])
    return np.linspace(low, high, count)


def _groups(model: Model) -> list[tuple[Array, Array, Array]]:
    """Stage I, as (θ, mean, half-width) for each output, if there are few enough to see."""
    z = half_width(0.95)
    return [
        (first.theta[:, 0], model.centre[c] + model.scale[c] * mean, half * model.scale[c])
        for columns, first in model.stages
        if len(first.theta) <= 64
        for c, mean, half in zip(columns, first.mean.T, z * first.variance.T**0.5, strict=True)
    ]
