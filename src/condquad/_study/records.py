"""A study's question as JSON data, as far as it is data, and back."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from .._inverse.inference import Evidence
from .._inverse.observations import Observations
from .._inverse.records import Axis
from .._questions.outcomes.events import Limits
from .store import layout_from, layout_record


def limits_record(limits: Limits) -> dict[str, Any]:
    """The arguments of `Limits.read`."""

    def plain(given: Any) -> Any:
        if isinstance(given, Mapping):
            return {str(name): float(limit) for name, limit in given.items()}
        return None if given is None else float(given)

    require = "all" if limits.needs_all else "any"
    return {"above": plain(limits.above), "below": plain(limits.below), "require": require}


def evidence_record(evidence: Evidence) -> dict[str, Any]:
    if (observations := evidence.observations) is None:
        return {"kind": "code"}
    noise = observations.noise
    return {
        "kind": "observations",
        "values": _with_nulls(observations.values),
        "layout": layout_record(observations.layout),
        "noise": None if noise is None else _with_nulls(noise),
        "ordered": bool(observations.ordered),
        "covariances": {name: cov.tolist() for name, cov in observations.covariances.items()},
        "axes": {name: _axis_record(axis) for name, axis in observations.axes.items()},
    }


def _axis_record(axis: Axis) -> dict[str, Any]:
    """Dates are written as in ISO 8601."""
    is_date = axis.labels.dtype.kind == "M"
    labels = axis.labels.astype(str) if is_date else axis.labels
    return {"name": axis.name, "labels": labels.tolist(), "dates": is_date}


def drops_observations(question: dict[str, Any] | None, other: dict[str, Any] | None) -> bool:
    """Whether the record of one question holds an observation that the `other` lacks."""
    old, new = ((each or {}).get("evidence", {}).get("values", []) for each in (question, other))
    return any(a is not None and a != b for a, b in zip_longest(old, new))


def observations_from(record: dict[str, Any]) -> Observations:
    values = np.array(record["values"], float)
    noise = None if record["noise"] is None else np.array(record["noise"], float)
    covariances = {key: np.array(cov, float) for key, cov in record.get("covariances", {}).items()}
    axes = {
        key: Axis(str(axis["name"]), np.array(axis["labels"], "M8" if axis["dates"] else None))
        for key, axis in record.get("axes", {}).items()
    }
    layout = layout_from(record["layout"])
    observations = Observations(values, layout, noise, record["ordered"], covariances, axes)
    observations._check_noise()
    return observations


def _with_nulls(values: Any) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
