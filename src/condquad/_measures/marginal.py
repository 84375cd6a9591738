"""A scalar distribution, at one θ or at many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy import special

from .._kernels.kernels import Shape
from .._kernels.means import Box, Factor, Weighted
from .._kernels.warp import Warp
from .._types import Array, Indices, Mask
from .block import MAX_SCORE, UNIT_BOX, Axes, Block
from .grid import Grid

# Values are listed up to this far from the median. Beyond 4,096 a grid is cheaper than their sum.
_MAX_ATOMS = 2**21
_MAX_EXACT_ATOMS = 4096
_BULK = np.array([[-3.0, 3.0]])  # in normal scores
_NEW_STYLE_NAMES = {"ppf": "icdf", "isf": "iccdf", "sf": "ccdf"}


@dataclass(frozen=True)
class Marginal(Block):
    """m scalar distributions. Arguments and results are (m, q); m = 1 broadcasts.

    One of SciPy's own families is held as a table of parameters, so that a single call
    serves every θ. Anything else is held as one object a row, with no parameters.
    """

    sources: Sequence[Any]
    parameters: Array | None
    discrete: bool

    takes_powers = True

    @property
    def kind(self) -> str:
        return "discrete" if self.discrete else "continuous, not normal"

    @property
    def integer_valued(self) -> bool:
        if not self.discrete:
            return False
        if self.parameters is not None:
            return bool(self.parameters[0, -1] % 1 == 0)  # the shift, loc
        return bool(((self.atoms()[0] if self._listed else self.values(_BULK)) % 1 == 0).all())

    @property
    def _listed(self) -> Any:
        """The first source's table of values `xk` and probabilities `pk`, if it has one."""
        table = getattr(self.sources[0], "dist", self.sources[0])
        return table if hasattr(table, "xk") else None

    def __len__(self) -> int:
        return len(self.sources if self.parameters is None else self.parameters)

    @classmethod
    def stack(cls, rows: Sequence["Marginal"]) -> "Marginal":
        first = rows[0]
        tables = [row.parameters for row in rows if row.parameters is not None]
        if len(tables) == len(rows) and all(row.sources[0] is first.sources[0] for row in rows):
            table = np.concatenate(tables)
            same = (table == table[0]).all()
            return cls(first.sources, table[:1] if same else table, first.discrete)
        return cls([row._single() for row in rows], None, first.discrete)

    def _single(self) -> Any:
        source = self.sources[0]
        return source if self.parameters is None else source(*self.parameters[0])

    def take(self, rows: Indices) -> "Marginal":
        if len(self) == 1:
            return self
        if self.parameters is None:
            return Marginal([self.sources[row] for row in rows], None, self.discrete)
        return Marginal(self.sources, self.parameters[rows], self.discrete)

    def _call(self, method: str, argument: Array, where: Mask | bool = True) -> Array:
        """Evaluate a SciPy method at the entries `where`; the others are zero."""
        shape = np.broadcast_shapes((len(self), 1), argument.shape)
        argument = np.broadcast_to(argument, shape)
        wanted = np.broadcast_to(where, shape)
        result = np.zeros(shape)
        if not wanted.any():
            return result
        with np.errstate(all="ignore"):  # SciPy overflows on its way to a density of zero
            if self.parameters is not None and len(self) == 1:
                call = getattr(self.sources[0], method)
                result[wanted] = call(argument[wanted], *self.parameters[0])
            elif self.parameters is not None and wanted.all():
                columns = list(self.parameters.T[..., None])
                result[:] = getattr(self.sources[0], method)(argument, *columns)
            elif self.parameters is not None:
                columns = [np.broadcast_to(p[:, None], shape)[wanted] for p in self.parameters.T]
                result[wanted] = getattr(self.sources[0], method)(argument[wanted], *columns)
            else:
                for row, source in enumerate(self.sources):
                    name = method if hasattr(source, method) else _NEW_STYLE_NAMES[method]
                    index: Any = wanted if len(self) == 1 else (row, wanted[row])
                    if wanted[index].any():
                        result[index] = getattr(source, name)(argument[index])
        return result

    def _parameters_if(self, family: str) -> Array | None:
        """The parameters, (p, m, 1), if it is of this family, whose own formula is quicker."""
        if self.parameters is None or self.sources[0].name != family:
            return None
        return self.parameters.T[..., None]

    def values(self, scores: Array) -> Array:
        """The quantiles at these normal scores, accurate in both tails."""
        scores = np.clip(scores, -MAX_SCORE, MAX_SCORE)
        if (columns := self._parameters_if("lognorm")) is not None:
            return np.asarray(columns[1] + columns[2] * np.exp(columns[0] * scores))
        tail = special.ndtr(-np.abs(scores))
        if (columns := self._parameters_if("uniform")) is not None:
            return np.asarray(columns[0] + columns[1] * np.where(scores <= 0, tail, 1 - tail))
        return self._call("ppf", tail, scores <= 0) + self._call("isf", tail, scores > 0)

    def scores(self, values: Array) -> Array:
        if (columns := self._parameters_if("lognorm")) is not None:
            logs = np.log(np.maximum((values - columns[1]) / columns[2], np.finfo(float).tiny))
            return np.asarray(np.clip(logs / columns[0], -MAX_SCORE, MAX_SCORE))
        if (columns := self._parameters_if("uniform")) is not None:
            below = np.clip((values - columns[0]) / columns[1], 0, 1)
            return np.asarray(np.clip(special.ndtri(below), -MAX_SCORE, MAX_SCORE))
        below = self._call("cdf", values)
        above = self._call("sf", values, below > 0.5)
        scores = np.where(below > 0.5, -special.ndtri(above), special.ndtri(below))
        return np.clip(scores, -MAX_SCORE, MAX_SCORE)

    def density(self, values: Array) -> Array:
        return self._call("pmf" if self.discrete else "pdf", values)

    @cached_property
    def support(self) -> tuple[Array, Array]:
        """Lower and upper ends, each (m,). They are NaN where the parameters are invalid."""
        with np.errstate(all="ignore"):
            if self.parameters is None:
                low, high = np.array([source.support() for source in self.sources], float).T
            else:
                low, high = self.sources[0].support(*self.parameters.T)
        return np.atleast_1d(low).astype(float), np.atleast_1d(high).astype(float)

    def impossible(self, values: Array) -> Mask:
        """Which of these values, (m, 1), the distribution cannot take."""
        return np.asarray(self.density(values) == 0) if self.discrete else self.out_of_range(values)

    def out_of_range(self, values: Array) -> Mask:
        low, high = self.support
        return (values < low[:, None]) | (values > high[:, None])

    def invalid(self) -> Mask:
        invalid = np.isnan(self.support[0])
        if self.parameters is not None:  # an infinite shape is valid, as in truncnorm
            invalid |= ~np.isfinite(self.parameters[:, -1 if self.discrete else -2 :]).all(1)
        return invalid

    def score_warps(self, as_quantiles: bool) -> Sequence[Warp | None]:
        return [ScoreWarp(0.0, 1.0, True, marginal=self, as_quantiles=as_quantiles)]

    def has_kernel_means(self, axes: Axes) -> bool:
        return True

    def kernel_means(self, axes: Axes) -> list[Factor]:
        kernel = axes.kernel
        (warp,) = axes.warps
        (shape,) = axes.kernel.shapes
        if self.is_box and axes.at_runs.is_box and not warp.bent:
            return [Box(kernel, *(float(warp(end)[0]) for end in self.support))]
        most = max(_MAX_EXACT_ATOMS, 2 * len(getattr(self.sources[0], "xk", ())))
        if self.discrete and (atoms := self.common_atoms(most)):
            return [Weighted(kernel, warp(atoms[0]), atoms[1])]
        if "grid" not in axes.cache:
            rate = kernel.rates[0]
            centres = axes.centres[:, 0]
            axes.cache["grid"] = Grid(shape, rate, warp, axes.at_runs, centres)
        grid = axes.cache["grid"]
        weights = grid.weights(self)
        panels, nodes = grid.occupied(weights)
        correction = None if shape is Shape.RBF else grid.kink_correction[panels]
        return [Weighted(kernel, grid.nodes[nodes], weights[:, nodes], correction)]

    @property
    def is_box(self) -> bool:
        return len(self) == 1 and self.sources[0] is scipy.stats.uniform

    def gaps(self) -> Array:
        if self.discrete or self.parameters is not None:  # SciPy's own families have none
            return np.empty((0, 2))
        scores = np.linspace(-6, 6, 257)
        quantiles = self.values(scores[None])[0]
        points = np.linspace(quantiles[:-1], quantiles[1:], 32, endpoint=False).T.ravel()
        possible = self.density(points[None])[0] > 0
        first, last = np.flatnonzero(possible)[[0, -1]]
        changes = first + np.flatnonzero(np.diff(possible[first : last + 1]))
        inside = points[changes + ~possible[changes]]
        outside = points[changes + possible[changes]]
        for _ in range(60 if len(changes) else 0):
            middle = (inside + outside) / 2
            has_mass = self.density(middle[None])[0] > 0
            inside = np.where(has_mass, middle, inside)
            outside = np.where(has_mass, outside, middle)
        return np.asarray(inside.reshape(-1, 2))

    def atoms(self) -> tuple[Array, Array]:
        """The values and probabilities of a single discrete distribution."""
        if listed := self._listed:
            return listed.xk + (self.support[0] - listed.xk[0]), listed.pk
        middle = self.values(np.zeros((1, 1)))[0, 0]
        low, high = (end[0] for end in self.support)
        reach = 32
        while True:  # by doubling, since extreme quantiles of heavy tails exhaust memory
            values = np.arange(max(low, middle - reach), min(high, middle + reach) + 1)
            mass = self.density(values[None])[0]
            beyond = reach * mass[[0, -1]][[values[0] > low, values[-1] < high]].sum()
            if beyond < 1e-14 or reach >= _MAX_ATOMS:
                break
            reach *= 2
        if mass.sum() < 1 - 1e-5:
            raise ValueError(
                f"x_dist has a discrete input that spreads over more than {2 * _MAX_ATOMS:,} "
                "values. Use a continuous distribution for it, and round inside f."
            )
        kept = mass > 1e-18
        return values[kept], mass[kept] / mass[kept].sum()

    def all_values(self, most: int) -> tuple[Array, Array] | None:
        if not self.discrete or len(self) > 1:
            return None
        if not self._listed and not np.ptp(self.values(_BULK)) < most:
            return None
        values, mass = self.atoms()
        return (values[:, None], mass) if len(values) <= most else None

    def common_atoms(self, most: int) -> tuple[Array, Array] | None:
        """Values (G,) and probabilities (m, G) of all rows, unless G would exceed `most`."""
        if self.parameters is not None and len(self) > 1:
            low, high = self.values(_BULK).T
            reach = 3 * (high - low).max() + 16
            start = max(self.support[0].min(), low.min() - reach)
            values = np.arange(start, min(start + most, high.max() + reach + 1))
            table = self.density(values[None])
            return (values, table) if (table.sum(axis=1) > 1 - 1e-12).all() else None
        rows = [self.take(np.array([row])).atoms() for row in range(len(self))]
        values = np.unique(np.concatenate([row[0] for row in rows]))
        if len(values) > most:
            return None
        table = np.zeros((len(rows), len(values)))
        for target, (atoms, mass) in zip(table, rows, strict=True):
            target[np.searchsorted(values, atoms)] = mass
        return values, table


