"""Every pair of features in one study: an interval that holds the truth, or a stated refusal.

f is a function of θ and of S, a standardised sum of the inputs whose distribution is known. So each
truth is a sum over one dimension. A new feature is one entry of a table, and the cases follow.
"""

import random
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pytest
from helpers import NORMAL, UNIT, tolerate_doubt
from scipy import special, stats

import condquad as cq

pytestmark = tolerate_doubt  # a warning excuses no interval

MULTIPLE = 2  # of each side of the 95% interval, beyond which an answer is wrong and not unlucky
THETAS = np.array([0.15, 0.45, 0.85])
SHIFT = 0.3  # of S, in `under`
EDGE = 0.32  # of S / 2 + θ, where f has its kink or its jump
CELLS = EDGE + np.arange(-4000, 8001) / 1000  # of S / 2 + θ


# The distributions of S. Each takes θ, and returns nodes and weights.
def continuous(dist, shift=0.0, drift=0.0):
    """The midpoint rule, on cells that end at the kink whatever θ is."""

    def rule(theta):
        edges = 2 * (CELLS - theta)
        return (edges[1:] + edges[:-1]) / 2, np.diff(dist(edges - shift - drift * theta))

    return rule


def atoms(nodes, weights):
    return lambda theta: (nodes, weights / np.sum(weights))


normal = partial(continuous, special.ndtr)
skewed = partial(continuous, lambda s: special.gammainc(16, np.maximum(16 + 4 * s, 0)))


class Input(NamedTuple):
    """An x_dist, and another for `under`, each with the distribution that it gives S."""

    total: Callable  # S, from x in the form that f is promised
    x_dist: Any
    moved: Any
    rule: Callable = normal()
    moved_rule: Callable = normal(SHIFT)


def shifted(total, x_dist, **rules):
    """`x_dist` takes the amount by which S is to move."""
    return Input(total, x_dist(0.0), x_dist(SHIFT), **rules)


def seeded_total(x):
    noise = [np.random.default_rng(seed).standard_normal() for seed in x["seed"]]
    return 0.96 * x["a"] + 0.28 * np.array(noise)


COUNTS = np.arange(41)
GRADES = {"low": -1.3, "high": 1.4, "mid": -0.1, "fair": 0.6}
CHANCES = np.array([0.3, 0.2, 0.35, 0.15])
ROWS = np.random.default_rng(0).gamma(9, 1 / 3, (2, 400)) - 3
TABLE = {"a": ROWS[0], "b": ROWS[1]}
WEIGHTS = special.expit(ROWS[0] - ROWS[1])
INPUTS = {
    "scalar": shifted(
        lambda x: x - 4,
        lambda shift: stats.gamma(16, shift, 0.25),
        rule=skewed(),
        moved_rule=skewed(SHIFT),
    ),
    "dict": shifted(
        lambda x: 0.6 * np.log(x["a"]) / 0.25 + 0.8 * (x["b"] - 5) / 2,
        lambda shift: {"b": stats.norm(5 + 2.5 * shift, 2), "a": stats.lognorm(0.25)},
    ),
    "correlated": shifted(
        lambda x: x.sum(axis=1) / 2,
        lambda shift: stats.multivariate_normal([1 + 2 * shift, -1], [[1, 0.5], [0.5, 2]]),
    ),
    "function": shifted(
        lambda x: x,
        lambda shift: lambda theta: stats.Normal(mu=shift + theta / 2 - 0.25),
        rule=normal(-0.25, drift=0.5),
        moved_rule=normal(SHIFT - 0.25, drift=0.5),
    ),
    "Transform": shifted(
        lambda x: 4 * np.log(x),
        lambda shift: cq.Transform(lambda u, theta: np.exp((u + theta / 2 + shift) / 4), NORMAL),
        rule=normal(drift=0.5),
        moved_rule=normal(SHIFT, drift=0.5),
    ),
    "discrete": Input(
        lambda x: (x - 9) / 3,
        stats.poisson(9),
        stats.poisson(10),
        atoms((COUNTS - 9) / 3, stats.poisson(9).pmf(COUNTS)),
        atoms((COUNTS - 9) / 3, stats.poisson(10).pmf(COUNTS)),
    ),
    "Categorical": Input(
        lambda x: np.array([GRADES[label] for label in x]),
        cq.Categorical(list(GRADES), CHANCES),
        cq.Categorical(list(GRADES), CHANCES[::-1]),
        atoms(np.array([*GRADES.values()]), CHANCES),
        atoms(np.array([*GRADES.values()]), CHANCES[::-1]),
    ),
    "Draws": shifted(
        lambda x: 0.6 * x["a"] + 0.8 * x["z"].sum(axis=1) / np.sqrt(12),
        lambda shift: {"a": stats.norm(shift / 0.6), "z": cq.Draws(12)},
    ),
    "Seed": shifted(seeded_total, lambda shift: {"a": stats.norm(shift / 0.96), "seed": cq.Seed()}),
    "Fidelity": shifted(
        lambda x: np.where(x["mesh"] == "fine", x["a"], 0.9 * x["a"] + 0.2),
        lambda shift: {"a": stats.norm(shift), "mesh": cq.Fidelity({"coarse": 1, "fine": 3})},
    ),
    "Samples": Input(
        lambda x: 0.6 * x["a"] + 0.8 * x["b"],
        cq.Samples(TABLE, WEIGHTS),
        cq.Samples(TABLE, 1 - WEIGHTS),
        atoms([0.6, 0.8] @ ROWS, WEIGHTS),
        atoms([0.6, 0.8] @ ROWS, 1 - WEIGHTS),
    ),
}


