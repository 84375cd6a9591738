"""A process of which only the sign is seen, by expectation propagation with a probit link."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import optimize, special

from .._kernels.product import ProductKernel
from .._types import Array
from .cholesky import Cholesky
from .kriging import squared_norms

KernelOf: TypeAlias = Callable[[Array], ProductKernel]  # from its lengthscales

_DAMPING = 0.6  # all sites move at once, and overshoot without it
_LEAST_NOISE = 1e-7  # a variance that keeps the sites' precisions within reach of rounding
_PRIOR_STD = 1.5  # of each log lengthscale


@dataclass(frozen=True)
class Sites:
    """Each run as a Gaussian observation, by its precision and its precision times its value."""

    precision: Array
    pull: Array


class Classifier:
    """`parameters` are the log lengthscales and the log noise. The constant has unit variance."""

    def __init__(
        self, kernel: KernelOf, parameters: Array, points: Array, signs: Array, start: Sites | None
    ) -> None:
        self.kernel = kernel(np.exp(parameters[:-1]))
        self.points = points
        self.noise = float(np.exp(parameters[-1]))
        self._gram = gram = self.kernel(points, points) + 1
        precision, pull = (start.precision, start.pull) if start else (0 * signs, 0 * signs)
        previous = np.full(len(signs), np.inf)
        for _ in range(40):
            self.sites = Sites(precision, pull)
            root = np.sqrt(precision)[:, None]
            self._factor = Cholesky((root * gram * root.T + np.eye(len(signs)))[None])
            whitened = self._factor.solve_lower((root * gram)[None])[0]
            self.alpha: Array = pull - self._solve(gram @ pull[:, None])[:, 0]
            mean = gram @ self.alpha
            variance = np.maximum(2 - squared_norms(whitened), 1e-13)
            # Each run's distribution given the others.
            others = variance / np.maximum(1 - precision * variance, 1e-9)
            centre = others * (mean / variance - pull)
            total = others + self.noise
            self.margins: Array = signs * centre / np.sqrt(total)
            log_mass = special.log_ndtr(self.margins)
            hazard = np.exp(-(self.margins**2) / 2 - log_mass) / np.sqrt(2 * np.pi)
            if np.abs(log_mass - previous).max() < 0.01:
                break
            bend = hazard * (self.margins + hazard) / total
            previous = log_mass
            kept = np.maximum(1 - bend * others, 1e-9)
            precision = precision + _DAMPING * (bend / kept - precision)
            pull = pull + _DAMPING * (
                (signs * hazard / np.sqrt(total) + bend * centre) / kept - pull
            )
        precision = self.sites.precision
        pull = self.sites.pull
        misfit = centre**2 * precision - 2 * centre * pull - pull**2 * others
        terms = np.log1p(precision * others) + pull * mean + misfit / (1 + precision * others)
        # The negative log evidence.
        self.value = float((self._factor.log_determinant[0] - terms.sum()) / 2 - log_mass.sum())
        self._noise_slope = float((hazard * self.margins * self.noise / total).sum() / 2)

    def _solve(self, right: Array, extra: Array | float = 0.0) -> Array:
        """(K + the sites' variances)⁻¹·right, with `extra` in units of those sites' noise."""
        root = np.sqrt(self.sites.precision)[:, None]
        solved = self._factor.solve_upper(self._factor.solve_lower((root * right + extra)[None]))[0]
        return np.asarray(root * solved)

    def gradient(self) -> Array:
        weights = self._solve(np.eye(len(self.alpha))) - np.outer(self.alpha, self.alpha)
        each = (self.points, self._gram - 1, weights, self.alpha)
        points, gram, weights, probe = (np.ascontiguousarray(array[None]) for array in each)
        traces, _ = self.kernel.slopes(points, gram, weights, probe)
        return np.append(traces[0] / 2, self._noise_slope)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Coefficients of the kernel plus one, (n, count), for antithetic pairs of draws."""
        n = len(self.alpha)
        prior = Cholesky((self._gram + 1e-10 * np.eye(n))[None])
        free = prior.solve_upper(rng.standard_normal((1, n, count // 2)))[0]
        errors = free - self._solve(self._gram @ free, rng.standard_normal(free.shape))
        return np.asarray(self.alpha[:, None] + np.hstack([errors, -errors]))


def tune_classifier(
    kernel: KernelOf, start: Array | None, points: Array, signs: Array, steps: int
) -> tuple[Array, float]:
    """The parameters, and their negative log posterior density."""
    dim = points.shape[1]
    sites = None
    centre = np.r_[np.full(dim, np.log(3 * np.sqrt(dim))), np.log(1e-3)]

    def objective(parameters: Array) -> tuple[float, Array]:
        nonlocal sites
        fitted = Classifier(kernel, parameters, points, signs, sites)
        sites = fitted.sites
        offset = np.r_[(parameters - centre)[:-1] / _PRIOR_STD, 0]
        return fitted.value + offset @ offset / 2, fitted.gradient() + offset / _PRIOR_STD

    bounds = [(-3.0, 7.0)] * dim + [(np.log(_LEAST_NOISE), 2.0)]
    optimum = optimize.minimize(
        objective,
        centre if start is None else start,
        method="L-BFGS-B",
        jac=True,
        bounds=bounds,
        options={"maxfun": steps, "maxls": 3, "gtol": 0.3},
    )
    return optimum.x, float(optimum.fun)
