"""I(θ) in the units of f: the terms' integrals, joined into outputs with one error budget."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce

import numpy as np

from .._arrays.layout import Layout
from .._emulators.output_terms import OutputTerms
from .._measures.target import Target, Targets
from .._threads import one_thread
from .._types import Array, Indices, Mask
from .._uncertainty.factors import variance_inflation
from .._uncertainty.paths import PATHS, LazyPaths, PathsByKey, as_paths, decorrelated, with_std
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add, concatenate
from . import calibration_error
from .extrapolation import Extrapolation, FailedChecks
from .importance import RowSampling
from .integral import Integral
from .random_function import RandomFunction, in_chunks

_MARGIN_FROM_BOUND = 0.05  # stds from a bound, for a mean that the model puts on it or past it
_HELD_CHUNKS = 8  # whose predictions are kept for their paths; any more are made again


@dataclass(frozen=True, eq=False)
class Site:
    """Where an expectation was read."""

    expectation: "Expectation"
    theta: Array
    focus: Array | None = None  # where the answer may lie, if that is a θ


@dataclass(frozen=True, eq=False, kw_only=True)
class Expectation(RandomFunction):
    """The terms' errors are a linear model of coregionalisation, with correlation mixing²."""

    targets: Targets
    terms: OutputTerms
    integrals: Mapping[int, Integral]  # by their number among `terms.sets`
    mixing: Callable[[], Array] | None  # (t, t), or None if one integral draws all terms jointly
    # If it rests on the model of another f: from where it was read to where that one is.
    underlying: Callable[[Site], Site] | None = None
    inflation: float = 1.0  # on the variance of the integrals
    rows: RowSampling | None = None
    terms_at: Callable[[Target], Array] | None = None  # f itself, (points, t)
    extrapolation: Extrapolation | None = None
    relative: Mask  # (k,): outputs that span decades, whose spread is near their size at each θ
    failed_checks: FailedChecks

    def select(self, columns: Indices, outputs: Layout | None = None) -> "Expectation":
        return replace(
            self,
            terms=self.terms.select(columns),
            relative=self.relative[columns],
            failed_checks=self.failed_checks.select(columns),
            **self._selected(columns, outputs),
        )

    def alone(self) -> "Expectation":
        """The expectation without the terms that only other outputs need, for quicker paths."""
        return replace(self, integrals=self._needed)

    def concerns(self, theta: Array, tolerated: float = 0.0) -> list[str]:
        if self.rows and (concern := self.rows.importance.concern(theta, tolerated)):
            return [concern]
        return super().concerns(theta, tolerated)

    @cached_property
    def _needed(self) -> dict[int, Integral]:
        used = self.terms.used
        sets = self.terms.sets
        return {j: each for j, each in self.integrals.items() if np.isin(sets[j], used).any()}

    @one_thread()
    def mean(self, theta: Array) -> Array:
        parts = [np.empty((0, self.outputs.dim))]
        for chunk in in_chunks(theta):
            means = {j: integral.mean(chunk) for j, integral in self._needed.items()}
            values = self.terms.gathered(means, len(chunk))
            if self.rows:
                values += self.rows.shift(chunk)
            parts.append(self.terms.in_own_units(values))
        return np.asarray(np.clip(np.vstack(parts), *self.bounds))

    @one_thread()
    def predict(self, theta: Array) -> Uncertain:
        if not len(theta):
            return Uncertain.exact(self.mean(theta))
        chunks = in_chunks(theta)
        value = concatenate([self._at(chunk, len(chunks) <= _HELD_CHUNKS) for chunk in chunks])
        # f leaves its bound in some runs, so its mean is not on it.
        low, high = self.bounds
        margin = _MARGIN_FROM_BOUND * np.minimum(value.scale, self.terms.scale)
        mean = np.where(value.mean <= low, low + margin, value.mean)
        mean = np.where(value.mean >= high, high - margin, mean)
        value = replace(value, mean=mean, sites=(Site(self, theta),)).within(*self.bounds)
        value = self.rows.opened(value, theta) if self.rows else value
        return value.opened(self.failed_checks.open_ends[:, None])

    def _unseen_errors(self, theta: Array, mean: Array) -> Iterator[Uncertain]:
        """What lies beyond the runs, and what rare values may add, as fields over θ."""
        if not (field := self.extrapolation):
            return
        terms = self.terms

        def of_outputs(name: str, amplitudes: Array, sizes: Array) -> Uncertain:
            """Each term has a field of its own, and the outputs follow their terms."""
            key = key_of(self.key, name)
            constant = terms.scale == 0
            std = np.linalg.norm(amplitudes, axis=1, keepdims=True) * sizes

            def draw(block: slice) -> Array:
                paths = field.paths(theta, amplitudes, key)
                by_term = np.empty((block.stop - block.start, len(theta), terms.count))
                for term in range(terms.count):
                    by_term[..., term] = decorrelated(paths, term)[block]
                norms = np.sqrt(terms.expand(np.ones(terms.count), 2) + constant)
                units = terms.expand(by_term) + paths[block, :, None] * constant
                return np.asarray(units * sizes / np.where(norms > 0, norms, 1))

            return Uncertain.of_source(np.zeros(std.shape), std, key, Source.UNSEEN, draw)

        if (amplitudes := field.amplitudes(theta)).any():
            spread = np.where(self.relative, np.minimum(terms.scale, 4 * np.abs(mean)), terms.scale)
            yield of_outputs("beyond the runs", amplitudes, spread)
        if self.failed_checks.std.any():
            yield of_outputs("rare values", np.ones((len(theta), 1)), self.failed_checks.std)

    def _at(self, theta: Array, hold: bool) -> Uncertain:
        known = {j: integral.predict(theta) for j, integral in self._needed.items()}
        mean, variances = self._moments(known, len(theta))
        distance = np.linalg.norm(self.range.beyond(theta), axis=1, keepdims=True)
        widening = variance_inflation(len(self.range.seen), distance=distance)
        if distance.any():
            beyond = (widening - 1) * sum(variances.values(), 0 * mean)
            variances[Source.UNSEEN] = variances.get(Source.UNSEEN, 0) + beyond
        if not hold:
            known = {}

        @cache
        @one_thread()
        def term_paths() -> Array:
            paths = self._paths(theta, known) * np.sqrt(widening)
            known.clear()
            return np.asarray(paths)

        value = self._joined(mean, variances, term_paths)
        if self.rows:
            value = add(value, self._linear(*self.rows.predict(theta), self.rows.key, Source.ROWS))
        if self.failed_checks.factor > 1:
            value = value.scaled(self.failed_checks.factor)
        if self.terms_at:
            loadings = calibration_error.mean_loadings(self.targets.target(theta), self.terms_at)
            if loadings is not None:
                source = (calibration_error.KEY, Source.CALIBRATION)
                value = add(value, self._linear(0 * mean, loadings, *source))
        return reduce(add, self._unseen_errors(theta, value.mean), value)

    def _moments(
        self, predictions: Mapping[int, Prediction], count: int
    ) -> tuple[Array, dict[Source, Array]]:
        """The terms' means, and their variances by source, each (m, t)."""
        mean = np.zeros((count, self.terms.count))
        variances: dict[Source, Array] = {Source.MODEL: np.zeros(mean.shape)}
        for j, prediction in predictions.items():
            terms = self.terms.sets[j]
            mean[:, terms] = prediction.mean
            for source, variance in prediction.variances.items():
                variances.setdefault(source, np.zeros(mean.shape))[:, terms] = variance
        # What a basis leaves out is taken to have integrals as large as its last terms have.
        for basis in self.terms.bases:
            squares = sum(variances.values(), mean**2)[:, basis.last_terms]
            variances[Source.MODEL][:, basis.terms[-1]] = squares.mean(axis=1)
        return mean, {source: self.inflation * v for source, v in variances.items()}

    def _paths(self, theta: Array, known: Mapping[int, Prediction]) -> Array:
        """The terms' sample paths, (PATHS, m, t).

        Every term's are mixed into those that it moves with.
        """
        predictions = {j: known.get(j) or each.predict(theta) for j, each in self.integrals.items()}
        mean, variances = self._moments(predictions, len(theta))
        paths = np.zeros((PATHS, *mean.shape))
        for j, prediction in predictions.items():
            drawn = prediction.paths()
            if not self.mixing:
                return with_std(drawn, np.sqrt(sum(variances.values(), 0 * mean)))
            for column, term in enumerate(self.terms.sets[j].tolist()):
                paths[..., term] = decorrelated(drawn[..., column], term)
        for basis in self.terms.bases:
            last = basis.last_terms
            rest = paths[..., last].sum(axis=2) + as_paths(mean[:, last].T, int(basis.terms[-1]))
            paths[..., basis.terms[-1]] = decorrelated(rest, int(basis.terms[-1]))
        if self.mixing and self.terms.count > 1:
            paths = with_std(paths, np.ones(1)) @ self.mixing()
        return with_std(paths, np.sqrt(sum(variances.values(), 0 * mean)))

    def _joined(
        self, mean: Array, variances: Mapping[Source, Array], term_paths: Callable[[], Array]
    ) -> Uncertain:
        terms = self.terms
        term_std = np.sqrt(sum(variances.values(), 0 * mean))
        std = terms.expand(term_std)
        for basis in terms.bases:
            assert self.mixing is not None
            mixing = self.mixing()[:, basis.terms]
            for row, stds in zip(std, term_std[:, basis.terms], strict=True):
                row[basis.columns] = np.linalg.norm(mixing * stds @ basis.loadings, axis=0)
        value = terms.in_own_units(mean)
        rounding = np.spacing(np.abs(value)) * (terms.scale > 0)
        total = np.hypot(std * terms.scale, rounding)
        stretch = np.divide(total, std, out=np.zeros(std.shape), where=std > 0)
        parts = {source: terms.expand(variance, 2) for source, variance in variances.items()}
        whole = sum(parts.values(), np.finfo(float).tiny)
        sizes = {(self.key, s): std * terms.scale * np.sqrt(v / whole) for s, v in parts.items()}
        of_rounding = (self.key, Source.INTEGRATION)
        sizes[of_rounding] = np.hypot(sizes.get(of_rounding, 0), rounding)

        def draw(block: slice) -> PathsByKey:
            return {self.key: terms.expand(term_paths()[block]) * stretch}

        return Uncertain(value, sizes, LazyPaths(draw, value.size))

    def _linear(self, shift: Array, loadings: Array, key: int, source: Source) -> Uncertain:
        """In the outputs' units: a shift of the terms, (m, t), with its error, (q, m, t)."""
        terms = self.terms
        squares = sum(terms.expand(each) ** 2 for each in loadings)
        paths = cache(lambda: as_paths(loadings, key))

        def draw(block: slice) -> Array:
            return np.asarray(terms.scale * terms.expand(paths()[block]))

        mean, std = terms.scale * terms.expand(shift), terms.scale * np.sqrt(squares)
        return Uncertain.of_source(mean, std, key, source, draw)


def correlation_root(influence: Array) -> Array:
    """The symmetric root of the correlation between columns. One of zeros is independent."""
    unit = influence / (np.linalg.norm(influence, axis=0) + np.finfo(float).tiny)
    correlation = unit.T @ unit
    np.fill_diagonal(correlation, 1)
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.where(values > 1e-14, values, 0)) @ vectors.T
    return np.asarray(root / np.linalg.norm(root, axis=0))
