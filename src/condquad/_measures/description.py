"""Declared distributions as JSON data, in the form that docs/study-file.md gives."""

import hashlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import scipy

from .._types import Array, Distribution
from .calibrated import Calibrated
from .declared import Categorical, Copula, Samples
from .fidelity import Fidelity
from .randomness import Draws, Seed
from .rows import WeightedRows
from .scipy_families import is_built_in, is_classic, parameters_of
from .transform import Transform

# Of SciPy's multivariate and new-style distributions, as their attributes are named.
PARAMETERS: dict[str, tuple[str, ...]] = {
    "multivariate_normal": ("mean", "cov"),
    "multivariate_t": ("loc", "shape", "df"),
    "dirichlet": ("alpha",),
    "Normal": ("mu", "sigma"),
    "StandardNormal": (),
    "Uniform": ("a", "b"),
    "Logistic": (),
    "Binomial": ("n", "p"),
}


def describe(given: Distribution) -> Any:
    """What cannot be held as data, such as a function, has the kind "code"."""
    match given:
        case None:
            return None
        case Mapping():
            keys = [key if isinstance(key, str) else list(key) for key in given]
            return {"kind": "dict", "keys": keys, "items": list(map(describe, given.values()))}
        case list() | tuple():
            return {"kind": "list", "items": list(map(describe, given))}
        case str() | Real() | np.ndarray() | np.bool_():
            return {"kind": "constant", "value": _plain(given)}
        case Samples():
            return _samples(given)
        case Categorical():
            chances = np.zeros(len(given._labels))
            chances[given._table.rows[:, 0].astype(int)] = given._table.weights
            return {"kind": "Categorical", "labels": list(given._labels), "p": chances.tolist()}
        case Copula():
            marginals = describe(given._marginals)
            correlation = given._correlation.tolist()
            return {"kind": "Copula", "marginals": marginals, "correlation": correlation}
        case Fidelity():
            return {"kind": "Fidelity", "levels": list(given._levels), "costs": list(given._costs)}
        case Draws():
            return {"kind": "Draws", "shape": list(given._shape)}
        case Seed():
            return {"kind": "Seed"}
        case Calibrated():
            head = {"kind": "Calibrated", "prior": describe(given.prior)}
            return head | {"error_share": given.error_share, **_posterior(given)}
        case Transform():
            return {"kind": "Transform", "base": describe(given.base)}
    return _scipy(given) or {"kind": "code"}


def _plain(value: Any) -> Any:
    """JSON has no infinity, so that is written as text."""
    array = np.asarray(value)
    if array.dtype.kind == "O":  # such as a Fraction
        array = array.astype(float)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        return np.where(np.isfinite(array), array.astype(object), array.astype(str)).tolist()
    return array.tolist()


def _digest(rows: Array, weights: Array) -> dict[str, Any]:
    digest = hashlib.sha256(rows.astype("<f8").tobytes() + weights.astype("<f8").tobytes())
    return {"shape": list(rows.shape), "sha256": digest.hexdigest()}


def _posterior(given: Calibrated) -> dict[str, Any]:
    posterior = given.posterior
    if not isinstance(posterior, WeightedRows):
        return {name: getattr(posterior, name).tolist() for name in ("weights", "means", "covs")}
    if posterior.private:
        return _digest(posterior.rows, posterior.weights)
    return {"rows": posterior.rows.tolist(), "weights": posterior.weights.tolist()}


def _samples(given: Samples) -> dict[str, Any]:
    assert given._table.given is not None
    rows, weights = given._table.given
    if given._table.private:
        return {"kind": "Samples", **_digest(rows, weights)}
    return {
        "kind": "Samples",
        "rows": rows.tolist(),
        "weights": weights.tolist(),
        "entries": [[list(keys), list(shape)] for keys, shape in given._entries],
        "labels": [[column, list(labels)] for column, labels in given._labels.items()],
        "integers": sorted(given._integers),
    }


def _scipy(given: Any) -> dict[str, Any] | None:
    name = type(given).__name__.removesuffix("_frozen")
    family = getattr(given, "dist", given)
    if is_classic(family):
        parameters = parameters_of(given)
        dist: Any = family
        if type(family) is scipy.stats.rv_histogram:
            edges = np.asarray(dist._histogram[1])
            # Its density is read back, as SciPy does not say which the counts were.
            heights = dist.pdf((edges[1:] + edges[:-1]) / 2)
            name = "rv_histogram"
            parameters = {"density": heights, "edges": edges} | parameters
        elif type(family).__name__ == "rv_sample":
            name = "rv_discrete"
            parameters = {"xk": dist.xk, "pk": dist.pk} | parameters
        elif is_built_in(family):
            name = family.name
        else:
            return None
    elif type(given).__module__.startswith("scipy.stats") and name in PARAMETERS:
        parameters = {key: getattr(given, key) for key in PARAMETERS[name]}
        name = name.removeprefix("Standard")
    else:
        return None
    plain = {key: _plain(value) for key, value in parameters.items()}
    return {"kind": "scipy", "name": name, "parameters": plain}
