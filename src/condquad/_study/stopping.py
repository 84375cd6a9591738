"""What a study is asked, and whether the answer is precise enough to stop."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._arrays.layout import Layout
from .._measures.sobol import sobol_scores
from .._results.estimate import Estimate, half_width
from .._results.posterior import Posterior
from .._types import Array


@dataclass(frozen=True)
class Question:
    """By default, I at every θ."""

    answer: Callable[[Posterior], Estimate] | None = None
    conditional: bool = False  # whether the answer holds some inputs fixed
    outputs: Callable[[Array, Layout], tuple[Array, Layout]] | None = None  # modelled in f's place
    check: Callable[[Array, Layout], None] | None = None  # may refuse, given the first results

    def half_width(self, posterior: Posterior) -> float:
        """What `tol` is held against: the widest entry of the answer, or of I averaged over θ."""
        if self.answer:
            return half_width(0.95) * float(np.max(self.answer(posterior).std))
        measure = posterior._theta_measure
        assert measure is not None
        theta = measure.values(sobol_scores(measure.dim, 0, 64 if measure.dim else 1, 0))
        return half_width(0.95) * float(posterior._integral.marginals(theta)[1].mean(axis=0).max())
