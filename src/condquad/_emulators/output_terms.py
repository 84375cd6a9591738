"""What is modelled in place of f's outputs: standardised outputs, and curves' coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._types import Array, Indices
from .basis import MOST_APART, CurveBasis, find_curves, learn_basis
from .data import Data
from .output_sets import output_sets

# A curve's coefficients get rougher down the list, so neighbours share a model, ever more widely.
_CUTS = (1, 2, 3, 4, 6, 9, 14, 24)


@dataclass(frozen=True)
class OutputTerms:
    """outputs = centre + scale × `expand`(terms), for t terms and k outputs."""

    runs: Data  # with the terms as its y
    sets: list[Indices]  # the terms that share an emulator, the most telling first
    centre: Array
    scale: Array
    own_term: Indices  # (k,), or −1 for an output that is constant or in a curve
    bases: list[CurveBasis]

    @property
    def count(self) -> int:
        return int(self.runs.y.shape[1])

    @property
    def used(self) -> Indices:
        """The terms that the outputs depend on."""
        each = [self.own_term[self.own_term >= 0], *(basis.terms for basis in self.bases)]
        return np.unique(np.concatenate(each))

    @property
    def sizes(self) -> Array:
        """How much each term counts: a curve's by their sizes, with the first as one output."""
        sizes = np.ones(self.count)
        for basis in self.bases:
            sizes[basis.terms[:-1]] = basis.sizes / basis.sizes[0]
        return sizes

    def select(self, columns: Indices) -> "OutputTerms":
        """The same terms, for some of the outputs."""
        position = np.full(len(self.scale), -1)
        position[columns] = np.arange(len(columns))
        bases = []
        for basis in self.bases:
            if (kept := position[basis.columns] >= 0).any():
                selected = position[basis.columns[kept]]
                bases.append(replace(basis, columns=selected, loadings=basis.loadings[:, kept]))
        return OutputTerms(
            self.runs,
            self.sets,
            self.centre[columns],
            self.scale[columns],
            self.own_term[columns],
            bases,
        )

    def expand(self, values: Array, power: int = 1) -> Array:
        """Terms on the last axis become standardised outputs. Power 2 is for their variances."""
        if (direct := self.own_term >= 0).all():
            return values.take(self.own_term, axis=-1).astype(float, copy=False)
        outputs = np.zeros((*values.shape[:-1], len(self.scale)))
        outputs[..., direct] = values[..., self.own_term[direct]]
        for basis in self.bases:
            outputs[..., basis.columns] = values[..., basis.terms] @ basis.loadings**power
        return outputs

    def in_own_units(self, values: Array) -> Array:
        return self.centre + self.scale * self.expand(values)

    def of_outputs(self, values: Array) -> Array:
        """The terms, (m, t), that come nearest to these outputs, (m, k)."""
        standard = (values - self.centre) / np.where(self.scale > 0, self.scale, 1)
        terms = np.zeros((len(values), self.count))
        terms[:, self.own_term[self.own_term >= 0]] = standard[:, self.own_term >= 0]
        for basis in self.bases:
            fitted = np.linalg.lstsq(basis.loadings[:-1].T, standard[:, basis.columns].T)[0]
            terms[:, basis.terms[:-1]] = fitted.T
        return terms

    def gathered(self, parts: Mapping[int, Array], rows: int) -> Array:
        """All the terms, (rows, t), from (rows, terms) for some of the sets, by their number."""
        values = np.zeros((rows, self.count))
        for j, part in parts.items():
            values[:, self.sets[j]] = part
        return values


def arrange(
    runs: Data, outputs: Layout, fewest_in_curve: int = 0, pooled: bool = False, draft: bool = False
) -> OutputTerms:
    """Each array is arranged apart from the others, and from the named numbers.

    If `pooled`, a long array has one emulator. So does a short one, in a `draft`.
    """
    standard, centre, scale = runs.standardised()
    columns = np.arange(outputs.dim)
    arrays = arrays_of(outputs)
    numbers = np.array([where.start for _, shape, where in arrays if not shape], np.intp)
    own_term = np.full(outputs.dim, -1)
    values = [standard.y[:, :0]]
    bases = []
    ranked_sets: list[tuple[int, Indices]] = []

    def new_terms(block: Array) -> Indices:
        start = sum(each.shape[1] for each in values)
        values.append(block)
        return start + np.arange(block.shape[1])

    for rest, shape in [(numbers, ()), *((columns[c], shape) for _, shape, c in arrays if shape)]:
        curves = []
        if shape or len(rest) > MOST_APART:
            y = standard.y[:, rest]
            curves = find_curves(y, scale[rest], shape or rest.shape, fewest_in_curve, pooled)
        for curve in [rest[each] for each in curves]:
            offset = standard.y.mean(axis=0)[curve]
            standard.y[:, curve] -= offset
            centre[curve] += scale[curve] * offset
            loadings, sizes, coefficients = learn_basis(standard, curve, scale)
            terms = new_terms(np.c_[coefficients, np.zeros(len(runs))])
            bases.append(CurveBasis(curve, terms, loadings, sizes))
            ranked_sets += enumerate(filter(len, np.split(terms[:-1], () if pooled else _CUTS)))
            rest = np.setdiff1d(rest, curve)
        if (rest := rest[scale[rest] > 0]).size:
            own_term[rest] = new_terms(standard.y[:, rest])
            is_one_set = pooled and draft and shape and len(rest) > 2
            alike = [np.arange(len(rest))] if is_one_set else output_sets(runs.outputs(rest))
            ranked_sets += enumerate(own_term[rest[each]] for each in alike)
    sets = [terms for _, terms in sorted(ranked_sets, key=lambda pair: pair[0])]
    y = np.hstack(values)
    direct = own_term >= 0
    noise = None
    if standard.known_noise is not None:
        noise = np.zeros(y.shape)
        noise[:, own_term[direct]] = standard.known_noise[:, direct]
    origin = np.zeros(y.shape[1])
    origin[own_term[direct]] = -centre[direct] / scale[direct]
    modelled = replace(runs, y=y, known_noise=noise, origin=origin)
    return OutputTerms(modelled, sets, centre, scale, own_term, bases)


def unarranged(runs: Data) -> OutputTerms:
    """Each output that varies is a term, and none has an emulator."""
    standard, centre, scale = runs.standardised()
    own_term = np.where(scale > 0, np.cumsum(scale > 0) - 1, -1)
    return OutputTerms(standard.outputs(np.flatnonzero(scale)), [], centre, scale, own_term, [])
