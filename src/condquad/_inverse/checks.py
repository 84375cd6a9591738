"""The refusals, concerns and notes of a calibration."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from .._arrays.layout import Layout
from .._errors import NoAnswerError
from .._measures.block import MAX_SCORE
from .._types import Array
from .._uncertainty.paths import root_mean_square
from .error_learning import ErrorEvidence
from .error_model import ErrorModel, base_stds
from .inference import Inference
from .likelihoods import UserLikelihood
from .output_models import FocusedModel
from .surrogate import Surrogate

_GROSS_MISFIT = 3.0  # stds of the noise


def refuse_constant_results(inference: Inference) -> None:
    """Runs that all agree, and all miss the observations, say nothing of where x lies."""
    surrogate, data = inference.surrogate, inference.data
    if not data or np.ptp(surrogate.y, axis=0).any() or surrogate.fit.exhaustive:
        return
    misses = np.abs(surrogate.y[0, data.take] - data.values)
    if (misses > _GROSS_MISFIT * (0 if data.noise is None else data.noise)).any():
        raise NoAnswerError(
            f"All {len(surrogate.y):,} runs gave the same result, and it is not what was observed, "
            "so they cannot show where x lies. Raise the budget, move the prior towards inputs "
            "that can give the observations, or let f return a quantity that keeps varying."
        )


def refuse_far_posterior(scores: Array) -> None:
    """f is not run beyond MAX_SCORE, so draws that pile up there are no posterior."""
    if np.mean(np.abs(scores).max(axis=1) > MAX_SCORE - 0.1) > 0.05:
        raise NoAnswerError(
            f"The data put x over {MAX_SCORE:g} standard deviations out in the prior, where f is "
            "not run. Check the units of the observations, and widen x_dist."
        )


def refuse_unfit_noise(inference: Inference, scores: Array) -> None:
    """A random f's noise enters the likelihood as normal, which must be near enough to true."""
    surrogate, data = inference.surrogate, inference.data
    if not surrogate.measure.layout.random:
        return
    likelihood = inference.likelihood
    if isinstance(likelihood, UserLikelihood):
        points = surrogate.points(scores)
        if likelihood.effective_draws(points, surrogate.mean(points)) < 2:
            raise NoAnswerError(
                "log_likelihood is far narrower than the noise of f, so it cannot be averaged over "
                "that noise. Give observed and noise in its place, or let f return a mean and put "
                "its scatter into log_likelihood."
            )
        return
    assert data is not None
    residuals = surrogate.model.residuals[surrogate.near][:2000]
    spread = root_mean_square(residuals) * np.minimum(surrogate.model.noise_ratio, 1)
    loud = spread > (0 if data.noise is None else likelihood.units)
    if len(residuals) < 20 or not loud.any():
        return
    shapiro = stats.shapiro(residuals[:, loud] / spread[loud], axis=0)
    # Exponential noise has W = 0.82, and two equal and separate modes have 0.64.
    if np.median(shapiro.statistic) < 0.85 and np.median(shapiro.pvalue) < 1e-3:
        raise NoAnswerError(
            "The noise of f is far from normal near the posterior, as when an outbreak may die "
            "out, and the likelihood takes it as normal. Let f return a summary that is nearer to "
            "normal, such as a logarithm, or repeat within f any run that dies out."
        )


def of_emulator(share: float, runs: int) -> tuple[list[str], list[str]]:
    """Concerns and notes, given the share of the posterior's variance that the emulator causes."""
    gain = 1 - np.sqrt(1 - share)
    if share < 0.5:
        return [], [f"More runs would take up to {max(gain, 0.01):.0%} off the posterior's width."]
    concern = (
        "The emulator's error, and not the data, sets the width of the posterior. Raise the "
        f"budget, to {2 * runs:,} runs at first."
    )
    return [concern], []


def of_focus(surrogate: Surrogate) -> list[str]:
    """A note if the posterior rests on another model than the one that the diagnostics describe."""
    if not isinstance(surrogate.model, FocusedModel):
        return []
    error = root_mean_square(surrogate.model.residuals[surrogate.near]).max()
    return [f"Near the posterior, a second model predicts left-out runs to within {error:.2g}."]


def of_misfit(model: ErrorModel, findings: Sequence[ErrorEvidence], outputs: Layout) -> list[str]:
    """A concern if the best fit is far outside a given noise."""
    data = model.data
    is_unfit = any(
        chances.scale > 0.5 or (chances.misfit > 0.5 and sizes.misfit >= _GROSS_MISFIT)
        for chances, sizes in findings
    )
    if data.noise is None or not is_unfit:
        return []
    misses = (model.fitted - data.values) / data.noise
    if np.abs(misses).max() < _GROSS_MISFIT:
        return []
    worst = np.argsort(-np.abs(misses))[
        : np.clip(np.count_nonzero(np.abs(misses) > _GROSS_MISFIT), 1, 6)
    ]
    missed = ", ".join(
        f"{outputs.names[data.columns[data.take[j]]]} by {misses[j]:+.1f}" for j in worst
    )
    return [
        f"No x fits the observations within their noise. The best misses {missed} stds. The "
        "posterior and log_evidence allow for that. Check f, the prior and the noise."
    ]


def of_errors(model: ErrorModel, findings: Sequence[ErrorEvidence]) -> list[str]:
    """What was learned of each record's errors, in words."""
    data = model.data
    notes = []
    for number, (record, form) in enumerate(zip(data.records, model.forms, strict=True)):
        of = f" of {record.name}" if data.records[1:] and record.name else ""
        std = form.scale * float(np.median(base_stds(data, record)))
        if data.noise is None:
            notes.append(f"The noise{of} is learned to be about {std:.2g}.")
        if record.positions is None or not findings:
            continue
        chances, sizes = findings[number]
        traits = {
            f"are serial, with a correlation of about {sizes.correlation:.2g} between "
            "neighbours": chances.correlation,
            "grow with the value": chances.proportion,
            f"hold a smooth misfit of the model, about {sizes.misfit:.2g} times the "
            "noise": chances.misfit,
        }
        likely = [trait for trait, chance in traits.items() if chance > 0.5]
        is_white = max(traits.values()) < 0.25
        other = "look independent" if is_white else "may be dependent or uneven"
        notes.append(f"The errors{of} {', and '.join(likely) or other}.")
    return notes
