"""Error, coverage and width of `parametric`, `integrate` and `Rule`, for docs/accuracy.md."""

import argparse
from functools import partial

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
    rms,
    trial,
)
from benchmarks.peers import rivals
from benchmarks.publishing import publish, short, table
from condquad._uncertainty.calibration import DESIGN_MARGIN

# Median errors at 256 runs. docs/accuracy.md says how they were measured.
BEST_PEER = {
    "linear2": 4.04e-4,
    "linear10": 5.56e-3,
    "sir": 128.0,
    "butterfly": 5.06e-2,
    "health": 7e-13,
    "dose": 4.23e-4,
    "rough": 7.57e-6,
    "exceedance": 2.21e-2,
}
PUBLISHED_CODE = {"linear2": 0.089, "linear10": 2.7, "sir": 1250, "butterfly": 0.52, "health": 877}
BUDGETS = (16, 64, 256)


def _scores(names, budgets, seeds, **options):
    cases = [(name, budget) for name in names for budget in budgets]
    trials = by_case(trial, cases, range(seeds), "fits", options)
    return {case: Score.of(each) for case, each in trials.items()}


def _lead(name, rival_error, error):
    return max(rival_error, error_floor(name)) / max(error, error_floor(name))


def _leads(scores, rival, title):
    errors = {name: scores[name, 256].error for name in rival}
    leads = [_lead(name, rival[name], error) for name, error in errors.items()]
    rows = [
        [name, short(error), short(rival[name], 3), short(lead)]
        for (name, error), lead in zip(errors.items(), leads, strict=True)
    ]
    for label, summary in (("Geometric mean", stats.gmean), ("Median", np.median)):
        rows.append([f"**{label}**", "", "", f"**{short(summary(leads))}**"])
    return table(["256 runs", "Error", title, "Lead"], rows)


def _coverages(scores, names):
    cover, width = (
        np.array([[getattr(scores[name, budget], what) for budget in BUDGETS] for name in names])
        for what in ("coverage", "width")
    )
    lines = [*zip(names, cover, width, strict=True)]
    lines.append(("**Pooled; median width**", cover.mean(axis=0), np.median(width, axis=0)))
    rows = [[name, *(f"{c:.2f}" for c in cs), *(f"{w:.1f}" for w in ws)] for name, cs, ws in lines]
    header = [f"{what}, {budget}" for what in ("Coverage", "Width") for budget in BUDGETS]
    return table(["Problem", *header], rows)


def defaults(group, seeds=6):
    scores = _scores(SETS[group], BUDGETS, seeds)
    if group == "reference":
        publish("lead", _leads(scores, BEST_PEER, "Best peer"))
    publish(group, _coverages(scores, SETS[group]))


def _is_contested(name, rival_error):
    """A ratio of errors means nothing where a peer is exact, or where I is constant."""
    truth = named_questions(name)[1]
    return rival_error > error_floor(name) and truth.std() > 1e-12 * np.abs(truth).max()


def lead(seeds=3):
    """Over the best peer, on the problems that took no part in development."""
    groups = {"Awkward": [*SETS["reporting"]], "Published": [*SETS["published"]]}
    every = groups["**All**"] = groups["Awkward"] + groups["Published"]
    best = {name: min(errors.values()) for name, errors in rivals.errors().items()}
    found = _scores(every, [rivals.BUDGET], seeds)
    scores = {name: score for (name, _), score in found.items() if _is_contested(name, best[name])}
    leads = {name: _lead(name, best[name], score.error) for name, score in scores.items()}
    for name in sorted(leads, key=leads.get):
        print(f"{name}: lead {short(leads[name])}, coverage {scores[name].coverage:.2f}")
    rows = []
    for label, members in groups.items():
        names = [name for name in members if name in leads]
        values = np.array([leads[name] for name in names])
        rows.append(
            [
                label,
                len(names),
                short(np.median(values)),
                short(stats.gmean(values)),
                f"{short(values.min())}, {names[values.argmin()]}",
                (values < 1).sum(),
                f"{np.mean([scores[name].coverage for name in names]):.2f}",
            ]
        )
    header = ["Problems", "Median lead", "Geometric mean", "Least lead", "Behind on", "Coverage"]
    publish("awkward-lead", table([f"{rivals.BUDGET} runs", *header], rows))


def margin(seeds=4):
    """MARGIN is the least value at which no more cases undercover than with a wide margin."""
    cases = [(n, b) for n in [*SETS["reference"], *SETS["development"]] for b in BUDGETS[1:]]
    trials = by_case(trial, cases, range(seeds), "fits", {})

    def inflation(value, runs):
        return value + (1 - value) * 16 / runs

    for value in np.arange(1.2, 0.35, -0.1):
        scores = []
        for (_, runs), each in trials.items():
            ratio = np.sqrt(inflation(value, runs) / inflation(DESIGN_MARGIN, runs))
            scores.append(
                Score.of([Trial.symmetric(t.errors, ratio * t.half_widths) for t in each])
            )
        cover, width = np.transpose([(score.coverage, score.width) for score in scores])
        print(
            f"MARGIN {value:.1f}: coverage {cover.mean():.3f}, under 0.88 in "
            f"{(cover < 0.88).sum()} of {len(cover)} cases, median width {np.median(width):.2f}"
        )


