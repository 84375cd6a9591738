"""How many runs each level of fidelity should get, by the variance removed for the cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._emulators.multifidelity import FEWEST_AT_LEVEL
from .._measures.measure import FidelityLevels
from .._quadrature.fit import JointFit
from .._quadrature.functional import Functional
from .._types import Array, Indices
from .active import MAX_ACTIVE

_MOST_COST_RATIO = 0.6  # than the level above it, for a level to be worth a trial
_SMOOTH_RATE = 3.0  # the power of the runs at which the variance of a smooth f falls
_GROWTH = 4  # of a level's runs in one batch, beyond which that rate says little
_UNPROVEN = 3  # cheap runs for each true one, before any has shown its worth
_MOST_NOISY = 50_000  # runs at a cheap level; a smooth one stops at MAX_ACTIVE
# Few true runs can miss how the levels differ, so they get this share of the cost regardless.
_FINEST_LEVELS_SHARE = 0.4


@dataclass(frozen=True)
class Needs:
    """Each level's added variance, the rate at which that falls, and its companions."""

    variance: Array
    rates: Array
    bundles: Array  # [a, b] is 1 if a run at level a is repeated at level b, a itself included


def first_needs(fidelity: FidelityLevels, counts: Indices, room: float) -> Needs:
    """The needs before any result: levels far apart in cost, each run repeated at cheaper ones."""
    tried = [fidelity.top]
    for level in range(fidelity.top - 1, -1, -1):
        affordable = FEWEST_AT_LEVEL * fidelity.shares[[*tried, level]].sum() <= room
        if fidelity.costs[level] <= _MOST_COST_RATIO * fidelity.costs[tried[-1]] and affordable:
            tried.append(level)
    used = np.isin(np.arange(len(counts)), tried)
    return Needs(
        used / np.maximum(counts, 1),
        np.ones(len(used)),
        np.tril(np.outer(used, used)).astype(float),
    )


def measured_needs(
    fit: JointFit, aims: Sequence[Functional], theta: Array, fidelity: FidelityLevels
) -> Needs:
    """The levels' needs, for the goal if there is one, and otherwise for I at these θ."""
    count = len(fidelity.costs)
    variance = np.zeros(count)
    rates = np.full(count, _SMOOTH_RATE)
    bundles = np.eye(count)
    for level in range(count):
        for parent in set().union(*(each.parents(level) for each in fit.emulators)):
            bundles[level] = np.maximum(bundles[level], bundles[parent])
        if not (parts := fit.emulators_at(level)):
            continue
        process = next(iter(parts.values())).base_gp.process
        if process.noise.mean() > 0.4 * np.mean(process.residuals**2):
            rates[level] = 1
        for aim in aims:
            integrals = fit.at_level(aim.expectation.targets, level).integrals
            paths = replace(aim.expectation, integrals=integrals).predict(aim.theta).paths()
            variance[level] += np.square(
                np.tensordot(paths[fit.key], aim.weights, ((1, 2), (1, 2)))
            ).sum()
        for number, integral in ({} if aims else fit.at_level(fit.family, level).integrals).items():
            sizes = fit.terms.sizes[fit.terms.sets[number]]
            variance[level] += integral.predict(theta).variance.mean(axis=0) @ sizes**2
    return Needs(variance, rates, bundles)


def allocate(
    needs: Needs, fidelity: FidelityLevels, counts: Indices, cost: float, runs: float
) -> Indices:
    """How many bundles to start at each level, within this cost and this number of runs."""
    prices = needs.bundles @ fidelity.shares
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
            now[-1] < FEWEST_AT_LEVEL or now[-1] < _FINEST_LEVELS_SHARE * (now @ fidelity.shares)
        ):
            level = fidelity.top
        added[level] += step
        spent = spent + step * prices[level]
        made = made + step * sizes[level]
