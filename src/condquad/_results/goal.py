"""A user's goal: asking it, and reading its linear form for a design."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from .._errors import MUTED, NoAnswerError
from .._estimates.estimate import Estimate
from .._quadrature.expectation import Site
from .._quadrature.fit import Fit
from .._quadrature.functional import Functional
from .._types import Array, Indices
from .._uncertainty.paths import PATHS, root_mean_square, with_std
from .posterior import Posterior

Goal: TypeAlias = Callable[[Posterior], Estimate]

_MOST_ENTRIES = 64  # of a goal that a design heeds, as for I itself
_MOST_POINTS = 448  # of one expectation, on which the goal is regressed
_MOST_COLUMNS = 16  # outputs to regress on: those of a curve say little that these do not
_FOCUS = 64  # points that stand for all those that an answer rests on
_RIDGES = 10.0 ** -np.arange(0, 14.5, 0.5)  # over the largest squared singular value


def check_goal(goal: object) -> None:
    if goal is not None and not callable(goal):
        raise TypeError(
            f"goal is {goal!r}. Give a function from a Posterior to an Estimate, such as "
            "lambda p: p.minimum().value."
        )


def checked(goal: Goal) -> Goal:
    """The same goal, whose failures say that they are its own."""

    def answer(posterior: Posterior) -> Estimate:
        try:
            estimate = goal(posterior)
        except NoAnswerError:
            raise
        except Exception as error:
            raise ValueError(
                f"goal failed with {type(error).__name__}: {error} Mend it, and continue."
            ) from error
        if not isinstance(estimate, Estimate):
            raise TypeError(
                f"goal returned a {type(estimate).__name__}. It must return an Estimate, such as "
                "p(0.5), p.minimum().theta or p.outcome(0.5).std()."
            )
        if not any(site.expectation.key == posterior._fit.key for site in estimate._value.sites):
            raise TypeError(
                "goal returned an Estimate that does not come from its argument, so no run can be "
                "aimed at it. Do not build one from numbers or from sample: use arithmetic on the "
                "posterior's own estimates, as in lambda p: p(1) / p(0)."
            )
        return estimate

    return answer


def ask_quietly(goal: Goal, posterior: Posterior) -> Estimate | None:
    """The goal's answer, or None if the runs so far give it none."""
    token = MUTED.set(True)
    try:
        return goal(posterior)
    except NoAnswerError:
        return None
    finally:
        MUTED.reset(token)


def linearise(goal: Goal, posterior: Posterior) -> list[Functional]:
    """Linear functions of I that err as the goal does, by regressing its paths on theirs."""
    answer = ask_quietly(goal, posterior)
    fit = posterior._fit
    if answer is None or not (sites := _merged(answer._value.sites, fit)):
        return []
    responses = _paths_of(answer, fit.key)
    if not responses.any():
        return []
    sites = [_thinned(site, responses, fit.key) for site in sites]
    errors = [_standard_paths(site, fit.key) for site in sites]
    regressors = np.hstack([each.reshape(PATHS, -1) for each in errors])
    slopes, unexplained = _ridge_regression(regressors, responses)
    splits = np.cumsum([each[0].size for each in errors])[:-1]
    parts = zip(sites, errors, np.hsplit(slopes, splits), strict=True)
    return [_functional(site, paths, part, responses, unexplained) for site, paths, part in parts]


def _ridge_regression(regressors: Array, responses: Array) -> tuple[Array, float]:
    """The slopes, (r, columns), and the share of the responses' squares that they leave out.

    There may be more columns than paths. Without a ridge, what is not linear in the goal would be
    fitted by huge slopes of alternating sign. The ridge is that with the least left-out error.
    """
    left, values, right = np.linalg.svd(regressors, full_matrices=False)
    projected = left.T @ responses
    outside = responses - left @ projected
    room = np.maximum(1 - (left**2).sum(axis=1), 0) * (len(values) < PATHS)

    def left_out(ridge: float) -> float:
        shrunk = ridge / (values**2 + ridge)
        residuals = outside * (len(values) < PATHS) + left @ (shrunk[:, None] * projected)
        return float(((residuals / (room + left**2 @ shrunk)[:, None]) ** 2).sum())

    ridge = min(_RIDGES * (values[0] ** 2 or 1), key=left_out)
    slopes = (projected.T * values / (values**2 + ridge)) @ right
    return slopes, min(left_out(ridge) / (responses**2).sum(), 1.0)


