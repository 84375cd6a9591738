"""Which outputs may share a model without one spoiling another.

Outputs' likelihoods differ only in their energies yᵀK⁻¹y. Two whose energies keep one ratio
under a wide range of kernels would therefore choose the same kernel.
"""

import numpy as np
from scipy.cluster import hierarchy

from .._gp.kriging import Kriging
from .._kernels.kernels import Shape
from .._kernels.product import ProductKernel
from .._threads import one_thread
from .._types import Array, Indices
from .coordinates import Coordinates, InputScale
from .data import Data

# A search costs about the same for one output as for many. So few outputs get a model each, and
# many get this number at most.
_SEPARATE = 8
_MOST_MODELS = 16
_ALIKE = np.log(30)  # the largest change in the ratio of two energies, over all the kernels
_RUNS = 256  # enough to tell smooth from rough


def output_sets(runs: Data) -> list[Indices]:
    """The outputs that vary, in sets that can share their hyperparameters."""
    standard, _, scale = runs.standardised()
    varying = np.flatnonzero(scale > 0)
    if len(varying) <= _SEPARATE:
        return list(varying[:, None])
    if not runs.x.size + runs.theta.size:
        return [varying]
    some = standard.outputs(varying).take(np.random.default_rng(0).permutation(len(runs))[:_RUNS])
    with one_thread():
        energies = _log_energies(Coordinates(some, InputScale.VALUES).points, some.y)
    tree = hierarchy.linkage(
        energies - energies.mean(axis=1, keepdims=True), "complete", "chebyshev"
    )
    labels = hierarchy.fcluster(tree, _ALIKE / 2, "distance")
    if labels.max() > _MOST_MODELS:
        labels = hierarchy.fcluster(tree, _MOST_MODELS, "maxclust")
    return [varying[labels == label] for label in dict.fromkeys(labels)]


def _log_energies(points: Array, y: Array) -> Array:
    """log yᵀK⁻¹y, (k, kernels), from rough to very smooth, and without each input in turn."""
    n, dim = points.shape
    unit = np.full(dim, np.sqrt(dim))
    trials = [(Shape.MATERN12, 0.01 * unit, 1.0), (Shape.MATERN12, unit, 1e-8)]
    trials += [(Shape.MATERN52, length * unit, 1e-8) for length in (1, 4)]
    trials += [(Shape.RBF, length * unit, nugget) for length in (1, 4) for nugget in (1e-3, 1e-10)]
    trials += [(Shape.MATERN52, 2 * unit * np.where(axis, 1e6, 1), 1e-4) for axis in np.eye(dim)]
    energies = []
    for shape, lengthscales, nugget in trials:
        gram = ProductKernel((shape,) * dim, lengthscales).gram(points[None])
        kriging = Kriging(gram, np.full((1, n), nugget), y[None], np.ones((1, n, 1)))
        energies.append(kriging.quadratic_form[0])
    return np.asarray(np.log(np.transpose(energies) + 1e-30))
