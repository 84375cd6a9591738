"""Results as a table, CSV, JSON or a plot."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._results.diagnostics import Diagnostics
from .._results.estimate import Estimate, half_width, rounded
from .._results.posterior import Posterior
from .._types import Array
from .tables.writing import as_csv
from .terminal import remark, say, show_table

FORMAT_VERSION = 1
_SUMMARIES = ("mean", "std", "low", "high")


@dataclass(frozen=True)
class Output:
    """Where and how to write. Checked first, so that a slip costs no work."""

    form: str | None
    path: Path | None
    plot: Path | None
    level: float

    def __post_init__(self) -> None:
        half_width(self.level)
        if self.form == "table" and self.path:
            raise ValueError("--out takes CSV or JSON. Use --format csv or --format json.")
        for path in filter(None, (self.path, self.plot)):
            if not path.parent.is_dir():
                raise ValueError(
                    f"Cannot write {path}, as the folder {path.parent} does not exist. Create it."
                )
        if self.path and self.path.suffix.lower() in (".db", ".py"):
            raise ValueError(
                f"--out {path} looks like a study or a problem file. Use .csv or .json."
            )
        if self.plot and self.plot.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
            raise ValueError(f"--plot is {self.plot}. End it in .png, .pdf, .svg or .jpg.")

    def write(
        self,
        header: list[str],
        keys: list[list[Any]],
        estimate: Estimate,
        diagnostics: Diagnostics | None,
    ) -> None:
        """One row for each key, and for each entry of the estimate in the same order."""
        summaries = (estimate.mean, estimate.std, *estimate.interval(self.level))
        numbers = np.column_stack([np.ravel(each) for each in summaries]).tolist()
        pairs = list(zip(keys, numbers, strict=True))
        by_suffix = "json" if self.path and self.path.suffix.lower() == ".json" else "csv"
        form = self.form or (by_suffix if self.path else "table")
        if form == "table":
            percent = f"{100 * self.level:g}%"
            rows = ([*map(_label, key), *(rounded(v, row[1]) for v in row)] for key, row in pairs)
            show_table([*header, "mean", "std", f"{percent} low", f"{percent} high"], rows)
            if diagnostics:
                say(f"\n{diagnostics}")
            return
        if form == "csv":
            text = as_csv([*header, *_SUMMARIES], (key + row for key, row in pairs))
        else:
            fields = ([dict(zip(header, key, strict=True)), *row] for key, row in pairs)
            entries = [dict(zip(("at", *_SUMMARIES), row, strict=True)) for row in fields]
            concerns = diagnostics.concerns if diagnostics else ()
            report = {"version": FORMAT_VERSION, "level": self.level, "concerns": concerns}
            text = json.dumps(report | {"estimates": entries}, indent=2) + "\n"
        emit(text, self.path)

    def save(self, draw: Any) -> None:
        if self.plot:
            import matplotlib

            matplotlib.use("agg")
            np.ravel(draw())[0].figure.savefig(self.plot, dpi=150)
            remark(f"Saved {self.plot}")


def emit(text: str, path: Path | None) -> None:
    if path is None:
        say(text.removesuffix("\n"))
    else:
        path.write_text(text, encoding="utf-8")
        remark(f"Saved {path}")


def _label(key: float | str) -> str:
    return key if isinstance(key, str) else f"{key:.10g}"


def report_posterior(posterior: Posterior, at: list[str], output: Output) -> None:
    names, outputs = posterior._theta.names, posterior._model.outputs
    theta = np.array([_read_point(text, names) for text in at] or _default_points(posterior))
    header, keys = list(names), theta.tolist()
    if outputs.dim > 1:
        header, keys = [*header, "output"], [[*key, name] for key in keys for name in outputs.names]
    output.write(header, keys, posterior(theta if names else None), posterior.diagnostics)
    output.save(posterior.plot)


def _read_point(text: str, names: tuple[str, ...]) -> list[float]:
    parts = [part.rpartition("=") for part in text.split(",")]
    pairs = zip(parts, names, strict=False)
    given = {name.strip() or default: value for (name, _, value), default in pairs}
    try:
        if len(parts) != len(names):
            raise ValueError
        return [float(given[name]) for name in names]
    except (KeyError, ValueError):
        example = ",".join(f"{name}=0.5" for name in names) or "nothing, as there is no θ"
        raise ValueError(
            f"--at is {text!r}. Give one point for each --at, written like {example}."
        ) from None


def _default_points(posterior: Posterior) -> Array:
    """Nine quantiles of a single θ; otherwise the centre, and a step either way along each."""
    measure, seen = posterior._theta_measure, posterior._model.runs.theta
    dim = seen.shape[1]
    if not dim:
        return seen[:1]
    steps = 0.4 * np.r_[[np.zeros(dim)], np.kron(np.eye(dim), [[-1], [1]])]
    steps = np.linspace(-0.4, 0.4, 9)[:, None] if dim == 1 else steps
    if measure is None:
        columns = zip(seen.T, (0.5 + steps).T, strict=True)
        points = np.transpose([np.quantile(column, q, method="nearest") for column, q in columns])
    else:
        from scipy.special import ndtri

        points = measure.values(ndtri(0.5 + steps))
        spans = np.ptp(seen, axis=0)
        places = 3 - np.floor(np.log10(np.where(spans > 0, spans, 1e-12)))
        points = np.transpose(list(map(np.round, points.T, places.astype(int))))
    return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