def _paths_of(answer: Estimate, key: int) -> Array:
    """The answer's sample paths, (PATHS, r), at about unit size.

    Entries with different names may have different units.
    """
    value = answer._value
    entries = np.random.default_rng(0).permutation(value.mean.size)[:_MOST_ENTRIES]
    chosen = value.rearranged(lambda values: values.ravel()[entries])
    paths = chosen.paths().get(key, np.zeros((PATHS, len(entries))))
    sizes = root_mean_square(paths)
    names = (
        entries % len(answer.names) if answer.names and not answer._shown.outputs else 0 * entries
    )
    units = np.array([sizes[names == name].max() for name in names])
    return np.asarray(paths / np.where(units > 0, units, 1))


def _merged(sites: Sequence[Site], fit: Fit) -> list[Site]:
    """One for each expectation of this fit that was read."""
    groups: dict[object, list[Site]] = {}
    for site in sites:
        if site.expectation.key == fit.key:
            if underlying := site.expectation.underlying:
                site = underlying(site)
            name = (id(site.expectation.targets), site.expectation.outputs.names)
            groups.setdefault(name, []).append(site)
    distinct = []
    for group in groups.values():
        theta = np.vstack([site.theta for site in group])
        theta = np.unique(theta, axis=0) if theta.size else theta[:1]
        focus = [site.focus for site in group if site.focus is not None]
        expectation = group[0].expectation
        columns = np.linspace(0, expectation.outputs.dim - 1, _MOST_COLUMNS).astype(np.intp)
        thinned = expectation.select(np.unique(columns))
        distinct.append(Site(thinned, theta, np.vstack(focus) if focus else None))
    return distinct


def _standard_paths(site: Site, key: int) -> Array:
    """The site's sample paths, (PATHS, m, k), in units of each output's spread."""
    scale = site.expectation.terms.scale
    paths = site.expectation.predict(site.theta).paths()[key]
    return np.asarray(paths / np.where(scale > 0, scale, 1))


def _thinned(site: Site, responses: Array, key: int) -> Site:
    """Points are kept with a chance that grows with how much their errors move with the goal's."""
    if len(site.theta) <= _MOST_POINTS:
        return site
    rng = np.random.default_rng(0)
    site = replace(site, theta=site.theta[rng.permutation(len(site.theta))[:8192]])
    affinity = _affinity(_standard_paths(site, key), responses)
    chance = affinity / affinity.sum() + 0.25 / len(affinity)
    kept = rng.choice(len(chance), _MOST_POINTS, replace=False, p=chance / chance.sum())
    return replace(site, theta=site.theta[kept])


def _affinity(paths: Array, responses: Array) -> Array:
    """How much each point's error moves with the goal's, (m,), beyond chance.

    A point that only might be in a tail counts when its error is large, so squares are tried too.
    """
    unit = with_std(paths, np.ones(1))
    centred = with_std(responses - responses.mean(axis=0), np.ones(1))
    terms = (unit, (unit**2 - (unit**2).mean(axis=0)) / np.sqrt(2))
    squares = sum((np.tensordot(centred, each, (0, 0)) / PATHS) ** 2 for each in terms)
    return np.asarray(np.maximum(squares - 4 / PATHS, 0).sum(axis=(0, 2)) + 1e-9)


def _spread_by(shares: Array) -> Indices:
    edges = np.cumsum(shares)
    return np.asarray(np.searchsorted(edges, edges[-1] * np.arange(0.5, _FOCUS) / _FOCUS))


def _functional(
    site: Site, paths: Array, slopes: Array, responses: Array, unexplained: float
) -> Functional:
    slopes = slopes.reshape(len(slopes), *paths.shape[1:])
    sizes = root_mean_square(paths)
    common = np.abs(slopes.sum(axis=1)) @ sizes.min(axis=0)
    contrast = bool(common.sum() < 0.3 * root_mean_square(responses).sum())
    focus = site.focus
    pull = np.hypot.reduce(slopes, axis=0) * sizes
    if focus is None and len(site.theta) > _FOCUS and pull.any():
        # A sum over θ is best learnt from the middle of its terms, but only if the fit is right
        # about which terms it has. So each point that may be one of them also counts by itself.
        picks = _spread_by(_affinity(paths, responses))
        focus = site.theta[picks]
        shares = pull.sum(axis=0) / pull.sum()
        size = np.sqrt(np.sqrt(unexplained) * np.mean(responses**2) * len(slopes) / _FOCUS)
        alone = np.zeros((_FOCUS, *sizes.shape))
        alone[np.arange(_FOCUS), picks] = size * shares / (root_mean_square(sizes[picks]) + 1e-300)
        slopes = np.concatenate([slopes, alone])
    elif focus is None:
        focus = site.theta[_spread_by((pull.sum(axis=1) / (pull.max() or 1)) ** 2 + 1e-9)]
    scale = site.expectation.terms.scale
    weights = slopes / np.where(scale > 0, scale, 1)
    return Functional(site.expectation, site.theta, weights, focus, contrast)