def past_edge(s, theta):
    return s / 2 + theta - EDGE


def ripple(t):
    return t + np.tanh(5 * t) / 2


# Functions of S and θ that rise with both, by the model that suits them. None is a polynomial.
MODELS = {
    "plain": lambda s, theta: np.tanh(s / 2) * np.exp(-theta) + np.sin(1.3 * theta),
    "trend": lambda s, theta: s * (0.3 + theta**2 / 3) + theta + 1e-6 * np.sin(2 * s + theta),
    "rotation": lambda s, theta: ripple(past_edge(s, theta)),
    "power": lambda s, theta: np.exp(0.7 * s + 0.2 * np.sin(s + theta) + 1.5 * theta - 1.5),
    "floor": lambda s, theta: np.maximum(np.arcsinh(past_edge(s, theta)), 0),
    "jump": lambda s, theta: (past_edge(s, theta) > 0) * (1 + np.tanh(s / 4 + theta) / 2),
}
# How the diagnostics name each, where it is not the plain process.
WORDS = {
    "trend": "around a polynomial",
    "rotation": "turned",
    "power": "for (log f|f to the power)",
    "floor": "cut off",
    "jump": "a jump across",
}

# Each entry of a curve is GAINS × f + TILTS × θ.
GAINS = np.linspace(1, 1.1, 25)
TILTS = 0.05 * np.sin(np.linspace(0, 3, 25))


class Case(NamedTuple):
    input: str
    output: str
    method: str
    model: str
    question: str
    goal: str
    store: str

    def shaped(self, values, theta):
        if self.output != "curve":
            return values
        return np.multiply.outer(values, GAINS) + np.multiply.outer(theta, TILTS)

    def f(self, x, theta):
        s = INPUTS[self.input].total(x)
        values = self.shaped(MODELS[self.model](s, theta), theta)
        return {"other": 100 * (s - theta), "asked": values} if self.output == "dict" else values

    def exact(self, theta, rule="rule"):
        means = [exact_mean(self.input, self.model, rule, at) for at in np.ravel(theta)]
        return self.shaped(np.reshape(means, np.shape(theta)), theta)

    def ask(self, posterior):
        asked = posterior["asked"] if self.output == "dict" else posterior
        return QUESTIONS[self.question].ask(asked, self)


@cache
def exact_mean(name, model, rule, theta):
    nodes, weights = getattr(INPUTS[name], rule)(theta)
    return weights @ MODELS[model](nodes, theta)


class Question(NamedTuple):
    ask: Callable  # from a Posterior and the case, to an Estimate
    truth: Callable  # from the case
    slack: float = 1e-6  # the error of that truth
    scale: float = 1.0  # of its error, beside that of a value


GRID = np.linspace(0, 1, 201)


def bowl(theta):
    return 4 * (theta - 0.7) ** 2


def level_of(case):
    return float(np.mean(case.exact(0.56)))


