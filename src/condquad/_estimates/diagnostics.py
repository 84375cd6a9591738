"""What a fit found, in plain words."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from .._errors import warn
from .._plots.left_out import LeftOutScatter
from .._plots.panels import draw
from .._text import printable
from .._types import Array
from .._uncertainty.sources import Source
from .html import html_table

_MORE_RUNS = "More runs would shrink it."
# Each source in words, and what would shrink it.
_SOURCES: dict[str, tuple[str, str]] = {
    Source.MODEL: ("the model", _MORE_RUNS),
    Source.DISAGREEMENT: ("the spread between models", _MORE_RUNS),
    Source.NOISE: ("noise", _MORE_RUNS),
    Source.ROWS: ("the rows sampled", "More rows would shrink it, and more runs of f would not."),
    Source.INTEGRATION: ("integration and rounding", "More runs would not shrink it."),
    Source.UNSEEN: ("what no run has seen", "Runs where there are none yet would shrink it."),
    Source.CALIBRATION: ("the calibration", "More runs in calibrate would shrink it."),
    Source.POSTERIOR: ("the posterior", "More observations would shrink it."),
    Source.GIVEN: ("the std that was given", "More runs would not shrink it."),
}
_NEGLIGIBLE = 1e-3  # a share of the variance that would print as 0.0%


@dataclass(frozen=True)
class OutputDiagnostics:
    """The findings for one output of f.

    Attributes
    ----------
    model : str
        The model that was chosen.
    relevance : mapping from str to float
        For each input of x, its share of the variance of f at a given θ. Then, for each parameter
        of θ, its share of the variance of I. Noise, and the error of I, take the rest.
    noise : float
        The standard deviation of what the model treats as noise, in the units of f.
    left_out_error : float
        The root mean square error in predicting each run from the others.
    explained : float
        The share of the variance that those predictions explain.
    skipped : mapping from str to str
        Each kind of model that was not tried, and why.
    """

    model: str
    relevance: Mapping[str, float]
    noise: float
    left_out_error: float
    explained: float
    skipped: Mapping[str, str] = field(default_factory=dict)

    def _ranking(self, names: Sequence[str], kind: str, scope: str) -> list[str]:
        shares = {name: self.relevance[name] for name in names if name in self.relevance}
        ranked = sorted(shares, key=shares.__getitem__, reverse=True)
        matter = [f"{name} ({shares[name]:.1%})" for name in ranked if shares[name] >= _NEGLIGIBLE]
        others = [name for name in ranked if shares[name] < _NEGLIGIBLE]
        lines = [f"{kind} that matter{scope}: {', '.join(matter)}."] if matter else []
        if others:
            lines.append(f"{kind} with little or no effect{scope}: {', '.join(others)}.")
        return lines

    def _rankings(self, theta: Sequence[str]) -> list[str]:
        inputs = [name for name in self.relevance if name not in theta]
        of_x = self._ranking(inputs, "Inputs", " at a given θ" if theta else "")
        return of_x + self._ranking(theta, "Parameters", " on average")

    def _lines(self, theta: Sequence[str], fitted: bool) -> list[str]:
        lines = [f"Model: {self.model}."]
        if self.skipped:
            untried = "; ".join(f"{name}, since {why}" for name, why in self.skipped.items())
            lines.append(f"Not tried: {untried}.")
        lines += self._rankings(theta)
        if not fitted:
            return lines
        if self.noise > 0.3 * self.left_out_error:
            lines.append(f"Noise, or detail too fine to resolve: {self.noise:.2g} a run.")
        else:
            lines.append("Noise: none found.")
        lines.append(
            f"Left-out runs are predicted to within {self.left_out_error:.2g}, which explains "
            f"{max(self.explained, 0):.2%} of the variance."
        )
        return lines


class Concern(str):
    """The text of a check that failed, and what it is about."""

    about: Literal["runs", "output", "distribution"] = "distribution"
    pressing = True  # whether more runs may clear it, so that a study with `tol` should go on

    @classmethod
    def of(
        cls, text: str, about: Literal["runs", "output", "distribution"], pressing: bool = True
    ) -> "Concern":
        concern = cls(text)
        concern.about = about
        concern.pressing = pressing
        return concern


def as_concern(text: str) -> Concern:
    return text if isinstance(text, Concern) else Concern(text)


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Some results beside their predictions from the others, each (n, outputs)."""

    outputs: tuple[str, ...]
    results: Array
    predictions: Array
    unit: Literal["run", "group"]


class LevelUse(NamedTuple):
    runs: int
    cost: float


