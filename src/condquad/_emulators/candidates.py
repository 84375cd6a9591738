"""A candidate model, and the cache that lets a stored fit skip the search."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._gp.likelihood import Likelihood, Powers, TrainingSet
from .._gp.optimise import Minimum, Objective
from .._kernels.kernels import Shape, fixed_lengthscales, kernel_shape
from .._kernels.powers import box_cox
from .._kernels.product import ProductKernel
from .._kernels.warp import Warp
from .._progress import doing
from .._types import Array, Indices
from .coordinates import Coordinates, Directions, InputScale, distinct_coordinates
from .data import Data
from .learned_powers import LearnedPowers
from .search_space import SearchSpace
from .trend import CONSTANT, Term, Trend

_TERM_CHOICES = 1000  # about 100 terms that could come next, in any of 10 orders of magnitude


@dataclass(frozen=True)
class Candidate:
    """Enough to rebuild a model from its runs."""

    scale: InputScale
    x_shape: Shape
    theta_shape: Shape
    powers: tuple[float, ...] = ()  # of each input, unless all are 1
    output_power: float | None = None  # of |f|, if it is a model of that
    directions: Directions = ()
    terms: tuple[Term, ...] = ()  # of a polynomial trend
    exact: bool = False  # whether that trend leaves only rounding error
    rbf_if_correlated: bool = False  # only that kernel has a mean given some of such inputs
    binned: bool = False  # whether the hyperparameters come from averages of noisy runs
    parameters: tuple[float, ...] = field(default=(), compare=False)
    value: float = field(default=np.inf, compare=False)  # negative log posterior density
    penalty: float = field(default=0.0, compare=False)  # the part of it that pays for the powers
    evidence: int = field(default=0, compare=False)  # the number of runs behind `value`
    searched: int = field(default=0, compare=False)  # and behind the search that chose it

    @property
    def kind(self) -> "Candidate":
        """Equal for two candidates that differ only in what is tuned."""
        power = None if self.output_power is None else 0.0
        directions = ((),) * len(self.directions)
        return replace(
            self, powers=(0.0,) * len(self.powers), output_power=power, directions=directions
        )

    @property
    def has_powers(self) -> bool:
        return bool(self.powers) or self.output_power is not None

    @property
    def family(self) -> tuple[InputScale, bool, bool]:
        """Equal for two whose coordinates and results are of one kind."""
        return self.scale, bool(self.powers), self.output_power is None

    def coordinates(self, runs: Data) -> Coordinates:
        return Coordinates(runs, self.scale, self.powers, self.directions)

    def kernel(self, runs: Data, lengthscales: Array | None = None) -> ProductKernel:
        forced = runs.needs_rbf & self.rbf_if_correlated
        shapes = tuple(Shape.RBF if flag else self.x_shape for flag in forced)
        shapes += (self.theta_shape,) * runs.theta.shape[1]
        if lengthscales is None:
            lengthscales = np.exp(self.parameters[: len(shapes)])
        return ProductKernel(shapes, lengthscales, tuple(map(bool, runs.levels)))

    def trend(self, coordinates: Coordinates) -> Trend:
        return Trend(coordinates.basis, self.terms) if self.terms else CONSTANT

    def results(self, runs: Data, rows: Indices | slice) -> Array:
        """What it is a model of, (rows, k): y, or a power of |f| over its geometric mean."""
        if self.output_power is None:
            return runs.y[rows]
        return box_cox(centred_logs(runs, rows), self.output_power)[:, None]

    def training(self, coordinates: Coordinates, rows: Indices | slice) -> TrainingSet:
        runs = coordinates.runs
        training = training_set(runs, coordinates.points, self.trend(coordinates), rows)
        if self.output_power is None:
            return training
        assert runs.log_sizes is not None
        log_unit = float(runs.log_sizes[rows].mean())
        return replace(training, y=self.results(runs, rows)[None], log_unit=log_unit)

    def nugget(self, runs: Data) -> float:
        return float(np.exp(self.parameters[runs.x.shape[1] + runs.theta.shape[1]]))

    def objective(
        self,
        coordinates: Coordinates,
        space: SearchSpace,
        training_sets: list[TrainingSet],
        powers: Powers | None = None,
    ) -> Objective:
        runs = coordinates.runs
        x = runs.x.shape[1]
        theta = runs.theta.shape[1]
        kernels = space.kernels
        given = np.r_[fixed_lengthscales(kernels.x, x), fixed_lengthscales(kernels.theta, theta)]
        likelihood = Likelihood(training_sets, partial(self.kernel, runs), x + theta, powers)
        return Objective(
            likelihood, given / coordinates.units, noiseless=space.noiseless and not self.exact
        )

    def tuned(self, objective: Objective, steps: int) -> "Candidate":
        """The candidate with its hyperparameters tuned, and its powers held."""
        start = np.array(self.parameters) if self.parameters else None
        return self._scored(objective, _minimum(objective, start, steps))

    def with_learned_powers(
        self, coordinates: Coordinates, space: SearchSpace, rows: Indices, steps: int
    ) -> "Candidate":
        """Tuned together with its powers. It has no rotation and no trend."""
        runs = coordinates.runs
        training = self.training(coordinates, rows)
        logs = None if self.output_power is None else centred_logs(runs, rows)
        learned = LearnedPowers(coordinates, rows, training, logs)
        if not len(learned.reach):
            return self.tuned(self.objective(coordinates, space, [training]), steps)
        objective = self.objective(coordinates, space, [training], learned)
        entries = objective.likelihood.power_entries
        powers = np.array(self.powers or np.ones(entries.start))
        start = np.array(self.parameters or np.delete(objective.centre, entries))
        start_powers = [
            *powers[learned.axes],
            *([] if self.output_power is None else [self.output_power]),
        ]
        best = _minimum(objective, np.insert(start, entries.start, start_powers), steps)
        best, penalty = objective.with_round_powers(best)
        powers[learned.axes] = best.parameters[entries][: len(learned.axes)]
        tuned = replace(
            self,
            powers=tuple(powers.tolist()) if (powers != 1).any() else (),
            output_power=None if logs is None else float(best.parameters[entries][-1]),
            penalty=penalty,
        )
        return tuned._scored(
            objective, replace(best, parameters=np.delete(best.parameters, entries))
        )

    def _scored(self, objective: Objective, best: Minimum) -> "Candidate":
        sets = objective.likelihood.training_sets
        runs = sum(training.y[..., 0].size for training in sets)
        value = best.value + self.penalty + (runs - 1) * sets[0].log_unit
        # Directions are tuned too, and each term costs its name and its coefficient's digits.
        value += sum(len(each) - 1 for each in self.directions) * np.log(runs)
        if self.terms:
            fitted = objective.likelihood.at(best.parameters)[0].kriging
            sizes = np.sqrt((fitted.coefficients[0, 1:] ** 2).mean(axis=1))
            typical = np.sqrt(np.mean(fitted.residual**2) * np.exp(best.parameters[-1]) / runs)
            value += np.log(_TERM_CHOICES * np.hypot(sizes, typical) + 1e-300).sum()
        parameters = tuple(best.parameters.tolist())
        return replace(self, parameters=parameters, value=value, evidence=runs)

    def describe(self, runs: Data) -> str:
        inputs = runs.x.shape[1]
        scale = InputScale.VALUES if runs.measure.by_value.all() else self.scale
        of_x = _powers_of(self.powers[:inputs], "x") or f"the {scale} of x"
        of_theta = _powers_of(self.powers[inputs:], "θ") or "θ"
        parts = []
        if inputs:
            labels = dict.fromkeys(shape.label for shape in self.kernel(runs).shapes[:inputs])
            parts.append(of_x if self.exact else f"{' and '.join(labels)} on {of_x}")
        if runs.theta.shape[1]:
            parts.append(of_theta if self.exact else f"{self.theta_shape.label} on {of_theta}")
        text = " and ".join(parts)
        if self.directions:
            text += f", turned to the {len(self.directions)} direction(s) in which f varies"
        if self.exact:
            text = f"an exact polynomial of {len(self.terms) + 1} terms in {text}"
        elif self.terms:
            text += f", around a polynomial of {len(self.terms) + 1} terms"
        if self.output_power is None:
            return text
        power = f"f to the power {self.output_power:.2g}" if self.output_power else "log f"
        return f"for {power}, {text}"


def _powers_of(powers: tuple[float, ...], name: str) -> str:
    if set(powers) <= {1}:
        return ""
    return f"the logarithm of {name}" if set(powers) == {0} else f"powers of {name}"


def _minimum(objective: Objective, start: Array | None, steps: int) -> Minimum:
    runs = sum(training.y[..., 0].size for training in objective.likelihood.training_sets)
    doing(f"tuning a model on {runs:,} runs")
    return objective.minimise(start, steps=steps, tolerance=max(0.1, runs / 500))


def centred_logs(runs: Data, rows: Indices | slice) -> Array:
    assert runs.log_sizes is not None
    return np.asarray(runs.log_sizes[rows] - runs.log_sizes[rows].mean())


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
    rbf = space.conditional and bool(runs.needs_rbf.any())
    for coordinates in systems:
        if rbf and coordinates.scale is InputScale.QUANTILES:
            continue
        for shape in Shape if leading is None else [kernel_shape(leading)]:
            if shape is Shape.RBF or rbf or space.latent or not coordinates.needs_rbf:
                on_theta = shape if kernels.theta is None else kernel_shape(kernels.theta)
                candidate = Candidate(coordinates.scale, shape, on_theta, rbf_if_correlated=rbf)
                yield candidate, coordinates


def on_logarithms(candidate: Candidate, coordinates: Coordinates, wide: bool = False) -> Candidate:
    """The candidate, untuned, on the logarithm of each input that allows it, or is `wide`."""
    columns = coordinates.runs.by_value.T
    axes = [j for j in coordinates.power_warps if not wide or Warp.compressing(columns[j]).bent]
    powers = tuple(float(j not in axes) for j in range(len(columns))) if axes else ()
    return replace(candidate, powers=powers, parameters=())


def ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.value)


Stored: TypeAlias = dict[str, list[dict[str, Any]]]
Search: TypeAlias = Callable[[list[Candidate]], list[Candidate]]  # from earlier winners


class FitCache:
    """Candidates by name, as plain JSON data: those for these runs, and for earlier ones."""

    # Raise this with any change to Candidate, to the coordinates behind it or to the search.
    VERSION = 11

    def __init__(self, stored: Stored | None = None, earlier: Stored | None = None) -> None:
        self.stored = stored or {}
        self._earlier = earlier or {}

    def recall(self, name: str, search: Search) -> list[Candidate]:
        if name not in self.stored:
            winners = search([_restored(entry) for entry in self._earlier.get(name, [])])
            self.stored[name] = [asdict(candidate) for candidate in winners]
        return [_restored(entry) for entry in self.stored[name]]


def _restored(entry: dict[str, Any]) -> Candidate:
    types: dict[str, Any] = {"scale": InputScale, "x_shape": Shape, "theta_shape": Shape}
    fields = entry | {key: kind(entry[key]) for key, kind in types.items()}
    fields |= {key: tuple(map(tuple, entry[key])) for key in ("directions", "terms")}
    fields |= {key: tuple(entry[key]) for key in ("parameters", "powers")}
    return Candidate(**fields)
