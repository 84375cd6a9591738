"""The restricted likelihood of a Gaussian process, with its gradient and curvature.

The parameters are the log lengthscales, the log nugget and, where the runs come with known
noise variances, the log of one over the amplitude. Otherwise the amplitude is integrated out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .._types import Array
from .solved import Solved, inner


class Covariance(Protocol):
    def gram(self, points: Array) -> Array: ...

    def slopes(
        self, points: Array, gram: Array, weights: Array, probe: Array
    ) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class Stack:
    """B groups of n runs each: points (B, n, d), y (B, n, k) and regressors (B, n, q)."""

    points: Array
    y: Array
    trend: Array
    known_noise: Array | None = None
    repeats: Array | float = 1.0  # how many equal runs each one stands for

    @classmethod
    def around_constant(cls, points: Array, y: Array, known_noise: Array | None = None) -> "Stack":
        return cls(points, y, np.ones((*y.shape[:2], 1)), known_noise)

    @cached_property
    def shares(self) -> Array:
        """(B, k). Outputs on the same runs count as one, and constant ones say nothing."""
        varies = np.ptp(self.y, axis=1) > 0
        shares: Array = varies / np.maximum(varies.sum(axis=1, keepdims=True), 1)
        return shares


class Evaluation:
    """The negative log likelihood of one stack. Derivatives are computed only on request."""

    def __init__(self, stack: Stack, kernel: Covariance, parameters: Array) -> None:
        self._stack, self._kernel = stack, kernel
        known = stack.known_noise
        self.nugget = float(np.exp(parameters[-1 if known is None else -2]))
        self._known = None if known is None else known * np.exp(parameters[-1])
        self._nuggets = np.full(stack.y.shape[:2], self.nugget) / stack.repeats
        noise = self._nuggets if self._known is None else self._nuggets + self._known
        self._gram = kernel.gram(stack.points)
        self.solved = solved = Solved(self._gram.copy(), noise, stack.y, stack.trend)
        if known is None:
            # A trend that fits exactly leaves only rounding error, or nothing at all.
            self.amplitude = solved.energy / solved.dof + 1e-32
        else:
            self.amplitude = np.full(stack.shares.shape, np.exp(-parameters[-1]))
        terms = solved.dof * np.log(self.amplitude) + solved.energy / self.amplitude
        self.value = float((stack.shares * (terms + solved.log_determinant[:, None])).sum() / 2)

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and the average information matrix.

        The average of observed and expected information needs no more than the gradient's
        own pass over the matrix.
        """
        stack, solved = self._stack, self.solved
        used = stack.shares.any(axis=1).astype(float)
        scaled = solved.alpha / np.sqrt(self.amplitude)[:, None]
        columns = [solved.trend_directions, scaled * np.sqrt(stack.shares)[:, None]]
        weights = solved.cholesky.inverse_minus(np.concatenate(columns, axis=2))
        groups, typical = np.arange(len(used)), stack.shares.argmax(axis=1)
        probe = scaled[groups, :, typical]
        traces, pushed = self._kernel.slopes(stack.points, self._gram, weights, probe)
        diagonal = np.diagonal(weights, axis1=1, axis2=2)
        slopes = [traces, (self._nuggets * diagonal).sum(axis=1, keepdims=True)]
        directions = [pushed, (self._nuggets * probe)[..., None]]
        if self._known is not None:
            misfit = (stack.shares * (solved.energy / self.amplitude - solved.dof)).sum(axis=1)
            slopes.append(((diagonal * self._known).sum(axis=1) + misfit)[:, None])
            signal = stack.y[groups, :, typical] / np.sqrt(self.amplitude[:, :1])
            directions.append((self._known * probe - signal)[..., None])
        pushed = np.concatenate(directions, axis=2)
        information = inner(solved.project(solved.cholesky.whiten(pushed)), pairs=True)
        if self._known is None:  # what a change of amplitude would absorb
            information -= inner(probe[:, None] @ pushed, pairs=True) / solved.dof
        gradient = used @ np.concatenate(slopes, axis=1) / 2
        return gradient, np.einsum("b,bij->ij", used, information) / 2


@dataclass(frozen=True)
class Likelihood:
    """Stacks that share their hyperparameters; `kernel` builds one from lengthscales."""

    stacks: Sequence[Stack]
    kernel: Callable[[Array], Covariance]
    axes: int

    @property
    def has_known_noise(self) -> bool:
        return self.stacks[0].known_noise is not None

    def at(self, parameters: Array) -> list[Evaluation]:
        kernel = self.kernel(np.exp(parameters[: self.axes]))
        return [Evaluation(stack, kernel, parameters) for stack in self.stacks]
