"""What is known about I(θ) after the runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.outputs import arrays_of, describe_outputs, find_entry, shape_of
from .._arrays.reading import read_points
from .._errors import warn
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._seeds import read_rng
from .._text import printable
from .._types import Array, Indices, RandomState
from . import functionals
from .checks import diagnose_entry
from .diagnostics import Diagnostics
from .estimate import Estimate
from .expectation import Expectation
from .labels import Labels, index_labels, output_labels, with_theta

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COVARIANCE = 8192  # values of θ times outputs or, for draws, times the terms that are modelled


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
    one axis for many θ, then the shape of f's result. The values of a dict lie along one axis,
    and ``posterior[name]`` is the posterior of one of its entries, in that entry's shape.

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

    def __getitem__(self, name: str) -> "Posterior":
        """The posterior of one entry of the dict that f returns."""
        outputs = self._model.outputs
        known = any(name == own for own, _, _ in arrays_of(outputs))
        if not (known and (found := find_entry(outputs, name))):
            raise KeyError(f"There is no output {name!r}. They are {describe_outputs(outputs)}.")
        model = self._model.entry(*found)
        diagnostics = diagnose_entry(self.diagnostics, model, self._theta)
        return Posterior(
            Expectation(model, self._integral.family), self._theta_measure, diagnostics
        )

    __iter__ = None  # or Python would try posterior[0], posterior[1] and so on

    def _read(self, theta: Any, joint: int = 0) -> tuple[Array, Any, Diagnostics]:
        """θ as (m, d), the shape of a result, and its diagnostics, for `joint` values a point."""
        layout, outputs = self._theta, self._model.outputs
        if (theta is None) != (layout.dim == 0):
            raise TypeError(
                f"theta is missing. Give a value for {', '.join(layout.names)}."
                if layout.dim
                else "This fit has no θ. Call it without one: posterior()."
            )
        points, single = read_points(() if theta is None else theta, "theta", layout)
        if len(points) * joint > _MAX_COVARIANCE:
            raise ValueError(
                f"theta has {len(points):,} points for {joint} output(s), and the limit on "
                f"their product is {_MAX_COVARIANCE:,} for a joint result. Use fewer points."
            )
        shape: tuple[int, ...] = () if single else (len(points),)
        return points, shape + shape_of(outputs), self._warned(self._integral.far_outside(points))

    def _warned(self, concern: str | None) -> Diagnostics:
        if concern is None:
            return self.diagnostics
        warn(concern)
        return replace(self.diagnostics, concerns=(*self.diagnostics.concerns, concern))

    def __call__(self, theta: Any = None) -> Estimate:
        """The estimate of I at θ."""
        points, shape, diagnostics = self._read(theta)
        (mean, std), outputs = self._integral.marginals(points), self._model.outputs
        many = shape[: len(shape) - len(shape_of(outputs))]
        along = many + (1,) * len(shape_of(outputs))
        labels = with_theta(output_labels(outputs), self._theta, points, along)
        return self._of_outputs(mean.reshape(shape), std.reshape(shape), diagnostics, labels)

    def _of_outputs(
        self,
        mean: Array,
        std: Array,
        diagnostics: Diagnostics,
        labels: Labels,
        bounded: bool = True,
    ) -> Estimate:
        """An estimate whose last axes are those of the outputs."""
        outputs = self._model.outputs
        ends = self._model.bounds.reshape(2, *shape_of(outputs))
        limits = tuple(ends) if bounded else (0.0, 1.0)
        names, layout = (outputs.names, outputs) if outputs.form == "dict" else (None, None)
        mean = np.clip(mean, *limits)
        return Estimate(
            mean, std, names, diagnostics, _range=limits, _labels=labels, _outputs=layout
        )

    def cov(self, theta: Any = None) -> Array:
        """The covariance of the errors: (m, m), or (m, k, m, k) for k outputs."""
        points, shape, _ = self._read(theta, self._model.outputs.dim)
        return self._integral.covariance(points).reshape(shape + shape)

    def sample(self, theta: Any = None, size: int = 1, rng: RandomState = None) -> Array:
        """`size` joint draws of I at θ, along the first axis."""
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"size is {size!r}. Give a positive whole number of draws.")
        points, shape, _ = self._read(theta, max(len(self._model.terms), 1))
        mean, errors = self._integral.errors(points, size, read_rng(rng))
        draws = np.clip(mean + np.array(list(errors)), *self._model.bounds)
        return np.asarray(draws.reshape(size, *shape))

    @property
    def groups(self) -> Groups | None:
        """Each group's mean and variance after a two-stage fit; otherwise None."""
        model, stages = self._model, self._model.stages
        if not stages:
            return None
        theta, sizes = stages[0][1].theta, stages[0][1].sizes
        (mean, std), shape = model.group_moments(), (len(theta), *shape_of(model.outputs))
        return Groups(
            self._theta.present(theta), sizes, mean.reshape(shape), std.reshape(shape) ** 2
        )

    def _summarise(
        self,
        statistic: functionals.Statistic,
        outer: object,
        level: Any = None,
        threshold: Any = None,
    ) -> Estimate:
        """`level` says how far into the tails the statistic looks. A `threshold` gives a chance."""
        measure, concern, chance = self._theta_measure, None, threshold is not None
        name, given = ("threshold", threshold) if chance else ("level", level)
        level = 0.5 if level is None else level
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
        outputs, lead, diagnostics = self._model.outputs, np.shape(given), self._warned(concern)
        tail = shape_of(outputs) if outer is None else np.shape(mean)[len(lead) :]
        labels = output_labels(outputs) if outer is None else index_labels(tail)
        if given is not None:
            labels = {name: np.array(given, float).reshape(lead + (1,) * len(tail))} | labels
        if outer is None:
            mean, std = np.reshape(mean, lead + tail), np.reshape(std, lead + tail)
            return self._of_outputs(mean, std, diagnostics, labels, bounded=not chance)
        limits = (0.0, 1.0) if chance else None
        return Estimate(mean, std, None, diagnostics, _range=limits, _labels=labels)

    def expect(self, outer: Callable[[Array], ArrayLike] | None = None) -> Estimate:
        """E[outer(I(θ))] over `theta_dist` or, without one, over the runs' own θ.

        `outer` gets ``(m,)``, or ``(m, k)`` for k outputs, and returns ``(m,)`` or ``(m, p)``.
        The interval covers the error in I and that of the integral over θ.
        """
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(lambda values, weights: weights @ apply(values), outer)

    def quantile(
        self, level: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The value that outer(I(θ)) stays below with probability `level`: the value at risk."""
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(functionals.quantile(apply, level), outer, level)

    def tail_probability(
        self, threshold: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The probability that outer(I(θ)) exceeds `threshold`."""
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(functionals.exceedance(apply, threshold), outer, threshold=threshold)

    def expected_shortfall(
        self, level: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The mean of outer(I(θ)) above its `level` quantile. Large values count as losses."""
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(functionals.shortfall(apply, level), outer, level)

    def plot(self, ax: Any = None) -> "Axes | Any":
        """Draw I with its 95% interval, and return the axes.

        One θ gives a band, two give maps of the mean and the uncertainty, and more give a
        slice along each. A categorical θ gives points with bars, and a curve a fan over its own
        axis. Several panels come back as an array, and `ax` may be one.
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