def true_crossing(case):
    level = level_of(case)
    if case.output != "curve":
        return 0.56
    thetas = np.linspace(0.4, 0.7, 301)
    return np.array([np.interp(level, curve, thetas) for curve in case.exact(thetas).T])


def true_minimum(case):
    return (case.exact(GRID).T + bowl(GRID)).min(axis=-1)


def true_expectation(case):
    return np.mean(case.exact((GRID[1:] + GRID[:-1]) / 2) ** 2, axis=0)


def limit_of(case):
    return float(MODELS[case.model](0.45, 0.6))


def true_chance(case):
    nodes, weights = INPUTS[case.input].rule(0.6)
    return weights @ (case.shaped(MODELS[case.model](nodes, 0.6), 0.6) > limit_of(case))


QUESTIONS = {
    "value": Question(lambda p, case: p(THETAS), lambda case: case.exact(THETAS)),
    "difference": Question(
        lambda p, case: p.difference(0.8, 0.3), lambda case: case.exact(0.8) - case.exact(0.3)
    ),
    "gradient": Question(
        lambda p, case: p.gradient(0.55),
        lambda case: (case.exact(0.5501) - case.exact(0.5499)) / 0.0002,
        scale=6,
    ),
    "expect": Question(lambda p, case: p.expect(np.square), true_expectation, 1e-4),
    "quantile": Question(lambda p, case: p.quantile(0.8), lambda case: case.exact(0.8)),
    "crossing": Question(lambda p, case: p.crossing(level_of(case)), true_crossing, 1e-5),
    "minimum": Question(lambda p, case: (p + bowl).minimum().value, true_minimum, 1e-4),
    "under": Question(
        lambda p, case: p.under(INPUTS[case.input].moved)(THETAS),
        lambda case: case.exact(THETAS, "moved_rule"),
    ),
    "ratio": Question(
        lambda p, case: p(0.6) / p(0.9), lambda case: case.exact(0.6) / case.exact(0.9), scale=2
    ),
    "outcome": Question(
        lambda p, case: p.outcome(0.6).probability(above=limit_of(case)), true_chance, 1e-3
    ),
}

FACTORS = Case(
    input=list(INPUTS),
    output=["scalar", "dict", "curve"],
    method=["joint", "two-stage"],
    model=list(MODELS),
    question=list(QUESTIONS),
    goal=["even", "goal"],
    store=["fresh", "reopened"],
)
PLAINEST = Case(*(levels[0] for levels in FACTORS))

# Pairs that are refused, with the words of the refusal.
REFUSED = {
    (("input", "Transform"), ("question", "under")): "under a Transform.*Give the base as x_dist",
    (("input", "Fidelity"), ("method", "two-stage")): "do not apply with a Fidelity",
}


def cost_of(case):
    """Roughly, in plain fits. A goal asks its question many times."""
    asking = 2 if case.question in ("expect", "quantile", "minimum", "crossing", "outcome") else 1
    outputs = {"dict": 1.5, "curve": 2 * asking}.get(case.output, 1)
    aiming = 3 if case.method == "two-stage" else 2
    return outputs * (aiming * asking if case.goal == "goal" else 1)


def is_allowed(case):
    """A refused pair would leave the case's other pairs untried."""
    # A jump summed over atoms is a staircase in θ, which has no slope to speak of.
    atomic = case.input in ("discrete", "Categorical", "Samples")
    if atomic and (case.model, case.question) == ("jump", "gradient"):
        return False
    return pairs_of(case).isdisjoint(REFUSED)


def pairs_of(levels):
    """From a level for each factor, with None for one that is not yet chosen."""
    named = zip(Case._fields, levels, strict=True)
    return set(combinations([(name, level) for name, level in named if level], 2))


def study_of(case):
    """Equal for cases that share their runs and their fit."""
    question = case.question if case.goal == "goal" else None
    return case._replace(question=question, store=None)


