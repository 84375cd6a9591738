"""What a study is asked, and whether the answer is precise enough to stop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .._arguments import check_positive
from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of, require_entry
from .._estimates.diagnostics import Diagnostics
from .._estimates.estimate import Estimate
from .._inverse.inference import Evidence
from .._measures.sobol import sobol_scores
from .._quadrature.fit import JointFit
from .._quadrature.functional import Functional
from .._questions.outcomes.events import Limits
from .._results.goal import ask_quietly
from .._results.posterior import Posterior
from .._types import Array
from .._uncertainty.intervals import AT_95
from .._uncertainty.uncertain import Uncertain

GivenTolerance: TypeAlias = float | Mapping[str, float] | None


@dataclass(frozen=True)
class Question:
    """What a study is asked, and so aims at. By default that is I at every θ."""

    answer: Callable[[Posterior], Estimate] | None = None
    conditional: bool = False  # whether the answer holds some inputs fixed
    outputs: Callable[[Array, Layout], tuple[Array, Layout]] | None = None  # modelled in f's place
    check: Callable[[Array, Layout], object] | None = None  # may refuse, given the first results
    by_output: bool = False  # whether the answer is I itself
    aimed: bool = False  # whether runs are chosen for the answer
    # What to aim at, given a fit and a seed, in place of the answer's own linear form.
    steer: Callable[[JointFit, int], list[Functional]] | None = None
    keeps_infinity: bool = False  # whether a result of −inf is one, and no failure
    about_mean: bool = True  # if not, checks that concern only the mean of f are left out
    limits: Limits | None = None  # if it is the chance of passing these
    evidence: Evidence | None = None  # if it is a calibration


@dataclass(frozen=True)
class Tolerance:
    """An output is precise enough once it meets either of `tol` and `rtol`."""

    given: dict[str, float | Mapping[str, float]]
    question: Question

    @classmethod
    def read(cls, tol: GivenTolerance, rtol: GivenTolerance, asked: Question) -> "Tolerance | None":
        given = {
            name: tolerance
            for name, tolerance in (("tol", tol), ("rtol", rtol))
            if tolerance is not None
        }
        for name, tolerance in given.items():
            meaning = "half-width, " + ("in the units of f" if name == "tol" else "as a share of I")
            if not isinstance(tolerance, Mapping):
                check_positive(tolerance, name, meaning)
                continue
            if (
                not tolerance
                or None in tolerance.values()
                or (asked.answer and not asked.by_output)
            ):
                raise ValueError(
                    f"{name} is {tolerance!r}. A dict needs a number for each output that it "
                    "names, and a call whose result is by output. Give one number."
                )
            for key, value in tolerance.items():
                check_positive(value, f"{name}[{key!r}]", meaning)
        return cls(given, asked) if given else None

    def by_columns(self, outputs: Layout) -> Array:
        """`tol` and `rtol`, (2, k), with NaN where there is none."""
        table = np.full((2, outputs.dim), np.nan)
        for row, name in zip(table, ("tol", "rtol"), strict=True):
            if isinstance(tolerance := self.given.get(name, np.nan), Mapping):
                for key, value in tolerance.items():
                    row[require_entry(outputs, str(key), name)] = value
            else:
                row[:] = tolerance
        return table

    def worst(self, posterior: Posterior) -> tuple[float, float]:
        """The half-width that is furthest from what it may be, and what it may be."""
        if self.question.answer and not self.question.by_output:
            if (answer := ask_quietly(self.question.answer, posterior)) is None:
                return np.inf, 0.0
            size = np.abs(answer._value.mean).ravel()
            half = _half_width(answer._value).ravel()
            tol, rtol = self.by_columns(Layout.unnamed("y", None))
        else:
            size, half = _averaged_over_theta(posterior)
            tol, rtol = self.by_columns(posterior._function.outputs)
        allowed = np.fmax(tol, rtol * size)
        allowed = np.where(np.isnan(allowed), np.inf, allowed)
        with np.errstate(divide="ignore", over="ignore"):
            j = np.divide(
                half, allowed, out=np.zeros(len(half)), where=(half > 0) & (allowed < np.inf)
            ).argmax()
        return float(half[j]), float(allowed[j])

    def reported(self, posterior: Posterior, reached: bool, budget: int) -> Diagnostics:
        concerns = posterior.diagnostics.concerns
        if not reached:
            concerns += (
                f"The budget of {budget} runs ended before {self} was reached with all checks "
                f"passed; the half-width is {self.worst(posterior)[0]:.3g}. Raise the budget.",
            )
        return replace(posterior.diagnostics, tol_reached=reached, concerns=concerns)

    def __str__(self) -> str:
        return " or ".join(
            f"{name}={tolerance}" if isinstance(tolerance, Mapping) else f"{name}={tolerance:g}"
            for name, tolerance in self.given.items()
        )


def _half_width(value: Uncertain) -> Array:
    """The 95% half-width, before any bounds cut it."""
    return np.asarray(value.offsets[:, AT_95].mean(axis=0))


def _averaged_over_theta(posterior: Posterior) -> tuple[Array, Array]:
    """Each output's size and half-width. A curve passes through zero, so it has one size."""
    measure = posterior._theta_measure
    fit = posterior._fit
    assert measure is not None
    theta = measure.values(sobol_scores(measure.dim, 0, 64 if measure.dim else 1, 0))
    value = fit.expectation.predict(theta)
    size = np.abs(value.mean).mean(axis=0)
    arrays = [where for _, _, where in arrays_of(fit.outputs)] if fit.outputs.nested else []
    for columns in (*arrays, *(basis.columns for basis in fit.terms.bases)):
        size[columns] = size[columns].max()
    return size, _half_width(value).mean(axis=0)
