"""A candidate model, and the cache that lets a stored fit skip the search."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._gp.likelihood import Likelihood, TrainingSet
from .._gp.optimise import Objective
from .._kernels.kernels import Shape, fixed_lengthscales, kernel_shape
from .._kernels.product import ProductKernel
from .._types import Array, Indices
from .coordinates import Coordinates, Directions, InputScale, distinct_coordinates
from .data import Data
from .search_space import SearchSpace
from .trend import CONSTANT, Term, Trend

_TERM_CHOICES = 1000  # about 100 terms that could come next, in any of 10 orders of magnitude


@dataclass(frozen=True)
class Candidate:
    """Enough to rebuild a model from its runs."""

    scale: InputScale
    x_shape: Shape
    theta_shape: Shape
    theta_warped: int = 0
    directions: Directions = ()
    terms: tuple[Term, ...] = ()  # of a polynomial trend
    exact: bool = False  # whether that trend leaves only rounding error
    rbf_if_correlated: bool = False  # only that kernel has a mean given some of such inputs
    binned: bool = False  # whether the hyperparameters come from averages of noisy runs
    jackknife: bool = False  # a model that only shows, by differing, how uncertain a choice is
    parameters: tuple[float, ...] = field(default=(), compare=False)
    value: float = field(default=np.inf, compare=False)  # negative log posterior density
    evidence: int = field(default=0, compare=False)  # the number of runs behind `value`
    searched: int = field(default=0, compare=False)  # and behind the search that chose it

    @property
    def kind(self) -> "Candidate":
        """Equal for two candidates that differ only in what is tuned."""
        return replace(self, directions=((),) * len(self.directions))

    def coordinates(self, runs: Data) -> Coordinates:
        return Coordinates(runs, self.scale, self.theta_warped, self.directions)

    def kernel(self, runs: Data, lengthscales: Array | None = None) -> ProductKernel:
        forced = runs.needs_rbf & self.rbf_if_correlated
        shapes = tuple(Shape.RBF if flag else self.x_shape for flag in forced)
        shapes += (self.theta_shape,) * runs.theta.shape[1]
        if lengthscales is None:
            lengthscales = np.exp(self.parameters[: len(shapes)])
        return ProductKernel(shapes, lengthscales, tuple(map(bool, runs.levels)))

    def trend(self, coordinates: Coordinates) -> Trend:
        return Trend(coordinates.basis, self.terms) if self.terms else CONSTANT

    def training(self, coordinates: Coordinates, rows: Indices | slice) -> TrainingSet:
        return training_set(coordinates.runs, coordinates.points, self.trend(coordinates), rows)

    def nugget(self, runs: Data) -> float:
        return float(np.exp(self.parameters[runs.x.shape[1] + runs.theta.shape[1]]))

    def objective(
        self, coordinates: Coordinates, space: SearchSpace, training_sets: list[TrainingSet]
    ) -> Objective:
        runs = coordinates.runs
        x = runs.x.shape[1]
        theta = runs.theta.shape[1]
        kernels = space.kernels
        given = np.r_[fixed_lengthscales(kernels.x, x), fixed_lengthscales(kernels.theta, theta)]
        likelihood = Likelihood(training_sets, partial(self.kernel, runs), x + theta)
        return Objective(
            likelihood, given / coordinates.units, noiseless=space.noiseless and not self.exact
        )

    def tuned(self, objective: Objective, steps: int) -> "Candidate":
        runs = sum(training.y[..., 0].size for training in objective.likelihood.training_sets)
        start = np.array(self.parameters) if self.parameters else None
        best = objective.minimise(start, steps=steps, tolerance=max(0.05, runs / 1000))
        # Directions are tuned too, and each term costs its name and its coefficient's digits.
        value = best.value + sum(len(each) - 1 for each in self.directions) * np.log(runs)
        if self.terms:
            fitted = objective.likelihood.at(best.parameters)[0].kriging
            sizes = np.sqrt((fitted.coefficients[0, 1:] ** 2).mean(axis=1))
            typical = np.sqrt(np.mean(fitted.residual**2) * np.exp(best.parameters[-1]) / runs)
            value += np.log(_TERM_CHOICES * np.hypot(sizes, typical) + 1e-300).sum()
        return replace(self, parameters=tuple(best.parameters.tolist()), value=value, evidence=runs)

    def describe(self, runs: Data) -> str:
        parts = []
        if self.exact:
            return f"an exact polynomial of {len(self.terms) + 1} terms in the {self.scale}"
        if runs.x.shape[1]:
            as_values = runs.measure.by_value.all() and self.scale != InputScale.WARPED
            scale = InputScale.VALUES if as_values else self.scale
            labels = dict.fromkeys(s.label for s in self.kernel(runs).shapes[: runs.x.shape[1]])
            parts.append(f"{' and '.join(labels)} on the {scale} of x")
        if runs.theta.shape[1]:
            theta = ("θ", "log-like θ", "log θ")[self.theta_warped]
            parts.append(f"{self.theta_shape.label} on {theta}")
        text = " and ".join(parts)
        if self.directions:
            text += f", turned to the {len(self.directions)} direction(s) in which f varies"
        return f"{text}, around a polynomial of {len(self.terms) + 1} terms" if self.terms else text


def training_set(runs: Data, points: Array, trend: Trend, rows: Indices | slice) -> TrainingSet:
    noise = None if runs.known_noise is None else runs.known_noise[rows].mean(axis=1)[None]
    repeats = 1.0 if runs.weights is None else runs.weights[rows][None]
    regressors = trend(points[rows]).T
    return TrainingSet(points[rows][None], runs.y[rows][None], regressors[None], noise, repeats)


def first_candidates(runs: Data, space: SearchSpace) -> Iterator[tuple[Candidate, Coordinates]]:
    """Every scale with every smoothness that the user and the distribution allow."""
    kernels = space.kernels
    own_units = kernels.x_in_own_units
    systems = [Coordinates(runs, InputScale.VALUES)] if own_units else distinct_coordinates(runs)
    leading = kernels.x if runs.x.shape[1] else kernels.theta
    shapes = [shape for shape in Shape if shape is not Shape.MATERN12 or not space.latent]
    rbf = space.conditional and bool(runs.needs_rbf.any())
    for coordinates in systems:
        if rbf and coordinates.scale is InputScale.QUANTILES:
            continue
        for shape in shapes if leading is None else [kernel_shape(leading)]:
            if shape is Shape.RBF or rbf or space.latent or not coordinates.needs_rbf:
                on_theta = shape if kernels.theta is None else kernel_shape(kernels.theta)
                candidate = Candidate(coordinates.scale, shape, on_theta, rbf_if_correlated=rbf)
                yield candidate, coordinates


def ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.value)


Stored: TypeAlias = dict[str, list[dict[str, Any]]]
Search: TypeAlias = Callable[[list[Candidate]], list[Candidate]]  # from earlier winners


class FitCache:
    """Candidates by name, as plain JSON data: those for these runs, and for earlier ones."""

    # Raise this with any change to Candidate, to the coordinates behind it or to the search.
    VERSION = 7

    def __init__(self, stored: Stored | None = None, earlier: Stored | None = None) -> None:
        self.stored = stored or {}
        self._earlier = earlier or {}

    def recall(self, name: str, search: Search) -> list[Candidate]:
        if name not in self.stored:
            found = search([_restored(entry) for entry in self._earlier.get(name, [])])
            self.stored[name] = [asdict(candidate) for candidate in found]
        return [_restored(entry) for entry in self.stored[name]]


def _restored(entry: dict[str, Any]) -> Candidate:
    types: dict[str, Any] = {"scale": InputScale, "x_shape": Shape, "theta_shape": Shape}
    fields = entry | {key: kind(entry[key]) for key, kind in types.items()}
    fields |= {key: tuple(map(tuple, entry[key])) for key in ("directions", "terms")}
    fields["parameters"] = tuple(entry["parameters"])
    return Candidate(**fields)
