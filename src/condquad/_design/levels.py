"""How many runs each level of fidelity should get, by the variance removed for the cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._measures.measure import Ladder
from .._models.ladder import FEWEST_AT_LEVEL
from .._results.expectation import Expectation
from .._results.tape import Functional
from .._types import Array, Indices
from .active import MAX_ACTIVE

_CHEAPER = 0.6  # than the level above it, for a level to be worth a trial
_SMOOTH_RATE = 3.0  # the power of the runs at which the variance of a smooth f falls
_GROWTH = 4  # of a level's runs in one batch, beyond which that rate says little
_UNPROVEN = 3  # cheap runs for each true one, before any has shown its worth
_MOST_NOISY = 50_000  # runs at a cheap level; a smooth one stops at MAX_ACTIVE
# Few true runs can miss how the levels differ, so they get this share of the cost regardless.
_TRUE_SHARE = 0.4


@dataclass(frozen=True)
class Needs:
    """By level: the variance that it adds, the rate at which that falls, and its companions."""

    variance: Array
    rates: Array
    bundles: Array  # [a, b] is 1 if a run at level a is repeated at level b, a itself included


def first_needs(ladder: Ladder, counts: Indices, room: float) -> Needs:
    """Before any result: levels far enough apart in cost, each run repeated at the cheaper ones."""
    tried = [ladder.top]
    for level in range(ladder.top - 1, -1, -1):
        affordable = FEWEST_AT_LEVEL * ladder.shares[[*tried, level]].sum() <= room
        if ladder.costs[level] <= _CHEAPER * ladder.costs[tried[-1]] and affordable:
            tried.append(level)
    used = np.isin(np.arange(len(counts)), tried)
    return Needs(
        used / np.maximum(counts, 1),
        np.ones(len(used)),
        np.tril(np.outer(used, used)).astype(float),
    )


def at_level(aims: Sequence[Functional], level: int) -> list[Functional]:
    parts = ((aim, aim.integral.model.rung(level)) for aim in aims)
    return [
        replace(a, integral=Expectation(m, a.integral.family)) for a, m in parts if m.surrogates
    ]


def measured_needs(
    integral: Expectation, aims: Sequence[Functional], theta: Array, ladder: Ladder
) -> Needs:
    """For the goal if there is one, and otherwise for I at these θ."""
    model = integral.model
    count = len(ladder.costs)
    variance = np.zeros(count)
    rates = np.full(count, _SMOOTH_RATE)
    bundles = np.eye(count)
    for level in range(count):
        for parent in set().union(*(each.parents(level) for _, each in model.surrogates)):
            bundles[level] = np.maximum(bundles[level], bundles[parent])
        if not (part := model.rung(level)).surrogates:
            continue
        process = part.surrogates[0][1].leader().process
        if process.noise.mean() > 0.4 * np.mean(process.residuals**2):
            rates[level] = 1
        for aim in at_level(aims, level):
            errors = aim.integral.errors(aim.theta, 32, np.random.default_rng(0), tails=False)[1]
            draws = [np.tensordot(aim.weights, error[:, aim.columns], 2) for error in errors]
            variance[level] += np.square(draws).sum()
        if not aims:
            own = np.concatenate([columns for columns, _ in part.surrogates])
            found = part.predict(integral.family.target(theta)).variance
            variance[level] = found[own].mean(axis=1) @ model.term_sizes[own] ** 2
    return Needs(variance, rates, bundles)


def allocate(needs: Needs, ladder: Ladder, counts: Indices, cost: float, runs: float) -> Indices:
    """How many bundles to start at each level, within this cost and this number of runs."""
    prices = needs.bundles @ ladder.shares
    sizes = needs.bundles.sum(axis=1)
    base = np.maximum(counts, 1)
    added = np.zeros(len(counts), np.intp)
    most = np.where(needs.rates > 1, MAX_ACTIVE, _MOST_NOISY)
    spent = 0.0
    made = 0.0
    while True:
        now = counts + added @ needs.bundles
        step = (
            1 + int(now.min(initial=np.inf, where=needs.variance > 0) // 64)
            if needs.variance.any()
            else 1
        )
        fits = (spent + step * prices <= cost + 1e-9) & (made + step * sizes <= runs)
        if not fits.any():
            step = 1
            fits = (spent + prices <= cost + 1e-9) & (made + sizes <= runs)
        fits[:-1] &= (needs.variance > 0)[:-1] & (now < most)[:-1]
        fits[:-1] &= (now < np.maximum(_GROWTH * counts, _UNPROVEN * now[-1]))[:-1]
        if not fits.any():
            return added
        at = np.maximum(now, 1)
        gains = needs.variance * needs.rates * (base / at) ** needs.rates / at
        level = int(np.where(fits, needs.bundles @ gains / prices, -1).argmax())
        if fits[-1] and (
            now[-1] < FEWEST_AT_LEVEL or now[-1] < _TRUE_SHARE * (now @ ladder.shares)
        ):
            level = ladder.top
        added[level] += step
        spent = spent + step * prices[level]
        made = made + step * sizes[level]