def designs(seeds=10):
    rows, names = [], SETS["reference"]
    for design in ("sobol", "iid", "shared", "active"):
        scores = _scores(names, [256], seeds, method="two-stage", design=design)
        if design == "sobol":
            publish("two-stage", _leads(scores, PUBLISHED_CODE, "Published code"))
        cover = [score.coverage for score in scores.values()]
        gain = stats.gmean([error / scores[n, 256].error for n, error in PUBLISHED_CODE.items()])
        width = np.median([score.width for score in scores.values()])
        rows.append(
            [design, f"{gain:.1f}", f"{np.mean(cover):.2f}", f"{min(cover):.2f}", f"{width:.1f}"]
        )
    publish("designs", table(["Design", "Lead", "Coverage", "Least", "Median width"], rows))


def _at_one_theta(name, call, budget, seed):
    problem, (thetas, truth) = PROBLEMS[name], named_questions(name)
    theta = thetas[seed % len(thetas)]

    def of_x(function):
        return lambda x: function(x, np.repeat([theta], len(x), axis=0))

    dist = problem.x_dist(theta) if callable(problem.x_dist) else problem.x_dist
    if isinstance(dist, cq.Transform):
        dist = cq.Transform(of_x(dist.phi), dist.base)
    if call == "integrate":
        estimate = cq.integrate(of_x(problem.f), dist, budget=budget, rng=seed)
    else:
        rule = cq.Rule(dist, budget, rng=seed)
        estimate = rule.apply(np.transpose(of_x(problem.f)(rule.nodes)))
    return Trial.of(estimate, truth[seed % len(thetas)])


def single(seeds=8):
    names, calls = [*SETS["reference"], *SETS["reporting"]], ("integrate", "Rule")
    cases = [(name, call, budget) for name in names for call in calls for budget in BUDGETS]
    trials = by_case(_at_one_theta, cases, range(seeds), "single integrals")

    def pooled(call, budget):
        return Score.of([t for name in names for t in trials[name, call, budget]]).coverage

    rows = [[f"`{call}`", *(f"{pooled(call, b):.2f}" for b in BUDGETS)] for call in calls]
    publish("single", table(["Coverage, by runs", *BUDGETS], rows))


def _until(name, share, seed):
    problem, (thetas, truth) = PROBLEMS[name], named_questions(name)
    tol = share * truth.std()
    posterior = cq.parametric(
        problem.f, problem.x_dist, problem.theta_dist, budget=256, tol=tol, rng=seed
    )
    error, found = rms(Trial.of(posterior(thetas), truth).errors), posterior.diagnostics
    return found.tol_reached, error <= tol, found.runs


def tolerance(seeds=4):
    names, rows = [*SETS["reference"], *SETS["reporting"]], []
    for share in (0.2, 0.02):
        found = by_case(_until, [(name, share) for name in names], range(seeds), "tol")
        reached, within, runs = np.concatenate(list(found.values())).T
        stopped = reached > 0
        rows.append(
            [
                share,
                f"{stopped.sum()} of {len(stopped)}",
                f"{np.median(runs[stopped]):.0f}",
                f"{within[stopped].mean():.2f}",
            ]
        )
    header = ["`tol` over the spread of I", "Reached", "Median runs", "RMSE within `tol`"]
    publish("tolerance", table(header, rows))


def _in_other_units(scale, shift, x_unit, theta_unit, seed):
    def estimate(scale, shift, x_unit, theta_unit):
        posterior = cq.parametric(
            lambda x, t: scale * PROBLEMS["sir"].f(x / x_unit, t / theta_unit) + shift,
            lambda t: stats.gamma(1 + 10 * t / theta_unit, scale=0.1 * x_unit),
            stats.uniform(0.1 * theta_unit, 0.7 * theta_unit),
            budget=256,
            rng=seed,
        )
        return posterior(named_questions("sir")[0] * theta_unit)

    plain, changed = estimate(1, 0, 1, 1), estimate(scale, shift, x_unit, theta_unit)
    moved = np.abs((changed.mean - shift) / scale - plain.mean)
    return (moved / (plain.interval()[1] - plain.mean)).max()


def units(seeds=3):
    changes = {
        "−3 f + 1e9": (-3, 1e9, 1, 1),
        "x in units of 1e-6": (1, 0, 1e6, 1),
        "θ in units of 1e-6": (1, 0, 1, 1e6),
    }
    found = by_case(_in_other_units, changes.values(), range(seeds), "units")
    rows = [[label, f"{max(found[change]):.1g}"] for label, change in changes.items()]
    publish("units", table(["Change to `sir`", "Largest shift over the 95% half-width"], rows))


REPORTS = {
    "reference": partial(defaults, "reference", seeds=10),
    "reporting": partial(defaults, "reporting"),
} | {job.__name__: job for job in (lead, designs, single, tolerance, units)}


def main():
    commands = {group: partial(defaults, group) for group in SETS} | REPORTS | {"margin": margin}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="COMMAND", help=", ".join(commands))
    parser.add_argument("--seeds", type=int, help="in place of each command's own number")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in commands]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(commands)}")
    if options.seeds is not None and options.seeds < 1:
        parser.error("--seeds must be at least 1")
    for name in options.names or REPORTS:
        commands[name](**({"seeds": options.seeds} if options.seeds else {}))


if __name__ == "__main__":
    main()
