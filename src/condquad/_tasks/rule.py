"""A quadrature rule whose weights are computed once, for any number of integrands."""

from typing import Any

import numpy as np

from .._arguments import as_whole, read_rng
from .._arrays.layout import NO_THETA, Layout
from .._arrays.na_values import GivenNaValues, NaValues
from .._arrays.reading import as_floats, check_finite
from .._emulators.coordinates import Coordinates, InputScale
from .._emulators.data import MIN_RUNS, Data
from .._emulators.kernel_means import KernelMeans
from .._emulators.search_space import Kernels
from .._estimates.estimate import Estimate
from .._gp.cross_validation import CrossValidation
from .._gp.kriging import Kriging
from .._kernels.kernels import Kernel, Shape, fixed_lengthscales, kernel_shape
from .._kernels.product import ProductKernel
from .._measures.family import Family
from .._measures.sobol import sobol_scores, stretch
from .._measures.target import Target
from .._quadrature.fitting import check_kernels
from .._threads import one_thread
from .._types import Array, Distribution, RandomState
from .._uncertainty.factors import variance_inflation
from .._uncertainty.paths import as_paths
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain

MAX_NODES = 4096
_MOST_SCREENED = 256  # integrands; sorting a million would take far longer than their sums
_NUGGET = 1e-9  # keeps the weights tame where two nodes nearly coincide


class Rule:
    """Nodes and weights for expectations under `x_dist`.

    A rule sees no integrand when it is built, so it learns no lengthscale; `integrate`
    does, and is more accurate for a single one.

    Parameters
    ----------
    x_dist : distribution
    n : int
        The number of nodes, from 4 to 4,096.
    kernel : RBF or Matern, optional
        By default Matérn 5/2. Without a lengthscale, one is set from the spread of `x_dist`.
    rng : int or numpy.random.Generator, optional

    Attributes
    ----------
    nodes : array or dict of arrays
        In the form that `x_dist` was declared in.
    weights : (n,) array
        They sum to one.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> from scipy import stats
    >>> rule = cq.Rule(stats.norm(), 64, rng=0)
    >>> rule.apply(np.cos(np.outer([1, 2], rule.nodes))).mean.round(2)
    array([0.61, 0.14])
    """

    def __init__(
        self, x_dist: Distribution, n: int, *, kernel: Kernel | None = None, rng: RandomState = None
    ) -> None:
        if as_whole(n) is None or not MIN_RUNS <= n <= MAX_NODES:
            raise ValueError(
                f"n is {n!r}. Give a whole number from {MIN_RUNS} to {MAX_NODES:,}, or use "
                "cq.integrate for more runs."
            )
        if x_dist is None:
            raise TypeError("x_dist is None. Give a distribution, such as stats.norm(0, 1).")
        n = int(n)
        theta = np.empty((n, 0))
        family = Family(x_dist, NO_THETA, theta[:1])
        kernels = Kernels(kernel)
        measure, at = family.at_distinct(theta)
        check_kernels(kernels, measure, NO_THETA)
        boxes = all(block.is_box for block in measure.blocks)
        seed = int(read_rng(rng).integers(2**63))
        reach = 1.0 if boxes else stretch(measure.dim)
        latent = measure.values(reach * sobol_scores(measure.dim, 0, n, seed))
        scale = InputScale.VALUES if boxes or kernels.x_in_own_units else InputScale.SCORES
        coordinates = Coordinates(Data(theta, latent, theta, measure, at), scale)
        given = fixed_lengthscales(kernel, measure.dim) / coordinates.units
        lengthscales = np.where(kernels.x_in_own_units, given, 1.5 * np.sqrt(measure.dim))
        shape = Shape.MATERN52 if kernel is None else kernel_shape(kernel)
        with one_thread():
            labelled = tuple(map(bool, measure.layout.levels))
            product = ProductKernel((shape,) * measure.dim, lengthscales, labelled)
            self.weights, self._spread = _solve(coordinates, product)
        self._key = key_of(self.weights)
        self.weights.flags.writeable = False
        self.nodes = family.layout.present(family.inputs(latent, theta))

    def apply(self, values: Any, *, na_values: GivenNaValues = None) -> Estimate:
        """The expectation of each integrand, given its values with the nodes on the last axis.

        JAX and PyTorch arrays stay on their device, and gradients flow through the mean.
        Any other values are checked against `na_values`, as in `fit`.
        """
        from array_api_compat import array_namespace, device, is_array_api_obj, is_numpy_array

        on_host = is_numpy_array(values) or not is_array_api_obj(values)
        values = as_floats(values, "values") if on_host else values
        if values.ndim == 0 or values.shape[-1] != len(self.weights):
            raise ValueError(
                f"values has shape {tuple(values.shape)}, but its last axis must hold the rule's "
                f"{len(self.weights)} nodes. Transpose it if they are on another axis."
            )
        if on_host:
            marks = NaValues.read(na_values)
            check_finite(marks.blanked(values), "values", "Every node needs a finite value.")
            some = values.reshape(-1, values.shape[-1])[:_MOST_SCREENED].T
            marks.check(some, Layout.unnamed("values", some.shape[1]), "values", "mend those runs")
        xp = array_namespace(values)
        if not xp.isdtype(values.dtype, "real floating"):
            values = values * 1.0
        weights, spread = (
            xp.asarray(np.array(matrix), dtype=values.dtype, device=device(values))
            for matrix in (self.weights, self._spread)
        )
        centre = values[..., :1]  # so that a large offset costs no digits
        offsets = values - centre
        mean = centre[..., 0] + offsets @ weights
        rounding = xp.finfo(values.dtype).eps * xp.max(xp.abs(values), axis=-1)
        size = xp.max(xp.abs(offsets), axis=-1) + xp.finfo(values.dtype).smallest_normal
        standard = offsets / size[..., None]
        std = xp.hypot(size * xp.linalg.vector_norm(standard @ spread, axis=-1), rounding)
        if not on_host:
            return Estimate(mean, std)

        def draw(block: slice) -> Array:
            loadings = np.moveaxis(standard @ spread, -1, 0)
            return np.asarray(size * as_paths(loadings, self._key)[block])

        return Estimate._of(Uncertain.of_source(mean, std, self._key, Source.MODEL, draw))

    def __repr__(self) -> str:
        return f"<Rule of {len(self.weights)} nodes>"


