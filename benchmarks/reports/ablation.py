"""What is lost when each model, proposer or design rule is turned off, for docs/method.md."""

import argparse
import time
from contextlib import ExitStack
from functools import cache, partial

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import (
    PROBLEMS,
    SETS,
    Score,
    Trial,
    by_case,
    named_questions,
    trial,
)
from benchmarks.problems import applications
from benchmarks.problems.reference import Problem
from benchmarks.publishing import publish, short, table
from benchmarks.switches import SWITCHES

HEADER = ["Problems", "Error", "Worst problem", "Coverage", "Worst coverage", "Width", "Time"]


def _noisy(mean, std):
    """A problem with no x to speak of, whose runs scatter about `mean`."""

    def f(x, theta):
        luck = np.random.default_rng(np.abs(x).view(np.uint64).tolist())
        return mean(theta) + 0.1 * x + std(theta) * luck.normal(size=len(x))

    return Problem(f, stats.norm(), stats.uniform(), mean)


def _moving_kink(x, theta):
    return np.abs(TIMES - (0.3 + 0.3 * theta + 0.1 * x)[:, None])


def _mean_of_moving_kink(theta):
    return stats.foldnorm.mean(np.abs(TIMES - 0.3 - 0.3 * theta[:, None]) / 0.1, scale=0.1)


def _ripple(theta):
    return theta + 0.1 * np.sin(150 * theta)


TIMES = np.linspace(0, 1, 100)
# Some parts act only on problems like these, at these budgets.
SPECIAL = {
    "faint effect": (_noisy(lambda t: 0.4 * t, np.ones_like), 200),
    "uneven noise": (_noisy(lambda t: np.sin(3 * t), lambda t: 0.02 + t**2), 200),
    "many noisy runs": (_noisy(lambda t: np.sin(9 * t), np.ones_like), 3000),
    "ripple": (Problem(lambda x, t: x + _ripple(t), stats.norm(), stats.uniform(), _ripple), 64),
    "moving kink": (Problem(_moving_kink, stats.norm(), stats.uniform(), _mean_of_moving_kink), 64),
    **{f"{name} at 256": (problem, 256) for name, problem in SETS["stochastic"].items()},
}


@cache
def _case(name, runs):
    """The problem, its budget, some values of θ, and I at each."""
    if name in applications.PROBLEMS:
        known = applications.KNOWN[name]
        budget = min(map(int, known["peers"]))
        return applications.PROBLEMS[name], budget, *map(np.array, (known["theta"], known["mean"]))
    problem, runs = SPECIAL.get(name) or (PROBLEMS[name], runs)
    if (listed := name.removesuffix(" at 256")) in PROBLEMS:
        return problem, runs, *named_questions(listed)
    thetas = np.linspace(0.02, 0.98, 32)
    return problem, runs, thetas, problem.truth(thetas)


@cache
def _warm_up():
    """Loads the compiled loops, which would count towards the first problem's time."""
    for name in ("dose", "sir"):
        trial(name, 32, 0, {})


def _measured(name, runs, seed, context):
    problem, runs, thetas, truth = _case(name, runs)
    start = time.process_time()
    with context:
        posterior = cq.parametric(
            problem.f, problem.x_dist, problem.theta_dist, budget=runs, rng=seed
        )
        estimate = posterior(thetas)
    seconds = time.process_time() - start
    if truth.ndim > 1:  # a curve
        return Trial(
            *(np.ravel(each - truth) for each in (estimate.mean, *estimate.interval())), seconds
        )
    return Trial.of(estimate, truth, seconds)


def _with_all(name, seed, runs):
    """The trial, and the parts that were at work in it."""
    _warm_up()
    at_work = set()
    watchers = ExitStack()
    for part in SWITCHES:
        watchers.enter_context(SWITCHES[part].watched(partial(at_work.add, part)))
    return _measured(name, runs, seed, watchers), at_work


def _without(part, name, seed, runs):
    _warm_up()
    return _measured(name, runs, seed, SWITCHES[part].off())


def _changes(pairs):
    """The cells of a row, from {problem: (its score with the part, and without)}."""
    if not pairs:
        return [0, *[""] * len(HEADER[1:])]
    floors = {name: 1e-9 * _case(name, 0)[3].std() for name in pairs}
    ratios = {
        name: max(off.error, floors[name]) / max(on.error, floors[name])
        for name, (on, off) in pairs.items()
    }
    worst = max(ratios, key=ratios.get)
    lost = {name: on.coverage - off.coverage for name, (on, off) in pairs.items()}
    exposed = max(lost, key=lost.get)
    sides = list(zip(*pairs.values(), strict=True))
    on, off = (sum(score.seconds for score in side) for side in sides)
    return [
        len(pairs),
        f"× {short(stats.gmean(list(ratios.values())), 3)}",
        f"× {short(ratios[worst])}, {worst}",
        " → ".join(f"{np.mean([score.coverage for score in side]):.2f}" for side in sides),
        " → ".join(f"{score.coverage:.2f}" for score in pairs[exposed]) + f", {exposed}",
        " → ".join(f"{np.median([score.width for score in side]):.1f}" for side in sides),
        f"× {off / on:.2f}",
    ]


def ablation(names, parts, seeds, runs):
    """Each part is turned off only on the problems where it was at work."""
    full = by_case(_with_all, [(name,) for name in names], range(seeds), "all parts", runs)
    scores = {name: Score.of([each for each, _ in full[name,]]) for name in names}
    cases = [
        (part, name)
        for part in parts
        for name in names
        if any(part in at_work for _, at_work in full[name,])
    ]
    pairs = {part: {} for part in parts}
    for (part, name), trials in by_case(_without, cases, range(seeds), "ablation", runs).items():
        pairs[part][name] = scores[name], Score.of(trials)
    rows = [[part, *_changes(pairs[part])] for part in parts]
    return table(["Turned off", *HEADER], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=64)
    parser.add_argument("--stride", type=int, default=2, help="take every so many problems")
    parser.add_argument(
        "--parts", nargs="+", choices=SWITCHES, metavar="PART", help="print these rows only"
    )
    options = parser.parse_args()
    if min(options.seeds, options.runs, options.stride) < 1:
        parser.error("--seeds, --runs and --stride must be at least 1")
    groups = ("development", "applied")
    names = [name for group in groups for name in list(SETS[group])[:: options.stride]]
    names += [*applications.PROBLEMS, *SPECIAL]
    text = ablation(names, options.parts or SWITCHES, options.seeds, options.runs)
    if options.parts:
        print(text)
    else:
        publish("ablation", text, options.seeds)


if __name__ == "__main__":
    main()
