"""Checks of a fitted model against its runs, gathered into Diagnostics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.columns import Columns
from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._emulators.bounds import breaches
from .._emulators.data import Data
from .._emulators.repeats import copied_rows
from .._measures.sobol import sobol_scores
from .._threads import one_thread
from .._types import Array
from .diagnostics import Concern, Diagnostics, LevelUse, as_concern
from .findings import find_outputs, typical_theta
from .tails import has_heavy_tails
from .view import View

_FEWEST_TRUE = 6  # a mean, a weight on a cheaper level, and four runs to check them


@one_thread()
def diagnose(
    view: View, concerns: Sequence[str] = (), notes: Sequence[str] = (), options: bool = False
) -> Diagnostics:
    """Where the outputs are the `options` of a decision, a constant one is a comparator."""
    fit = view.answering
    concerns = [*concerns, *_of_the_runs(view)]
    if (rows := view.whole.rows) and (concern := rows.importance.concern(rows.importance.span)):
        concerns.append(concern)
    if fit.inflation > 1:
        raised = f"variances are raised {fit.inflation:.1f}-fold"
        notes = [*notes, f"Neighbouring rows are correlated, so {raised}."]
    general = Diagnostics(
        fit.method,
        fit.form,
        len(fit.table),
        {},
        tuple(concerns),
        tuple(notes),
        levels=_levels(fit.table),
        _theta=view.theta.names,
    )
    return diagnose_entry(general, view, options)


def _levels(runs: Data) -> dict[Any, LevelUse] | None:
    if not (fidelity := runs.measure.fidelity):
        return None
    names = dict(runs.measure.layout.labels)[fidelity.column]
    counts = fidelity.counts(runs.x)
    uses = map(LevelUse, counts.tolist(), (counts * fidelity.costs).tolist())
    return dict(zip(names, uses, strict=True))


@one_thread()
def diagnose_entry(whole: Diagnostics, view: View, options: bool = False) -> Diagnostics:
    """Those of the view's outputs, without the concerns about any others."""
    general = [concern for concern in whole.concerns if as_concern(concern).about != "output"]
    theta = typical_theta(view.expectation.range)
    value = view.expectation.predict(theta)
    return replace(
        whole,
        outputs=find_outputs(view, theta, value),
        concerns=(*general, *_of_the_outputs(view, options)),
        error_budget=value.budget(),
    )


def _of_the_outputs(view: View, options: bool) -> list[Concern]:
    fit = view.answering
    terms = fit.terms.select(view.columns)
    table = view.table
    left_out = fit.left_out_errors()[:, view.columns]
    varies = terms.scale > 0
    checked = varies.copy()
    for basis in terms.bases:  # the faint ends of a curve are always made of rare events
        checked[basis.columns] = False
        checked[basis.columns[terms.scale[basis.columns].argmax()]] = True
    warnings = [
        (column, _output_warning(view, table, column, left_out[:, column]), True)
        for column in np.flatnonzero(checked).tolist()
    ]
    warnings += [(column, text, True) for column, text in _out_of_bounds(view, table.y)]
    if not (options and varies.any()):
        constant = ~varies
        for _, _, columns in arrays_of(view.outputs):  # a curve may well start from a set value
            in_curve = any(columns.start <= b.columns[0] < columns.stop for b in terms.bases)
            if (in_curve or view.outputs.nested) and varies[columns].any():
                constant[columns] = False
        # Beside outputs that vary, more runs are not owed to one that does not.
        text = (
            f"All {len(table)} runs of {{}} gave the same value, so the interval has no width. "
            f"That is right for a constant, but an event as likely as 3 in {len(table)} could "
            "have been missed."
        )
        warnings += [
            (column, text, not varies.any()) for column in np.flatnonzero(constant).tolist()
        ]
    names = view.outputs.names
    concerns = [
        Concern.of(text.format(f"output {names[j]!r}" if names[1:] else "f"), "output", pressing)
        for j, text, pressing in warnings
        if text
    ]
    if more := concerns[3:]:
        concerns[3:] = [Concern.of(f"So do {len(more)} more outputs.", "output", more[0].pressing)]
    return concerns


def _out_of_bounds(view: View, y: Array) -> Iterator[tuple[int, str]]:
    limits = view.fit.stated_bounds[:, view.columns]
    for j in breaches(limits, y, view.outputs):
        yield (
            j,
            f"The results of {{}} span {y[:, j].min():.6g} to {y[:, j].max():.6g}, which leaves "
            f"its bounds, {limits[0, j]:.6g} to {limits[1, j]:.6g}. A bound that runs break is "
            "not used. Check f, or give other bounds, or bounds=None.",
        )


def with_advice_on_noise(diagnostics: Diagnostics) -> Diagnostics:
    outputs = diagnostics.outputs.values()
    if not any(
        own.noise > 0.7 * own.left_out_error > 0 and own.explained < 0.95 for own in outputs
    ):
        return diagnostics
    advice = "If f draws random numbers of its own, declaring them as cq.Draws can save most runs."
    return replace(diagnostics, notes=(*diagnostics.notes, advice))


