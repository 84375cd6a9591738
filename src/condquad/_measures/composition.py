"""A dict that holds Transforms, as one Transform of a dict."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from .._types import Distribution
from .calibrated import Calibrated
from .declared import Copula
from .reading import read_measure
from .transform import Transform


def as_transform(given: Distribution) -> Distribution:
    """`given` itself, unless some of its values do not reveal the draw behind them."""
    if isinstance(given, Calibrated) and isinstance(prior := as_transform(given.prior), Transform):
        return Transform(prior.phi, replace(given, prior=prior.base))
    if isinstance(given, Copula):
        marginals = read_measure(given._marginals, "The marginals of a Copula", "x")
        if not marginals.by_value.any() or marginals.layout.labels:
            return given
        scores = scipy.stats.multivariate_normal(cov=given._correlation, allow_singular=True)
        return Transform(lambda u: marginals.layout.present(marginals.values(u)), scores)
    if not isinstance(given, Mapping):
        return given
    items = {key: as_transform(item) for key, item in given.items()}
    if not any(isinstance(item, Transform) for item in items.values()):
        return given

    def name(key: Any) -> str:
        return key if isinstance(key, str) else ",".join(key)

    def phi(u: dict[str, Any], theta: Any) -> dict[str, Any]:
        x: dict[str, Any] = {}
        for key, item in items.items():
            if not isinstance(item, Transform):
                x |= {part: u[part] for part in (key if isinstance(key, tuple) else [key])}
                continue
            value = apply_phi(item.phi, u[name(key)], theta)
            if isinstance(key, str):
                x[key] = value
            elif isinstance(value, Mapping):
                x |= {part: value[part] for part in key}
            else:
                x |= dict(zip(key, np.transpose(value), strict=True))
        return x

    pairs = ((name(k), v.base) if isinstance(v, Transform) else (k, v) for k, v in items.items())
    return Transform(phi, dict(pairs))


def apply_phi(phi: Callable[..., Any], u: Any, theta: Any) -> Any:
    if isinstance(phi, np.ufunc):  # whose second argument may be `out`
        return phi(u, theta) if phi.nin == 2 else phi(u)
    try:
        inspect.signature(phi).bind(None, None)
    except (TypeError, ValueError):
        return phi(u)
    return phi(u, theta)
