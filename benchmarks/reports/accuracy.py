"""Error, coverage and width of `parametric`, `integrate` and `Rule`, for docs/benchmarks.md."""

import numpy as np

import condquad as cq
from benchmarks.harness import (
    PROBLEMS,
    SETS,
    SHOWED_FAULTS,
    Score,
    Trial,
    by_case,
    command_line,
    error_floor,
    lead,
    named_questions,
    rms,
    shared_trial,
)
from benchmarks.peers import rivals
from benchmarks.publishing import publish, short, table, yes_or_no

BUDGETS = (16, 64, 128)
COVERAGES = [f"Coverage, {BUDGETS[0]} runs", *BUDGETS[1:]]
REPORTED = [*SETS["reporting"], *SETS["published"]]


def _scores(names, seeds):
    cases = [(name, "auto", budget) for name in names for budget in BUDGETS]
    trials = by_case(shared_trial, cases, range(seeds), "fits")
    return {(name, budget): Score.of(each) for (name, _, budget), each in trials.items()}


def _is_contested(name, peer_error):
    """A ratio of errors means nothing where a peer is exact, or where I is constant."""
    truth = named_questions(name)[1]
    return peer_error > error_floor(name) and truth.std() > 1e-12 * np.abs(truth).max()


def _leads(scores, best, runs):
    """{problem: lead}, least first."""
    leads = {
        name: lead(name, error, scores[name, runs].error)
        for name, error in best.items()
        if _is_contested(name, error)
    }
    return dict(sorted(leads.items(), key=lambda item: item[1]))


def _coverages(scores, names):
    return [f"{np.mean([scores[name, runs].coverage for name in names]):.2f}" for runs in BUDGETS]


def _headline(scores, leads, sobol):
    values = np.array(list(leads.values()))
    widths = [scores[name, rivals.BUDGET].width for name in leads]
    return (
        f"**Formulas.** On {len(values)} test functions at {rivals.BUDGET} runs, the best of "
        f"{len(rivals.PEERS)} other methods has {short(np.median(values))} times condquad's error "
        f"as a median, and {short(values.min())} times at worst.\ncondquad is behind on "
        f"{(values < 1).sum()}. Held to a fixed design, as they are, its median lead is "
        f"{short(np.median(list(sobol.values())))}. Its intervals hold the truth in "
        f"{float(_coverages(scores, leads)[-1]):.0%}, at {short(np.median(widths))} times the "
        "ideal width."
    )


def peers(seeds=rivals.SEEDS):
    runs, scores, measured = rivals.BUDGET, _scores(REPORTED, seeds), rivals.errors()
    best = {name: min(measured[name].values()) for name in REPORTED}
    fixed = by_case(shared_trial, [(n, "auto", runs) for n in best], range(seeds), "Sobol", "sobol")
    leads = _leads(scores, best, runs)
    sobol = _leads({(name, runs): Score.of(each) for (name, *_), each in fixed.items()}, best, runs)
    rows = [
        [
            name,
            yes_or_no(name in SHOWED_FAULTS),
            short(scores[name, runs].error),
            *(short(each[name]) if name in each else "" for each in (leads, sobol)),
            short(scores[name, runs].width),
            *_coverages(scores, [name]),
        ]
        for name in [*leads, *(name for name in best if name not in leads)]
    ]
    header = ["Problem", "Looked at", f"Error, {runs} runs", "Lead", "Lead, Sobol design", "Width"]
    publish("headline-error", _headline(scores, leads, sobol))
    publish("problems", table([*header, *COVERAGES], rows), seeds)


def development(seeds=3):
    """Printed only, for work on the defaults."""
    names = [*SETS["development"], *SETS["applied"]]
    scores = _scores(names, seeds)
    rows = [
        [name, *(short(scores[name, runs].error) for runs in BUDGETS), *_coverages(scores, [name])]
        for name in names
    ]
    print(table(["Problem", f"Error, {BUDGETS[0]} runs", *BUDGETS[1:], *COVERAGES], rows))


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


def single(seeds=3):
    """Each seed takes another θ."""
    calls, budgets = ("integrate", "Rule"), (16, 64, 256)
    names = SETS["reporting"]
    cases = [(name, call, budget) for name in names for call in calls for budget in budgets]
    trials = by_case(_at_one_theta, cases, range(seeds), "single integrals")

    def pooled(call, budget):
        return Score.of([t for name in names for t in trials[name, call, budget]]).coverage

    rows = [[f"`{c}`", len(names), *(f"{pooled(c, b):.2f}" for b in budgets)] for c in calls]
    header = ["Call", "Problems", f"Coverage, {budgets[0]} runs", *budgets[1:]]
    publish("single", table(header, rows), seeds)


def _until(name, share, seed):
    problem, (thetas, truth) = PROBLEMS[name], named_questions(name)
    tol = share * truth.std()
    posterior = cq.parametric(
        problem.f, problem.x_dist, problem.theta_dist, budget=256, tol=tol, rng=seed
    )
    error, found = rms(Trial.of(posterior(thetas), truth).errors), posterior.diagnostics
    return found.tol_reached, error <= tol, found.runs


def tolerance(seeds=2):
    names, rows = SETS["reporting"], []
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
    header = [
        "`tol` over the spread of I",
        "Reached",
        "Median runs",
        "RMSE within `tol`",
    ]
    publish("tolerance", table(header, rows), seeds)


if __name__ == "__main__":
    command_line([peers, single, tolerance], on_request=[development])
