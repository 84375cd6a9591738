from ._errors import ReliabilityWarning as ReliabilityWarning
from ._errors import RunError as RunError
from ._errors import StoreError as StoreError
from ._kernels.kernels import RBF as RBF
from ._kernels.kernels import Matern as Matern
from ._measures.declared import Categorical as Categorical
from ._measures.declared import Copula as Copula
from ._measures.declared import Samples as Samples
from ._measures.transform import Transform as Transform
from ._results.diagnostics import Diagnostics as Diagnostics
from ._results.estimate import Estimate as Estimate
from ._results.posterior import Posterior as Posterior
from ._study.results import Runs as Runs
from ._study.study import Study as Study
from ._tasks.evppi import evppi as evppi
from ._tasks.evppi_from_runs import evppi_from_runs as evppi_from_runs
from ._tasks.extrapolate import extrapolate as extrapolate
from ._tasks.fit import fit as fit
from ._tasks.integrate import integrate as integrate
from ._tasks.log_evidence import log_evidence as log_evidence
from ._tasks.nested import nested as nested
from ._tasks.parametric import parametric as parametric
from ._tasks.rule import Rule as Rule
from ._tasks.sobol_indices import SobolIndices as SobolIndices
from ._tasks.sobol_indices import sobol_indices as sobol_indices

__version__: str
