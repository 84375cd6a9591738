"""Parametric expectations of expensive functions, by Bayesian quadrature."""

from ._errors import ReliabilityWarning, RunError, StoreError
from ._kernels.kernels import RBF, Matern
from ._measures.transform import Transform
from ._models.diagnostics import Diagnostics
from ._models.estimate import Estimate
from ._models.posterior import Posterior
from ._models.rule import Rule
from ._study.results import Runs
from ._study.study import Study
from ._tasks.integrate import integrate
from ._tasks.parametric import parametric

__version__ = "0.1.0"

__all__ = [
    "RBF",
    "Diagnostics",
    "Estimate",
    "Matern",
    "Posterior",
    "ReliabilityWarning",
    "Rule",
    "RunError",
    "Runs",
    "StoreError",
    "Study",
    "Transform",
    "integrate",
    "parametric",
]
