"""What a fit found, in plain words."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .._errors import warn
from .._text import printable

_NEGLIGIBLE = 1e-3  # a share of the variance that would print as 0.0%


@dataclass(frozen=True)
class OutputDiagnostics:
    """The findings for one output of f.

    Attributes
    ----------
    model : str
        The model that was chosen.
    relevance : mapping from str to float
        For each input, the share of the runs' variance that shuffling it would disturb.
    noise : float
        The standard deviation of what the model treats as noise, in the units of f.
    left_out_error : float
        The root mean square error in predicting each run from the others.
    explained : float
        The share of the variance that those predictions explain.
    """

    model: str
    relevance: Mapping[str, float]
    noise: float
    left_out_error: float
    explained: float

    def _lines(self, fitted: bool) -> list[str]:
        ranked = sorted(self.relevance.items(), key=lambda item: -item[1])
        matter = [f"{name} ({share:.1%})" for name, share in ranked if share >= _NEGLIGIBLE]
        others = [name for name, share in ranked if share < _NEGLIGIBLE]
        lines = [f"Model: {self.model}."]
        if not fitted:
            return lines
        if matter:
            lines.append(f"Inputs that matter: {', '.join(matter)}.")
        if others:
            lines.append(f"Inputs with little or no effect of their own: {', '.join(others)}.")
        if self.noise > 0.3 * self.left_out_error:
            lines.append(f"Noise, or detail too fine to resolve: {self.noise:.2g} a run.")
        else:
            lines.append("Noise: none found.")
        lines.append(
            f"Left-out runs are predicted to within {self.left_out_error:.2g}, which explains "
            f"{max(self.explained, 0):.2%} of the variance."
        )
        return lines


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
    """

    method: str
    form: str
    runs: int
    outputs: Mapping[str, OutputDiagnostics]
    concerns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    tol_reached: bool | None = None
    levels: Mapping[Any, LevelUse] | None = field(default=None, kw_only=True)
    # The concerns that are about single outputs, and whether each should keep a study going.
    _doubts: Mapping[str, bool] = field(default_factory=dict, kw_only=True)

    @property
    def trustworthy(self) -> bool:
        """Whether every check passed."""
        return not self.concerns

    def _warned(self, concerns: Iterable[str | None], notes: Iterable[str] = ()) -> "Diagnostics":
        """With these too. Each concern is issued as a warning."""
        new = tuple(dict.fromkeys(filter(None, concerns)))
        for concern in new:
            warn(concern)
        more = tuple(dict.fromkeys(notes))
        if not (new or more):
            return self
        return replace(self, concerns=self.concerns + new, notes=self.notes + more)

    def _shown(self) -> list[str]:
        """Among many outputs, the least predictable value of each array stands for the rest."""
        arrays: dict[str, list[str]] = {}
        for name in self.outputs:
            stem = name.partition("[")[0] if len(self.outputs) > 8 else name
            arrays.setdefault(stem, []).append(name)
        first = list(arrays.values())[:8]
        return [max(own, key=lambda name: self.outputs[name].left_out_error) for own in first]

    def __str__(self) -> str:
        lines = [f"Method: {self.method}, in {self.form} form, from {self.runs:,} runs."]
        for level, use in (self.levels or {}).items():
            lines.append(f"Level {level!r}: {use.runs:,} runs, at a cost of {use.cost:,.6g}.")
        for name in (shown := self._shown()):
            output = self.outputs[name]
            if len(self.outputs) > 1:
                lines += [
                    f"Output {name}:",
                    *(f"  {line}" for line in output._lines(self.method != "reweighting")),
                ]
            else:
                lines += output._lines(self.method != "reweighting")
        if len(self.outputs) > len(shown):
            lines.append(f"{len(self.outputs) - len(shown):,} more outputs are in .outputs.")
        lines += self.notes
        if self.trustworthy:
            lines.append("Verdict: every check passed. The checks see only what the runs show.")
        else:
            lines += ["Verdict: treat the result with caution.", *(f"- {c}" for c in self.concerns)]
        return "\n".join(textwrap.fill(printable(x), 96, subsequent_indent="    ") for x in lines)

    def __repr__(self) -> str:
        return str(self)
