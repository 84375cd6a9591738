"""The reparameterisation trick, for distributions that SciPy does not have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._types import Distribution


@dataclass(frozen=True)
class Transform:
    """The distribution of X = phi(U, θ), where U has the distribution `base`.

    Parameters
    ----------
    phi : callable
        ``phi(u, theta)`` takes n draws of U and the n values of θ that go with them, each
        in the form it was declared in, and returns X as ``(n,)``, ``(n, d)`` or a dict of
        ``(n,)`` arrays. Where there is no θ it may be ``phi(u)``. It should be cheap.
    base : distribution
        A SciPy distribution, or a list or dict of independent ones.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> from scipy import stats
    >>> price = cq.Transform(lambda u, theta: theta * np.exp(0.2 * u), stats.norm())
    """

    phi: Callable[..., Any]
    base: Distribution

    def __post_init__(self) -> None:
        if not callable(self.phi):
            raise TypeError("phi must be a function phi(u, theta). Write Transform(phi, base).")
