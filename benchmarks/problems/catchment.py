"""HYMOD on the record that comes with spotpy, with AR(1) errors on log(1 + flow)."""

import runpy
from functools import cache
from pathlib import Path

import numba
import numpy as np

SCRIPT = Path(__file__).parents[2] / "examples" / "gallery" / "catchment.py"
STD, CORRELATION, DAYS = 0.5, 0.9, 730


@cache
def case():
    return runpy.run_path(str(SCRIPT))


@numba.njit
def _flows(parameters, rain, evaporation):
    """A Pareto soil store that feeds one slow and three quick reservoirs (Moore, 1985)."""
    flows = np.empty((len(parameters), len(rain)))
    for row, (deepest, spread, share, slow, quick) in enumerate(parameters):
        full, soil, stores = deepest / (1 + spread), 0.0, np.zeros(4)
        for day in range(len(rain)):
            level = deepest * (1 - abs(1 - soil / full) ** (1 / (1 + spread)))
            wet = full * (1 - (1 - min((level + rain[day]) / deepest, 1)) ** (1 + spread))
            runoff = max(rain[day] - (wet - soil), 0)
            soil = max(wet * (1 - evaporation[day] / full), 0)
            base = slow * (stores[3] + (1 - share) * runoff)
            stores[3] += (1 - share) * runoff - base
            passed = share * runoff
            for j in range(3):
                total = stores[j] + passed
                passed = quick * total
                stores[j] = total - passed
            flows[row, day] = base + passed
    return flows


def flows(x, more_rain=0.0):
    """Quick enough for MCMC, (n, days), for x as a dict or as rows."""
    rows = np.column_stack(list(x.values())) if isinstance(x, dict) else x
    rain, evaporation = (case()[name].to_numpy() for name in ("rain", "evaporation"))
    return case()["LITRES"] * _flows(rows, rain * (1 + more_rain), evaporation)[:, 366:]


def observed_flows(x):
    return flows(x)[:, :DAYS]


def yearly_peak(x):
    return flows(x, 0.2).reshape(-1, 3, 365).max(axis=2).mean(axis=1)


def log_likelihood(y, x):
    misses = (np.log1p(case()["gauged"].to_numpy()[366 : 366 + DAYS]) - np.log1p(y)) / STD
    shocks = (misses[:, 1:] - CORRELATION * misses[:, :-1]) ** 2 / (1 - CORRELATION**2)
    return -(misses[:, 0] ** 2 + shocks.sum(axis=1)) / 2


def exact_draws():
    """By emcee on the model itself, from the best of many draws of the prior."""
    import emcee

    low, high = np.transpose([each.support() for each in case()["prior"].values()])

    def log_density(x):
        inside = ((low < x) & (x < high)).all(axis=1)
        return np.where(inside, log_likelihood(observed_flows(np.clip(x, low, high)), x), -np.inf)

    starts = np.random.default_rng(0).uniform(low, high, (20_000, len(low)))
    moves = [(emcee.moves.DEMove(), 0.7), (emcee.moves.StretchMove(), 0.3)]
    sampler = emcee.EnsembleSampler(40, len(low), log_density, moves=moves, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(starts[np.argsort(-log_density(starts))[:40]], 3000)
    return sampler.get_chain(discard=1000, thin=10, flat=True)
