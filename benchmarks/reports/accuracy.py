"""Error, coverage and width of `parametric`, `integrate` and `Rule`, for docs/accuracy.md."""

import numpy as np

import condquad as cq
from benchmarks.harness import (
    HELD_OUT,
    PROBLEMS,
    SETS,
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
from benchmarks.peers import recorded, rivals
from benchmarks.publishing import publish, short, table, yes_or_no

BUDGETS = (16, 64, 128, 256)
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


def _by_problem(scores, best, runs):
    leads = _leads(scores, best, runs)
    rows = [
        [
            name,
            yes_or_no(name not in HELD_OUT),
            short(scores[name, runs].error),
            short(best[name]),
            short(leads[name]) if name in leads else "",
            short(scores[name, runs].width),
            *_coverages(scores, [name]),
        ]
        for name in [*leads, *(name for name in best if name not in leads)]
    ]
    header = ["Problem", "In development", f"Error, {runs} runs", "Best peer", "Lead", "Width"]
    return table([*header, *COVERAGES], rows)


def _summary(scores, leads):
    rows = []
    for developed in (False, True):
        own = {name: value for name, value in leads.items() if (name not in HELD_OUT) == developed}
        worst = min(own, key=own.get)
        rows.append(
            [
                yes_or_no(developed),
                len(own),
                short(np.median(list(own.values()))),
                f"{short(own[worst])}, {worst}",
                sum(value < 1 for value in own.values()),
                *_coverages(scores, own),
            ]
        )
    header = ["In development", "Problems", f"Median lead, {rivals.BUDGET} runs", "Least lead"]
    return table([*header, "Behind on", *COVERAGES], rows)


def _headline(leads):
    values = np.array([value for name, value in leads.items() if name in HELD_OUT])
    return (
        f"**Error.** On {len(values)} functions at {rivals.BUDGET} runs, the best of "
        f"{len(rivals.PEERS)} other methods has {short(np.median(values))} times condquad's error "
        f"as a median, and {short(values.min())} times at worst.\n"
        f"condquad is behind on {(values < 1).sum()}."
    )


def peers(seeds=rivals.SEEDS):
    scores, measured = _scores(REPORTED, seeds), rivals.errors()
    best = {name: min(measured[name].values()) for name in REPORTED}
    leads = _leads(scores, best, rivals.BUDGET)
    counts = f"{seeds}, and {rivals.SEEDS} for the peers"
    publish("headline-error", _headline(leads))
    publish("summary", _summary(scores, leads), counts)
    publish("problems", _by_problem(scores, best, rivals.BUDGET), counts)


def reference(seeds=6):
    best = recorded.entry("best peer at 256 runs")
    text = _by_problem(_scores(SETS["reference"], seeds), best["errors"], 256)
    publish("reference", text, f"{seeds}, and {best['seeds']} for the peers")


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
    names = [name for name in SETS["reporting"] if name in HELD_OUT]
    cases = [(name, call, budget) for name in names for call in calls for budget in budgets]
    trials = by_case(_at_one_theta, cases, range(seeds), "single integrals")

    def pooled(call, budget):
        return Score.of([t for name in names for t in trials[name, call, budget]]).coverage

    rows = [[f"`{c}`", len(names), "no", *(f"{pooled(c, b):.2f}" for b in budgets)] for c in calls]
    header = ["Call", "Problems", "In development", f"Coverage, {budgets[0]} runs", *budgets[1:]]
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
    names, rows = [name for name in SETS["reporting"] if name in HELD_OUT], []
    for share in (0.2, 0.02):
        found = by_case(_until, [(name, share) for name in names], range(seeds), "tol")
        reached, within, runs = np.concatenate(list(found.values())).T
        stopped = reached > 0
        rows.append(
            [
                share,
                "no",
                f"{stopped.sum()} of {len(stopped)}",
                f"{np.median(runs[stopped]):.0f}",
                f"{within[stopped].mean():.2f}",
            ]
        )
    header = [
        "`tol` over the spread of I",
        "In development",
        "Reached",
        "Median runs",
        "RMSE within `tol`",
    ]
    publish("tolerance", table(header, rows), seeds)


if __name__ == "__main__":
    command_line([peers, reference, single, tolerance], on_request=[development])