def _solve(coordinates: Coordinates, kernel: ProductKernel) -> tuple[Array, Array]:
    """The weights, and a matrix whose product with the values has their std as its norm."""
    points = coordinates.points
    distinct, first, labels = np.unique(points, axis=0, return_index=True, return_inverse=True)
    n = len(distinct)
    weights = np.zeros(len(labels))
    if n == 1:
        raise ValueError("Every node of x_dist has the same value. Raise n, or evaluate f there.")
    gram = kernel.gram(distinct[None])
    noise = np.full((1, n), _NUGGET)
    kriging = Kriging(gram, noise, np.eye(n)[None], np.ones((1, n, 1)))
    target = Target(np.empty((1, 0)), coordinates.runs.measure)
    integrals = KernelMeans(coordinates, kernel, distinct)(target)
    prior = integrals.double_mean()[None]
    one = np.ones((1, 1, 1))
    quadrature = kriging.quadrature(integrals.mean(distinct).T[None], one, prior)
    exact = kriging.weights(integrals.exact().mean(distinct).T[None], one)
    terms = CrossValidation(kriging, (distinct**2).sum(axis=1)[None]).terms(quadrature.values)
    spread = np.zeros((len(labels), len(terms)))
    weights[first] = exact[0, :, 0]
    spread[first] = terms.T * np.sqrt(
        quadrature.variance * variance_inflation(n, hyperparameters=2)
    )
    return weights / weights.sum(), spread
