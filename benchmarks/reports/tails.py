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
from benchmarks.publishing import publish, short, table

FILE = Path(reliability.__file__).with_suffix(".json")
HEADER = ["Problem", "Inputs", "Runs", "Truth", "condquad", "Covered", "Adaptive kriging"]
HEADER += ["FORM", "FORM's runs"]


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
    kept, rows, scores = references(names), [], []
    for (name,), found in by_case(ours, [(n,) for n in names], range(seeds), "tails").items():
        problem, peers = problem_of(name), kept[name]
        truth, corrected = checked_truth(problem, peers["brute_force"])
        means, lows, highs = np.swapaxes(found, 0, 1)
        by_form, form_runs = np.transpose(peers["form"])
        own = [np.median([error(mean, truth) for mean in means])]
        own += [np.mean((lows <= truth) & (truth <= highs))]
        own += [error(peers["kriging"], truth), error(by_form, truth)]
        scores.append(own)
        shown = " to ".join(f"{value:.3g}" for value in np.unique(truth[[0, -1]]))
        shown += f" (stated: {problem.truth:.3g})" if corrected and len(truth) == 1 else ""
        sizes = [len(problem.x_dist), problem.budget]
        rows.append([name, *sizes, shown, *map(short, own), f"{form_runs.sum():.0f}"])
    medians = np.median(scores, axis=0)
    medians[1] = np.mean(scores, axis=0)[1]
    rows.append(["**Median; share covered**", "", "", "", *map(short, medians), ""])
    return f"{table(HEADER, rows)}\n\nSeeds: {seeds} for condquad, and 1 for adaptive kriging."


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("names", nargs="*")
    given = parser.parse_args()
    if given.names:
        print(report(given.names, given.seeds))
    else:
        publish("tails-classics", report(list(CLASSICS), given.seeds))
        publish("tails-public", report(list(public()), given.seeds))
