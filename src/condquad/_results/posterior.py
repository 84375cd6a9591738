"""What is known about I(θ) after the runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.reading import read_points
from .._errors import warn
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._seeds import read_rng
from .._text import printable
from .._types import Array, Indices, RandomState
from . import functionals
from .diagnostics import Diagnostics
from .estimate import Estimate
from .expectation import Expectation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COVARIANCE = 8192  # values of θ times outputs


@dataclass(frozen=True, eq=False)
class Groups:
    """Stage I of a two-stage fit: each distinct θ, its number of runs, and its integral."""

    theta: Any
    size: Indices
    mean: Array
    variance: Array


class Posterior:
    """I(θ) for every θ, with its uncertainty. Made by `parametric`, `fit` and `Study.fit`.

    Every method takes θ in the form it was declared in, as one point or many. Results have
    one axis for many θ, then one for several outputs.

    Attributes
    ----------
    diagnostics : Diagnostics
        Which model was chosen, and whether to trust it.
    """

    def __init__(
        self, integral: Expectation, theta_measure: Measure | None, diagnostics: Diagnostics
    ) -> None:
        self._integral, self._model, self._theta = integral, integral.model, integral.family.theta
        self._theta_measure, self.diagnostics = theta_measure, diagnostics

    def _read(self, theta: Any, pairs: bool = False) -> tuple[Array, Any, Diagnostics]:
        """θ as (m, d), the shape of a result, and its diagnostics."""
        layout, outputs = self._theta, self._model.outputs
        if (theta is None) != (layout.dim == 0):
            raise TypeError(
                f"theta is missing. Give a value for {', '.join(layout.names)}."
                if layout.dim
                else "This fit has no θ. Call it without one: posterior()."
            )
        points, single = read_points(() if theta is None else theta, "theta", layout)
        if pairs and len(points) * outputs.dim > _MAX_COVARIANCE:
            raise ValueError(
                f"theta has {len(points):,} points for {outputs.dim} output(s), and the limit on "
                f"their product is {_MAX_COVARIANCE:,} for a joint result. Use fewer points."
            )
        shape: tuple[int, ...] = () if single else (len(points),)
        shape = shape if outputs.form == "scalar" else (*shape, outputs.dim)
        return points, shape, self._warned(self._integral.far_outside(points))

    def _warned(self, concern: str | None) -> Diagnostics:
        if concern is None:
            return self.diagnostics
        warn(concern)
        return replace(self.diagnostics, concerns=(*self.diagnostics.concerns, concern))

    def __call__(self, theta: Any = None) -> Estimate:
        """The estimate of I at θ."""
        points, shape, diagnostics = self._read(theta)
        (mean, std), outputs = self._integral.marginals(points), self._model.outputs
        names = outputs.names if outputs.form == "dict" else None
        limits = tuple(
            np.broadcast_to(end, mean.shape).reshape(shape) for end in self._model.bounds
        )
        return Estimate(mean.reshape(shape), std.reshape(shape), names, diagnostics, _range=limits)

    def cov(self, theta: Any = None) -> Array:
        """The covariance of the errors: (m, m), or (m, k, m, k) for k outputs."""
        points, shape, _ = self._read(theta, pairs=True)
        return self._integral.covariance(points).reshape(shape + shape)

    def sample(self, theta: Any = None, size: int = 1, rng: RandomState = None) -> Array:
        """`size` joint draws of I at θ, along the first axis."""
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"size is {size!r}. Give a positive whole number of draws.")
        points, shape, _ = self._read(theta, pairs=True)
        mean, errors = self._integral.errors(points, size, read_rng(rng))
        return np.asarray(np.clip(mean + errors, *self._model.bounds).reshape(size, *shape))

    @property
    def groups(self) -> Groups | None:
        """Each group's mean and variance after a two-stage fit; otherwise None."""
        model, stages = self._model, self._model.stages
        if not stages:
            return None
        theta, sizes = stages[0][1].theta, stages[0][1].sizes
        mean, variance = np.zeros((2, len(theta), model.outputs.dim))
        for columns, first in stages:
            mean[:, columns], variance[:, columns] = first.mean, first.variance
        shape = (len(theta),) if model.outputs.form == "scalar" else mean.shape
        mean, var = model.centre + model.scale * mean, model.scale**2 * variance
        return Groups(self._theta.present(theta), sizes, mean.reshape(shape), var.reshape(shape))

    def _summarise(
        self, statistic: functionals.Statistic, level: Any = 0.5, limits: Any = None
    ) -> Estimate:
        """`level` says how far into the tails the statistic looks."""
        measure, concern = self._theta_measure, None
        rarity = float(np.min(np.minimum(level, np.subtract(1, level)), initial=0.5))
        mean, std = functionals.over_theta(self._integral, measure, statistic, rarity)
        if measure is not None:
            theta = measure.values(sobol_scores(measure.dim, 0, 4096, 0))
            concern = self._integral.far_outside(theta, tolerated=min(0.01, rarity / 2))
        elif rarity * len(self._integral.seen) < 1:
            concern = (
                f"level lies beyond the {len(self._integral.seen):,} values of θ in the runs, so "
                "the result is only their extreme. Give theta_dist, or more runs."
            )
        return Estimate(mean, std, None, self._warned(concern), _range=limits)

    def expect(self, outer: Callable[[Array], ArrayLike] | None = None) -> Estimate:
        """E[outer(I(θ))] over `theta_dist` or, without one, over the runs' own θ.

        `outer` gets ``(m,)``, or ``(m, k)`` for k outputs, and returns ``(m,)`` or ``(m, p)``.
        The interval covers the error in I and that of the integral over θ.
        """
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(lambda values, weights: weights @ apply(values))

    def quantile(
        self, level: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The value that outer(I(θ)) stays below with probability `level`: the value at risk."""
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(functionals.quantile(apply, level), level)

    def tail_probability(
        self, threshold: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The probability that outer(I(θ)) exceeds `threshold`."""
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(functionals.exceedance(apply, threshold), limits=(0.0, 1.0))

    def expected_shortfall(
        self, level: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The mean of outer(I(θ)) above its `level` quantile. Large values count as losses."""
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(functionals.shortfall(apply, level), level)

    def plot(self, ax: Any = None) -> "Axes | Any":
        """Draw I with its 95% interval, and return the axes.

        One θ gives a band, two give maps of the mean and the uncertainty, and more give a
        slice along each. Several panels come back as an array, and `ax` may be one.
        """
        from .figure import draw

        return draw(self._integral, self._theta_measure, ax)

    def __repr__(self) -> str:
        over = printable(", ".join(self._theta.names)) or "no θ"
        verdict = "" if self.diagnostics.trustworthy else "; see .diagnostics for concerns"
        return f"<Posterior over {over}, from {self.diagnostics.runs:,} runs{verdict}>"


def warn_of_concerns(posterior: Posterior) -> Posterior:
    for concern in posterior.diagnostics.concerns:
        warn(concern)
    return posterior
