"""What a block of inputs must offer. Nothing outside a block asks which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._kernels.means import Factor
from .._kernels.product import ProductKernel
from .._kernels.warp import Warp
from .._types import Array, Indices, Mask

# Many quantile functions fail beyond this normal score, which leaves out a mass of 6e-14.
MAX_SCORE = 7.5
UNIT_BOX = float(np.sqrt(3))  # the half-width of a uniform distribution of unit variance


@dataclass(frozen=True)
class Axes:
    """The part of a fitted kernel that acts on one block's values, through `warps`."""

    kernel: ProductKernel
    warps: Sequence[Warp]
    at_runs: Any  # the block itself, at the θ of the runs
    centres: Array  # the points at which kernel means are wanted
    cache: dict[Any, Any] = field(default_factory=dict)


class Block(ABC):
    """Inputs that are independent of all others, at m values of θ. m = 1 broadcasts.

    The defaults describe one continuous scalar that is the same at every θ.
    """

    discrete = False
    error_share = 0.0  # of its variance, that is error of the calibration which made it
    is_simplex = False  # whether its inputs are shares that sum to one
    costs: tuple[float, ...] = ()  # of a run at each of its values, if those are levels of fidelity

    @property
    def dim(self) -> int:
        return 1

    @property
    def size(self) -> int:
        """About how many numbers it holds for one θ."""
        return self.dim**2

    @property
    def correlated(self) -> bool:
        return False

    @property
    def integer_valued(self) -> bool:
        """Whether it takes only whole numbers, which f then gets as integers."""
        return False

    @property
    def needs_rbf(self) -> bool:
        """Whether only that kernel has a mean over its values."""
        return False

    @property
    def takes_powers(self) -> bool:
        """Whether `kernel_means` allows a power of each of its features."""
        return False

    @property
    def divisible(self) -> bool:
        """Whether it has `select` and `given` for some of its inputs."""
        return False

    @property
    def conditions_scores(self) -> bool:
        """Whether `means_given` serves a kernel on its scores."""
        return True

    @property
    def runs_once(self) -> bool:
        """Whether a design must not repeat a draw."""
        return False

    @property
    def private(self) -> bool:
        """Whether its values are a user's records, of which a file may hold only those run."""
        return False

    @property
    def is_box(self) -> bool:
        return False

    @property
    def levels(self) -> int:
        """How many unordered values it has beyond any labels of its layout."""
        return 0

    @property
    def has_scores(self) -> bool:
        """Whether `scores` undoes `values`. If not, the kernel sees the values."""
        return not self.discrete

    @property
    def reorderable(self) -> bool:
        """Whether `select` can put all its inputs in another order."""
        return self.divisible

    def renumbered(self, renumber: Callable[[Array], Array]) -> "Block":
        """The same distribution, with other numbers for its labels."""
        return self

    @property
    def hidden(self) -> Mask:
        """Which inputs the kernel does not see, so that their effect is noise."""
        return np.zeros(self.dim, bool)

    def controls(self, values: Array, draws: Array | None = None) -> Array:
        """Control variates, (n, c): functions of what is hidden, standardised given what is seen.

        `draws` are those that f got, if the values only summarise them.
        """
        return values[:, :0]

    def reweighted_rows(self) -> Array | None:
        """The rows as they were drawn, if θ moves only their weights."""
        return None

    def row_weights(self, count: int) -> Array:
        """The weights, at one θ, of the `count` rows of `reweighted_rows`."""
        raise NotImplementedError

    def simplified(self, values: Array) -> Sequence["Block"]:
        """The forms in which a model of runs at `values` might see it, simplest first."""
        return [self]

    def gaps(self) -> Array:
        """The ends, (g, 2), of each stretch that a continuous scalar skips, at one θ."""
        return np.empty((0, 2))

    @property
    def free(self) -> Mask:
        """Which scores vary, (m, d). The others are always zero."""
        return np.ones((1, self.dim), bool)

    @property
    @abstractmethod
    def kind(self) -> str:
        """What must stay the same from one θ to the next, in words."""

    def __len__(self) -> int:
        """m, or 1 if it is the same at every θ."""
        return 1

    @classmethod
    def stack(cls, rows: Sequence[Self]) -> Self:
        """One block for all these θ, from one for each."""
        return rows[0]

    def take(self, rows: Indices) -> Self:
        """The block at the θ with these numbers."""
        return self

    @abstractmethod
    def values(self, scores: Array) -> Array:
        """The draws, (m, d), that these independent standard normals stand for."""

    @abstractmethod
    def scores(self, values: Array) -> Array:
        """The inverse of `values`, if it `has_scores`."""

    def impossible(self, values: Array) -> Mask:
        """Which of these entries, (m, d), it cannot take."""
        return np.zeros(values.shape, bool)

    def invalid(self) -> Mask:
        """Whether the parameters make no distribution, at each θ."""
        return np.zeros(1, bool)

    @abstractmethod
    def kernel_means(self, axes: Axes) -> list[Factor]:
        """Factors that cover its axes in order, for a kernel on its `features`."""

    def has_kernel_means(self, axes: Axes) -> bool:
        """Whether `kernel_means` serves a kernel on its values, through any monotone warps."""
        return False

    def score_warps(self, as_quantiles: bool) -> Sequence[Warp | None]:
        """For each input, the map to its score or quantile, if that depends on no other."""
        return [None] * self.dim

    def equals(self, other: "Block") -> bool:
        """Whether it is known to be the same distribution, at the same θ."""
        if not (self.has_scores and self.kind == other.kind and len(self) == len(other)):
            return False
        probes = 2 * np.random.default_rng(0).standard_normal((4, 1, self.dim))
        return all(
            np.array_equal(self.values(scores), other.values(scores))
            for scores in probes.repeat(len(self), axis=1)
        )

    def features(self, values: Array) -> Array:
        """What the kernel sees as the values."""
        return values

    def out_of_range(self, values: Array) -> Mask:
        """The impossible values that a wider distribution of this kind would allow."""
        return np.zeros(values.shape, bool)

    def all_values(self, most: int) -> tuple[Array, Array] | None:
        """Each value, (G, d), and its probability, if there are no more than `most`."""
        return None

    def select(self, columns: Indices) -> "Block":
        """The distribution of some inputs."""
        return self

    def constants(self) -> dict[int, float]:
        """The inputs that are one plain number, by column."""
        if self.dim > 1 or (self.free | self.hidden).any():
            return {}
        return {0: self.values(np.zeros((1, 1))).item()}

    def untied(self) -> Sequence["Block"]:
        """Independent blocks with the same support: one for each input, if there are such."""
        return [self]

    def values_given(self, scores: Array, known: Indices, features: Array) -> Array:
        """Conditional draws from these scores, with the inputs `known` held at `features`."""
        return self.values(self.given(known, features, True).values(scores))

    def means_given(
        self, axes: Axes, known: Indices, features: Array, as_scores: bool
    ) -> list[Factor]:
        """Conditional kernel means, on values or scores, with some inputs held at `features`."""
        axes = replace(axes, warps=[Warp(0.0, 1.0)] * self.dim) if as_scores else axes
        return self.given(known, features, as_scores).kernel_means(axes)

    def given(self, known: Indices, features: Array, as_scores: bool) -> "Block":
        """The distribution of all its values or scores, with some inputs held at `features`."""
        raise NotImplementedError
