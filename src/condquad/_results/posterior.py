"""What is known about I(θ) after the runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import read_count, read_rng
from .._arrays.outputs import arrays_of, describe_outputs, find_entry, shape_of
from .._arrays.reading import read_points
from .._errors import warn
from .._measures.measure import Measure
from .._measures.pointwise import Pointwise
from .._measures.sobol import sobol_scores
from .._text import printable
from .._types import Array, Distribution, Indices, RandomState
from . import functionals, refits
from .checks import diagnose_entry
from .diagnostics import Diagnostics
from .domain import Domain
from .estimate import Estimate
from .expectation import Expectation
from .gradient import slopes
from .labels import Labels, index_labels, output_labels, with_theta
from .located import crossing, optimum
from .optimum import Optimum
from .outcome import Outcome
from .tape import note_linear

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_DRAWS = 10**8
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
        self._integral = integral
        self._model = integral.model
        self._theta = integral.family.theta
        self._theta_measure = theta_measure
        self.diagnostics = diagnostics
        self._goal: Estimate | None = None  # its answer, for a plot to show

    def __getitem__(self, name: str) -> "Posterior":
        """The posterior of one entry of the dict that f returns."""
        outputs = self._model.outputs
        known = any(name == own for own, _, _ in arrays_of(outputs))
        if not (known and (found := find_entry(outputs, name))):
            raise KeyError(f"There is no output {name!r}. They are {describe_outputs(outputs)}.")
        model = self._model.entry(*found)
        diagnostics = diagnose_entry(self.diagnostics, model, self._theta)
        entry = Posterior(
            Expectation(model, self._integral.family), self._theta_measure, diagnostics
        )
        entry._goal = self._goal
        return entry

    __iter__ = None  # or Python would try posterior[0], posterior[1] and so on

    def _read(
        self, theta: Any, joint: int = 0, argument: str = "theta", check: bool = True
    ) -> tuple[Array, Any, Diagnostics]:
        """θ as (m, d), the shape of a result, and its diagnostics, for `joint` values a point."""
        layout = self._theta
        outputs = self._model.outputs
        if (theta is None) != (layout.dim == 0):
            raise TypeError(
                f"{argument} is missing. Give a value for {', '.join(layout.names)}."
                if layout.dim
                else "This fit has no θ. Call it without one: posterior()."
            )
        points, single = read_points(() if theta is None else theta, argument, layout)
        if len(points) * joint > _MAX_COVARIANCE:
            raise ValueError(
                f"theta has {len(points):,} points for {joint} output(s), and the limit on "
                f"their product is {_MAX_COVARIANCE:,} for a joint result. Use fewer points."
            )
        shape: tuple[int, ...] = () if single else (len(points),)
        return (
            points,
            shape + shape_of(outputs),
            self._warned(self._integral.far_outside(points) if check else None),
        )

    def _warned(self, concern: str | None) -> Diagnostics:
        return self.diagnostics._warned([concern])

    def __call__(self, theta: Any = None) -> Estimate:
        """The estimate of I at θ."""
        points, shape, diagnostics = self._read(theta)
        found = (*self._integral.marginals(points), _note_values(self._integral, points))
        return self._at_points(points, shape, found, diagnostics)

    def _at_points(
        self,
        points: Array,
        shape: tuple[int, ...],
        found: tuple[Any, ...],
        diagnostics: Diagnostics,
        bounded: bool = True,
    ) -> Estimate:
        """`found` holds the mean, the std and the entries on a tape, each (m, k)."""
        outputs = self._model.outputs
        along = shape[: len(shape) - len(shape_of(outputs))] + (1,) * len(shape_of(outputs))
        labels = with_theta(output_labels(outputs), self._theta, points, along)
        mean, std, entries = (None if own is None else own.reshape(shape) for own in found)
        limits = None if bounded else (-np.inf, np.inf)
        return self._of_outputs(mean, std, diagnostics, labels, limits, entries)

    def _of_outputs(
        self,
        mean: Any,
        std: Any,
        diagnostics: Diagnostics,
        labels: Labels,
        limits: tuple[Any, ...] | None,
        entries: Any,
    ) -> Estimate:
        """An estimate whose last axes are those of the outputs, by default within their bounds."""
        outputs = self._model.outputs
        ends = self._model.bounds.reshape(2, *shape_of(outputs))
        limits = limits or tuple(ends)
        names, layout = (outputs.names, outputs) if outputs.form == "dict" else (None, None)
        mean = np.clip(mean, *limits)
        return Estimate(
            mean,
            std,
            names,
            diagnostics,
            _range=limits,
            _labels=labels,
            _outputs=layout,
            _entries=entries,
        )

    def cov(self, theta: Any = None) -> Array:
        """The covariance of the errors: (m, m), or (m, k, m, k) for k outputs."""
        points, shape, _ = self._read(theta, self._model.outputs.dim)
        return self._integral.covariance(points).reshape(shape + shape)

    def sample(self, theta: Any = None, size: int = 1, rng: RandomState = None) -> Array:
        """`size` joint draws of I at θ, along the first axis."""
        size = read_count(size, "size", 1, _MAX_DRAWS)
        points, shape, _ = self._read(theta, max(len(self._model.terms), 1))
        _note_values(self._integral, points)
        mean, errors = self._integral.errors(points, size, read_rng(rng))
        draws = np.clip(mean + np.array(list(errors)), *self._model.bounds)
        return np.asarray(draws.reshape(size, *shape))

    @property
    def groups(self) -> Groups | None:
        """Each group's mean and variance after a two-stage fit; otherwise None."""
        model = self._model
        stages = self._model.stages
        if not stages:
            return None
        theta = stages[0][1].theta
        sizes = stages[0][1].sizes
        (mean, std) = model.group_moments()
        shape = (len(theta), *shape_of(model.outputs))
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
        measure = self._theta_measure
        concern = None
        chance = threshold is not None
        name, given = ("threshold", threshold) if chance else ("level", level)
        level = 0.5 if level is None else level
        rarity = float(np.min(np.minimum(level, np.subtract(1, level)), initial=0.5))
        mean, std, entries = functionals.over_theta(self._integral, measure, statistic, rarity)
        if measure is not None:
            theta = measure.values(sobol_scores(measure.dim, 0, 4096, 0))
            concern = self._integral.far_outside(theta, tolerated=min(0.01, rarity / 2))
        elif rarity * len(self._integral.seen) < 1:
            concern = (
                f"level lies beyond the {len(self._integral.seen):,} values of θ in the runs, so "
                "the result is only their extreme. Give theta_dist, or more runs."
            )
        outputs = self._model.outputs
        lead = np.shape(given)
        diagnostics = self._warned(concern)
        tail = shape_of(outputs) if outer is None else np.shape(mean)[len(lead) :]
        labels = output_labels(outputs) if outer is None else index_labels(tail)
        if given is not None:
            labels = {name: np.array(given, float).reshape(lead + (1,) * len(tail))} | labels
        limits = (0.0, 1.0) if chance else None
        if outer is None:
            mean = np.reshape(mean, lead + tail)
            std = np.reshape(std, lead + tail)
            entries = None if entries is None else entries.reshape(lead + tail)
            return self._of_outputs(mean, std, diagnostics, labels, limits, entries)
        return Estimate(
            mean, std, None, diagnostics, _range=limits, _labels=labels, _entries=entries
        )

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
        """The probability that outer(I(θ)) exceeds `threshold`, where θ is random.

        It is about the mean of f. For the chance that one run exceeds a limit, see `outcome`.
        """
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(functionals.exceedance(apply, threshold), outer, threshold=threshold)

    def expected_shortfall(
        self, level: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The mean of outer(I(θ)) above its `level` quantile. Large values count as losses."""
        apply = functionals.checked_outer(outer, self._model.outputs)
        return self._summarise(functionals.shortfall(apply, level), outer, level)

    def gradient(self, theta: Any) -> Estimate:
        """dI/dθ, with a last axis for θ if there are several. Labels and constants have none."""
        domain = Domain(self._integral, self._theta_measure)
        layout = self._theta
        points, shape, diagnostics = self._read(theta)
        numeric = ~domain.labelled & (np.ptp(domain.ends, axis=0) > 0)
        # x_dist may have no meaning between the values of a discrete θ.
        axes = np.flatnonzero(
            numeric & domain.continuous if self._integral.family.varies else numeric
        )
        if not len(axes):
            raise TypeError("gradient needs a θ that varies continuously. Use difference instead.")
        found = slopes(self._integral, domain, points, axes)
        if layout.dim == 1:
            return self._at_points(points, shape, found, diagnostics, bounded=False)
        mean, std, entries = (None if a is None else a.reshape(*shape, len(axes)) for a in found)
        names = tuple(layout.names[axis] for axis in axes)
        return Estimate(mean, std, names, diagnostics, _entries=entries)

    def difference(self, theta: Any, baseline: Any) -> Estimate:
        """I(θ) − I(baseline), allowing for their correlation. Either may be one point or many."""
        points, shape, _ = self._read(theta, check=False)
        others, own, _ = self._read(baseline, argument="baseline", check=False)
        if len(others) != 1 != len(points) != len(others):
            raise ValueError(
                f"theta has {len(points)} points and baseline has {len(others)}. Give one "
                "baseline, or one for each."
            )
        pairs = np.stack(np.broadcast_arrays(points, others), axis=1)
        weights = np.tile([1.0, -1.0], (len(pairs), 1))
        found = (
            *self._integral.contrasts(pairs, weights),
            note_linear(self._integral, pairs, weights),
        )
        diagnostics = self._warned(self._integral.far_outside(np.vstack([points, others])))
        shape = np.broadcast_shapes(shape, own)
        return self._at_points(pairs[:, 0], shape, found, diagnostics, bounded=False)

    def minimum(self) -> Optimum:
        """The least I and its θ, over the support of `theta_dist` or else the range of the runs.

        A rival optimum gives a warning, and one on an edge a note in the diagnostics.
        """
        return optimum(
            self._integral, Domain(self._integral, self._theta_measure), 1, self.diagnostics
        )

    def maximum(self) -> Optimum:
        """The greatest I and its θ, as in `minimum`."""
        return optimum(
            self._integral, Domain(self._integral, self._theta_measure), -1, self.diagnostics
        )

    def crossing(
        self,
        level: ArrayLike,
        *,
        along: str | int | None = None,
        at: Any = None,
        within: tuple[float, float] | None = None,
    ) -> Estimate:
        """The θ where I equals `level`. With several θ, `along` names one and `at` fixes the rest.

        Of several crossings it is the first, with a warning; `within` narrows the search. If
        there is surely none, it raises ValueError.
        """
        domain = Domain(self._integral, self._theta_measure)
        return crossing(self._integral, domain, self.diagnostics, level, along, at, within)

    def outcome(self, theta: Any = None) -> Outcome:
        """The spread of f itself at θ, noise included: `probability`, `quantile` and `std`.

        For the spread of the mean I(θ) over random θ, see `tail_probability` and `quantile`.
        """
        points, shape, diagnostics = self._read(theta)
        model, family, diagnostics = refits.model_of_spread(self._integral, diagnostics)
        return Outcome(model, family, points, shape == shape_of(model.outputs), diagnostics)

    def predict(self, x: Any, theta: Any = None) -> Estimate:
        """f at these inputs. The interval allows for the noise of one run."""
        model, family = refits.model_of_f(self._integral)
        where, shape, _ = self._read(theta, check=False)
        inputs, single = read_points(x, "x", family.layout)
        if len(inputs) != 1 != len(where) != len(inputs):
            raise ValueError(
                f"x has {len(inputs)} rows and theta has {len(where)}. Give one, or one for each."
            )
        count = len(where) if len(inputs) == 1 else len(inputs)
        where, inputs = (np.broadcast_to(own, (count, own.shape[1])) for own in (where, inputs))
        integral = Expectation(model, Pointwise(family))
        points = np.hstack([where, inputs])
        mean, std = integral.marginals(points)
        found = mean, np.hypot(std, model.noise(where)), _note_values(integral, points)
        shape = shape if single else (count, *shape_of(model.outputs))
        return self._at_points(where, shape, found, self._warned(integral.far_outside(points)))

    def under(self, x_dist: Distribution) -> "Posterior":
        """The posterior for another distribution of x, from the same runs.

        It warns where that distribution has weight and the runs have none.
        """
        integral, diagnostics = refits.under(self._integral, x_dist, self.diagnostics)
        return warn_of_concerns(Posterior(integral, self._theta_measure, diagnostics))

    def plot(self, ax: Any = None, *, answer: Estimate | Optimum | None = None) -> "Axes | Any":
        """Draw I with its 95% interval, and return the axes.

        One θ gives a band, two give maps of the mean and the uncertainty, and more give a
        slice along each. A categorical θ gives points with bars, and a curve a fan over its own
        axis. Several panels come back as an array, and `ax` may be one. `answer` marks an
        optimum or a crossing; by default, the study's goal.
        """
        from .figure import draw

        shown = getattr(answer, "theta", answer) or self._goal
        mark = getattr(shown, "_mark", None)
        if answer is not None and mark is None:
            raise ValueError(
                "answer must be a single optimum or crossing, such as posterior.minimum()."
            )
        return draw(self._integral, self._theta_measure, ax, mark)

    def __repr__(self) -> str:
        over = printable(", ".join(self._theta.names)) or "no θ"
        verdict = "" if self.diagnostics.trustworthy else "; see .diagnostics for concerns"
        return f"<Posterior over {over}, from {self.diagnostics.runs:,} runs{verdict}>"


def _note_values(integral: Expectation, points: Array) -> Indices | None:
    return note_linear(integral, points[:, None], np.ones((len(points), 1)))


def warn_of_concerns(posterior: Posterior) -> Posterior:
    for concern in posterior.diagnostics.concerns:
        warn(concern)
    return posterior
