"""Checks of a fitted model against its runs, gathered into Diagnostics."""

from collections.abc import Iterator

import numpy as np

from .._arrays.layout import Layout
from .._models.model import Model
from .._types import Array
from .diagnostics import Diagnostics, OutputDiagnostics
from .expectation import Expectation

_FAR = 0.25  # beyond the runs by this share of their range


def diagnose(
    model: Model, theta: Layout, runs: int, concerns: list[str], notes: list[str]
) -> Diagnostics:
    inputs = model.runs.measure.layout.names + theta.names
    outputs = dict.fromkeys(model.outputs.names, OutputDiagnostics("a constant", {}, 0.0, 0.0, 1.0))
    concerns = [*concerns, *_too_few_runs(model, runs)]
    left_out: dict[int, Array] = {}
    for columns, surrogate in model.surrogates:
        found = surrogate.summary()
        named = inputs[len(inputs) - len(found.relevance) :]
        for j, column in enumerate(columns):
            scale, error = model.scale[column], np.sqrt(np.mean(found.residuals[:, j] ** 2))
            left_out[column] = scale * found.residuals[:, j]
            relevance = dict(zip(named, found.relevance[:, j].tolist(), strict=True))
            figures = map(float, (scale * np.sqrt(found.noise[j]), scale * error, 1 - error**2))
            name = model.outputs.names[column]
            outputs[name] = OutputDiagnostics(found.model, relevance, *figures)
    doubts = [
        doubt.format(f"output {name!r}" if len(outputs) > 1 else "f")
        for column, name in enumerate(outputs)
        if (doubt := _doubt(model.runs.y[:, column], left_out.get(column), runs))
    ]
    concerns += doubts[:3] + ([f"So do {len(doubts) - 3} more outputs."] if doubts[3:] else [])
    form = model.surrogates[0][1].form if model.surrogates else "dense"
    return Diagnostics(model.method, form, runs, outputs, tuple(concerns), tuple(notes))


def _too_few_runs(model: Model, runs: int) -> Iterator[str]:
    inputs = model.runs.x.shape[1] + model.runs.theta.shape[1]
    if runs < (needed := max(8, 2 * (inputs + 1))):
        yield (
            f"{runs} runs are too few to check a model of {inputs} input(s), so the interval "
            f"may be too narrow. Use at least {needed}."
        )


def _doubt(y: Array, left_out: Array | None, runs: int) -> str | None:
    """What is wrong with one output, with a slot for its name."""
    if left_out is None:
        return (
            f"All {runs} runs of {{}} gave the same value, so the interval has no width. That is "
            f"right for a constant, but an event as likely as 3 in {runs} could have been missed."
        )
    offsets = np.abs(y - np.median(y))
    if len(y) >= 16 and (differ := np.count_nonzero(offsets)) < 4:
        return (
            f"Only {differ} run(s) of {{}} differ from the rest, too few to locate so rare an "
            "event. Add runs, or sample the event more often and reweight inside f."
        )
    largest = offsets.max()
    dominant = ((offsets / largest) ** 2).sum() < 1.5 if largest else False
    if len(y) >= 16 and dominant and np.abs(left_out).max() > 0.5 * largest:
        return (
            "One run of {} outweighs all the others and cannot be predicted from them. If that "
            "run is right, the tails are heavy, the mean may not exist, and the interval may be "
            "too narrow. Check the run, and add more."
        )
    return None


def far_outside(integral: Expectation, theta: Array) -> str | None:
    if not (far := integral.beyond(theta) > _FAR).any():
        return None
    row, axis = np.argwhere(far)[0]
    seen = integral.seen[:, axis]
    return (
        f"{integral.family.theta.names[axis]} = {theta[row, axis]:.6g} lies far outside the "
        f"runs, which span {seen.min():.6g} to {seen.max():.6g}. The interval assumes that I "
        "goes on behaving as it did there. Add runs nearer to it."
    )
