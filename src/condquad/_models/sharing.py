"""Which outputs may share a model without one spoiling another.

Outputs' likelihoods differ only in their energies yᵀK⁻¹y. Two whose energies keep one ratio
under a wide range of kernels would therefore choose the same kernel.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._gp.kriging import Kriging
from .._kernels.kernels import Shape
from .._kernels.product import ProductKernel
from .._threads import one_thread
from .._types import Array, Indices
from .basis import MOST_APART, Basis, find_curves, learn_basis
from .coordinates import Coordinates, InputScale
from .data import Data

# A search costs about the same for one output as for many. So few outputs get a model each, and
# many get this number at most.
_SEPARATE = 8
MOST_MODELS = 16
_ALIKE = np.log(30)  # the largest change in the ratio of two energies, over all the kernels
_RUNS = 256  # enough to tell smooth from rough
# A curve's coefficients get rougher down the list, so neighbours share a model, ever more widely.
_CUTS = (1, 2, 3, 4, 6, 9, 14, 24)


@dataclass(frozen=True)
class Arrangement:
    """What is modelled in place of the outputs, and how to get back to them."""

    y: Array  # (n, k), standardised, with each curve's coefficients in its first columns
    centre: Array
    scale: Array
    bases: list[Basis]
    sets: list[Indices]  # the columns that share a surrogate, the most telling first


def arrange(runs: Data, outputs: Layout, in_groups: bool) -> Arrangement:
    """Each array is arranged apart from the others, and from the named numbers."""
    standard, centre, scale = runs.standardised()
    columns = np.arange(outputs.dim)
    arrays = arrays_of(outputs)
    numbers = np.array([own.start for _, shape, own in arrays if not shape], np.intp)
    parts = [(columns[own], shape) for _, shape, own in arrays if shape]
    # Stage I reports on each output, so it takes a basis only where it must.
    least = MOST_APART if in_groups else 0
    bases = []
    ranked = list[tuple[int, Indices]]()
    for own, shape in [(numbers, ()), *parts]:
        found = []
        if shape or len(own) > MOST_APART:
            found = find_curves(standard.y[:, own], scale[own], shape or own.shape, least)
        for curve in [own[each] for each in found]:
            offset = standard.y.mean(axis=0)[curve]
            standard.y[:, curve] -= offset
            centre[curve] += scale[curve] * offset
            basis, coefficients = learn_basis(standard, curve, scale)
            standard.y[:, basis.slots[:-1]] = coefficients
            bases.append(basis)
            ranked += enumerate(filter(len, np.split(basis.slots[:-1], _CUTS)))
            own = np.setdiff1d(own, curve)
        if (own := own[scale[own] > 0]).size:
            ranked += enumerate(own[each] for each in output_sets(runs.outputs(own)))
    sets = [each for _, each in sorted(ranked, key=lambda pair: pair[0])]
    return Arrangement(standard.y, centre, scale, bases, sets)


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
    if labels.max() > MOST_MODELS:
        labels = hierarchy.fcluster(tree, MOST_MODELS, "maxclust")
    return [varying[labels == label] for label in dict.fromkeys(labels)]


def _log_energies(points: Array, y: Array) -> Array:
    """(k, kernels): from rough to very smooth, and without each input in turn."""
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
        energies.append(kriging.energy[0])
    return np.asarray(np.log(np.transpose(energies) + 1e-30))
