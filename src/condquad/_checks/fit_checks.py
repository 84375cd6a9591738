"""Checks of a fitted model against its runs, gathered into Diagnostics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .._arrays.columns import Columns
from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._emulators.bounds import breaches
from .._emulators.data import Data
from .._emulators.repeats import copied_rows
from .._errors import NoAnswerError
from .._estimates.diagnostics import Concern, Diagnostics, LevelUse, as_concern
from .._kernels.kernels import Shape
from .._measures.sobol import sobol_scores
from .._quadrature.applied import AppliedFit
from .._quadrature.fit import Fit, JointFit
from .._threads import one_thread
from .._types import Array
from .._uncertainty.intervals import half_width
from .fit_view import Finding, View
from .heavy_tails import heaviest_tail, rarity_of_largest
from .left_out import left_out_of
from .output_reports import find_outputs, typical_theta

_MOST_NOISE_STDS = 5  # standard errors
_ORDINARY_ERROR = 0.5  # spreads of f: a left-out error that is no sign of a rare value
_FEWEST_AT_FINEST = 6  # a mean, a weight on a cheaper level, and four runs to check them
_NO_MEAN = (
    "The largest values of {} grow as fast as they become rare, so the mean may not exist, and the "
    "interval is open. Bound f, or use lighter tails."
)


@one_thread()
def checked_view(view: View, options: bool = False) -> View:
    """The view with its findings.

    Where outputs are the `options` of a decision, one may be constant.
    """
    findings = (*_of_the_runs(view), *_of_the_outputs(view, options))
    return replace(view, findings=findings)


@one_thread()
def checked_entry(view: View) -> View:
    """Some outputs of a view that has been checked, with their own findings."""
    of_runs = [finding for finding in view.findings if finding.column is None]
    return replace(view, findings=(*of_runs, *_of_the_outputs(view, False)))


@one_thread()
def diagnose(view: View, concerns: Sequence[str] = (), notes: Sequence[str] = ()) -> Diagnostics:
    """The diagnostics of a view that has been checked."""
    fit = view.answering
    concerns = [*concerns, *(finding.text for finding in view.findings if finding.column is None)]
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
    return diagnose_entry(general, view)


def _levels(runs: Data) -> dict[Any, LevelUse] | None:
    if not (fidelity := runs.measure.fidelity):
        return None
    names = dict(runs.measure.layout.labels)[fidelity.column]
    counts = fidelity.counts(runs.x)
    uses = map(LevelUse, counts.tolist(), (counts * fidelity.costs).tolist())
    return dict(zip(names, uses, strict=True))


@one_thread()
def diagnose_entry(whole: Diagnostics, view: View) -> Diagnostics:
    """The diagnostics of the view's outputs, without the concerns about any others."""
    general = [concern for concern in whole.concerns if as_concern(concern).about != "output"]
    theta = typical_theta(view.expectation.range)
    value = view.expectation.predict(theta)
    entry = replace(
        whole,
        outputs=find_outputs(view, theta, value),
        concerns=(*general, *_output_concerns(view)),
        error_budget=value.budget(),
    )
    return replace(entry, _left_out=left_out_of(view, entry._shown()))


def _output_concerns(view: View) -> list[Concern]:
    names = view.outputs.names
    concerns = [
        Concern.of(
            finding.text.format(f"output {names[finding.column]!r}" if names[1:] else "f"),
            "output",
            finding.pressing,
        )
        for finding in view.findings
        if finding.column is not None and finding.text
    ]
    if more := concerns[3:]:
        concerns[3:] = [Concern.of(f"So do {len(more)} more outputs.", "output", more[0].pressing)]
    return concerns


