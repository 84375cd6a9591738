"""Whether intervals hold on random problems, and where they miss worst.

By default each problem, with its awkward inputs, is asked for one mean. With --questions, plainer
problems are asked every question. An answer is then wrong if it misses by over twice the reach of
its interval, and useless if that is open or wider than the question's own scale. A law is broken
if two routes differ by over a half-width, or their widths by over a factor of two.
"""

import argparse
import time
import traceback
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from ..harness import run_all
from ..problems import survey
from ..problems.generated import KINDS, Problem
from ..publishing import publish, short, table

# The 95% half-width over the median error, where the error is normal and the interval is right.
IDEAL = special.ndtri(0.975) / special.ndtri(0.75)
COLUMNS = ["Problems", "Wrong by over twice the half-width", "Coverage", "Width over ideal"]
COLUMNS += ["Refused", "Warned of", "Crashed"]


@dataclass
class Trial:
    seed: int
    kinds: dict
    status: str = "answered"
    text: str = ""
    miss: float = np.nan  # the error, in half-widths on the side of the truth
    width: float = np.nan  # over ideal; NaN where it is down to rounding
    warned: bool = False
    seconds: float = 0.0


def is_refusal(error):
    """A ValueError that the library raised on purpose."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = "condquad" in Path(frame.filename).parts[-3:] and frame.line.startswith("raise")
    return ours and isinstance(error, ValueError)


def attempt(seed):
    problem = Problem(seed)
    trial = Trial(seed, problem.kinds)
    start = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            estimate = problem.solve()
            low, high = estimate.interval()
            if np.isnan([estimate.mean, low, high]).any():
                raise FloatingPointError(f"The result is {estimate}.")
        except Exception as error:
            trial.status = "refused" if is_refusal(error) else "crashed"
            trial.text = f"{type(error).__name__}: {error}"
    trial.seconds = time.process_time() - start
    if trial.status != "answered":
        return trial
    error = problem.truth - estimate.mean
    reach = high - estimate.mean if error > 0 else estimate.mean - low
    trial.miss = abs(error) / (max(reach, 0) + problem.rounding)
    if abs(error) > problem.rounding or high - low > 200 * problem.rounding:
        trial.width = (high - low) / 2 / (IDEAL * max(abs(error), problem.rounding))
    trial.warned = bool(caught)
    trial.text = f"{estimate} against {problem.truth:.12g}"
    return trial


def summary(trials):
    answered = [trial for trial in trials if trial.status == "answered"]
    misses = np.array([trial.miss for trial in answered])
    widths = [trial.width for trial in answered if not np.isnan(trial.width)]
    return [
        len(trials),
        f"{np.mean(misses > 2):.1%}" if answered else "",
        f"{np.mean(misses <= 1):.2f}" if answered else "",
        short(np.median(widths)) if widths else "",
        f"{np.mean([trial.status == 'refused' for trial in trials]):.1%}",
        f"{np.mean([trial.warned for trial in trials]):.1%}",
        f"{np.mean([trial.status == 'crashed' for trial in trials]):.1%}",
    ]


def breakdown(trials, name):
    groups = {kind: [t for t in trials if t.kinds[name] == kind] for kind in KINDS[name]}
    return [[f"{name}: {kind}", *summary(group)] for kind, group in groups.items() if group]


def headline(trials):
    answered = [trial for trial in trials if trial.status == "answered"]
    misses = np.array([trial.miss for trial in answered])
    by_kind = {
        kind: np.mean([trial.miss <= 1 for trial in answered if trial.kinds["function"] == kind])
        for kind in sorted({trial.kinds["function"] for trial in answered})
    }
    worst = min(by_kind, key=by_kind.get)
    unanswered = len(trials) - len(answered)
    width = np.nanmedian([trial.width for trial in answered])
    return (
        f"**Intervals.** On {len(trials):,} random problems, the 95% interval holds the truth in "
        f"{np.mean(misses <= 1):.0%}, and in {by_kind[worst]:.0%} for the worst kind of f "
        f"({worst}).\nIt is wrong by over twice its half-width in {np.mean(misses > 2):.1%}, "
        f"and is typically {short(width)} times the ideal width."
        + f" {unanswered} got no answer."
        * bool(unanswered)
    )


def listed(title, trials):
    print(f"\n{title}" if trials else "", end="\n" * bool(trials))
    for trial in trials:
        size = trial.status if trial.status != "answered" else f"{short(trial.miss)} half-widths"
        print(f"{trial.seed}: {size}{', warned' * trial.warned}: {trial.text[:200]}")
        print("    " + ", ".join(f"{name} {kind}" for name, kind in trial.kinds.items()))


def show(seed):
    problem = Problem(seed)
    print(problem, f"question: {problem.question}", f"truth: {problem.truth:.15g}", sep="\n")
    estimate = problem.solve()
    print(f"result: {estimate}", f"interval: {estimate.interval()}", estimate.diagnostics, sep="\n")


def _ends(estimate):
    return [float(np.ravel(each)[0]) for each in (estimate.mean, *estimate.interval())]


def judged(seed):
    """For each question and law of one problem: its name, its flags, and a line to read."""
    problem = survey.Problem(seed)
    scrambles = [problem.nodes(problem.x_dist, each) for each in range(4)]
    rows = []
    for name, call, truth_of, scale in survey.questions(problem):
        truths = list(map(truth_of, scrambles))
        truth, slack = np.mean(truths), 2 * np.std(truths, ddof=1) + 3e-4 * scale
        mean, low, high = _ends(call())
        miss, reach = abs(truth - mean) - slack, high - mean if truth > mean else mean - low
        flags = {"Covered": miss <= reach, "Wrong": miss > 2 * reach}
        flags["Useless"] = not high - low <= 2 * scale
        rows.append((name, flags, f"{mean:.5g} in ({low:.5g}, {high:.5g}) against {truth:.5g}"))
    for name, *routes in survey.laws(problem):
        means, lows, highs = np.transpose([_ends(route()) for route in routes])
        narrow, wide = np.sort(highs - lows) + 1e-3 * max(*np.abs(means), 1e-9)
        broken = np.ptp(means) > wide / 2 or wide > 2 * narrow
        rows.append((name, {"Broken": broken}, f"{means} in {lows} to {highs}"))
    return [(name, flags, f"{line} [{problem}]") for name, flags, line in rows]


def every_question(seeds, publishing):
    groups = defaultdict(list)
    for rows in run_all(judged, [(seed,) for seed in seeds], "problems"):
        for name, flags, line in rows:
            groups[name].append(flags)
            groups["All laws" if "Broken" in flags else "All answers"].append(flags)
            if bad := [flag for flag, raised in flags.items() if raised and flag != "Covered"]:
                print(f"{bad[0]:8}{name:26}{line}")
    columns = ["Covered", "Wrong", "Useless", "Broken"]
    rows = [
        [name, len(each)]
        + [f"{np.mean([f[c] for f in each]):.1%}" if c in each[0] else "" for c in columns]
        for name, each in sorted(groups.items(), key=lambda g: ("law" in g[0], g[0][:3] == "All"))
    ]
    text = table(["Question", "Asked", *columns], rows)
    if publishing:
        publish("every-question", text, f"{seeds[0]} to {seeds[-1]}")
    else:
        print(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many problems")
    parser.add_argument("--worst", type=int, default=25, help="how many misses to list")
    parser.add_argument("--questions", action="store_true", help="ask every question")
    parser.add_argument("--publish", action="store_true", help="write the summary into the docs")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one problem's result")
    arguments = parser.parse_args()
    if arguments.show is not None:
        show(arguments.show)
        return
    if arguments.count < 1 or arguments.start < 0:
        parser.error("--count must be at least 1, and --start at least 0")
    seeds = range(arguments.start, arguments.start + arguments.count)
    if arguments.questions:
        every_question(seeds, arguments.publish)
        return
    trials = run_all(attempt, [(seed,) for seed in seeds], "problems")
    overall = [f"Seeds {seeds[0]} to {seeds[-1]}", *summary(trials)]
    rows = [row for name in KINDS for row in breakdown(trials, name)]
    print(table(["", *COLUMNS], [overall, *rows]))
    print(f"\n{np.mean([trial.seconds for trial in trials]):.2f} s of CPU a problem")
    missed = sorted((trial for trial in trials if trial.miss > 1), key=lambda trial: -trial.miss)
    listed("Worst misses", missed[: arguments.worst])
    for status in ("crashed", "refused"):
        listed(status.title(), [t for t in trials if t.status == status][: arguments.worst])
    if arguments.publish:
        text = table(["", *COLUMNS], [["All", *summary(trials)], *breakdown(trials, "function")])
        publish("hunt", text, f"{seeds[0]} to {seeds[-1]}")
        publish("headline-coverage", headline(trials))


if __name__ == "__main__":
    main()