@dataclass(frozen=True, kw_only=True)
class ScoreWarp(Warp):
    """The warp to one distribution's normal scores, or to its quantiles at unit variance."""

    marginal: Marginal
    as_quantiles: bool

    def __call__(self, values: Array) -> Array:
        scores = self.marginal.scores(np.reshape(values, (1, -1))).reshape(np.shape(values))
        return np.asarray(as_quantile(scores) if self.as_quantiles else scores)

    def invert(self, points: Array) -> tuple[Array, Array]:
        scores = points
        mass = np.exp(-(points**2) / 2) / np.sqrt(2 * np.pi)
        if self.as_quantiles:
            scores = special.ndtri(np.clip(points / UNIT_BOX + 1, 0, 2) / 2)
            mass = np.full(points.shape, 0.5 / UNIT_BOX)
        values = self.marginal.values(scores.reshape(1, -1))
        density = self.marginal.density(values).reshape(points.shape)
        inside = (np.abs(scores) < MAX_SCORE) & (density > 0)
        slopes = np.divide(mass, density, out=np.zeros(points.shape), where=inside)
        return values.reshape(points.shape), slopes


def as_quantile(scores: Array) -> Array:
    """Uniform, with mean 0 and variance 1."""
    return np.asarray(UNIT_BOX * special.erf(scores / np.sqrt(2)))
