"""Checks of a fitted model against its runs, gathered into Diagnostics."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.columns import Columns
from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._measures.sobol import sobol_scores
from .._models.bounds import breaches
from .._models.data import Data
from .._models.model import Model
from .._models.repeats import copied_rows
from .._threads import one_thread
from .._types import Array
from .diagnostics import Diagnostics, LevelUse, OutputDiagnostics
from .tails import has_heavy_tails

_FEWEST_TRUE = 6  # a mean, a weight on a cheaper level, and four runs to check them


@one_thread()
def diagnose(
    model: Model, theta: Layout, concerns: list[str], notes: list[str], options: bool = False
) -> Diagnostics:
    """Where the outputs are the `options` of a decision, a constant one is a comparator."""
    outputs, doubts = _of_the_outputs(model, theta, options)
    runs = len(model.table)
    concerns = [*concerns, *_of_the_runs(model, theta), *doubts]
    if model.importance and (concern := model.importance.concern(model.importance.span)):
        concerns.append(concern)
    if model.inflation > 1:
        raised = f"variances are raised {model.inflation:.1f}-fold"
        notes = [*notes, f"Neighbouring rows are correlated, so {raised}."]
    form = model.surrogates[0][1].form if model.surrogates else "dense"
    found = Diagnostics(model.method, form, runs, outputs, tuple(concerns), tuple(notes))
    return replace(found, levels=_levels(model.table), _doubts=doubts)


def _levels(runs: Data) -> dict[Any, LevelUse] | None:
    if not (ladder := runs.measure.ladder):
        return None
    names = dict(runs.measure.layout.labels)[ladder.column]
    counts = ladder.counts(runs.x)
    return dict(
        zip(names, map(LevelUse, counts.tolist(), (counts * ladder.costs).tolist()), strict=True)
    )


def diagnose_entry(whole: Diagnostics, model: Model, theta: Layout) -> Diagnostics:
    """Those of a part of a model, without the concerns about its other outputs."""
    outputs, doubts = _of_the_outputs(model, theta, options=False)
    general = [concern for concern in whole.concerns if concern not in whole._doubts]
    return replace(whole, outputs=outputs, concerns=(*general, *doubts), _doubts=doubts)


def _of_the_outputs(
    model: Model, theta: Layout, options: bool
) -> tuple[dict[str, OutputDiagnostics], dict[str, bool]]:
    names = model.outputs.names
    varies = model.scale > 0
    outputs, left_out = _findings(model, model.runs.measure.layout.names + theta.names)
    checked = varies.copy()
    for basis in model.bases:  # the faint ends of a curve are always made of rare events
        checked[basis.columns] = False
        checked[basis.columns[model.scale[basis.columns].argmax()]] = True
    found = [(c, _doubt(model, c, left_out[:, c]), True) for c in np.flatnonzero(checked).tolist()]
    found += [(column, doubt, True) for column, doubt in _out_of_bounds(model)]
    if not (options and varies.any()):
        constant = ~varies
        for _, _, columns in arrays_of(model.outputs):  # a curve may well start from a set value
            in_curve = any(columns.start <= b.columns[0] < columns.stop for b in model.bases)
            if (in_curve or model.outputs.nested) and varies[columns].any():
                constant[columns] = False
        # Beside outputs that vary, more runs are not owed to one that does not.
        idle = np.flatnonzero(constant).tolist()
        found += [(column, _doubt(model, column, None), not varies.any()) for column in idle]
    worded = [
        (doubt.format(f"output {names[column]!r}" if len(names) > 1 else "f"), pressing)
        for column, doubt, pressing in found
        if doubt
    ]
    if more := worded[3:]:
        worded[3:] = [(f"So do {len(more)} more outputs.", more[0][1])]
    return outputs, dict(worded)


def _findings(model: Model, inputs: tuple[str, ...]) -> tuple[dict[str, OutputDiagnostics], Array]:
    """For each output, and its standardised left-out errors."""
    count = model.outputs.dim
    summaries = [(columns, surrogate.summary()) for columns, surrogate in model.surrogates]
    rows = max((len(found.residuals) for _, found in summaries), default=1)
    named = max((len(found.relevance) for _, found in summaries), default=0)
    left_out = np.zeros((rows, count))
    relevance = np.zeros((named, count))
    noise = np.zeros(count)
    models = np.full(count, "a constant", object)
    for columns, found in summaries:
        left_out[:, columns] = found.residuals
        relevance[:, columns] = found.relevance
        noise[columns] = found.noise
        models[columns] = found.model
    squares = np.mean(model.expand(left_out) ** 2, axis=0)
    for basis in model.bases:
        size = len(basis.slots) - 1
        first = models[basis.slots[0]]
        models[basis.columns] = f"a basis of {size} term(s), of which the first has {first}"
        squares[basis.columns] += basis.loadings[-1] ** 2
    shares = np.minimum(model.expand(relevance, 2), 1).T.tolist()
    sizes = model.scale * np.sqrt([model.expand(noise, 2), squares])
    figures = np.vstack([sizes, 1 - squares]).T.tolist()
    inputs = inputs[len(inputs) - named :]
    each = zip(model.outputs.names, models, shares, figures, model.scale, strict=True)
    return {
        name: OutputDiagnostics(text, dict(zip(inputs, own, strict=True)) if scale else {}, *rest)
        for name, text, own, rest, scale in each
    }, left_out


def _out_of_bounds(model: Model) -> Iterator[tuple[int, str]]:
    y = model.table.y
    (low, high) = model.stated_bounds
    for j in breaches(model.stated_bounds, y, model.outputs):
        yield (
            j,
            f"The results of {{}} span {y[:, j].min():.6g} to {y[:, j].max():.6g}, which leaves "
            f"its bounds, {low[j]:.6g} to {high[j]:.6g}. A bound that runs break is not used. "
            "Check f, or give other bounds, or bounds=None.",
        )


def with_advice_on_noise(diagnostics: Diagnostics) -> Diagnostics:
    outputs = diagnostics.outputs.values()
    if not any(
        own.noise > 0.7 * own.left_out_error > 0 and own.explained < 0.95 for own in outputs
    ):
        return diagnostics
    advice = "If f draws random numbers of its own, declaring them as cq.Draws can save most runs."
    return replace(diagnostics, notes=(*diagnostics.notes, advice))


def _of_the_runs(model: Model, theta: Layout) -> Iterator[str]:
    runs = model.runs
    count = len(model.table)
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
    elif runs.measure.ladder and runs.measure.ladder.counts(runs.x)[-1] < _FEWEST_TRUE:
        yield (
            f"Fewer than {_FEWEST_TRUE} runs are at the last level, too few to check how it "
            "differs from the others. Add runs."
        )
    elif runs.x.size:
        yield from list(_unexplored(model.table, theta))[:3]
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
        elif not opaque[j] and (unseen[j] > allowed or inside[j] < 0.02 or dwarfed[j]):
            yield (
                f"The runs span {runs.x[:, j].min():.3g} to {runs.x[:, j].max():.3g} in {name!r}, "
                f"and x_dist reaches {far[:, j].min():.3g} to {far[:, j].max():.3g}. "
                "Check the units, or add runs where x_dist has its weight."
            )


def _doubt(model: Model, column: int, left_out: Array | None) -> str | None:
    """What is wrong with one output, with a slot for its name."""
    y = model.table.y[:, column]
    runs = len(model.table)
    if left_out is None:
        return (
            f"All {runs} runs of {{}} gave the same value, so the interval has no width. That is "
            f"right for a constant, but an event as likely as 3 in {runs} could have been missed."
        )
    if runs < 16 or model.exhaustive:
        return None
    offsets = np.abs(y - np.median(y)) / model.scale[column]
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
    if has_heavy_tails(model, column, left_out):
        return (
            "The largest values of {} grow as fast as they become rare, so the mean may not "
            "exist, and the interval may be too narrow. Bound f, or use lighter tails."
        )
    return None
