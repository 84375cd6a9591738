"""Questions about one run's result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._arrays.layout import Layout
from .._arrays.outputs import shape_of, unnamed_outputs
from .._arrays.reading import as_floats
from .._checks.fit_view import View
from .._estimates.diagnostics import Diagnostics
from .._estimates.estimate import by_output
from .._estimates.labels import index_labels, output_labels, with_theta
from .._measures.declared import Samples
from .._measures.measure import Measure
from .._quadrature.interpolated import Interpolated
from .._quadrature.random_function import PROBABILITY, RandomFunction
from .._questions.outcomes.events import Event, Limits
from .._questions.outcomes.models import Question, Spread, is_two_valued
from .._questions.outcomes.tail_model import TailModel
from .._questions.outcomes.tail_probability import Chances, as_chance
from .._threads import one_thread
from .._types import Array, Mask
from .._uncertainty.uncertain import Uncertain
from .response import Response

_MOST_OUTPUTS = 8  # that each get a sample of their own tail
_MOST_NOISE = 0.15  # the noise's std over that due to x, up to which its shape hardly matters
_SAMPLES = 4096


class Outcome:
    """The distribution of f's result at θ, noise included. Made by `Posterior.outcome`.

    Each method returns an `Estimate`, or a `Response` if θ was left out.

    Notes
    -----
    Where x accounts for nearly all the spread, tails are sampled on the model of f, down to
    chances of 1e-12. Otherwise the distribution of the noise is learned from the runs: a
    location–scale model is corrected by a logistic regression of the event on x and θ. There, a
    quantile with under 3 runs expected beyond it has an interval that is open on that side.

    References
    ----------
    Chernozhukov, Fernández-Val and Melly (2013). Inference on counterfactual distributions.
    """

    def __init__(
        self,
        view: View,
        theta_dists: Sequence[Measure],
        diagnostics: Diagnostics,
        at: tuple[Array, tuple[int, ...]] | None,
    ) -> None:
        """`at` holds the values of θ, and the shape of a result for them."""
        self._view = view
        self._spread = Spread(view)
        self._theta_dists = theta_dists
        self._diagnostics = diagnostics
        self._at = at

    def _answer(
        self, symbol: str, question: Question, lead: tuple[int, ...], bounds: Any, tails: bool
    ) -> Any:
        """`lead` is the shape of the levels or limits, and `bounds` broadcasts against (2, k)."""
        expectation = self._view.expectation
        outputs = expectation.outputs
        tail = shape_of(outputs)
        layout = unnamed_outputs(lead + tail) if lead else outputs
        ends = np.tile(np.broadcast_to(bounds, (2, outputs.dim)), prod(lead))
        in_tail = tails and follows_inputs(self._view) & ~self._spread.unresolved

        def direct(theta: Array) -> Uncertain:
            answer = self._spread.ask(question, np.arange(outputs.dim), theta, in_tail)
            return answer.reshape((len(theta), layout.dim))

        function = statistic_of(expectation, symbol, direct, layout, ends)
        if self._at is None:
            return Response(function, self._theta_dists, self._diagnostics)
        points, many = self._at
        by_level = index_labels(lead, "at")
        labels = {name: at.reshape(at.shape + (1,) * len(tail)) for name, at in by_level.items()}
        along = many + (1,) * len(lead + tail)
        labels = with_theta(labels | output_labels(outputs), function.range.layout, points, along)
        value = function.at(points).reshape(many + lead + tail)
        return by_output(value, outputs, self._diagnostics, labels)

    def probability(self, above: ArrayLike | None = None, below: ArrayLike | None = None) -> Any:
        """The chance that one run's result is strictly above one limit, or below one.

        With both, it is the chance of lying between them if `above` is the lesser, and otherwise
        outside them. For the chance that the mean I(θ) exceeds a limit when θ is random, see
        `Posterior.tail_probability`.
        """
        event, lead = _read_event(above, below)
        question = methodcaller("probits", event)
        return self._answer(PROBABILITY, question, lead, [[0.0], [1.0]], tails=True)

    def quantile(self, level: ArrayLike) -> Any:
        """The value that one run's result stays below with probability `level`."""
        levels = as_floats(level, "level")
        if levels.ndim > 1 or not ((levels >= 1e-9) & (levels <= 1 - 1e-9)).all():
            raise ValueError(f"level is {level!r}. Give probabilities from 1e-9 to 1 − 1e-9.")
        question = methodcaller("quantiles", levels.ravel())
        bounds = self._view.expectation.bounds
        return self._answer("Quantile", question, levels.shape, bounds, tails=True)

    def std(self) -> Any:
        """The standard deviation of one run's result."""
        bounds = [[0.0], [np.inf]]
        return self._answer("Standard deviation", methodcaller("stds"), (), bounds, tails=False)

    def inputs(self, above: Any = None, below: Any = None, *, require: str = "any") -> Samples:
        """Draws of x, given that one run's result passes a limit. They show why it does.

        Parameters
        ----------
        above, below, require
            As in `cq.probability`.

        Returns
        -------
        Samples
            Which serve as an `x_dist`, as in ``posterior.under(inputs)``.
        """
        family = self._view.family_with_inputs("inputs")
        if self._at is None or len(self._at[0]) != 1:
            raise TypeError(
                "inputs needs a single θ. Give one, as in outcome(0.5).inputs(above=3)."
            )
        if family.layout.random or self._view.fit.runs.measure.fidelity:
            raise TypeError("inputs cannot list a Seed, Draws or a Fidelity. Ask of a fit without.")
        columns, event = Limits.read(above, below, require).on(self._view.outputs)
        with one_thread():
            chances = Chances(TailModel(self._view, columns, event), self._at[0], event)
        return Samples(family.layout.present(chances.inputs(_SAMPLES)[0]))

    def __repr__(self) -> str:
        where = "every θ" if self._at is None else f"{len(self._at[0])} value(s) of θ"
        return f"<Outcome at {where}: ask for probability, quantile, std or inputs>"


