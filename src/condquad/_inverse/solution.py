"""The result of the inference as plain data, which a saved calibration holds."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._quadrature.fit import JointFit
from .._sampling.tempering import resample
from .._types import Array, Indices
from . import checks
from .error_model import ErrorForm, ErrorModel
from .inference import Evidence, Inference
from .likelihoods import NormalLikelihood
from .surrogate import Surrogate

_ERROR_DRAWS = 192


@dataclass(frozen=True)
class Solution:
    """Weighted draws of the posterior, and what was learned beside them.

    Attributes
    ----------
    scores, weights : (n, d), (n,)
        The draws, as normal scores of the prior, and their weights, which sum to one.
    log_evidence
        Its estimate, and the stds of that from the emulator and from the inference.
    error_share
        The share of the posterior's variance that is no doubt about x, but about the posterior.
    ranking : (runs,)
        The runs, likeliest first.
    forms, fitted
        Those of the `ErrorModel`, if there are observations.
    """

    scores: Array
    weights: Array
    log_evidence: tuple[float, float, float]
    error_share: float
    ranking: Indices
    forms: tuple[ErrorForm, ...]
    fitted: Array
    concerns: tuple[str, ...]
    notes: tuple[str, ...]

    def resampled(self, size: int, rng: np.random.Generator) -> Array:
        return _resampled(self.scores, self.weights, size, rng)

    def record(self) -> dict[str, Any]:
        """The solution as JSON data. The draws are little-endian doubles, in base 64."""
        draws = np.column_stack([self.weights, self.scores]).astype("<f8")
        return {
            "draws": base64.b64encode(draws.tobytes()).decode("ascii"),
            "inputs": self.scores.shape[1],
            "log_evidence": list(self.log_evidence),
            "error_share": self.error_share,
            "ranking": self.ranking.tolist(),
            "forms": [list(form) for form in self.forms],
            "fitted": self.fitted.tolist(),
            "concerns": list(self.concerns),
            "notes": list(self.notes),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Solution":
        draws = np.frombuffer(base64.b64decode(record["draws"]), "<f8")
        draws = draws.reshape(-1, record["inputs"] + 1)
        mean, of_emulator, of_sampling = map(float, record["log_evidence"])
        return cls(
            draws[:, 1:].copy(),
            draws[:, 0].copy(),
            (mean, of_emulator, of_sampling),
            float(record["error_share"]),
            np.array(record["ranking"], np.intp),
            tuple(ErrorForm(*map(float, form)) for form in record["forms"]),
            np.array(record["fitted"], float),
            tuple(map(str, record["concerns"])),
            tuple(map(str, record["notes"])),
        )


def _resampled(scores: Array, weights: Array, size: int, rng: np.random.Generator) -> Array:
    return np.asarray(scores[rng.permutation(resample(weights[None], size, rng)[0])])


def solve(fit: JointFit, evidence: Evidence) -> tuple[Solution, Surrogate]:
    """Learn the errors, sample the posterior, widen it if the emulator governs it, and check it."""
    inference = Inference(fit, evidence, 0)
    checks.refuse_constant_results(inference)
    inference.learn_errors()
    draws = inference.draws()
    some = _resampled(draws.scores, draws.weights, _ERROR_DRAWS, inference.rng)
    checks.refuse_far_posterior(some)
    checks.refuse_unfit_noise(inference, some)
    evidence_std, share = inference.emulator_error(some)
    log_ratio = inference.learned.log_ratio if inference.learned else 0.0
    of_method = float(np.hypot(draws.sampling_std, inference.frozen_scale_error(some[:8])))
    log_evidence = (draws.log_evidence + log_ratio, evidence_std, of_method)
    if inference.temper_for_error(evidence_std, share):
        draws = inference.draws()
    share = 1 - inference.power * (1 - share)
    surrogate = inference.surrogate
    model: ErrorModel | None = None
    concerns, notes = checks.of_emulator(share, len(fit.runs))
    notes += checks.of_focus(surrogate)
    if isinstance(inference.likelihood, NormalLikelihood):
        points = surrogate.points(some)
        values = surrogate.mean(points)
        model = inference.likelihood.with_learned_scales(values, surrogate.leverage(points))
        findings = inference.learned.findings if inference.learned else []
        # A rough emulator misses the observations whether or not f does.
        concerns = concerns or checks.of_misfit(model, findings, fit.outputs)
        notes += checks.of_errors(model, findings)
    solution = Solution(
        draws.scores,
        draws.weights,
        log_evidence,
        min(share + float(draws.weights @ draws.weights), 1),
        surrogate.ranking,
        tuple(model.forms) if model else (),
        model.fitted if model else np.empty(0),
        tuple(concerns),
        tuple(notes),
    )
    return solution, surrogate