@dataclass(frozen=True)
class Diagnostics:
    """Which model was chosen and whether to trust it. Print it to read it.

    Attributes
    ----------
    method : str
        "joint", "two-stage", "regression" or "reweighting".
    form : str
        "dense", "grouped", "kronecker" or "low-rank".
    runs : int
        How many runs were used.
    outputs : mapping from str to OutputDiagnostics
        The findings for each output. A single unnamed output is called "y".
    concerns : tuple of str
        The checks that failed. Each was also issued as a `ReliabilityWarning`.
    notes : tuple of str
        Things worth knowing that are no cause for doubt.
    tol_reached : bool or None
        Whether `tol` was met within the budget; None if none was set.
    levels : mapping or None
        With a `Fidelity`, the `runs` at each level and their `cost`.
    error_budget : mapping from str to float
        Each source's share of the variance of the error, largest first: "model", "disagreement"
        between models, "noise", the "rows" of a sample, "integration", what is "unseen" by any
        run, the "calibration" behind x_dist, the spread of a calibration's "posterior", and a std
        that was "given". A `Posterior`'s is averaged over θ.
    """

    method: str
    form: str
    runs: int
    outputs: Mapping[str, OutputDiagnostics]
    concerns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    tol_reached: bool | None = None
    levels: Mapping[Any, LevelUse] | None = field(default=None, kw_only=True)
    error_budget: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    _theta: tuple[str, ...] = field(default=(), kw_only=True)  # the names of its parameters
    _left_out: LeftOut | None = field(default=None, kw_only=True, compare=False)

    @property
    def trustworthy(self) -> bool:
        """Whether every check passed."""
        return not self.concerns

    def _warned(self, concerns: Iterable[str | None], notes: Iterable[str] = ()) -> "Diagnostics":
        """The diagnostics with these concerns and notes too. Each concern also warns."""
        new = tuple(dict.fromkeys(filter(None, concerns)))
        for concern in new:
            warn(concern)
        more = tuple(dict.fromkeys(notes))
        if not (new or more):
            return self
        return replace(self, concerns=self.concerns + new, notes=self.notes + more)

    def _shown(self) -> list[str]:
        """The outputs to print: among many, the least predictable of each array."""
        arrays: dict[str, list[str]] = {}
        for name in self.outputs:
            stem = name.partition("[")[0] if len(self.outputs) > 8 else name
            arrays.setdefault(stem, []).append(name)
        first = list(arrays.values())[:8]
        return [
            max(members, key=lambda name: self.outputs[name].left_out_error) for members in first
        ]

    def plot(self, ax: Any = None) -> Any:
        """Draw each result against its prediction from the other runs, and return the axes.

        Points near the diagonal show a model that fits. Noise scatters them evenly, and a bend
        or a stray point shows what the model misses. After a two-stage fit the points are the
        groups' integrals. It draws up to 1,000 points, for the outputs that are printed.
        """
        if not (shown := self._left_out):
            raise TypeError(
                "There is nothing to plot, as this result rests on no model that predicts one run "
                "from the others. Print the diagnostics instead."
            )
        each = zip(map(printable, shown.outputs), shown.results.T, shown.predictions.T, strict=True)
        return draw(ax, [LeftOutScatter(*output, shown.unit) for output in each], columns=3)

    def _lines(self, brief: bool = False) -> list[str]:
        """The printed lines: if `brief`, without what a table of the outputs holds."""
        lines = [f"Method: {self.method}, in {self.form} form, from {self.runs:,} runs."]
        for level, use in (self.levels or {}).items():
            lines.append(f"Level {level!r}: {use.runs:,} runs, at a cost of {use.cost:,.6g}.")
        for name in (shown := self._shown()):
            output = self.outputs[name]
            fitted = self.method != "reweighting"
            findings = (
                output._rankings(self._theta) if brief else output._lines(self._theta, fitted)
            )
            if len(self.outputs) > 1 and findings:
                findings = [f"Output {name}:", *(f"  {line}" for line in findings)]
            lines += findings
        if len(self.outputs) > len(shown):
            lines.append(f"{len(self.outputs) - len(shown):,} more outputs are in .outputs.")
        lines += [*_describe_budget(self.error_budget), *self.notes]
        if self.trustworthy:
            lines.append("Verdict: every check passed. The checks see only what the runs show.")
        else:
            lines += ["Verdict: treat the result with caution.", *(f"- {c}" for c in self.concerns)]
        return lines

    def __str__(self) -> str:
        lines = map(printable, self._lines())
        return "\n".join(textwrap.fill(line, 96, subsequent_indent="    ") for line in lines)

    def _repr_html_(self) -> str:
        rows = [["output", "model", "noise", "left-out error", "explained"]]
        for name in self._shown() if self.method != "reweighting" else ():
            output = self.outputs[name]
            figures = (
                f"{output.noise:.2g}",
                f"{output.left_out_error:.2g}",
                f"{max(output.explained, 0):.2%}",
            )
            rows.append([name, output.model, *figures])
        return html_table(rows, self._lines(brief=True))

    def __repr__(self) -> str:
        return str(self)


def _describe_budget(budget: Mapping[str, float]) -> list[str]:
    if not budget:
        return []
    shares = [
        f"{_SOURCES[name][0]} {share:.0%}" for name, share in budget.items() if share >= 0.005
    ]
    remedies: dict[str, float] = {}
    for name, share in budget.items():
        remedies[_SOURCES[name][1]] = remedies.get(_SOURCES[name][1], 0) + share
    return [f"Error budget: {', '.join(shares)}. {max(remedies, key=remedies.__getitem__)}"]


def merged_diagnostics(each: Sequence[Diagnostics | None]) -> Diagnostics | None:
    """The first one's model, with the concerns and the notes of all."""
    known = [diagnostics for diagnostics in each if diagnostics]
    if not known:
        return None
    concerns = dict.fromkeys(concern for diagnostics in known for concern in diagnostics.concerns)
    notes = dict.fromkeys(note for diagnostics in known for note in diagnostics.notes)
    return replace(known[0], concerns=tuple(concerns), notes=tuple(notes))
