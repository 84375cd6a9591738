"""What the data say about x."""

import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arguments import check_flags, read_count, read_rng
from .._arrays.outputs import shape_of
from .._estimates.diagnostics import as_concern
from .._estimates.estimate import Estimate, by_output
from .._measures.family import Family
from .._measures.sobol import sobol_scores
from .._results.posterior import Posterior
from .._threads import one_thread
from .._types import Array, Distribution, RandomState
from .._uncertainty.intervals import half_width
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add
from . import summary
from .distribution import posterior_distribution
from .error_model import ErrorModel
from .inference import Evidence, completed
from .predictive import as_uncertain, natural_bounds, predictive_draws
from .solution import Solution, solve
from .surrogate import Surrogate, columns_of_draws, sampled_inputs, with_randomness_as_noise

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY_DRAWS = 2**14
_PREDICTIVE_DRAWS = 2000
_MOST_DRAWS = 10**7


class Calibration:
    """The posterior of x. Made by `calibrate`.

    Attributes
    ----------
    x_dist : distribution
        The posterior as a continuous distribution, which any call takes.
    log_evidence : Estimate
        The logarithm of the likelihood's mean under the prior.
    diagnostics : Diagnostics
        The model of f, how well it fits the data, and what more runs would change.
    """

    @one_thread()
    def __init__(
        self,
        posterior: Posterior,
        evidence: Evidence,
        prior: Distribution,
        solution: Solution | None = None,
    ) -> None:
        """Without a `solution`, as from a saved file, it runs the inference."""
        self._fit = fit = posterior._fit.emulated
        assert isinstance(fit.family, Family)
        self._posterior = posterior
        self._evidence = evidence
        self._prior = prior
        self._family = fit.family
        self._measure = fit.runs.measure
        if solution is None:
            solution, surrogate = solve(fit, evidence)
            if len(surrogate.columns) == fit.outputs.dim:
                self._surrogate = surrogate
        self._solution = solution
        mean, of_emulator, of_sampling = map(np.array, solution.log_evidence)
        value = add(
            Uncertain.independent(mean, of_emulator, key_of(fit.key, mean), Source.MODEL),
            Uncertain.independent(0 * mean, of_sampling, key_of(mean), Source.INTEGRATION),
        )
        kept = [c for c in posterior.diagnostics.concerns if as_concern(c).about == "runs"]
        diagnostics = replace(posterior.diagnostics, concerns=(), error_budget=value.budget())
        self.diagnostics = diagnostics._warned([*kept, *solution.concerns], solution.notes)
        self.log_evidence = Estimate._of(value.detached(), self.diagnostics)

    @cached_property
    def _surrogate(self) -> Surrogate:
        """The model of every output, observed or not."""
        fit = with_randomness_as_noise(self._fit)
        return Surrogate(fit, np.arange(fit.outputs.dim), self._solution.ranking)

    @cached_property
    def _error_model(self) -> ErrorModel | None:
        if not (observations := self._evidence.observations):
            return None
        data = observations.matched(self._fit.outputs)
        return ErrorModel(data, self._solution.forms, self._solution.fitted)

    def _rows(self, size: int, rng: np.random.Generator) -> Array:
        """Draws of x as f gets it. Its own randomness is drawn afresh."""
        draws = self._solution.resampled(size, rng)
        scores = completed(draws, sampled_inputs(self._measure), rng)
        is_random = columns_of_draws(self._measure)[0]
        scores[:, is_random] = rng.standard_normal((size, is_random.sum()))
        return self._inputs(scores)

    def _inputs(self, scores: Array) -> Array:
        return self._family.inputs(self._measure.values(scores), scores[:, :0])

    @one_thread()
    def _predictive(self, noise: bool) -> Uncertain:
        """The posterior predictive distribution of every output, (outputs,)."""
        count = int(np.clip(2**24 // self._fit.outputs.dim, 256, _PREDICTIVE_DRAWS))
        scores = self._solution.resampled(count, np.random.default_rng(0))
        draws = predictive_draws(self._surrogate, self._error_model, scores, noise)
        bounds = natural_bounds(self._surrogate, self._error_model)
        return as_uncertain(draws, bounds, key_of(self._fit.key, scores))

    def predict(self, noise: bool = False) -> Estimate:
        """Every output of f under the posterior, observed or not, with any misfit that was learned.

        With `noise`, the interval is that of a new observation. With a `log_likelihood` it then
        adds only f's own noise. The labels of the observations, such as dates, reach its frame
        and its plot.
        """
        check_flags(noise=noise)
        outputs = self._fit.outputs
        value = self._predictive(noise).reshape(shape_of(outputs))
        labels = summary.labels(outputs, self._error_model)
        return by_output(value, outputs, self.diagnostics, labels)

    def _before_and_after(self) -> tuple[Array, Array]:
        """Draws of the prior and of the posterior, which are the same each time."""
        scores = sobol_scores(self._measure.dim, 0, _SUMMARY_DRAWS, 0)
        return self._inputs(scores), self._rows(_SUMMARY_DRAWS, np.random.default_rng(0))

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each input that varies: mean, std, low and high, and the prior's interval.

        A label has a row of its own, such as ``soil=clay``, whose mean is its chance.
        """
        half_width(level)  # which refuses a bad one
        return summary.frame(self._family.layout, *self._before_and_after(), level)

    def plot(self, ax: Any = None) -> Any:
        """Draw each input's prior and posterior, the data in their band, and the residuals.

        With a `log_likelihood`, the band is that of f's curves. It returns an array of the axes.
        """
        bands = summary.bands(self._fit.outputs, self._predictive(True), self._error_model)
        return summary.picture(ax, self._family.layout, *self._before_and_after(), bands)

    def sample(self, size: int, rng: RandomState = None) -> Any:
        """`size` draws of x from the posterior, in the form that f gets.

        They are resampled from up to 16,384 distinct ones.
        """
        size = read_count(size, "size", 1, _MOST_DRAWS)
        return self._family.layout.present(self._rows(size, read_rng(rng)))

    @cached_property
    def x_dist(self) -> Distribution:
        """The posterior as a distribution, which any call takes. f gets x in the prior's form."""
        solution, free = self._solution, sampled_inputs(self._measure)
        draws = (solution.scores, solution.weights)
        return posterior_distribution(self._prior, free, *draws, solution.error_share)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the runs, the prior, the observations and the draws to a file for `load`.

        It writes all or nothing, and does not replace a file that holds other runs.
        """
        calibration = (self._evidence, self._solution)
        self._posterior._origin.save(path, self._posterior.diagnostics, calibration)

    def __repr__(self) -> str:
        verdict = "" if self.diagnostics.trustworthy else "; see .diagnostics for concerns"
        return f"<Calibration from {self.diagnostics.runs:,} runs{verdict}>"
