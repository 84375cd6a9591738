"""Checks of a fitted model against its runs, gathered into Diagnostics."""

from collections.abc import Iterator

import numpy as np
from scipy import special, stats

from .._arrays.columns import Columns
from .._arrays.layout import Layout
from .._measures.sobol import sobol_scores
from .._models.data import Data
from .._models.model import Model
from .._models.repeats import copied_rows
from .._types import Array
from .diagnostics import Diagnostics, OutputDiagnostics

# A tail that falls as 1/y has index 1 and no mean. The margins allow for the estimates' error.
_HEAVY_BY_INPUT, _HEAVY_BY_RANK = 0.85, 0.75


def diagnose(
    model: Model, theta: Layout, concerns: list[str], notes: list[str], options: bool = False
) -> Diagnostics:
    """Where the outputs are the `options` of a decision, a constant one is a comparator."""
    runs, names = len(model.table), model.outputs.names
    inputs = model.runs.measure.layout.names + theta.names
    outputs = dict.fromkeys(names, OutputDiagnostics("a constant", {}, 0.0, 0.0, 1.0))
    left_out: dict[int, Array] = {}
    for columns, surrogate in model.surrogates:
        found = surrogate.summary()
        named = inputs[len(inputs) - len(found.relevance) :]
        for j, column in enumerate(columns):
            scale, error = model.scale[column], np.sqrt(np.mean(found.residuals[:, j] ** 2))
            left_out[column] = found.residuals[:, j]
            relevance = dict(zip(named, found.relevance[:, j].tolist(), strict=True))
            figures = map(float, (scale * np.sqrt(found.noise[j]), scale * error, 1 - error**2))
            outputs[names[column]] = OutputDiagnostics(found.model, relevance, *figures)
    doubts = [
        doubt.format(f"output {name!r}" if len(outputs) > 1 else "f")
        for column, name in enumerate(names)
        if column in left_out or not (options and left_out)
        if (doubt := _doubt(model, column, left_out.get(column)))
    ]
    concerns = [*concerns, *_of_the_runs(model, theta), *doubts[:3]]
    if doubts[3:]:
        concerns.append(f"So do {len(doubts) - 3} more outputs.")
    if model.inflation > 1:
        raised = f"variances are raised {model.inflation:.1f}-fold"
        notes = [*notes, f"Neighbouring rows are correlated, so {raised}."]
    form = model.surrogates[0][1].form if model.surrogates else "dense"
    return Diagnostics(model.method, form, runs, outputs, tuple(concerns), tuple(notes))


def _of_the_runs(model: Model, theta: Layout) -> Iterator[str]:
    runs, count = model.runs, len(model.table)
    inputs = runs.x.shape[1] + theta.dim
    if count < (needed := max(8, 2 * (inputs + 1))):
        yield (
            f"{count} runs are too few to check a model of {inputs} input(s), so the interval "
            f"may be too narrow. Use at least {needed}."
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
    measure, rows = runs.measure, np.linspace(0, len(runs) - 1, 256).astype(np.intp)
    scores = sobol_scores(measure.dim, 0, len(rows), 0)[np.random.default_rng(0).permutation(256)]
    draws = measure.values(scores, runs.at[rows])
    layout = Layout("vector", theta.names + measure.layout.names)
    in_runs, in_draws = (
        dict(Columns("the runs", np.hstack(table), layout).redundant())
        for table in ((runs.theta, runs.x), (runs.theta[rows], draws))
    )
    unseen = np.maximum((draws < runs.x.min(axis=0)).mean(0), (draws > runs.x.max(axis=0)).mean(0))
    inside = ((runs.x >= draws.min(axis=0)) & (runs.x <= draws.max(axis=0))).mean(axis=0)
    far = measure.values(1.3 * scores, runs.at[rows])
    dwarfed = np.ptp(far, axis=0) > 1e4 * np.ptp(runs.x, axis=0)  # a rare value may hold the mean
    # Random draws leave this much beyond their last one time in 100,000.
    allowed = max(1 - 1e-5 ** (1 / len(runs)), 0.1) + 0.02
    for j, name in enumerate(measure.layout.names):
        if theta.dim + j in in_runs.keys() - in_draws.keys():
            yield (
                f"{in_runs[theta.dim + j]} In x_dist it varies freely, and the runs cannot show "
                "what that does. Add runs that vary it."
            )
        elif unseen[j] > allowed or inside[j] < 0.02 or dwarfed[j]:
            yield (
                f"The runs span {runs.x[:, j].min():.3g} to {runs.x[:, j].max():.3g} in {name!r}, "
                f"and x_dist reaches {far[:, j].min():.3g} to {far[:, j].max():.3g}. "
                "Check the units, or add runs where x_dist has its weight."
            )


def _doubt(model: Model, column: int, left_out: Array | None) -> str | None:
    """What is wrong with one output, with a slot for its name."""
    y, runs = model.table.y[:, column], len(model.table)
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
    if _has_heavy_tails(model.table, offsets, noisy=bool(np.mean(left_out**2) > 0.5)):
        return (
            "The largest values of {} grow as fast as they become rare, so the mean may not "
            "exist, and the interval may be too narrow. Bound f, or use lighter tails."
        )
    return None


def _has_heavy_tails(runs: Data, offsets: Array, noisy: bool) -> bool:
    """By the slope of log size against log rarity: in an input's tail, or among the results."""
    sizes = np.sort(offsets[offsets > 0])
    if sizes[-1] < 20 * np.median(sizes):
        return False
    top = np.log(sizes[-2 * int(np.sqrt(len(sizes))) - 1 :])
    if noisy and not runs.x.size and (top[1:] - top[0]).mean() > _HEAVY_BY_RANK:  # Hill's estimate
        return True
    for scores in np.hstack([runs.scores, -runs.scores]).T:
        _, rows = np.unique(np.where((offsets > 0) & (scores < 7), scores, 0), return_index=True)
        rows = rows[scores[rows] > 1][-6:]
        if len(rows) < 4 or offsets[rows].max() < 20 * np.median(sizes):
            continue
        rarity, size = -special.log_ndtr(-scores[rows]), np.log(offsets[rows])
        slopes = [stats.linregress(rarity[-last:], size[-last:]).slope for last in (6, 3)]
        # The last three show whether f levels off.
        if (
            slopes[0] > _HEAVY_BY_INPUT
            and slopes[1] > 0.5
            and np.corrcoef(rarity, size)[0, 1] > 0.8
        ):
            return True
    return False
