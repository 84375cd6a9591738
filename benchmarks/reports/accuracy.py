"""Error, coverage and width of `parametric`, `integrate` and `Rule`, for docs/accuracy.md."""

import sys
from functools import partial

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import PROBLEMS, SETS, Score, Trial, by_case, named_questions, rms, trial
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


def _floor(name):
    """Errors below this count as equal."""
    return 1e-9 * named_questions(name)[1].std()


def _leads(scores, rival, title):
    errors = {name: scores[name, 256].error for name in rival}
    leads = [max(rival[n], _floor(n)) / max(error, _floor(n)) for n, error in errors.items()]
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


def defaults(group):
    scores = _scores(SETS[group], BUDGETS, 10 if group == "reference" else 6)
    if group == "reference":
        publish("lead", _leads(scores, BEST_PEER, "Best peer"))
    if group == "reporting":
        best = {name: min(errors.values()) for name, errors in rivals.errors().items()}
        publish("awkward-lead", _leads(scores, best, "Best peer"))
    publish(group, _coverages(scores, SETS[group]))


def margin():
    """MARGIN is the least value at which no more cases undercover than with a wide margin."""
    cases = [(n, b) for n in [*SETS["reference"], *SETS["development"]] for b in BUDGETS[1:]]
    trials = by_case(trial, cases, range(4), "fits", {})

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


def designs():
    rows, names = [], SETS["reference"]
    for design in ("sobol", "iid", "shared", "active"):
        scores = _scores(names, [256], 10, method="two-stage", design=design)
        if design == "sobol":
            publish("two-stage", _leads(scores, PUBLISHED_CODE, "Published code"))
        cover = [score.coverage for score in scores.values()]
        lead = stats.gmean([error / scores[n, 256].error for n, error in PUBLISHED_CODE.items()])
        width = np.median([score.width for score in scores.values()])
        rows.append(
            [design, f"{lead:.1f}", f"{np.mean(cover):.2f}", f"{min(cover):.2f}", f"{width:.1f}"]
        )
    publish("designs", table(["Design", "Lead", "Coverage", "Least", "Median width"], rows))


def _at_one_theta(name, call, budget, seed):
    problem, (thetas, truth) = PROBLEMS[name], named_questions(name)
    theta = thetas[seed]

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
    return Trial.of(estimate, truth[seed])


def single():
    names, calls = [*SETS["reference"], *SETS["reporting"]], ("integrate", "Rule")
    cases = [(name, call, budget) for name in names for call in calls for budget in BUDGETS]
    trials = by_case(_at_one_theta, cases, range(8), "single integrals")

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


def tolerance():
    names, rows = [*SETS["reference"], *SETS["reporting"]], []
    for share in (0.2, 0.02):
        found = by_case(_until, [(name, share) for name in names], range(4), "tol")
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


def units():
    changes = {
        "−3 f + 1e9": (-3, 1e9, 1, 1),
        "x in units of 1e-6": (1, 0, 1e6, 1),
        "θ in units of 1e-6": (1, 0, 1, 1e6),
    }
    found = by_case(_in_other_units, changes.values(), range(3), "units")
    rows = [[label, f"{max(found[change]):.1g}"] for label, change in changes.items()]
    publish("units", table(["Change to `sir`", "Largest shift over the 95% half-width"], rows))


REPORTS = {group: partial(defaults, group) for group in ("reference", "reporting")}
REPORTS |= {job.__name__: job for job in (designs, single, tolerance, units)}

if __name__ == "__main__":
    for name in sys.argv[1:] or REPORTS:
        (partial(defaults, name) if name in SETS else (REPORTS | {"margin": margin})[name])()
