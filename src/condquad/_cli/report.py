"""Results as a table, CSV, JSON or a plot."""

import json
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._arrays.layout import Label, Layout, find_label
from .._errors import NoAnswerError
from .._estimates.diagnostics import Diagnostics
from .._estimates.estimate import Estimate
from .._estimates.labels import SUMMARIES
from .._estimates.printing import rounded
from .._files import replacing
from .._inverse.calibration import Calibration
from .._questions.outcomes.events import Limits
from .._results.goal import Goal
from .._results.posterior import Posterior
from .._tables.writing import as_csv
from .._tasks.probability import chance_of
from .._types import Array
from .._uncertainty.intervals import half_width
from . import background
from .concerns import all_concerns
from .destinations import check_destinations, report_format
from .figures import drawn
from .labels import label_number, written
from .options import Reporting, split_names
from .page import report_page
from .sections import About
from .sections import Section as Section
from .sensitivity import sensitivity
from .terminal import remark, say, show_table

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Output(About):
    """Where and how to write. Checked first, so that a slip costs no work."""

    options: Reporting
    inputs: Sequence[Path | None]

    def __post_init__(self) -> None:
        half_width(self.options.level)
        check_destinations(self.options, self.inputs)

    @property
    def form(self) -> str:
        return report_format(self.options)

    @property
    def is_for_reading(self) -> bool:
        return self.form in ("table", "html")

    def write(self, *sections: Section) -> None:
        """A CSV file holds one table, so it takes only the first."""
        check_destinations(self.options, self.inputs)  # a study may have been made there since
        level = self.options.level
        tables = [section.rows(level) for section in sections]
        checks = [s.estimate.diagnostics for s in sections if s.estimate.diagnostics]
        concerns = all_concerns(concern for check in checks for concern in check.concerns)
        numbers = [row[0] for rows in tables for _, row in rows if isinstance(row[0], float)]
        if not np.isfinite(numbers).all():
            concerns = all_concerns(["Some results are not finite. Check the scale of f."])
        if self.is_for_reading:
            percent = f"{100 * level:g}%"
            summaries = ["mean", "std", f"{percent} low", f"{percent} high"]
            shown = [
                (section, [*section.header, *summaries], _cells(rows))
                for section, rows in zip(sections, tables, strict=True)
            ]
            diagnostics = replace(checks[0], concerns=concerns) if checks else None
            if self.form == "html":
                emit(report_page(shown, diagnostics, concerns, self), self.options.out)
            else:
                _show(shown, diagnostics, self)
            return
        if self.form == "csv":
            lines = ([*map(written, key), *row] for key, row in tables[0])
            text = as_csv([*sections[0].header, *SUMMARIES], lines)
        else:
            report = {"version": FORMAT_VERSION, "level": level, "concerns": concerns}
            for section, rows in zip(sections, tables, strict=True):
                fields = (
                    [dict(zip(section.header, k, strict=True)), *map(_json, r)] for k, r in rows
                )
                report[section.name] = [
                    dict(zip(("at", *SUMMARIES), f, strict=True)) for f in fields
                ]
            text = json.dumps(report, indent=2, allow_nan=False) + "\n"
        emit(text, self.options.out)

    def save(self, draw: Any) -> None:
        if self.options.plot:
            with drawn(draw) as figure, replacing(self.options.plot) as draft:
                figure.savefig(draft, dpi=150)
            remark(f"Saved {self.options.plot}")


def _cells(rows: list[tuple[list[Any], list[Any]]]) -> list[list[str]]:
    return [[*map(_label, key), *(_shown(value, row) for value in row)] for key, row in rows]


def _show(
    tables: Sequence[tuple[Section, list[str], list[list[str]]]],
    diagnostics: Diagnostics | None,
    about: About,
) -> None:
    for number, (section, header, cells) in enumerate(tables):
        if number:
            say("")
        if section.title:
            say(section.title)
        show_table(header, cells)
    if about.remarks:
        say("\n".join(["", *about.remarks]))
    if diagnostics:
        say(f"\n{diagnostics}")


def emit(text: str, path: Path | None) -> None:
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode("utf-8"))  # as in a file, whatever the console's own
    else:
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")
        remark(f"Saved {path}")


