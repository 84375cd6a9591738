"""Any function of θ with its error, and the questions that it answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import read_count, read_rng
from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of, describe_outputs, find_entry, last_axis_names, shape_of
from .._arrays.reading import read_points
from .._estimates.diagnostics import Diagnostics, merged_diagnostics
from .._estimates.estimate import Estimate, Presentation, by_output
from .._estimates.labels import index_labels, output_labels, with_theta
from .._estimates.operators import Operators, check_names, operand_names, read_constant
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._plots.mark import RiskMark
from .._plots.panels import draw
from .._quadrature.random_function import RandomFunction
from .._questions.arithmetic import Constant, Deterministic, Operand, Shaped, derive
from .._questions.constraints import read_constraints
from .._questions.crossing import crossing
from .._questions.domain import Domain
from .._questions.gradient import contrasts, slopes
from .._questions.optimum import Optimum, optimum
from .._questions.outer import checked_outer
from .._questions.response_figure import Figure
from .._questions.risk import Kind, Risk
from .._questions.shrinkage_correction import recalibrated
from .._questions.statistics import Statistic, average, exceedance, quantile, shortfall
from .._text import printable
from .._types import Array, Indices, RandomState
from .._uncertainty.uncertain import Uncertain, student_mixing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_DRAWS = 10**8  # numbers in one call of `sample`
_MAX_COVARIANCE = 8192  # values of θ times outputs


class Response(Operators):
    """A function of θ, with its uncertainty.

    A `Posterior` is one, and so are arithmetic on them, and the statistics of an `Outcome` whose
    θ is left out.

    Every method takes θ in the form it was declared in, as one point or many. Results have
    one axis for many θ, then the shape of the outputs. The values of a dict lie along one axis,
    and ``response[name]`` is one of its entries, in that entry's shape.

    Attributes
    ----------
    diagnostics : Diagnostics
        Which model was chosen, and whether to trust it.

    Notes
    -----
    ``+ - * / **`` and NumPy's elementwise functions give a `Response`. The other operand may be a
    number, an `Estimate`, a `Response` over the same θ, or a cheap function that gets many θ in
    the declared form. Errors that come from the same runs keep their correlation.
    """

    def __init__(
        self, function: RandomFunction, theta_dists: Sequence[Measure], diagnostics: Diagnostics
    ) -> None:
        """`theta_dists` holds several where operands disagree, and none if none is known."""
        self._function = function
        self._theta_dists = theta_dists
        self.diagnostics = diagnostics
        self._goal: Estimate | None = None  # its answer, for a plot to show

    @property
    def _theta(self) -> Layout:
        return self._function.range.layout

    @property
    def _theta_measure(self) -> Measure | None:
        return self._theta_dists[0] if len(self._theta_dists) == 1 else None

    def _domain(self) -> Domain:
        return Domain(self._function.range, self._theta_measure)

    def _entry(self, name: str) -> tuple[Indices, Layout]:
        outputs = self._function.outputs
        known = any(name == entry for entry, _, _ in arrays_of(outputs))
        if not (known and (entry := find_entry(outputs, name))):
            raise KeyError(f"There is no output {name!r}. They are {describe_outputs(outputs)}.")
        return np.arange(outputs.dim)[entry[0]], entry[1]

    def __getitem__(self, name: str) -> "Response":
        """One entry of a dict of outputs."""
        function = self._function.select(*self._entry(name))
        return Response(function, self._theta_dists, self.diagnostics)

    __iter__ = None  # or Python would try response[0], response[1] and so on

    def _apply(self, function: np.ufunc, operands: tuple[Any, ...]) -> "Response":
        def names_of(given: Any) -> tuple[str, ...]:
            if isinstance(given, Response):
                return last_axis_names(given._function.outputs)
            if isinstance(given, Estimate):
                return given.names or ()
            return () if callable(given) else operand_names(given)

        results = [each for each in operands if isinstance(each, Response | Estimate)]
        check_names(map(names_of, results))
        names = next(filter(None, map(names_of, results)), ())
        if not shape_of(self._function.outputs):
            names = next(filter(None, map(names_of, operands)), ())

        def read(given: Any) -> Operand:
            if isinstance(given, Response):
                return Shaped(given._function)
            if isinstance(given, Estimate):
                return Constant((given + 0)._value)  # which refuses a label
            if callable(given):
                return Deterministic(given, self._function.range, names)
            return Constant(read_constant(given, [names]))

        responses = [each for each in operands if isinstance(each, Response)]
        parents = [each._function for each in responses]
        derived = derive(function, [read(each) for each in operands], parents, names)
        diagnostics = merged_diagnostics([each.diagnostics for each in results])
        assert diagnostics is not None
        dists = _distinct([dist for each in responses for dist in each._theta_dists])
        return Response(derived, dists, replace(diagnostics, error_budget={}))

    def _read(self, theta: Any, argument: str = "theta") -> tuple[Array, tuple[int, ...]]:
        """θ as (m, d), and the shape of a result for it, without the outputs."""
        layout = self._theta
        if (theta is None) != (layout.dim == 0):
            raise TypeError(
                f"{argument} is missing. Give a value for {', '.join(layout.names)}."
                if layout.dim
                else "This fit has no θ. Call it without one: posterior()."
            )
        points, single = read_points(() if theta is None else theta, argument, layout)
        return points, () if single else (len(points),)

    def _checked_at(self, points: Array) -> Diagnostics:
        return self.diagnostics._warned(self._function.concerns(points))

    def _estimate(
        self, value: Uncertain, points: Array, lead: tuple[int, ...], diagnostics: Diagnostics
    ) -> Estimate:
        """An Estimate from a value, (m, k), at these θ."""
        outputs = self._function.outputs
        tail = shape_of(outputs)
        labels = with_theta(output_labels(outputs), self._theta, points, lead + (1,) * len(tail))
        return by_output(value.reshape(lead + tail), outputs, diagnostics, labels)

    def __call__(self, theta: Any = None) -> Estimate:
        """The estimate at θ."""
        points, lead = self._read(theta)
        diagnostics = self._checked_at(points)
        return self._estimate(self._function.at(points), points, lead, diagnostics)

    def cov(self, theta: Any = None) -> Array:
        """The covariance of the errors: (m, m), or (m, k, m, k) for k outputs."""
        points, lead = self._read(theta)
        outputs = self._function.outputs
        if len(points) * outputs.dim > _MAX_COVARIANCE:
            raise ValueError(
                f"theta has {len(points):,} points for {outputs.dim} output(s), and the limit on "
                f"their product is {_MAX_COVARIANCE:,} for cov. Use fewer points, or sample."
            )
        self._checked_at(points)
        shape = lead + shape_of(outputs)
        return self._function.predict(points).covariance().reshape(shape + shape)

    def sample(self, theta: Any = None, size: int = 1, rng: RandomState = None) -> Array:
        """`size` joint draws at θ, along the first axis."""
        size = read_count(size, "size", 1, _MAX_DRAWS)
        points, lead = self._read(theta)
        shape = (size, *lead, *shape_of(self._function.outputs))
        if prod(shape) > _MAX_DRAWS:
            raise ValueError(
                f"The draws would have shape {shape}, and the limit is {_MAX_DRAWS:,} numbers. Use "
                "fewer points, or a smaller size."
            )
        self._checked_at(points)
        generator = read_rng(rng)
        draws = []
        for start in range(0, size, 2**14):
            count = min(size - start, 2**14)
            draws.append(self._function.draw(points, count, student_mixing(count, generator)))
        return np.concatenate(draws).reshape(shape)

    def _over_theta(
        self,
        kind: Kind,
        statistic: Statistic,
        outer: Callable[[Array], ArrayLike] | None,
        level: Any = None,
        threshold: Any = None,
    ) -> Estimate:
        """`level` says how far into the tails the statistic looks. A `threshold` gives a chance."""
        if len(self._theta_dists) > 1:
            raise ValueError(
                "The operands have different theta_dist, so it is unclear what to average over. "
                "Give each the same one, with under(theta_dist=...)."
            )
        function = self._function
        name, given = ("level", level) if threshold is None else ("threshold", threshold)
        risk = Risk(
            function if kind == "mean" else recalibrated(function),
            statistic,
            kind=kind,
            outer=checked_outer(outer, function.outputs),
            given=np.asarray(0.5 if given is None else given, float).ravel(),
            measure=self._theta_measure,
        )
        value = risk.estimate()
        diagnostics = self.diagnostics._warned(self._beyond_the_runs(risk.rarity))
        lead = np.shape(given)
        tail = shape_of(function.outputs) if outer is None else value.shape[len(lead) :]
        labels = output_labels(function.outputs) if outer is None else index_labels(tail)
        if given is not None:
            labels = {name: np.array(given, float).reshape(lead + (1,) * len(tail))} | labels
        value = value.reshape(lead + tail)
        if threshold is not None:
            value = value.within(0.0, 1.0)
        elif outer is None:
            value = value.within(*function.bounds.reshape(2, *tail))
        mark = risk.mark(value, function.symbol if outer is None else f"outer({function.symbol})")
        if outer is None:
            plain = by_output(value, function.outputs, diagnostics, labels)
            return Estimate._of(value, diagnostics, plain.names, replace(plain._shown, mark=mark))
        return Estimate._of(value, diagnostics, None, Presentation(labels, mark=mark))

    def _beyond_the_runs(self, rarity: float) -> list[str]:
        if (measure := self._theta_measure) is not None:
            theta = measure.values(sobol_scores(measure.dim, 0, 4096, 0))
            return self._function.concerns(theta, tolerated=min(0.01, rarity / 2))
        if rarity * (count := len(self._function.range.seen)) >= 1:
            return []
        return [
            f"level lies beyond the {count:,} values of θ in the runs, so the result is only "
            "their extreme, and its interval is open. Give theta_dist, or more runs."
        ]

    def expect(self, outer: Callable[[Array], ArrayLike] | None = None) -> Estimate:
        """E[outer(I(θ))] over `theta_dist` or, without one, over the runs' own θ.

        `outer` gets ``(m,)``, or ``(m, k)`` for k outputs, and returns ``(m,)`` or ``(m, p)``.
        The interval covers the error in I and that of the integral over θ. A table of scenarios
        is summed, row by row.
        """
        statistic = average(checked_outer(outer, self._function.outputs))
        return self._over_theta("mean", statistic, outer)

    def quantile(
        self, level: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The value that outer(I(θ)) stays below with probability `level`: the value at risk."""
        statistic = quantile(checked_outer(outer, self._function.outputs), level)
        return self._over_theta("quantile", statistic, outer, level)

    def tail_probability(
        self, threshold: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The probability that outer(I(θ)) exceeds `threshold`, where θ is random.

        It is about the mean of f. For the chance that one run exceeds a limit, see `outcome`.
        """
        statistic = exceedance(checked_outer(outer, self._function.outputs), threshold)
        return self._over_theta("chance", statistic, outer, threshold=threshold)

    def expected_shortfall(
        self, level: ArrayLike, *, outer: Callable[[Array], ArrayLike] | None = None
    ) -> Estimate:
        """The mean of outer(I(θ)) above its `level` quantile. Large values count as losses."""
        statistic = shortfall(checked_outer(outer, self._function.outputs), level)
        return self._over_theta("shortfall", statistic, outer, level)

    def gradient(self, theta: Any) -> Estimate:
        """dI/dθ, with a last axis for θ if there are several. Labels and constants have none."""
        domain = self._domain()
        points, lead = self._read(theta)
        numeric = ~domain.labelled & (np.ptp(domain.ends, axis=0) > 0)
        # x_dist may have no meaning between the values of a discrete θ.
        axes = np.flatnonzero(numeric & (domain.continuous | (not self._function.range.costly)))
        if not len(axes):
            raise TypeError("gradient needs a θ that varies continuously. Use difference instead.")
        diagnostics = self._checked_at(points)
        value = slopes(self._function, domain, points, axes)
        if self._theta.dim == 1:
            return self._estimate(value, points, lead, diagnostics)
        shape = (*lead, *shape_of(self._function.outputs), len(axes))
        names = tuple(self._theta.names[axis] for axis in axes)
        return Estimate._of(value.reshape(shape), diagnostics, names)

    def difference(self, theta: Any, baseline: Any) -> Estimate:
        """I(θ) − I(baseline), allowing for their correlation. Either may be one point or many."""
        points, lead = self._read(theta)
        others, their_lead = self._read(baseline, "baseline")
        if len(others) != 1 != len(points) != len(others):
            raise ValueError(
                f"theta has {len(points)} points and baseline has {len(others)}. Give one "
                "baseline, or one for each."
            )
        diagnostics = self._checked_at(np.vstack([points, others]))
        pairs = np.stack(np.broadcast_arrays(points, others), axis=1)
        value = contrasts(self._function, pairs, np.tile([1.0, -1.0], (len(pairs), 1)))
        return self._estimate(
            value, pairs[:, 0], np.broadcast_shapes(lead, their_lead), diagnostics
        )

    def minimum(
        self,
        *,
        subject_to: Sequence[tuple[Any, Any, Any]] | None = None,
        confidence: float | None = None,
    ) -> Optimum:
        """The least value and its θ, over the support of `theta_dist` or else the runs' range.

        Parameters
        ----------
        subject_to : list of (g, low, high), optional
            Only a θ counts at which each `g` lies within its limits. `g` is a `Response`, or a
            cheap function that gets many θ in the declared form. None leaves an end open.
        confidence : float, optional
            Give the best θ at which every limit holds with this chance, such as 0.95. By default,
            the estimate of the true optimum, which meets a binding limit with a chance of a half.

        Returns
        -------
        Optimum
            Its intervals allow for the error in each `g`.

        Notes
        -----
        Another optimum that may be better gives a warning, and one on an edge a note. A note also
        names the limits that bind, and the chance that the reported θ meets them all. If no θ
        does, ValueError names the nearest.

        References
        ----------
        Nocedal and Wright (2006), Numerical Optimization, chapter 18.
        """
        return self._optimum(1, subject_to, confidence)

    def maximum(
        self,
        *,
        subject_to: Sequence[tuple[Any, Any, Any]] | None = None,
        confidence: float | None = None,
    ) -> Optimum:
        """The greatest value and its θ, as in `minimum`."""
        return self._optimum(-1, subject_to, confidence)

    def _optimum(self, sign: int, subject_to: Any, confidence: float | None) -> Optimum:
        domain = self._domain()
        constraints = read_constraints(
            subject_to,
            self._function.range,
            lambda g: Shaped(g._function) if isinstance(g, Response) else None,
        )
        limited = [g.diagnostics for g, _, _ in subject_to or () if isinstance(g, Response)]
        diagnostics = merged_diagnostics([self.diagnostics, *limited]) if limited else None
        return optimum(
            self._function, domain, sign, diagnostics or self.diagnostics, constraints, confidence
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
        return crossing(self._function, self._domain(), self.diagnostics, level, along, at, within)

    def _groups(self) -> tuple[Array, Uncertain] | None:
        """Any θ at which it was estimated first, and the estimates there."""
        return None

    def plot(
        self, ax: Any = None, *, level: float = 0.95, answer: Estimate | Optimum | None = None
    ) -> "Axes | Any":
        """Draw it with its interval at this `level`, and return the axes.

        One θ gives a band, two give maps of the mean and the uncertainty, and more give a slice
        along each. A categorical θ gives points with bars, or beside a number a curve for each
        label. An output that is a curve gives a fan over its own axis.

        Several panels come back as an array, and `ax` may be one. `answer` marks an optimum or a
        crossing, with its 95% interval; by default, the study's goal. A risk measure as `answer`
        is drawn on the distribution of I. Chances that span decades get a log axis.
        """
        shown = answer.theta if isinstance(answer, Optimum) else answer or self._goal
        mark = shown._shown.mark if isinstance(shown, Estimate) else None
        if answer is not None and mark is None:
            raise ValueError(
                "answer must be a single optimum or crossing, such as posterior.minimum(), or a "
                "risk measure of one output."
            )
        if isinstance(mark, RiskMark):
            if answer is not None:
                return draw(ax, [mark])
            mark = None
        return Figure(self._function, self._theta_measure, self._groups(), mark, level).draw(ax)

    def __repr__(self) -> str:
        over = printable(", ".join(self._theta.names)) or "no θ"
        verdict = "" if self.diagnostics.trustworthy else "; see .diagnostics for concerns"
        return f"<{type(self).__name__} over {over}, from {self.diagnostics.runs:,} runs{verdict}>"


def _distinct(measures: Sequence[Measure]) -> list[Measure]:
    """Two count as one if they turn the same scores into the same θ."""
    probes = np.random.default_rng(0).standard_normal((64, measures[0].dim if measures else 0))
    return list({measure.values(probes).tobytes(): measure for measure in measures}.values())