def _of_the_outputs(view: View, options: bool) -> Iterator[Finding]:
    """Each text has a slot for the output's name."""
    fit = view.answering
    terms = fit.terms.select(view.columns)
    table = view.table
    if isinstance(fit, AppliedFit):
        yield from _of_a_rule(view, fit)
        return
    for column, text in _out_of_bounds(view, table.y):
        yield Finding(text, column)
    yield from _quieter_than_stated(view)
    if fit.exhaustive and not view.substituted:
        return
    left_out = fit.left_out_errors()[:, view.columns]
    varies = terms.scale > 0
    checked = varies.copy()
    if (known := fit.runs.known_noise) is not None:  # what a row's own std explains is not rare
        stated = _MOST_NOISE_STDS * np.sqrt(known[:, view.columns])
        checked &= ((np.abs(left_out) - _ORDINARY_ERROR) * terms.scale > stated).any(axis=0)
    for basis in terms.bases:  # the faint ends of a curve are always made of rare events
        checked[basis.columns] = False
        checked[basis.columns[terms.scale[basis.columns].argmax()]] = True
    for column in np.flatnonzero(checked).tolist():
        if finding := _rare_values(view, table, column, left_out[:, column]):
            yield finding
    if options and varies.any():
        return
    constant = ~varies
    for _, _, columns in arrays_of(view.outputs):  # a curve may well start from a set value
        in_curve = any(columns.start <= b.columns[0] < columns.stop for b in terms.bases)
        if (in_curve or view.outputs.nested) and varies[columns].any():
            constant[columns] = False
    text = (
        f"All {len(table)} runs of {{}} gave the same value. The interval allows for an event as "
        f"likely as 3 in {len(table)}, which changes it by its own size, or from 0 to 1."
    )
    for column in np.flatnonzero(constant).tolist():
        std = _for_missed_events(abs(table.y[0, column]) or 1.0, len(table))
        # Beside outputs that vary, more runs are not owed to one that does not.
        yield Finding(text, column, std, pressing=not varies.any())


def _of_a_rule(view: View, fit: AppliedFit) -> Iterator[Finding]:
    """The runs need not show what g can give, so only tails are checked, of g and of f itself."""
    source = fit.applied.source
    inner = View(
        source, fit.applied.columns, source.outputs.select(fit.applied.columns), view.theta
    )
    rare = [finding for finding in _of_the_outputs(inner, False) if finding.std]
    shares = [
        each.std / (source.terms.scale[inner.columns[each.column]] or np.inf) for each in rare
    ]
    left_out = fit.left_out_errors()[:, view.columns]
    for column, whole in enumerate(view.columns.tolist()):
        std = max(shares, default=0.0) * fit.terms.scale[whole]
        if std:
            yield Finding("", column, std)
        if np.ptp(view.table.y[:, column]) and len(view.table) >= 16:
            ends = heaviest_tail(view, view.table, column, left_out[:, column]).open_ends
            if any(ends):
                yield Finding(_NO_MEAN, column, open_ends=ends)


def advice_on_rules(fit: Fit) -> list[str]:
    """Where an exact f has a floor, a jump or a kink, a note that names the remedy."""
    if not (isinstance(fit, JointFit) and fit.runs.x.size) or fit.space.draft:
        return []
    rough = (Shape.MATERN12, Shape.MATERN32)
    kinked = any(
        each.has_limit or each.base_gp.candidate.x_shape in rough for each in fit.emulators[:8]
    )
    if (
        not kinked
        or fit.space.kernels.x
        or (fit.noise_model.is_random & fit.noise_model.declared).any()
    ):
        return []
    return [
        "f has a floor, a jump or a kink. If a known rule makes it, such as a minimum or a switch, "
        "let f return the smooth parts and give the rule to Posterior.apply, which saves most runs."
    ]


def _quieter_than_stated(view: View) -> Iterator[Finding]:
    """A model is calibrated on the scatter that it sees. Noise that was stated is there anyway."""
    fit = view.answering
    if (known := fit.runs.known_noise) is None or fit.stages:
        return
    variances = known[:, view.columns]
    errors = fit.left_out_errors()[:, view.columns] * fit.terms.scale[view.columns]
    for column in np.flatnonzero(variances.min(axis=0) > 0).tolist():
        variance = variances[:, column]
        seen = np.mean(
            np.minimum(np.abs(errors[:, column]) / np.sqrt(variance), _MOST_NOISE_STDS) ** 2
        )
        if seen < 1:
            yield Finding("", column, np.sqrt((1 - seen) / (1 / variance).sum()))


def _for_missed_events(size: float, runs: int) -> float:
    """A std whose interval reaches the rule of three (Hanley and Lippman-Hand, 1983)."""
    return 3 * size / runs / half_width(0.95)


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
        output.noise > 0.7 * output.left_out_error > 0 and output.explained < 0.95
        for output in outputs
    ):
        return diagnostics
    advice = "If f draws random numbers of its own, declaring them as cq.Draws can save most runs."
    return replace(diagnostics, notes=(*diagnostics.notes, advice))


