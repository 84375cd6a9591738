"""I(θ): a model of f, integrated under a family of distributions. Every question starts here."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._gp.process import Prediction
from .._kernels.warp import Warp, apply_warps
from .._measures.conditional import Conditional
from .._measures.family import Family
from .._measures.importance import Importance
from .._measures.pointwise import Pointwise
from .._models.model import Model
from .._text import printable
from .._threads import one_thread
from .._types import Array
from .estimate import TAIL_DOF
from .tape import TAPE

_CHUNK = 1024  # values of θ at a time, so that their kernel means stay small
_STENCIL_POINTS = 128  # at a time, as their covariance is dense
# No check reaches outside the runs, so there the std grows by this share for each range of θ.
_WIDENING = 6.0
_FAR = 0.25  # of that range, beyond which widening is not enough and a warning is due


class Expectation:
    """θ is (m, d) throughout."""

    def __init__(self, model: Model, family: Family | Conditional | Pointwise | Importance) -> None:
        self.model = model
        self.family = family
        self.seen = family.seen(model.table.theta, model.table.x)

    @property
    def key(self) -> object:
        """Equal for the same outputs of one posterior, however often they are picked from it."""
        return id(self.family), self.model.outputs.names

    @cached_property
    def scales(self) -> list[Warp]:
        """For each θ, the plain scale or a log-like one: that on which the runs are less skewed."""

        def skew(points: Array) -> float:
            low, middle, high = np.quantile(points, [0.02, 0.5, 0.98])
            return float(abs(low + high - 2 * middle) / (high - low + np.finfo(float).tiny))

        pairs = [(seen, (Warp.linear(seen), Warp.compressing(seen))) for seen in self.seen.T]
        return [min(warps, key=lambda warp: skew(warp(seen))) for seen, warps in pairs]

    def beyond(self, theta: Array) -> Array:
        """How many of their ranges each entry lies outside the runs."""
        if self.model.importance is self.family:  # the weights say how far they reach
            return 0 * theta
        ends = np.array([self.seen.min(axis=0), self.seen.max(axis=0)])
        (low, high) = apply_warps(self.scales, ends)
        at = apply_warps(self.scales, theta)
        distance = np.maximum(np.maximum(low - at, at - high), 0) / np.maximum(high - low, 1e-9)
        return np.asarray(np.minimum(distance, 1e9))

    def far_outside(self, theta: Array, tolerated: float = 0.0) -> str | None:
        """A concern, if more than the share `tolerated` of these θ lie beyond what is known."""
        if (importance := self.model.importance) and self.family.varies:
            concern = importance.concern(theta, tolerated)
            if concern or importance is self.family:
                return concern
        low = self.seen.min(axis=0)
        high = self.seen.max(axis=0)
        far = (self.beyond(theta) > _FAR) | (
            np.maximum(low - theta, theta - high) > 3 * (high - low)
        )
        if not far.any() or far.any(axis=1).mean() <= tolerated:
            return None
        row, axis = np.argwhere(far)[0]
        name = printable(self.family.theta.names[axis])
        subject = f"{name} = {theta[row, axis]:.6g}"
        if tolerated:
            subject = f"{far.any(axis=1).mean():.1%} of the distribution of {name}"
        return (
            f"{subject} lies far outside the runs, which span {low[axis]:.6g} to {high[axis]:.6g}. "
            "The interval assumes that I goes on behaving as it did there. Add runs nearer to it."
        )

    def mean(self, theta: Array) -> Array:
        """(m, k)."""
        with one_thread():
            return np.vstack([self.model.mean(self.family.target(at)) for at in _chunks(theta)])

    def _predict(self, theta: Array, pairs: bool) -> Prediction:
        model = self.model
        with one_thread():
            prediction = model.predict(self.family.target(theta), pairs)
        widening = 1 + _WIDENING * np.minimum(np.linalg.norm(self.beyond(theta), axis=1), 2)
        spacing = np.spacing(prediction.mean) / np.where(model.scale > 0, model.scale, np.inf)
        for basis in model.bases:  # its columns hold coefficients, and `_std` allows for rounding
            spacing[:, basis.columns] = 0
        rounding = spacing.T**2

        def covariance(j: int) -> Array:
            widened = np.outer(widening, widening) * prediction.covariance(j)
            return np.asarray(widened + np.diag(rounding[j]))

        mean = prediction.mean
        if (tape := TAPE.get()) and tape.shifts:
            mean = mean + [tape.shifts.get((self.key, at.tobytes()), 0 * mean[0]) for at in theta]
        return Prediction(mean, widening**2 * prediction.variance + rounding, covariance)

    def marginals(self, theta: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of its error, each (m, k)."""
        if not len(theta):
            return self.model.runs.y[:0], self.model.runs.y[:0]
        parts = [self._predict(at, pairs=False) for at in _chunks(theta)]
        return np.vstack([part.mean for part in parts]), np.vstack(list(map(self._std, parts)))

    @one_thread()
    def contrasts(self, points: Array, weights: Array) -> tuple[Array, Array]:
        """Σ weights·I and its std, (q, k), for stencils (q, s, d) whose weights sum to zero."""
        means = [self.model.runs.y[:0]]
        stds = [self.model.runs.y[:0]]
        size = points.shape[1]
        for start in range(0, len(points), step := _STENCIL_POINTS // size):
            at = points[start : start + step]
            own = weights[start : start + step, None]
            found = self._predict(np.vstack(list(at)), pairs=True)
            rows = np.arange(len(at))
            values = found.mean.reshape(len(at), size, -1)
            variance = np.zeros((values.shape[2], len(at)))
            for j in self.model.terms:
                blocks = found.covariance(j).reshape(len(at), size, len(at), size)[rows, :, rows]
                variance[j] = ((own @ symmetric_root(blocks).swapaxes(1, 2)) ** 2).sum(axis=(1, 2))
            means.append((own @ (values - values[:, :1]))[:, 0])
            stds.append(self._std(replace(found, mean=values[:, 0], variance=variance)))
        return np.vstack(means), np.vstack(stds)

    def _std(self, prediction: Prediction) -> Array:
        """Of the outputs, from that of the terms."""
        model = self.model
        std = np.sqrt(prediction.variance).T
        for basis in model.bases:
            own = np.searchsorted(model.terms, basis.slots)
            root = symmetric_root(self.correlation[np.ix_(own, own)])
            rounding = np.spacing(prediction.mean[:, basis.columns]) / model.scale[basis.columns]
            for row, floor in zip(std, rounding, strict=True):
                pulls = root * row[basis.slots] @ basis.loadings
                row[basis.columns] = np.hypot(np.linalg.norm(pulls, axis=0), floor)
        return np.asarray(std * model.scale)

    @cached_property
    def correlation(self) -> Array:
        """Between the errors of the model's terms."""
        theta = self.seen[np.linspace(0, len(self.seen) - 1, 32).astype(int)]
        return self.model.correlation(self.family.target(theta))

    @one_thread()
    def covariance(self, theta: Array) -> Array:
        """(m, k, m, k)."""
        prediction = self._predict(theta, pairs=True)
        scale = self.model.scale
        if scale.max() > 1e150:
            raise ValueError("f is too large for its covariance to be held. Use smaller units.")
        terms = self.model.terms
        count = len(theta)
        variance = np.reshape([prediction.covariance(j) for j in terms], (-1, count, count))
        roots = symmetric_root(variance) if len(variance) > 1 else variance
        blocks = np.empty((count, count, len(terms), len(terms)))
        for a, b in np.ndindex(*blocks.shape[2:]):
            own = variance[a] if a == b else self.correlation[a, b] * roots[a] @ roots[b]
            blocks[..., a, b] = own
        blocks = self._as_outputs(self._as_outputs(blocks).swapaxes(2, 3))
        return blocks.transpose(0, 3, 1, 2)

    def _as_outputs(self, terms: Array) -> Array:
        """Errors of the terms, on the last axis, as errors of the outputs."""
        errors = np.zeros((*terms.shape[:-1], len(self.model.scale)))
        errors[..., self.model.terms] = terms
        return self.model.expand(errors) * self.model.scale

    @one_thread()
    def errors(
        self, theta: Array, size: int, rng: np.random.Generator, tails: bool = True
    ) -> tuple[Array, Iterator[Array]]:
        """The mean, (m, k), and `size` draws of its error: Student-t, or else normal.

        They come one by one, since all of them together may not fit in memory.
        """
        prediction = self._predict(theta, pairs=True)
        mixing = symmetric_root(self.correlation)
        draws = rng.standard_normal((size, len(theta), len(mixing))) @ mixing
        for j, term in enumerate(self.model.terms):
            draws[..., j] = draws[..., j] @ symmetric_root(prediction.covariance(term)).T
        if tails:
            draws *= np.sqrt((TAIL_DOF - 2) / rng.chisquare(TAIL_DOF, (size, 1, 1)))
        batches = np.array_split(draws, min(size * prediction.mean.size // 2**20 + 1, size))
        return prediction.mean, (draw for batch in batches for draw in self._as_outputs(batch))


def _chunks(theta: Array) -> list[Array]:
    return [theta[start : start + _CHUNK] for start in range(0, len(theta), _CHUNK)]


def symmetric_root(covariance: Array) -> Array:
    """The root of a covariance that rounding left a little indefinite, with its variances kept."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, 0))[..., None, :] @ vectors.swapaxes(-1, -2)
    wanted = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    norms = np.linalg.norm(root, axis=-1) + np.finfo(float).tiny
    return np.asarray(root * (wanted / norms)[..., None])