def _of_the_runs(view: View) -> Iterator[str]:
    runs = view.fit.runs
    theta = view.fit.family.theta
    count = len(view.fit.table)
    free = int(runs.measure.free.sum())
    inputs = free + theta.dim - len(theta.constants)
    if count < (needed := max(8, 2 * (inputs + 1))):
        yield (
            f"{count} runs are too few to check a model of {inputs} input(s), so the interval "
            f"may be too narrow. Use at least {needed}."
        )
    elif (rows := runs.clusters.x_rows) < min(needed := max(8, 2 * (free + 1)), len(runs)):
        yield (
            f"The runs repeat only {rows} distinct draws of x, too few to check a model of {free} "
            f"input(s), so the interval may be too narrow. Use at least {needed}."
        )
    elif runs.measure.fidelity and runs.measure.fidelity.counts(runs.x)[-1] < _FEWEST_TRUE:
        yield (
            f"Fewer than {_FEWEST_TRUE} runs are at the last level, too few to check how it "
            "differs from the others. Add runs."
        )
    elif runs.x.size:
        yield from list(_unexplored(view.table, theta))[:3]
    if (copies := copied_rows(runs)) > 0.1 * len(runs):
        yield (
            f"{copies:,} rows are exact copies of others. They count as new evidence, so the "
            "interval may be too narrow. Drop them."
        )


def _unexplored(runs: Data, theta: Layout) -> Iterator[str]:
    """Where x_dist has weight and the runs say nothing."""
    measure = runs.measure
    rows = np.linspace(0, len(runs) - 1, 256).astype(np.intp)
    scores = sobol_scores(measure.dim, 0, len(rows), 0)[np.random.default_rng(0).permutation(256)]
    draws = measure.values(scores, runs.at[rows])
    layout = Layout.of_names("vector", theta.names + measure.layout.names)
    in_runs, in_draws = (
        dict(Columns("the runs", np.hstack(table), layout).redundant())
        for table in ((runs.theta, runs.x), (runs.theta[rows], draws))
    )
    unseen = np.maximum((draws < runs.x.min(axis=0)).mean(0), (draws > runs.x.max(axis=0)).mean(0))
    inside = ((runs.x >= draws.min(axis=0)) & (runs.x <= draws.max(axis=0))).mean(axis=0)
    far = measure.values(1.3 * scores, runs.at[rows])
    held = np.ptp(draws, axis=0) == 0
    dwarfed = np.ptp(far, axis=0) > 1e4 * np.ptp(runs.x, axis=0)  # a rare value may hold the mean
    opaque = measure.hidden | (np.array(measure.levels) > np.array(measure.layout.levels))  # seeds
    # Random draws leave this much beyond their last one time in 100,000.
    drawn = int(runs.clusters.by_x[0].max()) + 1 if runs.clusters.by_x else len(runs)
    allowed = max(1 - 1e-5 ** (1 / drawn), 0.1) + 0.02
    for j, name in enumerate(measure.layout.names):
        if theta.dim + j in in_runs.keys() - in_draws.keys():
            yield (
                f"{in_runs[theta.dim + j]} In x_dist it varies freely, and the runs cannot show "
                "what that does. Add runs that vary it."
            )
        elif not opaque[j] and (
            unseen[j] > allowed or (inside[j] < 0.02 and not held[j]) or dwarfed[j]
        ):
            yield (
                f"The runs span {runs.x[:, j].min():.3g} to {runs.x[:, j].max():.3g} in {name!r}, "
                f"and x_dist reaches {far[:, j].min():.3g} to {far[:, j].max():.3g}. "
                "Check the units, or add runs where x_dist has its weight."
            )


def _output_warning(view: View, table: Data, column: int, left_out: Array) -> str | None:
    """What is wrong with one output, with a slot for its name."""
    if len(table) < 16 or (view.fit.exhaustive and not view.substituted):
        return None
    y = table.y[:, column]
    offsets = np.abs(y - np.median(y)) / view.fit.terms.scale[view.columns[column]]
    if (differ := np.count_nonzero(offsets)) < 4:
        return (
            f"Only {differ} run(s) of {{}} differ from the rest, too few to locate so rare an "
            "event. Add runs, or sample the event more often and reweight inside f."
        )
    largest = offsets.max()
    if ((offsets / largest) ** 2).sum() < 1.5 and np.abs(left_out).max() > 0.5 * largest:
        return (
            "One run of {} outweighs all the others and cannot be predicted from them. If that "
            "run is right, the tails are heavy, the mean may not exist, and the interval may be "
            "too narrow. Check the run, and add more."
        )
    if has_heavy_tails(view, table, column, left_out):
        return (
            "The largest values of {} grow as fast as they become rare, so the mean may not "
            "exist, and the interval may be too narrow. Bound f, or use lighter tails."
        )
    return None
