"""π(θ) as a function of θ."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.layout import NO_THETA, Entry, Layout
from .._arrays.reading import read_points
from .._arrays.rowwise import mixes_rows
from .._errors import RowError
from .._types import Array, Distribution, Indices
from .composition import apply_phi, as_transform
from .measure import EMPTY, Measure
from .reading import read_measure
from .scipy_families import is_function
from .target import Target
from .transform import Transform

MAX_INPUTS = 200  # beyond this no affordable budget can find the ones that matter
_CACHED_NUMBERS = 2_000_000  # about 16 MB of x_dist's results
_LEAST_INSIDE = 0.05  # above the 1% that percentages share with fractions


def read_fixed(given: Distribution, argument: str, stem: str) -> Measure:
    """A distribution that does not depend on θ, checked."""
    if stem == "theta" and isinstance(given, Real):  # a bare constant holds a scalar θ fixed
        held = read_measure({stem: given}, argument, stem)
        measure = replace(held, layout=Layout.unnamed(stem, None))
    else:
        measure = read_measure(given, argument, stem)
    if invalid := measure.first_invalid():
        raise ValueError(
            f"{argument} has invalid parameters for {invalid[1]!r}. Check them against SciPy's "
            "documentation: a scale, for one, must be positive and finite."
        )
    check_width(measure.dim, argument)
    if measure.layout.random and stem == "theta":
        raise TypeError(
            f"{argument} holds a Seed or Draws, which are averaged over. Put it in x_dist."
        )
    if measure.layout.form != "dict":
        return measure
    constants = tuple(
        (measure.layout.names[columns.start + j], value)
        for block, columns in measure.parts()
        for j, value in block.constants().items()
    )
    return replace(measure, layout=replace(measure.layout, constants=constants))


def check_width(inputs: int, argument: str) -> None:
    if inputs > MAX_INPUTS:
        raise ValueError(
            f"{argument} has {inputs:,} inputs, and the limit is {MAX_INPUTS}. Keep the ones that "
            "matter most and draw the others inside f, where they are treated as noise."
        )


class Family:
    """The distribution that the model integrates over, at any θ.

    For a Transform that is the base, and `inputs` applies phi to get what f receives.
    """

    def __init__(self, x_dist: Distribution, theta: Layout, probe: Array) -> None:
        """`probe`, (1, d), is a θ at which x_dist must be valid."""
        self.theta = theta
        self._function = x_dist if is_function(x_dist) else None
        self._cache: dict[bytes, Measure] = {}
        if self._function and not theta.dim:
            raise TypeError(
                "x_dist is a function, but there is no θ. Give the distribution itself."
            )
        first = self._declared(probe[0]) if self._function else as_transform(x_dist)
        self._transform = first if isinstance(first, Transform) else None
        if self._transform:
            self._first = read_fixed(self._transform.base, "The base of x_dist", "u")
        elif self._function:
            self._first = read_measure(first, "The result of x_dist", "x")
            check_width(self._first.dim, "x_dist")
        else:
            self._first = EMPTY if x_dist is None else read_fixed(x_dist, "x_dist", "x")
        self.latent = self.layout = self._first.layout
        if self._transform:
            centre = self.at(probe).values(np.zeros((1, self.latent.dim)))
            self.layout = _layout_of(self._phi(self._transform, centre, probe), self.latent)

    @property
    def varies(self) -> bool:
        return self._function is not None

    @property
    def transformed(self) -> bool:
        return self._transform is not None

    def at(self, theta: Array) -> Measure:
        measure, at = self.at_distinct(theta)
        return measure.take(at)

    def target(self, theta: Array) -> Target:
        return Target(theta, self.at(theta))

    def seen(self, theta: Array, x: Array) -> Array:
        """The θ of these runs."""
        return theta

    def at_distinct(self, theta: Array) -> tuple[Measure, Indices]:
        """π at each distinct row of `theta`, and which of them each row is."""
        if not self.varies:
            return self._first, np.zeros(len(theta), np.intp)
        distinct, rows = np.unique(theta, axis=0, return_inverse=True)
        measure = Measure.stack([self._at_one(point) for point in distinct])
        if invalid := measure.first_invalid():
            raise ValueError(
                f"x_dist has invalid parameters for {invalid[1]!r} at "
                f"{self.theta.describe(distinct[invalid[0]])}. Make it valid there, or keep θ "
                "away from such values, for example with a bounded theta_dist."
            )
        return measure, rows.ravel()

    def check_support(self, x: Array, theta: Array, lenient: bool = False) -> list[str]:
        """If `lenient`, a table may reach beyond x_dist. That is returned as a note."""
        if self.transformed:
            raise ValueError(
                "Existing runs cannot be used where x_dist is a Transform, or holds one or a "
                "Copula of discrete marginals, since x does not reveal the draw behind it. Give "
                "the base as x_dist and its draws as x."
            )
        measure, at = self.at_distinct(theta)
        outside = measure.impossible(x, at)
        notes = []
        beyond = measure.out_of_range(x, at) if lenient else np.zeros_like(outside)
        for j in np.flatnonzero(beyond.any(axis=0)):
            # In other units few rows would fall inside, and a slip would stand far from the rest.
            gap = np.diff(np.sort(x[:, j])).max()
            slip = gap > 0.5 * np.ptp(x[:, j]) and beyond[:, j].mean() < _LEAST_INSIDE
            low, high = (measure.values(0 * x + end, at)[:, j].mean() for end in (-1.5, 1.5))
            spanned = x[:, j].min() <= low and high <= x[:, j].max()
            if spanned and not slip and beyond[:, j].mean() < 1 - _LEAST_INSIDE:
                outside[:, j] &= ~beyond[:, j]
                notes.append(
                    f"{beyond[:, j].sum():,} run(s) have {self.layout.names[j]!r} outside x_dist. "
                    "They inform the model of f, and the average is over x_dist alone."
                )
        if outside.any():
            row, column = np.argwhere(outside)[0]
            raise RowError(
                f"x is {x[row, column]:.10g}",
                int(row),
                f"column {self.layout.names[column]!r}, which is outside the support of x_dist. "
                "Check the order and the units of the columns, and that x_dist is the "
                "distribution that the runs are for.",
            )
        return notes

    def _declared(self, point: Array) -> Distribution:
        assert self._function is not None
        try:
            declared = self._function(self.theta.present(point))
        except Exception as error:
            raise ValueError(
                f"x_dist failed at {self.theta.describe(point)} with {type(error).__name__}: "
                f"{error}. It must take one θ and return a distribution, for every θ in use."
            ) from error
        return as_transform(declared)

    def _at_one(self, point: Array) -> Measure:
        key = point.tobytes()
        if key in self._cache:
            return self._cache[key]
        declared = self._declared(point)
        if self._transform and isinstance(declared, Transform):
            measure = read_measure(declared.base, "The base of x_dist", "u")
        else:
            measure = read_measure(declared, "The result of x_dist", "x")
        first = self._first
        if measure.layout != first.layout or _kinds(measure) != _kinds(first):
            raise ValueError(
                f"x_dist changes form with θ: at {self.theta.describe(point)} it has "
                f"{_form(measure)}, and elsewhere {_form(first)}. Return the same inputs, of the "
                "same kinds, for every θ."
            )
        if len(self._cache) * (20 + sum(block.size for block in measure.blocks)) < _CACHED_NUMBERS:
            self._cache[key] = measure
        return measure

    def inputs(self, latent: Array, theta: Array) -> Array:
        """What f receives, (n, d), for these draws of the measure."""
        if self._transform is None:
            return latent
        if not self.varies:
            return self._transformed(self._transform, latent, theta)
        rows = [(self._declared(t), u[None], t[None]) for u, t in zip(latent, theta, strict=True)]
        return np.concatenate([self._transformed(*row) for row in rows])

    def _transformed(self, transform: Transform, latent: Array, theta: Array) -> Array:
        def at_rows(rows: slice) -> Array:
            returned = self._phi(transform, latent[rows], theta[rows])
            return read_points(returned, "phi's result", self.layout)[0]

        values = at_rows(slice(None))
        if len(values) != len(latent):
            raise ValueError(
                f"phi returned {len(values)} row(s) for {len(latent)} draws. It must be "
                "vectorised: return (n,), (n, d) or a dict of (n,) arrays."
            )
        if mixes_rows(at_rows, values):
            raise ValueError(
                "phi gives a draw one value alone and another among other draws. It gets n draws "
                "at once, so sum or take norms along the last axis, as in u.sum(axis=-1)."
            )
        return values

    def _phi(self, transform: Transform, latent: Array, theta: Array) -> Any:
        at = None if self.theta is NO_THETA else self.theta.present(theta)
        return apply_phi(transform.phi, self.latent.present(latent), at)


def _kinds(measure: Measure) -> list[str]:
    return [block.kind for block in measure.blocks]


def _form(measure: Measure) -> str:
    return f"the inputs {list(measure.layout.names)} ({'; '.join(_kinds(measure))})"


def _layout_of(values: Any, base: Layout) -> Layout:
    """The layout of what phi returned for one draw. Labels and integers passed on stay so."""

    def leaves(holder: Any, keys: tuple[str, ...]) -> Iterator[tuple[Entry, bool]]:
        if isinstance(holder, Mapping):
            for key, item in holder.items():
                yield from leaves(item, (*keys, key))
        else:
            yield (keys or ("x",), np.shape(holder)[1:]), np.asarray(holder).dtype.kind in "iu"

    entries, is_integer = zip(*leaves(values, ()), strict=True)
    by_column = np.repeat(is_integer, [prod(shape) for _, shape in entries])
    integers = frozenset(np.flatnonzero(by_column).tolist())
    if not isinstance(values, Mapping):
        shape = entries[0][1]
        layout = replace(Layout.unnamed("x", prod(shape) if shape else None), integers=integers)
        return replace(layout, entries=entries) if len(shape) > 1 else layout
    layout = replace(Layout.of_entries(entries), integers=integers)
    passed = [(base.names[column], labels) for column, labels in base.labels]
    labels = tuple(
        (layout.names.index(name), choices) for name, choices in passed if name in layout.names
    )
    if any(base.names[column] in layout.names for column, shape in base.random if shape):
        raise TypeError("x_dist holds Draws beside a Transform. Give its base, and apply phi in f.")
    seeds = (base.names[column] for column, _ in base.random)
    random = tuple((layout.names.index(name), ()) for name in seeds if name in layout.names)
    return replace(layout, labels=labels, random=random)