def _json(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _shown(value: Any, row: list[Any]) -> str:
    if not isinstance(value, float):
        return str(value)
    _, std, low, _ = row
    return rounded(value, std, low >= 0)


def _label(key: Label) -> str:
    return str(key) if isinstance(key, str | bool) else f"{key:.10g}"


def report_posterior(
    posterior: Posterior,
    at: list[str],
    output: Output,
    limits: Limits | None,
    goal: Goal | None,
    explained: bool = False,
) -> None:
    """If `explained`, or on a page, sensitivity follows, at the first --at or the middle θ."""
    layout = posterior._theta
    outputs = posterior._function.outputs
    level = output.options.level
    theta = np.array(read_request(layout, at, output) or _default_points(posterior))
    response = chance_of(posterior, limits) if limits else posterior
    where = layout.present(theta) if layout.dim else None
    estimate = response if isinstance(response, Estimate) else response(where)
    header = list(layout.names)
    keys = list(map(layout.cells, theta))
    if limits or outputs.dim > 1:
        header.append("output")
        names = ["probability"] if limits else outputs.names
        keys = [[*key, name] for key in keys for name in names]
    sections = [Section(header, keys, estimate)]
    try:
        if goal:
            posterior._goal = answer = goal(posterior)
            sections.insert(len(at) > 0, _goal_section(answer))
    except NoAnswerError as error:
        all_concerns([f"The goal has no answer. {error}"])
    remarks = list(output.remarks)
    if not limits and output.is_for_reading and (explained or output.options.out):
        middle = len(theta) // 2 if layout.dim == 1 and not at else 0
        more, omissions = sensitivity(posterior, theta[middle], level)
        sections += more
        remarks += omissions
    question = background.chance(limits) if limits else background.mean(layout.names)
    draw = partial(response.plot, level=level) if layout.dim else None
    replace(output, question=question, draw=draw, remarks=remarks).write(*sections)
    output.save(draw)


def report_calibration(fit: Calibration, output: Output) -> None:
    """The intervals of x are quantiles of its posterior."""
    frame = fit.to_frame(output.options.level)
    keys = [[name] for name in frame["input"]]
    numbers = frame[list(SUMMARIES)].to_numpy().tolist()
    replace(output, question=background.CALIBRATION, draw=fit.plot).write(
        Section(["input"], keys, fit.log_evidence, "posterior", numbers=numbers),
        Section(["model"], [["log evidence"]], fit.log_evidence, "evidence"),
    )
    output.save(fit.plot)


def _goal_section(answer: Estimate) -> Section:
    labels = {
        k: column.ravel().tolist()
        for k, column in answer._columns(0.95).items()
        if k not in SUMMARIES
    }
    kind = answer._shown.mark.kind if answer._shown.mark else "result"
    keys = [
        [kind, *("" if column[j] is None else column[j] for column in labels.values())]
        for j in range(np.size(answer.std))
    ]
    return Section(["goal", *labels], keys, answer, "goal")


def read_request(theta: Layout, at: list[str], output: Output) -> list[list[float]]:
    """The points of --at, once it is clear that a θ of this form can be reported."""
    if output.options.plot and not theta.dim:
        raise ValueError("--plot draws the result against θ, and there is no θ. Leave it out.")
    return [_read_point(text, theta) for text in at]


def _read_point(text: str, theta: Layout) -> list[float]:
    names = theta.names
    labels = dict(theta.labels)
    # Labels go first, since they may hold commas and signs of equality.
    words = sorted(
        {w for choices in labels.values() for w in choices if isinstance(w, str)}, key=len
    )[::-1]
    held = [word for word in words if re.search(r"[,=()\[\]]", word)]
    masked = text
    for number, word in enumerate(held):
        masked = re.sub(rf"(^|[,=])\s*{re.escape(word)}\s*(?=,|$)", f"\\g<1>\0{number}", masked)
    parts = [part.rpartition("=") for part in split_names(masked)]
    given = {
        find_label(name.strip() or default, names, "--at"): value
        for (name, _, value), default in zip(parts, names, strict=False)
    }
    numbers = {}
    for j in (j for j in labels if names[j] in given):
        word = given[names[j]].strip()
        word = held[int(word[1:])] if word.startswith("\0") else word
        numbers[j] = label_number(word, labels[j], "--at")
    try:
        point = [float(numbers[j] if j in numbers else given[name]) for j, name in enumerate(names)]
        if len(parts) != len(names) or not np.isfinite(point).all():
            raise ValueError
        return point
    except (KeyError, ValueError):
        examples = (f"{name}={labels.get(j, [0.5])[0]}" for j, name in enumerate(names))
        example = ",".join(examples) or "nothing, as there is no θ"
        raise ValueError(
            f"--at is {text!r}. Give one point for each --at, written like {example}."
        ) from None


def _default_points(posterior: Posterior) -> Array:
    """Nine quantiles of a single θ; otherwise the centre, and a step either way along each.

    A categorical θ takes each of its labels.
    """
    measure = posterior._theta_measure
    seen = posterior._function.range.seen
    dim = seen.shape[1]
    if not dim:
        return seen[:1]
    steps = 0.4 * np.r_[[np.zeros(dim)], np.kron(np.eye(dim), [[-1], [1]])]
    steps = np.linspace(-0.4, 0.4, 9)[:, None] if dim == 1 else steps
    if measure is None:
        columns = zip(seen.T, (0.5 + steps).T, strict=True)
        points = np.transpose([np.quantile(column, q, method="nearest") for column, q in columns])
    else:
        points = measure.values(ndtri(0.5 + steps))
        spans = np.ptp(seen, axis=0)
        places = 3 - np.floor(np.log10(np.where(spans > 0, spans, 1e-12)))
        points = np.transpose(list(map(np.round, points.T, places.astype(int))))
    for axis, labels in posterior._theta.labels:
        centres = points if dim == len(posterior._theta.labels) + 1 == 2 else points[:1]
        each = np.repeat(centres, len(labels), axis=0)
        each[:, axis] = np.tile(np.arange(len(labels)), len(centres))
        points = np.vstack([each, points])
    return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
