"""What the data say about x."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arguments import read_count, read_rng
from .._measures.family import Family
from .._measures.sobol import sobol_scores
from .._quadrature.tempering import resample
from .._results.diagnostics import as_concern
from .._results.estimate import Estimate
from .._results.posterior import Posterior
from .._threads import one_thread
from .._types import Array, Distribution, RandomState
from .._uncertainty.intervals import half_width
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add
from . import summary
from .distribution import posterior_distribution
from .inference import Evidence, Inference

if TYPE_CHECKING:
    import pandas as pd

_ERROR_DRAWS = 192
_SUMMARY_DRAWS = 2**14
_BAND_DRAWS = 1000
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
    def __init__(self, posterior: Posterior, evidence: Evidence, prior: Distribution) -> None:
        fit = posterior._fit.emulated
        assert isinstance(fit.family, Family)
        self._posterior = posterior
        self._evidence = evidence
        self._prior = prior
        self._family = fit.family
        self._inference = inference = Inference(fit, evidence, 0)
        self._draws = draws = inference.draws()
        some = self._resampled(_ERROR_DRAWS, inference.rng)
        error, self._emulator_share = inference.emulator_error(some)
        key = key_of(fit.key, "evidence")
        mean, std = (np.array(each) for each in (draws.log_evidence, draws.sampling_std))
        value = add(error, Uncertain.independent(mean, std, key, Source.INTEGRATION))
        if inference.temper_for_error(float(error.std), self._emulator_share):
            self._draws = inference.draws()
        kept = [c for c in posterior.diagnostics.concerns if as_concern(c).about == "runs"]
        diagnostics = replace(posterior.diagnostics, concerns=(), error_budget=value.budget())
        self.diagnostics = diagnostics._warned([*kept, self._misfit()], self._notes(some))
        self.log_evidence = Estimate._of(value.detached(), self.diagnostics)

    def _resampled(self, size: int, rng: np.random.Generator) -> Array:
        picks = resample(self._draws.weights[None], size, rng)[0]
        return np.asarray(self._draws.scores[rng.permutation(picks)])

    def _misfit(self) -> str | None:
        inference = self._inference
        if (misfits := inference.misfits) is None:
            return None
        names = np.array(inference.surrogate.fit.outputs.names)[inference.surrogate.columns]
        worst = np.argsort(-np.abs(misfits))[: np.clip(np.count_nonzero(np.abs(misfits) > 3), 1, 6)]
        missed = ", ".join(f"{names[j]} by {misfits[j]:+.1f}" for j in worst)
        return (
            f"No x fits the observations within their noise. The best misses {missed} stds. The "
            f"noise is widened {inference.inflation:.2g}-fold, in the posterior and in "
            "log_evidence. Check f, the prior and the noise."
        )

    def _notes(self, scores: Array) -> Iterator[str]:
        share = 1 - np.sqrt(1 - self._emulator_share)
        yield f"More runs would take up to {max(share, 0.01):.0%} off the width of the posterior."
        inference = self._inference
        if inference.power < 1:
            yield f"With so few runs, the likelihood is taken to the power {inference.power:.2g}."
        data = inference.data
        if not data or data.noise is not None:
            return
        surrogate = inference.surrogate
        points = surrogate.points(scores)
        stds = inference.likelihood.noise_stds(surrogate.mean(points), surrogate.leverage(points))
        for group in data.groups:
            name = surrogate.fit.outputs.names[data.columns[group[0]]].partition("[")[0]
            of = f" of {name}" if data.groups[1:] else ""
            yield f"The noise{of} is learned to be about {stds[group[0]]:.2g}."

    def _rows(self, size: int, rng: np.random.Generator) -> Array:
        """Of x as f gets it. Its own randomness is drawn afresh."""
        surrogate = self._inference.surrogate
        scores = surrogate.completed(self._resampled(size, rng), rng)
        scores[:, surrogate.random] = rng.standard_normal((size, surrogate.random.sum()))
        return self._inputs(scores)

    def _inputs(self, scores: Array) -> Array:
        return self._family.inputs(self._inference.surrogate.measure.values(scores), scores[:, :0])

    def _before_and_after(self) -> tuple[Array, Array]:
        """Draws of the prior and of the posterior, which are the same each time."""
        scores = sobol_scores(self._inference.surrogate.measure.dim, 0, _SUMMARY_DRAWS, 0)
        return self._inputs(scores), self._rows(_SUMMARY_DRAWS, np.random.default_rng(0))

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each input that varies: mean, std, low and high, and the prior's interval.

        A label has a row of its own, such as ``soil=clay``, whose mean is its chance.
        """
        half_width(level)  # which refuses a bad one
        return summary.frame(self._family.layout, *self._before_and_after(), level)

    def plot(self, ax: Any = None) -> Any:
        """Draw each input's prior and posterior, then the data inside their predictive band.

        With a `log_likelihood`, the band is that of f's curves. It returns an array of the axes.
        """
        inference = self._inference
        rng = np.random.default_rng(0)
        outputs = inference.surrogate.fit.outputs
        columns = inference.surrogate.columns
        drawn = inference.predictive(self._resampled(_BAND_DRAWS, rng), rng)
        observed = inference.data.values if inference.data else None
        predictive = summary.Predictive(outputs, columns, drawn, observed)
        return summary.picture(ax, self._family.layout, *self._before_and_after(), predictive)

    def sample(self, size: int, rng: RandomState = None) -> Any:
        """`size` draws of x from the posterior, in the form that f gets.

        They are resampled from up to 16,384 distinct ones.
        """
        size = read_count(size, "size", 1, _MOST_DRAWS)
        return self._family.layout.present(self._rows(size, read_rng(rng)))

    @cached_property
    def x_dist(self) -> Distribution:
        """The posterior as a distribution, which any call takes. f gets x in the prior's form."""
        free = self._inference.surrogate.free
        return posterior_distribution(self._prior, free, self._draws.scores, self._draws.weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the runs, the prior and the observations to a study file, which `load` opens.

        It writes all or nothing, and does not replace a file that holds other runs.
        """
        self._posterior._origin.save(path, self._posterior.diagnostics, self._evidence)

    def __repr__(self) -> str:
        verdict = "" if self.diagnostics.trustworthy else "; see .diagnostics for concerns"
        return f"<Calibration from {self.diagnostics.runs:,} runs{verdict}>"
