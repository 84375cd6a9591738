"""The kernels that users can name. Each is a product of one factor for each input."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias

import numpy as np

from .._arrays.reading import are_names, read_labelled
from .._types import Array


class Shape(IntEnum):
    """A one-dimensional kernel. For Matérn the value is the degree of its polynomial."""

    MATERN12 = 0
    MATERN32 = 1
    MATERN52 = 2
    RBF = 3

    @property
    def label(self) -> str:
        return "RBF" if self is Shape.RBF else f"Matérn {2 * self + 1}/2"

    @property
    def rate(self) -> float:
        """Distance times rate over lengthscale is the r in exp(−r²) or p(r)·exp(−r)."""
        return float(np.sqrt(0.5 if self is Shape.RBF else 2 * self + 1))

    @property
    def polynomial(self) -> tuple[float, ...]:
        return (1.0, 1.0, 1 / 3)[: self + 1]

    @property
    def reach(self) -> float:
        """The r beyond which the kernel is below rounding error."""
        return 6.5 if self is Shape.RBF else 45.0

    def profile(self, r: Array) -> Array:
        """The kernel at r ≥ 0, and its analytic continuation below."""
        if self is Shape.RBF:
            return np.exp(-(r**2))
        return np.exp(-r) * np.polynomial.polynomial.polyval(r, self.polynomial)


def _checked(lengthscale: float | Sequence[float] | None) -> float | tuple[float, ...] | None:
    if lengthscale is None:
        return None
    values, labels = read_labelled(lengthscale, "lengthscale")
    if any(map(are_names, labels)):
        raise ValueError("lengthscale goes by position. Give a list, in the order of the inputs.")
    if values.ndim > 1 or not values.size or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(
            f"lengthscale is {lengthscale!r}. Give a positive number, one for each input, or "
            "None to have it learned."
        )
    return tuple(values.tolist()) if values.ndim else float(values)


@dataclass(frozen=True)
class RBF:
    """The Gaussian kernel exp(−r² / 2ℓ²), for very smooth functions.

    Parameters
    ----------
    lengthscale : float or sequence of float, optional
        In the units of the inputs; one number, or one for each input. None means learned.
    """

    lengthscale: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "lengthscale", _checked(self.lengthscale))


@dataclass(frozen=True)
class Matern:
    """A product of Matérn kernels, for functions of finite smoothness.

    Parameters
    ----------
    nu : {0.5, 1.5, 2.5}
        The smoothness: 0.5 suits jumps, 1.5 kinks, and 2.5 smoother functions.
    lengthscale : float or sequence of float, optional
        In the units of the inputs; one number, or one for each input. None means learned.
    """

    nu: float
    lengthscale: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu is {self.nu!r}. Use 0.5, 1.5 or 2.5, or cq.RBF() for the limit.")
        object.__setattr__(self, "lengthscale", _checked(self.lengthscale))


Kernel: TypeAlias = RBF | Matern


def kernel_shape(kernel: Kernel) -> Shape:
    return Shape.RBF if isinstance(kernel, RBF) else Shape(int(kernel.nu))


def check_kernel(kernel: object, inputs: int, argument: str) -> None:
    if kernel is None:
        return
    if not isinstance(kernel, RBF | Matern):
        raise TypeError(
            f"{argument} is {kernel!r}. Give an instance such as cq.RBF() or cq.Matern(2.5), "
            "or None to have it chosen."
        )
    if isinstance(kernel.lengthscale, tuple) and len(kernel.lengthscale) != inputs:
        raise ValueError(
            f"{argument} has {len(kernel.lengthscale)} lengthscales for {inputs} input(s). "
            "Give one number, or one for each input."
        )


def fixed_lengthscales(kernel: Kernel | None, inputs: int) -> Array:
    """The user's lengthscale for each input, with NaN where it is to be learned."""
    given = None if kernel is None else kernel.lengthscale
    return np.full(inputs, np.nan if given is None else given, dtype=float)
