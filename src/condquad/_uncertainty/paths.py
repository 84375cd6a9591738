"""Errors as a fixed number of sample paths.

Path r of a source is the same draw of it wherever it is evaluated. So the paths of a result are
also its linear form, and the covariance of two results is the mean product of their paths.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from .._types import Array

PATHS = 256  # a contrast's std is then good to 1 / sqrt(2 PATHS), about 4%
EVERY_PATH = slice(0, PATHS)
_BLOCK = 2**22  # numbers at a time, which bounds the memory
_KEPT = 2**23  # numbers up to which a result keeps its paths

PathsByKey: TypeAlias = dict[int, Array]  # by the key of a source, each (paths, *shape)


def root_mean_square(rows: Array) -> Array:
    """The root mean square along the first axis, with no overflow at any scale."""
    squares = np.einsum("r...,r...->...", rows, rows)
    if ((squares > 1e-280) & (squares < np.inf)).all():
        return np.asarray(np.sqrt(squares / len(rows)))
    unit = np.abs(rows).max(axis=0, initial=0.0)
    scaled = rows / np.where((unit > 0) & (unit < np.inf), unit, 1)
    return np.asarray(unit * np.sqrt(np.einsum("r...,r...->...", scaled, scaled) / len(rows)))


def with_std(paths: Array, std: Array) -> Array:
    """The same paths, stretched to this root mean square. Any that are all zero stay so."""
    size = root_mean_square(paths)
    return np.asarray(paths / np.where(size > 0, size, 1) * std)


@lru_cache(maxsize=64)
def _frame(columns: int, key: int) -> Array:
    """Standard normals, (PATHS, columns), made orthogonal where there is room."""
    normals = np.random.default_rng(key).standard_normal((columns, PATHS)).T
    if columns > PATHS:
        return normals
    basis, triangle = np.linalg.qr(normals)
    return np.asarray(basis * np.sign(np.diagonal(triangle)) * np.sqrt(PATHS))


def as_paths(loadings: Array, key: int) -> Array:
    """The paths of Σ loadings[q] · ξ_q, for independent standard normal ξ."""
    paths = np.tensordot(_frame(len(loadings), key), loadings, 1)
    if len(loadings) <= PATHS:
        return paths
    return with_std(paths, root_mean_square(loadings) * np.sqrt(len(loadings)))


def decorrelated(paths: Array, key: int) -> Array:
    """Paths with the same covariances among themselves, and none with the originals."""
    rng = np.random.default_rng(key)
    signs = rng.choice([-1.0, 1.0], PATHS).reshape(-1, *[1] * (paths.ndim - 1))
    return np.asarray(signs * paths[rng.permutation(PATHS)])


def blocks(size: int, among: slice = EVERY_PATH) -> list[slice]:
    """The paths of a result of this size, as many at a time as fit in memory."""
    step = min(max(_BLOCK // max(size, 1), 1), PATHS)
    return [slice(at, min(at + step, among.stop)) for at in range(among.start, among.stop, step)]


def can_keep(size: int) -> bool:
    return size * PATHS <= _KEPT


class LazyPaths:
    """The paths of one result. They are computed on first use, and kept if they are small."""

    def __init__(self, compute: Callable[[slice], PathsByKey], size: int) -> None:
        self._compute: Callable[[slice], PathsByKey] | None = compute
        self._size = size
        self._largest = size  # of the arrays on the way to it
        self._steps: tuple[Callable[[Array], Array], ...] = ()
        self._kept: PathsByKey | None = None

    def __call__(self, block: slice = EVERY_PATH) -> PathsByKey:
        if self._kept is None and can_keep(self._size):
            self._kept = self._computed(EVERY_PATH)
            self._compute = None
            self._steps = ()
        if self._kept is None:
            return self._computed(block)
        if block == EVERY_PATH:
            return self._kept
        return {key: paths[block] for key, paths in self._kept.items()}

    def _computed(self, block: slice) -> PathsByKey:
        if not self._compute:
            raise ValueError(
                "An estimate had too many entries for its correlations to survive pickling. "
                "Combine it with others, or pick a part of it, before it is pickled."
            )
        parts = []
        for part in blocks(self._largest, block):
            draws = self._compute(part)
            for step in self._steps:
                draws = {key: step(paths) for key, paths in draws.items()}
            parts.append(draws)
        if len(parts) == 1:
            return parts[0]
        return {key: np.concatenate([draws[key] for draws in parts]) for key in parts[0]}

    def then(self, step: Callable[[Array], Array], size: int) -> "LazyPaths":
        """The paths with `step` applied to each source's. A long chain of steps does not nest."""
        following = LazyPaths(self, size)
        if self._kept is None:
            following._largest = max(size, self._largest)
        if self._steps:
            following._compute = self._compute
        following._steps = (*self._steps, step)
        return following

    def __getstate__(self) -> dict[str, Any]:
        kept = self() if can_keep(self._size) else None
        return vars(self) | {"_compute": None, "_steps": (), "_kept": kept}
