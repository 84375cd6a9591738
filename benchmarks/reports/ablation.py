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
    error_floor,
    named_questions,
    trial,
)
from benchmarks.publishing import publish, short, table
from benchmarks.switches import SWITCHES

HEADER = ["Problems", "Error", "Worst problem", "Coverage", "Width", "Time"]


@cache
def _warm_up():
    """Loads the compiled loops, which would count towards the first problem's time."""
    for name in ("dose", "sir"):
        trial(name, 32, 0, {})


def _measured(name, runs, seed, context):
    problem = PROBLEMS[name]
    thetas, truth = named_questions(name)
    start = time.process_time()
    with context:
        posterior = cq.parametric(
            problem.f, problem.x_dist, problem.theta_dist, budget=runs, rng=seed
        )
        estimate = posterior(thetas)
    seconds = time.process_time() - start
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
    ratios = {
        name: max(off.error, error_floor(name)) / max(on.error, error_floor(name))
        for name, (on, off) in pairs.items()
    }
    worst = max(ratios, key=ratios.get)
    sides = list(zip(*pairs.values(), strict=True))
    on, off = (sum(score.seconds for score in side) for side in sides)
    return [
        len(pairs),
        f"× {short(stats.gmean(list(ratios.values())), 3)}",
        f"× {short(ratios[worst])}, {worst}",
        " → ".join(f"{np.mean([score.coverage for score in side]):.2f}" for side in sides),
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
    return table([f"Turned off, at {runs} runs", *HEADER], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--runs", type=int, default=64)
    parser.add_argument("--stride", type=int, default=1, help="take every so many problems")
    parser.add_argument(
        "--parts", nargs="+", choices=SWITCHES, metavar="PART", help="print these rows only"
    )
    options = parser.parse_args()
    if min(options.seeds, options.runs, options.stride) < 1:
        parser.error("--seeds, --runs and --stride must be at least 1")
    groups = ("development", "applied", "stochastic")
    names = [name for group in groups for name in list(SETS[group])[:: options.stride]]
    text = ablation(names, options.parts or SWITCHES, options.seeds, options.runs)
    if options.parts:
        print(text)
    else:
        publish("ablation", text, options.seeds)


if __name__ == "__main__":
    main()