def statistic_of(
    like: RandomFunction,
    symbol: str,
    direct: Callable[[Array], Uncertain],
    outputs: Layout,
    bounds: Array,
) -> Interpolated:
    facts: dict[str, Any] = {"outputs": outputs, "bounds": bounds, "symbol": symbol}
    facts |= {"width": outputs.dim, "range": replace(like.range, costly=False)}
    if symbol == PROBABILITY:
        facts |= {"restore": as_chance, "restore_mean": special.ndtr}
    return Interpolated(**like.facts() | facts, direct=direct, guide=like)


def follows_inputs(view: View, most_noise: float = _MOST_NOISE) -> Mask:
    """Which outputs vary nearly as a function of x, with more than two values."""
    follows = np.zeros(len(view.columns), bool)
    if not view.fit.runs.x.size or len(follows) > _MOST_OUTPUTS:
        return follows
    fit = view.fit.emulated.with_seeds_as_noise
    shuffled = {j: summary.relevance.sum(axis=0)[None] for j, summary in enumerate(fit.summaries)}
    from_x = fit.terms.expand(fit.terms.gathered(shuffled, 1), 2)[0]
    noise = fit.noise_model
    quiet = (noise.variance <= most_noise**2 * from_x) | ~noise.is_random
    return np.asarray(quiet & ~is_two_valued(fit.known_results))[view.columns]


def _read_event(above: Any, below: Any) -> tuple[Event, tuple[int, ...]]:
    """A row for each limit, and the shape in which they were given."""
    if above is None and below is None:
        raise TypeError("Give above, below or both, as in probability(above=30).")
    given = [None if end is None else as_floats(end, "A limit") for end in (above, below)]
    known = [end for end in given if end is not None]
    lengths = {end.shape for end in known if end.ndim}
    if len(lengths) > 1 or any(end.ndim > 1 or not np.isfinite(end).all() for end in known):
        raise ValueError(
            f"above is {above!r} and below is {below!r}. Give finite numbers, or equal lists."
        )
    ends = np.broadcast_arrays(*(np.nan if end is None else end for end in given))
    return Event(ends[0].reshape(-1, 1), ends[1].reshape(-1, 1)), ends[0].shape
