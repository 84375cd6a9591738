"""The expected value of sample information, from a simulator."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import read_rng
from .._arrays.columns import check_same_order
from .._arrays.layout import Layout
from .._estimates.estimate import Estimate
from .._measures.conditional import Conditional
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._progress import shows_progress
from .._quadrature.expectation import Expectation
from .._results.posterior import Posterior
from .._types import Array, Distribution
from .._uncertainty.replicates import replicate_error
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add
from .options import Options, finished_study, over_all_inputs
from .value.controls import Controls
from .value.decision import Decision, choices, over_best, read_population, read_prices
from .value.modelled import decision_of, decision_question, given_inputs
from .value.regression import Regression
from .value.trials import Trials

# Independent scrambles of the inputs, whose spread shows the error, and the rows of each.
_REPLICATES = 16
_ROWS = 4096
# Rows from which the choice is learned. It errs at second order, so a slow search gets fewer.
_LEARNED = 32_768
_LEARNED_FOR_SEVERAL = 8192
_FEWEST_REPEATS = 2
_MOST_REPEATS = 16
_PRECISION = 1e-3
_ANCHORS = 512


@shows_progress
def evsi(
    f: Callable[..., Any],
    x_dist: Distribution,
    *,
    trial: Callable[..., Any],
    size: ArrayLike,
    budget: int,
    wtp: ArrayLike | None = None,
    population: ArrayLike = 1.0,
    **options: Unpack[Options],
) -> Estimate:
    """Estimate the value of running a trial before choosing between options.

    Parameters
    ----------
    f, x_dist, budget, wtp, **options
        As in `evppi`. The budget goes to f alone: trials are simulated on its fitted model.
    trial : callable
        ``trial(x, size, rng)`` gets n rows of inputs, as f does, simulates one trial for each,
        and returns its summaries, ``(n,)`` or ``(n, s)``. It should be cheap, as it simulates
        up to a million trials for each size.
    size : number or list of numbers
        A list adds a last axis to the result.
    population : number or list of numbers
        Multiplies the result: the people whom the decision affects. It may have one value for
        each size, as a larger trial reports later.

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> trial = lambda x, size, rng: rng.normal(x, size**-0.5)
    >>> value = cq.evsi(lambda x: x, stats.norm(), trial=trial, size=[1, 100], budget=16, rng=0)
    >>> value.mean.round(2)
    array([0.28, 0.4 ])
    """
    joint = over_all_inputs(x_dist, options)
    prices = read_prices(wtp)
    rng = read_rng(options.get("rng"))
    probe = joint.values(sobol_scores(joint.dim, 0, 16, 0))
    trials = Trials.read(trial, size, joint.layout, probe, rng.spawn(1)[0])
    check_same_order({"size": size, "population": population})
    people = read_population(population, trials.sizes)

    def answer(posterior: Posterior) -> Estimate:
        decision, used = decision_of(posterior._fit, prices)
        f_itself = given_inputs(posterior._fit, used, Conditional(joint, np.arange(joint.dim)))
        simulation = _Simulation(f_itself, joint, decision, trials)
        values = list(map(simulation.value, trials.each))
        estimate = decision.value_of_information(
            values, people, posterior.diagnostics, trials.column
        )
        return trials.arranged(estimate)

    question = decision_question(answer, prices, options, aimed=False)
    with finished_study(f, x_dist, None, budget, options, question) as (posterior, _):
        return answer(posterior)._detached()


class _Simulation:
    """Many rows of the fitted f. Choices are learned from one trial each, and scored on others."""

    def __init__(self, f: Expectation, joint: Measure, decision: Decision, trials: Trials) -> None:
        self._decision = decision
        self._trials = trials
        rng = np.random.default_rng(trials.seed)
        seeds = rng.integers(2**32, size=_REPLICATES).tolist()
        scores = np.stack([sobol_scores(joint.dim, 0, _ROWS, seed) for seed in seeds], axis=1)
        self._x = joint.values(scores.reshape(-1, joint.dim))
        self._y = f.mean(self._x)
        # The regression sees only differences, which are what `_between` turns into benefits.
        maps = [decision.effects] if decision.prices is None else [decision.effects, decision.costs]
        tables = [self._y @ linear_map.T for linear_map in maps]
        self._between, self._differences = Decision.between(tables, decision.prices)
        self._anchors = np.arange(_ANCHORS) * _REPLICATES
        self._at_anchors = f.predict(self._x[self._anchors])
        self._controls: dict[int, Controls] = {}

    def _learn(self, size: float) -> Regression:
        several = self._trials.summaries(self._x[:16], size, 0).layout.dim > 1
        rows = _LEARNED_FOR_SEVERAL if several else _LEARNED
        x = self._x[:rows]
        y = self._differences[:rows]
        if rows not in self._controls:
            self._controls[rows] = Controls(x, y)
        layout = Layout.unnamed("difference ", y.shape[1])
        summaries = self._trials.summaries(x, size, 0)
        reads = partial(self._trials.reads, x, size)
        return Regression(summaries, y, layout, self._controls[rows], reads)

    def value(self, size: float) -> Uncertain:
        regression = self._learn(size)
        fits: list[Array] = []
        while True:
            for repeat in range(len(fits), max(2 * len(fits), _FEWEST_REPEATS)):
                fitted = regression(self._trials.summaries(self._x, size, 1 + repeat).values)
                fits.append(np.ascontiguousarray(fitted.T))
            sampled, modelled = self._score(regression, fits)
            precise = sampled.std <= np.maximum(modelled.std, _PRECISION * sampled.mean.max())
            if len(fits) >= _MOST_REPEATS or precise.all():
                return add(sampled, modelled)

    def _score(self, regression: Regression, fits: list[Array]) -> tuple[Uncertain, Uncertain]:
        """For each price: the gain with its error from sampling, and the two models' error."""
        count = len(self._y)
        replicates = []
        pulls = []
        regrets = []
        each = zip(self._between.loadings(count), self._decision.loadings(count), strict=True)
        for between, loadings in each:
            chosen = np.mean([choices(between @ fit) for fit in fits], axis=0)
            advantage = over_best(loadings, self._y.mean(axis=0))
            gains = (chosen * (advantage @ self._y.T)).sum(axis=1)
            replicates.append(gains.reshape(len(gains), _ROWS, _REPLICATES).mean(axis=1))
            pulls.append(advantage.swapaxes(1, 2) @ chosen[..., self._anchors] / _ANCHORS)
            regrets.append(regression.expected_regret(between))
        means = np.vstack(replicates).T
        sampled = replicate_error(means.mean(axis=0), means, key_of(self._trials.seed))
        weights = np.concatenate(pulls)
        zero = np.zeros(len(weights))
        from_f = self._at_anchors.through(
            zero, lambda e: np.tensordot(e, weights, ([1, 2], [2, 1]))
        )
        key = key_of(self._trials.seed, "regression")
        from_choices = Uncertain.linear(
            zero, np.concatenate(regrets)[None], key, Source.INTEGRATION
        )
        return sampled, add(from_f, from_choices)
