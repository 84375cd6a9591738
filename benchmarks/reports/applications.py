"""Other people's simulators against the best peer, and what a known rule saves."""

import time

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import Trial, by_case, command_line, quantiles
from benchmarks.problems.applications import KNOWN, PROBLEMS, pipeline_parts, pipeline_rule
from benchmarks.problems.rules import RULES
from benchmarks.publishing import publish, short, table

FIRST_SEED = 200
RULE_RUNS = 64


def timed(answer, truth):
    start = time.process_time()
    estimate = answer()
    return Trial.of(estimate, truth, time.process_time() - start)


def pooled(trials):
    """The RMSE over all seeds, the coverage, the median width over the ideal, and any open ends."""
    error = np.sqrt(np.mean([trial.errors**2 for trial in trials]))
    half_widths = np.array([trial.half_widths for trial in trials])
    covered = np.mean([trial.covered for trial in trials])
    return (
        error,
        covered,
        np.median(half_widths) / (1.96 * error),
        np.isinf(half_widths).any(axis=1),
    )


def simulator_trial(name, runs, seed, design="auto"):
    problem, known = PROBLEMS[name], KNOWN[name]
    options = {"budget": runs, "rng": seed, "design": design}
    posterior = cq.parametric(problem.f, problem.x_dist, problem.theta_dist, **options)
    return timed(lambda: posterior(known["theta"]), np.array(known["mean"]))


def simulators(seeds=10):
    cases = [(name, int(runs)) for name in PROBLEMS for runs in KNOWN[name]["peers"]]
    fresh = range(FIRST_SEED, FIRST_SEED + seeds)
    trials, fixed = (
        by_case(simulator_trial, cases, fresh, each, each) for each in ("auto", "sobol")
    )
    rows, leads, sobol, widths, coverages = [], [], [], [], []
    for (name, runs), each in trials.items():
        error, covered, width, is_open = pooled(each)
        leads.append(min(KNOWN[name]["peers"][str(runs)].values()) / error)
        sobol.append(leads[-1] * error / pooled(fixed[name, runs])[0])
        widths.append(width)
        coverages.append(covered)
        rows.append(
            [
                name,
                runs,
                *map(short, (leads[-1], sobol[-1])),
                f"{covered:.2f}",
                short(width),
                is_open.sum(),
            ]
        )
    header = [
        "Simulator",
        "Runs",
        "Lead",
        "Lead, Sobol design",
        "Coverage",
        "Width",
        "Open intervals",
    ]
    publish("applications", table(header, rows), seeds)
    publish(
        "headline-simulators",
        f"**Simulators.** On {len(PROBLEMS)} of other people's simulators at two budgets each, the "
        f"best other method has {short(stats.gmean(leads))} times condquad's error as a geometric "
        f"mean, and {short(min(leads))} times at worst.\nHeld to a fixed design, as they are, "
        f"condquad leads by {short(stats.gmean(sobol))}. Its 95% intervals hold the truth in "
        f"{np.mean(coverages):.0%}, at {short(np.median(widths))} times the ideal width.",
    )


def rule_trials(name, seed):
    """With the rule inside f, and applied to the model. Only the second counts its own time."""
    if name == "pipeline":
        problem = PROBLEMS[name]
        parts, rule, *dists = pipeline_parts, pipeline_rule, problem.x_dist, problem.theta_dist
        theta, truth = np.array(KNOWN[name]["theta"]), np.array(KNOWN[name]["mean"])
    else:
        parts, rule, *dists = RULES[name]
        theta = dists[1].ppf(np.linspace(0.05, 0.95, 6))
        x = quantiles(dists[0], stats.qmc.Sobol(len(dists[0]), rng=0).random(2**20))
        truth = np.array([rule(parts(x, each), x, each).mean() for each in theta])
    whole, smooth = (
        cq.parametric(f, *dists, budget=RULE_RUNS, rng=seed)
        for f in (lambda x, t: rule(parts(x, t), x, t), parts)
    )
    return timed(lambda: whole(theta), truth), timed(lambda: smooth.apply(rule)(theta), truth)


def rules(seeds=10):
    cases = [(name,) for name in ("pipeline", *RULES)]
    trials = by_case(rule_trials, cases, range(FIRST_SEED, FIRST_SEED + seeds), "rules")
    rows = []
    for (name,), pairs in trials.items():
        inside, applied = zip(*pairs, strict=True)
        error, covered, width, _ = pooled(applied)
        peers = KNOWN.get(name, {}).get("peers", {}).get(str(RULE_RUNS))
        lead = short(min(peers.values()) / error) if peers else ""
        seconds = short(np.mean([trial.seconds for trial in applied]))
        gain = short(pooled(inside)[0] / error)
        rows.append([name, gain, lead, f"{covered:.2f}", short(width), seconds])
    header = [f"At {RULE_RUNS} runs", "Error with the rule in f, over that with `apply`", "Lead"]
    publish("rules", table([*header, "Coverage", "Width", "Seconds added"], rows), seeds)
    publish(
        "headline-rules",
        f"**With `apply`.** One of them, a pipeline, ends in a known switch of regime. Given that "
        f"rule, the lead at {RULE_RUNS} runs is {rows[0][2]}, and the error {rows[0][1]} times "
        "less than without it.",
    )


if __name__ == "__main__":
    command_line([simulators, rules])
