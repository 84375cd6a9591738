"""Distributions from their descriptions. Nothing is called that is not on the list here."""

from typing import Any

import numpy as np
import scipy

from .._types import Distribution
from .calibrated import Calibrated
from .declared import Categorical, Copula, Samples
from .description import PARAMETERS
from .fidelity import Fidelity
from .mixture import GaussianMixture
from .randomness import Draws, Seed
from .rows import WeightedRows
from .scipy_families import is_classic


class NotDataError(Exception):
    """A description lacks part of its distribution. The argument says what that is."""


def rebuild(data: Any) -> Distribution:
    """The inverse of `describe`."""
    if data is None:
        return None
    if "sha256" in data:
        raise NotDataError("a large table")
    match data["kind"]:
        case "code" | "Transform":
            raise NotDataError("a function or a class of your own")
        case "dict":
            keys = (key if isinstance(key, str) else tuple(key) for key in data["keys"])
            return dict(zip(keys, map(rebuild, data["items"]), strict=True))
        case "list":
            return list(map(rebuild, data["items"]))
        case "constant":
            return _numbers(data["value"]) if isinstance(data["value"], list) else data["value"]
        case "Samples":
            return _samples(data)
        case "Categorical":
            return Categorical(data["labels"], data["p"])
        case "Copula":
            return Copula(rebuild(data["marginals"]), data["correlation"])
        case "Fidelity":
            return Fidelity(dict(zip(data["levels"], data["costs"], strict=True)))
        case "Draws":
            return Draws(tuple(data["shape"]))
        case "Seed":
            return Seed()
        case "Calibrated":
            share = float(data.get("error_share", 0))  # format 3 has none
            return Calibrated(rebuild(data["prior"]), _posterior(data), share)
        case "scipy":
            parameters = {key: _numbers(value) for key, value in data["parameters"].items()}
            return _scipy(data["name"], parameters)
    raise ValueError(f"{data['kind']!r} is no kind of distribution")


def _numbers(value: Any) -> Any:
    """Whole numbers stay so, and the text "inf" becomes a number."""
    array = np.array(value)
    return (array if array.dtype.kind in "biuf" else np.array(value, float))[()]


def _samples(data: dict[str, Any]) -> Samples:
    samples = Samples(np.array(data["rows"], float), data["weights"])
    samples._entries = [(tuple(keys), tuple(shape)) for keys, shape in data["entries"]]
    samples._labels = {column: tuple(labels) for column, labels in data["labels"]}
    samples._integers = set(data["integers"])
    return samples


def _posterior(data: dict[str, Any]) -> GaussianMixture | WeightedRows:
    weights = np.array(data["weights"], float)
    if "rows" not in data:
        means = np.array(data["means"], float)
        return GaussianMixture(weights, means, np.array(data["covs"], float))
    rows = np.array(data["rows"], float)
    return WeightedRows(rows, weights, (rows, weights))


def _scipy(name: str, parameters: dict[str, Any]) -> Distribution:
    if name == "rv_histogram":
        histogram = (parameters.pop("density"), parameters.pop("edges"))
        return scipy.stats.rv_histogram(histogram, density=True)(**parameters)
    if name == "rv_discrete":
        values: Any = (parameters.pop("xk"), parameters.pop("pk"))
        return scipy.stats.rv_discrete(values=values)(**parameters)
    family: Any = vars(scipy.stats).get(name)
    if is_classic(family):
        return family(**parameters)
    if family is None or name not in PARAMETERS or not set(parameters) <= set(PARAMETERS[name]):
        raise ValueError(f"{name!r} is no distribution of this SciPy")
    if name.startswith("multivariate"):
        parameters["allow_singular"] = True
    return family(**parameters)
