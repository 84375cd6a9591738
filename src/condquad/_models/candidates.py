"""A candidate model, and the cache that lets a stored fit skip the search."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._gp.likelihood import Likelihood, TrainingSet
from .._gp.optimise import Objective
from .._kernels.kernels import Kernel, Shape, fixed_lengthscales, shape_of
from .._kernels.product import ProductKernel
from .._types import Array
from .coordinates import Coordinates, InputScale, distinct_coordinates
from .data import Data


@dataclass(frozen=True)
class Kernels:
    """What the user fixed. None leaves the choice to the runs."""

    x: Kernel | None = None
    theta: Kernel | None = None
    conditional: bool = False  # whether the model must serve with some inputs held fixed
    noiseless: bool = False  # whether repeats have shown that f has no noise

    @property
    def x_in_own_units(self) -> bool:
        return self.x is not None and self.x.lengthscale is not None

    @property
    def theta_in_own_units(self) -> bool:
        return self.theta is not None and self.theta.lengthscale is not None


@dataclass(frozen=True)
class Candidate:
    """Enough to rebuild a model from its runs."""

    scale: InputScale
    x_shape: Shape
    theta_shape: Shape
    theta_warped: bool = False
    ridge: tuple[float, ...] = ()
    rbf_if_correlated: bool = False  # only that kernel has a mean given some of such inputs
    binned: bool = False  # whether the hyperparameters come from averages of noisy runs
    jackknife: bool = False  # a model that only shows, by differing, how uncertain `ridge` is
    parameters: tuple[float, ...] = field(default=(), compare=False)
    value: float = field(default=np.inf, compare=False)  # negative log posterior density
    evidence: int = field(default=0, compare=False)  # the number of runs behind `value`

    def coordinates(self, runs: Data) -> Coordinates:
        return Coordinates(runs, self.scale, self.theta_warped, self.ridge)

    def kernel(self, runs: Data, lengthscales: Array | None = None) -> ProductKernel:
        forced = runs.measure.correlated & self.rbf_if_correlated
        shapes = tuple(Shape.RBF if flag else self.x_shape for flag in forced)
        shapes += (self.theta_shape,) * runs.theta.shape[1]
        if lengthscales is None:
            lengthscales = np.exp(self.parameters[: len(shapes)])
        return ProductKernel(shapes, lengthscales)

    def nugget(self, runs: Data) -> float:
        return float(np.exp(self.parameters[runs.x.shape[1] + runs.theta.shape[1]]))

    def objective(
        self, coordinates: Coordinates, kernels: Kernels, training_sets: list[TrainingSet]
    ) -> Objective:
        runs = coordinates.runs
        x, theta = runs.x.shape[1], runs.theta.shape[1]
        given = np.r_[fixed_lengthscales(kernels.x, x), fixed_lengthscales(kernels.theta, theta)]
        likelihood = Likelihood(training_sets, partial(self.kernel, runs), x + theta)
        return Objective(likelihood, given / coordinates.units, noiseless=kernels.noiseless)

    def tuned(self, objective: Objective, steps: int) -> "Candidate":
        runs = sum(training.y[..., 0].size for training in objective.likelihood.training_sets)
        start = np.array(self.parameters) if self.parameters else None
        best = objective.minimise(start, steps=steps, tolerance=max(0.05, runs / 1000))
        value = best.value + max(len(self.ridge) - 1, 0) * np.log(runs)  # the ridge is tuned too
        return replace(self, parameters=tuple(best.parameters.tolist()), value=value, evidence=runs)

    def describe(self, runs: Data) -> str:
        parts = []
        if runs.x.shape[1]:
            as_values = runs.measure.discrete.all() and self.scale != InputScale.WARPED
            scale = InputScale.VALUES if as_values else self.scale
            labels = dict.fromkeys(s.label for s in self.kernel(runs).shapes[: runs.x.shape[1]])
            parts.append(f"{' and '.join(labels)} on the {scale} of x")
        if runs.theta.shape[1]:
            theta = "log-like θ" if self.theta_warped else "θ"
            parts.append(f"{self.theta_shape.label} on {theta}")
        turned = ", turned to the direction in which f varies" if self.ridge else ""
        return " and ".join(parts) + turned


def first_candidates(runs: Data, kernels: Kernels) -> Iterator[tuple[Candidate, Coordinates]]:
    """Every scale with every smoothness that the user and the distribution allow."""
    own_units = kernels.x_in_own_units
    systems = [Coordinates(runs, InputScale.VALUES)] if own_units else distinct_coordinates(runs)
    leading = kernels.x if runs.x.shape[1] else kernels.theta
    rbf = kernels.conditional and bool(runs.measure.correlated.any())
    for coordinates in systems:
        if rbf and coordinates.scale is InputScale.QUANTILES:
            continue
        for shape in Shape if leading is None else [shape_of(leading)]:
            if shape is Shape.RBF or rbf or not coordinates.needs_rbf:
                on_theta = shape if kernels.theta is None else shape_of(kernels.theta)
                candidate = Candidate(coordinates.scale, shape, on_theta, rbf_if_correlated=rbf)
                yield candidate, coordinates


def ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.value)


class FitCache:
    """Candidates by name, as plain JSON data."""

    # Raise this with any change to Candidate, to the coordinates behind it or to the search.
    VERSION = 2

    def __init__(self, stored: dict[str, list[dict[str, Any]]] | None = None) -> None:
        self.stored = stored or {}

    def recall(self, name: str, search: Callable[[], list[Candidate]]) -> list[Candidate]:
        if name not in self.stored:
            self.stored[name] = [asdict(candidate) for candidate in search()]
        types: dict[str, Any] = {"scale": InputScale, "x_shape": Shape, "theta_shape": Shape}
        types |= {"ridge": tuple, "parameters": tuple}
        typed = (e | {key: kind(e[key]) for key, kind in types.items()} for e in self.stored[name])
        return [Candidate(**entry) for entry in typed]
