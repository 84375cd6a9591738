"""Small probabilities, beside adaptive kriging and FORM.

python -m benchmarks.reports.tails [--seeds N] [NAME ...]

Truths and the peers' answers are kept in peers/reliability.json; delete an entry to compute it
again. With names, the table is printed and not published.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np

import condquad as cq
from benchmarks.harness import by_case, run_all
from benchmarks.peers import reliability
from benchmarks.problems.rare import CLASSICS, public
from benchmarks.publishing import publish, short, table, yes_or_no

FILE = Path(reliability.__file__).with_suffix(".json")
HEADER = ["Problem", "Looked at", "Inputs", "Runs", "Truth", "condquad", "Covered"]
HEADER += ["Adaptive kriging", "FORM", "FORM's runs"]
# A fault was found through RP77. The others are classics too, or one with other constants.
DEVELOPED = {*CLASSICS, "RP77", "RP14", "RP53", "Four-branch serial system"}


def problem_of(name):
    return CLASSICS.get(name) or public()[name]


def _at_each_theta(method, name):
    problem = problem_of(name)
    g = problem.in_scores()
    found = [method(partial(g, theta=theta), len(problem.x_dist)) for theta in problem.thetas]
    return [[float(f"{value:.5g}") for value in pair] for pair in found]


def reference(name, kind):
    if kind == "kriging":
        found = reliability.adaptive_kriging(problem_of(name), np.random.default_rng(0))
        return [float(f"{value:.5g}") for value in found]
    return _at_each_theta(getattr(reliability, kind), name)


def references(names, kinds=("brute_force", "form", "kriging")):
    kept = json.loads(FILE.read_text()) if FILE.exists() else {}
    jobs = [(name, kind) for name in names for kind in kinds if kind not in kept.get(name, {})]
    for (name, kind), found in zip(jobs, run_all(reference, jobs, "peers"), strict=True):
        kept.setdefault(name, {})[kind] = found
    lines = (f" {json.dumps(name)}: {json.dumps(own)}" for name, own in kept.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return kept


def ours(name, seed):
    """The estimates and the ends of their intervals."""
    p = problem_of(name)
    found = cq.probability(p.f, p.x_dist, p.theta_dist, below=0, budget=p.budget, rng=seed)
    found = found(np.array(p.thetas)) if p.theta_dist else found
    return np.reshape([found.mean, *found.interval()], (3, -1))


def checked_truth(problem, sampled):
    """The stated one, unless brute force is sharper than 0.5% or contradicts it; and if it does."""
    chance, std = np.transpose(sampled)
    wrong = abs(chance - problem.truth) > 4 * std + 0.005 * chance
    return np.where(wrong | (std < 0.005 * chance), chance, problem.truth), wrong.any()


def error(found, truth):
    """|log(estimate / truth)|, as a root mean square over θ."""
    with np.errstate(divide="ignore"):
        return np.sqrt(np.mean(np.log(np.divide(found, truth)) ** 2))


def report(names, seeds):
    """The table, and each problem's error, coverage and two peers' errors."""
    kept, rows, scores = references(names), [], {}
    for (name,), found in by_case(ours, [(n,) for n in names], range(seeds), "tails").items():
        problem, peers = problem_of(name), kept[name]
        truth, corrected = checked_truth(problem, peers["brute_force"])
        means, lows, highs = np.swapaxes(found, 0, 1)
        by_form, form_runs = np.transpose(peers["form"])
        own = [np.median([error(mean, truth) for mean in means])]
        own += [np.mean((lows <= truth) & (truth <= highs))]
        own += [error(peers["kriging"], truth), error(by_form, truth)]
        scores[name] = own
        shown = " to ".join(f"{value:.3g}" for value in np.unique(truth[[0, -1]]))
        shown += f" (stated: {problem.truth:.3g})" if corrected and len(truth) == 1 else ""
        sizes = [yes_or_no(name in DEVELOPED), len(problem.x_dist), problem.budget]
        rows.append([name, *sizes, shown, *map(short, own), f"{form_runs.sum():.0f}"])
    return table(HEADER, rows), scores


def headline(scores):
    """Against the better peer on each problem."""
    held_out = {name: own for name, own in scores.items() if name not in CLASSICS}
    errors, _, kriging, form = np.transpose(list(held_out.values()))
    best = np.minimum(kriging, form)
    hardest = problem_of(list(held_out)[errors.argmax()])
    worst = f"is off by {np.expm1(errors.max()):.0%}"
    if np.isinf(errors.max()):
        worst = "gives only an upper bound"
    return (
        f"**Small chances.** On {len(errors)} public reliability problems, the median error from "
        f"{hardest.budget} runs is {np.median(errors):.1%}, against {np.median(best):.1%} for the "
        f"better of adaptive kriging and FORM.\ncondquad is behind on {(errors > best).sum()}. "
        f"At worst, with {len(hardest.x_dist)} inputs, it {worst}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("names", nargs="*")
    given = parser.parse_args()
    if given.names:
        print(report(given.names, given.seeds)[0])
    else:
        text, scores = report([*public(), *CLASSICS], given.seeds)
        publish("tails", text, f"{given.seeds}, and 1 for adaptive kriging")
        publish("headline-tails", headline(scores))
