"""SciPy's distributions as blocks."""

from typing import Any

import numpy as np
import scipy

from .._types import Array
from .block import Block
from .discrete import Listed, is_summed, long_tailed
from .gaussian import Gaussian
from .mapped import Dirichlet, StudentT
from .marginal import Marginal

FORMS = (
    "Use a SciPy distribution such as stats.norm(0, 1) or stats.multivariate_normal(mean, cov), "
    "cq.Samples, cq.Copula or cq.Categorical, a list or dict of independent ones, or in x_dist "
    "cq.Transform(phi, base) for anything else."
)
_SQUARABLE = 1e100  # a normal of a more extreme scale is read as any other marginal


def is_classic(family: Any) -> bool:
    """Whether it is a scalar family with SciPy's older interface."""
    return isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete)


def parameters_of(frozen: Any) -> dict[str, Any]:
    """The parameters that a classic distribution was given, by name."""
    names = _parameter_names(getattr(frozen, "dist", frozen))
    return dict(zip(names, getattr(frozen, "args", ()), strict=False)) | getattr(frozen, "kwds", {})


def _parameter_names(family: Any) -> list[str]:
    placing = ["loc"] if isinstance(family, scipy.stats.rv_discrete) else ["loc", "scale"]
    return [*(family.shapes or "").replace(",", " ").split(), *placing]


def is_function(given: Any) -> bool:
    """Whether this is a user's function of θ, and not one of SciPy's callable families."""
    if not callable(given) or is_classic(given):
        return False
    return not (getattr(given, "__module__", None) or "").startswith("scipy.stats")


def read_multivariate(given: Any) -> Block | None:
    match type(given).__name__:
        case "multivariate_normal_frozen":
            return Gaussian(np.array(given.mean, float)[None], np.array(given.cov, float)[None])
        case "multivariate_t_frozen":
            centre = np.array(given.loc, float)
            shape = np.array(given.shape, float)
            if np.isfinite(given.df) and shape.any():
                return StudentT.of(centre, shape, given.df)
            return Gaussian(centre[None], shape[None])
        case "dirichlet_frozen":
            return Dirichlet.of(np.array(given.alpha, float))
    return None


def read_blocks(given: Any, argument: str) -> list[Block]:
    if is_classic(getattr(given, "dist", None)):
        return _read_frozen(given, argument)
    if is_classic(given) and not given.shapes and not is_built_in(given):
        return [_read_other(given)]
    if callable(given) and not is_function(given):
        name = getattr(given, "name", None) or getattr(given, "__name__", "multivariate_normal")
        raise TypeError(
            f"{argument} is a family of distributions, not one distribution. "
            f"Call it with its parameters, as in stats.{name}(...)."
        )
    if hasattr(given, "icdf") and hasattr(given, "iccdf"):
        return _read_new_style(given, argument)
    raise TypeError(f"{argument} is a {type(given).__name__}, which is not supported. {FORMS}")


def is_built_in(family: Any) -> bool:
    return type(getattr(scipy.stats, str(family.name), None)) is type(family)


def _read_frozen(frozen: Any, argument: str) -> list[Block]:
    family = frozen.dist
    if family.name == "levy_stable":
        raise ValueError(
            f"{argument} is levy_stable, whose quantiles SciPy fails to find in the tails. Draw it "
            "with cq.Transform from a uniform and an exponential (Chambers–Mallows–Stuck)."
        )
    if not is_built_in(family) or family.name == "poisson_binom":  # whose shape is a vector
        return [_read_other(frozen)]
    given = {"loc": 0.0, "scale": 1.0} | parameters_of(frozen)
    # SciPy's vonmises repeats itself along the whole line, and vonmises_line is one turn of it.
    name = "vonmises_line" if family.name == "vonmises" else family.name
    parameters = [given[key] for key in _parameter_names(family)]
    return _from_table(getattr(scipy.stats, name), parameters)


def _read_other(source: Any) -> Block:
    discrete = isinstance(getattr(source, "dist", source), scipy.stats.rv_discrete)
    return Marginal([(discrete and long_tailed(source, 0.0)) or source], None, discrete)


def _read_new_style(given: Any, argument: str) -> list[Block]:
    if isinstance(given, scipy.stats.Normal):
        return _from_table(scipy.stats.norm, [given.mean(), given.standard_deviation()])
    low, high = given.support()
    if isinstance(given, scipy.stats.Uniform):
        return _from_table(scipy.stats.uniform, [low, high - low])
    if np.size(low) > 1:
        raise ValueError(
            f"{argument} has arrays as parameters. Give a list of scalar distributions."
        )
    discrete = any(base.__name__ == "DiscreteDistribution" for base in type(given).__mro__)
    marginal = Marginal([given], None, discrete)
    if discrete and not np.isnan(low):  # SciPy's iccdf raises in far tails
        return [Marginal([Listed(given, 0.0, *marginal.atoms())], None, True)]
    return [marginal]


def _from_table(family: Any, parameters: list[Any]) -> list[Block]:
    """One block for each entry of the parameters, which SciPy reads as independent inputs."""
    table = np.array(np.broadcast_arrays(*parameters), float).reshape(len(parameters), -1).T
    return [_from_row(family, row) for row in table]


def _from_row(family: Any, row: Array) -> Block:
    if family is scipy.stats.norm and not (0 < row[1] < 1 / _SQUARABLE or row[1] > _SQUARABLE):
        return Gaussian(row[None, :1], np.full((1, 1, 1), row[1] ** 2 if row[1] > 0 else np.nan))
    marginal = Marginal([family], row[None], isinstance(family, scipy.stats.rv_discrete))
    if not marginal.discrete or not (row[-1] % 1 or is_summed(family)) or marginal.invalid().any():
        return marginal
    whole = family(*row[:-1])
    shift = row[-1]
    listed = long_tailed(whole, shift)
    if not listed and shift % 1:  # SciPy's pmf is 0 wherever x − loc rounds off a whole number
        values, mass = Marginal([whole], None, True).atoms()
        listed = Listed(whole, shift, values + shift, mass)
    return Marginal([listed], None, True) if listed else marginal