def covering_array(seed):
    """Greedy: a missing pair is put to a study that there is, or else starts a new one."""
    rng = random.Random(seed)
    named = [[(name, level) for level in levels] for name, levels in FACTORS._asdict().items()]
    pairs = [pair for two in combinations(named, 2) for pair in product(*two)]
    rng.shuffle(pairs)
    # Each input needs a study with each model, so those come first.
    pairs.sort(key=lambda pair: dict(pair).keys() != {"input", "model"})
    missing = set(pairs) - set(REFUSED)
    cases = []

    def merit(case):
        return is_allowed(case), len(pairs_of(case) & missing) - cost_of(case), rng.random()

    def completed(case):
        for name, levels in FACTORS._asdict().items():
            if getattr(case, name) is None:
                case = max((case._replace(**{name: level}) for level in levels), key=merit)
        return case

    for pair in pairs:
        if pair in missing:
            given = dict(pair)
            starts = [
                study._replace(**given)
                for study in map(study_of, cases)
                if all(getattr(study, name) in (None, level) for name, level in pair)
            ]
            starts = [start for start in starts if is_allowed(start)]
            starts = starts or [Case(**dict.fromkeys(Case._fields) | given)]
            cases.append(max(map(completed, starts), key=merit))
            missing -= pairs_of(cases[-1])
    return sorted(cases)


CASES = covering_array(seed=97)  # a seed that needs few studies


def marked(cases):
    """Two studies in three are slow, and so is a costly case."""
    studies = list(dict.fromkeys(map(study_of, cases)))
    for case in cases:
        slow = studies.index(study_of(case)) % 3 or cost_of(case) > 2
        marks = [pytest.mark.slow] if slow else []
        yield pytest.param(case, marks=marks, id="-".join(case))


@pytest.fixture(scope="module")
def posterior_of(tmp_path_factory):
    @cache
    def run(study):
        store = tmp_path_factory.mktemp("pairs") / "study.db"
        posterior = cq.parametric(
            study.f,
            INPUTS[study.input].x_dist,
            UNIT,
            budget=64 if study.method == "two-stage" else 32,
            method=study.method,
            goal=study.ask if study.question else None,
            store=store,
            rng=0,
        )
        return posterior, store

    @cache
    def reopen(study):
        with cq.Study(INPUTS[study.input].x_dist, UNIT, store=run(study)[1]) as reopened:
            return reopened.fit()

    def posterior_of(case):
        study = study_of(case)
        return run(study)[0] if case.store == "fresh" else reopen(study)

    return posterior_of


def widest_of_use(case):
    """A half-width, for an I that rises by about 1 over θ. So few runs say less of a rough f."""
    rough = case.model == "jump" or case.input in ("Draws", "Seed")
    return QUESTIONS[case.question].scale * (1 if rough else 0.25)


@pytest.mark.parametrize("case", list(marked(CASES)))
def test_the_interval_holds_the_truth(case, posterior_of):
    posterior = posterior_of(case)
    assert posterior.diagnostics.method == case.method
    estimate = case.ask(posterior)
    question = QUESTIONS[case.question]
    truth = question.truth(case)
    assert np.shape(estimate.mean) == np.shape(truth)
    low, high = estimate.interval()
    assert np.all(truth >= estimate.mean - MULTIPLE * (estimate.mean - low) - question.slack)
    assert np.all(truth <= estimate.mean + MULTIPLE * (high - estimate.mean) + question.slack)
    assert np.all(high - low <= 2 * widest_of_use(case))


@pytest.mark.parametrize("pair", REFUSED, ids=lambda pair: "-".join(dict(pair).values()))
def test_a_refusal_says_why(pair, posterior_of):
    case = PLAINEST._replace(**dict(pair))
    with pytest.raises((TypeError, ValueError), match=REFUSED[pair]):
        case.ask(posterior_of(case))


@pytest.mark.parametrize("model", WORDS)
def test_each_function_reaches_its_model(model, posterior_of):
    """Not in every case, since noise, labels or two stages may rule a model out."""
    cases = [case for case in CASES if (case.model, case.method) == (model, "joint")]
    cases.sort(key=lambda case: (case.output, case.goal) != ("scalar", "even"))
    assert any(re.search(WORDS[model], str(posterior_of(case).diagnostics)) for case in cases)


def test_the_cases_cover_every_allowed_pair():
    for first, second in combinations(Case._fields, 2):
        met = {(getattr(case, first), getattr(case, second)) for case in CASES}
        for one, other in product(getattr(FACTORS, first), getattr(FACTORS, second)):
            refused = ((first, one), (second, other)) in REFUSED
            assert ((one, other) in met) != refused, (one, other)