def _of_the_runs(view: View) -> Iterator[Finding]:
    runs = view.fit.runs
    theta = view.fit.family.theta
    count = len(view.fit.table)
    free = int(runs.measure.free.sum())
    inputs = free + theta.dim - len(theta.constants)
    fidelity = runs.measure.fidelity
    if count < (needed := max(8, 2 * (inputs + 1))):
        text = f"{count} runs are too few to check a model of {inputs} input(s)"
        yield _too_few(text, count, needed)
    elif (rows := runs.clusters.x_rows) < min(needed := max(8, 2 * (free + 1)), len(runs)):
        text = f"The runs repeat only {rows} distinct draws of x, too few to check a model of "
        yield _too_few(f"{text}{free} input(s)", rows, needed)
    elif fidelity and (true := fidelity.counts(runs.x)[-1]) < _FEWEST_AT_FINEST:
        text = f"{true} runs at the last level are too few to check how it differs from the others"
        yield _too_few(text, true, _FEWEST_AT_FINEST)
    elif runs.x.size:
        yield from map(Finding, list(_unexplored(view.table, theta))[:3])
    if (copies := copied_rows(runs)) > 0.1 * len(runs):
        text = (
            f"{copies:,} rows are exact copies of others, which are no new evidence, so the "
            "interval is widened. Drop them."
        )
        # Rows that are resampled add their own variance to that of the distinct ones.
        yield Finding(text, factor=np.sqrt(1 + len(runs) / (len(runs) - copies)))


def _too_few(text: str, count: int, needed: int) -> Finding:
    """The checks rest on as few runs, so the std is raised as Student's t would be."""
    factor = special.stdtrit(count - 1, 0.975) / special.stdtrit(needed - 1, 0.975)
    text += f", so the interval is widened. Use at least {needed}."
    return Finding(text, factor=factor * np.sqrt(needed / count))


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
            text = (
                f"{in_runs[theta.dim + j]} In x_dist it varies freely, and the runs cannot show "
                "what that does. Add runs that vary it, or hold it at a constant in x_dist."
            )
            # A rare label or count may be missed by chance, and has its price as unseen.
            if not (measure.discrete[j] or opaque[j]) and len(np.unique(draws[:, j])) > 64:
                raise NoAnswerError(text)
            yield text
        elif not opaque[j] and (
            unseen[j] > allowed or (inside[j] < 0.02 and not held[j]) or dwarfed[j]
        ):
            yield (
                f"The runs span {runs.x[:, j].min():.3g} to {runs.x[:, j].max():.3g} in {name!r}, "
                f"and x_dist reaches {far[:, j].min():.3g} to {far[:, j].max():.3g}. "
                "Check the units, or add runs where x_dist has its weight."
            )


def _peaks_in_theta(theta: Array, sizes: Array) -> bool:
    """Whether the runs next in size to the largest are also its neighbours in θ.

    It is then no rare draw of x, which could come again at any θ.
    """
    if not theta.size or len(np.unique(theta, axis=0)) < len(theta) // 2:
        return False
    first, *others = np.argsort(-sizes)[:4]
    distances = np.linalg.norm((theta - theta[first]) / (theta.std(axis=0) + 1e-300), axis=1)
    return bool(np.all(distances[others] <= np.quantile(distances, 0.15)) and sizes[others].all())


def _rare_values(view: View, table: Data, column: int, left_out: Array) -> Finding | None:
    """Where the mean rests on values of which the runs hold few."""
    y = table.y[:, column]
    scale = view.fit.terms.scale[view.columns[column]]
    offsets = np.abs(y - np.median(y)) / scale
    largest = offsets.max()
    missed = _for_missed_events(scale * min(np.abs(left_out).max(), largest), len(y))
    if len(table) < 16:
        return None
    if (differ := np.count_nonzero(offsets)) < 4:
        text = (
            f"Only {differ} run(s) of {{}} differ from the rest, so the interval allows for three "
            "more. Add runs, or use cq.probability for so rare an event."
        )
        return Finding(text, column, missed)
    tail = heaviest_tail(view, table, column, left_out)
    if any(tail.open_ends):
        return Finding(_NO_MEAN, column, open_ends=tail.open_ends)
    outweighs = ((offsets / largest) ** 2).sum() < 1.5 and np.abs(left_out).max() > 0.5 * largest
    if outweighs and not _peaks_in_theta(table.theta, offsets):
        # A design may have sought it out where it has far less weight than one run in n.
        missed *= min(len(y) * rarity_of_largest(table, y), 1)
        if missed > 0.01 * np.mean(np.minimum(offsets, np.quantile(offsets, 0.9))) * scale:
            text = (
                "One run of {} outweighs all the others and cannot be predicted from them, so the "
                "interval allows for three more like it. Check the run, and add more."
            )
            return Finding(text, column, np.hypot(missed, tail.std))
    return Finding("", column, tail.std) if tail.std else None
