"""Which inputs matter, as sections of a report."""

from functools import partial
from typing import Any

from .._errors import is_refusal
from .._estimates.labels import SUMMARIES
from .._results.posterior import Posterior
from .._types import Array
from .sections import Section

_MOST_OUTPUTS = 8  # beyond which the tables would bury the answer
_LABELS = ("output", "name", "order", "point", "value")


def _short(label: Any) -> Any:
    return f"{label:.4g}" if isinstance(label, float) else label


def sensitivity(
    posterior: Posterior, point: Array, level: float
) -> tuple[list[Section], list[str]]:
    """The sensitivity tables at one θ, with a remark for each that cannot be given.

    One input has nothing to rank.
    """
    if posterior._fit.table.x.shape[1] < 2:
        return [], []
    if posterior._function.outputs.dim > _MOST_OUTPUTS:
        return [], [f"Sensitivity is left out, as there are over {_MOST_OUTPUTS} outputs."]
    layout = posterior._theta
    theta = layout.present(point) if layout.dim else None
    where = f" at {layout.describe(point, 4)}" if layout.dim else ""
    questions: dict[str, Any] = {
        "Sobol indices": posterior.sobol_indices,
        "One-way sensitivity": posterior.one_way,
    }
    sections: list[Section] = []
    remarks = []
    for title, ask in questions.items():
        try:
            result = ask(theta)
        except (ValueError, TypeError) as error:
            if not is_refusal(error):
                raise
            remarks.append(f"{title} not given: {error}")
            continue
        estimate = result.first_order if ask == posterior.sobol_indices else result.low
        if estimate.diagnostics:
            known = posterior.diagnostics.notes
            remarks += (note for note in estimate.diagnostics.notes if note not in known)
        columns = {name: column.ravel().tolist() for name, column in result._columns(level).items()}
        numbers = list(map(list, zip(*(columns.pop(name) for name in SUMMARIES), strict=True)))
        kept = [name for name in columns if name not in layout.names or name in _LABELS]
        columns = {name: columns[name] for name in kept}  # θ is in the title
        keys = [list(map(_short, row)) for row in zip(*columns.values(), strict=True)]
        draw = partial(result.plot, level=level)
        shown: dict[str, Any] = {"title": title + where, "draw": draw, "explains": True}
        sections.append(Section(list(columns), keys, estimate, numbers=numbers, **shown))
    return sections, remarks
