"""Distributions, in every form that users declare them, as one Measure."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._arrays.layout import Entry, Label, Layout
from .._arrays.reading import as_floats
from .._types import Distribution
from .block import Block
from .calibrated import Calibrated, learned
from .declared import Categorical, Copula, Samples
from .fidelity import Fidelity, Levels
from .gaussian import Gaussian
from .mapped import GaussianCopula, side_by_side
from .measure import Measure
from .randomness import Draws, Seed, Seeds, Streams
from .rows import Rows
from .scipy_families import FORMS, read_blocks, read_multivariate


@dataclass
class _Part:
    """Some inputs. An entry without keys is a number or an array that has no name yet."""

    blocks: list[Block]
    entries: list[Entry]
    labels: dict[int, tuple[Label, ...]] = field(default_factory=dict)
    random: dict[int, tuple[int, ...]] = field(default_factory=dict)
    integers: set[int] = field(default_factory=set)

    @property
    def dim(self) -> int:
        return sum(block.dim for block in self.blocks)

    @classmethod
    def joined(cls, parts: list["_Part"], entries: list[Entry]) -> "_Part":
        whole = cls([], entries)
        for part in parts:
            whole.labels |= {whole.dim + column: entry for column, entry in part.labels.items()}
            whole.random |= {whole.dim + column: entry for column, entry in part.random.items()}
            whole.integers |= {whole.dim + column for column in part.integers}
            whole.blocks += part.blocks
        return whole


# A function x_dist returns the same calibration at every θ.
_CALIBRATED: WeakKeyDictionary[Calibrated, _Part] = WeakKeyDictionary()


def read_measure(given: Distribution, argument: str, stem: str) -> Measure:
    """One distribution as a Measure. Unnamed inputs are called `stem`0, `stem`1, ..."""
    part = _read_part(given, argument)
    while isinstance(given, Calibrated):
        given = given.prior
    keys, shape = part.entries[0]
    if keys:
        layout = Layout.of_entries(part.entries)
    else:
        stem = stem if not part.random else "draws" if shape else "seed"
        layout = Layout.unnamed(stem, part.dim if shape else None)
        if len(shape) > 1 and not isinstance(given, list | tuple):
            layout = replace(layout, entries=(((stem,), shape),))
    if len(set(layout.names)) < layout.dim:
        raise ValueError(
            f"{argument} uses a name twice in {layout.names}. Give each input its own."
        )
    if sum(bool(block.costs) for block in part.blocks) > (stem != "theta"):
        raise ValueError(f"{argument} holds a Fidelity too many. Give one, in x_dist.")
    layout = replace(
        layout,
        labels=tuple(part.labels.items()),
        random=tuple(part.random.items()),
        integers=frozenset(part.integers),
    )
    return Measure(tuple(part.blocks), layout)


def holding(constants: Any, names: tuple[str, ...]) -> Distribution:
    """Bare constants, one for each of these inputs, as a dict. Anything else is left as it is."""
    if isinstance(constants, Real | str) and len(names) == 1:
        return {names[0]: constants}
    is_vector = isinstance(constants, list) and all(isinstance(c, Real) for c in constants)
    is_vector |= isinstance(constants, np.ndarray) and constants.ndim == 1
    if is_vector and len(constants) == len(names):
        return dict(zip(names, constants, strict=True))
    return constants


def _read_part(given: Any, argument: str) -> _Part:
    if isinstance(given, Mapping | list | tuple) and not given:
        raise ValueError(f"{argument} is empty. {FORMS}")
    if isinstance(given, Mapping):
        parts = [_read_entry(key, item, argument) for key, item in given.items()]
        return _Part.joined(parts, [entry for part in parts for entry in part.entries])
    if isinstance(given, list | tuple):
        parts = [_read_row(item, f"{argument}[{j}]", given) for j, item in enumerate(given)]
        if any(part.random for part in parts):
            raise TypeError(
                f"{argument} is a list that holds a Seed or Draws. Give them a name in a dict."
            )
        (keys, shape) = parts[0].entries[0]
        alike = all(p.entries == parts[0].entries for p in parts)
        shape = (len(parts), *shape) if alike and not keys else (sum(p.dim for p in parts),)
        return _Part.joined(parts, [((), shape)])
    if isinstance(given, Calibrated):
        if given not in _CALIBRATED:
            _CALIBRATED[given] = _read_calibrated(given, argument)
        return _CALIBRATED[given]
    if isinstance(given, Samples):
        rows = Rows((given._table,), False)
        return _Part([rows], given._entries, given._labels, integers=given._integers)
    if isinstance(given, Categorical):
        return _Part([Rows((given._table,), True)], [((), ())], {0: given._labels})
    if isinstance(given, Fidelity):
        return _Part([Levels(given._costs)], [((), ())], {0: given._levels})
    if isinstance(given, Seed):
        return _Part([Seeds()], [((), ())], random={0: ()})
    if isinstance(given, Draws):
        streams = Streams(given._shape)
        return _Part([streams], [((), (streams.dim,))], random={0: given._shape})
    if isinstance(given, Copula):
        part = _read_part(given._marginals, f"The marginals of {argument}")
        if part.labels or not part.dim == len(part.blocks) == len(given._correlation):
            raise ValueError(f"Each marginal of {argument} must be one scalar SciPy distribution.")
        return replace(part, blocks=[GaussianCopula.of(part.blocks, given._correlation)])
    if block := read_multivariate(given):
        return _Part([block], [((), (block.dim,))])
    blocks = read_blocks(given, argument)
    shape = np.shape(given.support()[0]) if len(blocks) > 1 else ()
    entry = ((), shape if prod(shape) == len(blocks) else (len(blocks),))
    return _Part(blocks, [entry], integers={j for j, b in enumerate(blocks) if b.integer_valued})


def _read_row(item: Any, place: str, rows: Any) -> _Part:
    """Among random rows of its length, a row may be constant, as that of an absorbing state is."""
    if isinstance(item, Real) and not all(isinstance(r, Real) or _is_constant_row(r) for r in rows):
        return _Part([Gaussian.constant(as_floats(item, place).item())], [((), ())])
    if not isinstance(item, tuple) and _is_constant_row(item):  # a pair may be meant as a range
        random = next((row for row in rows if not _is_constant_row(row)), None)
        if random is not None and not isinstance(random, Real):
            shape = _read_part(random, place).entries[0][1]
            values = as_floats(item, place)
            if values.shape == shape:
                return _Part(list(map(Gaussian.constant, values.flat)), [((), shape)])
            if shape:
                raise ValueError(
                    f"{place} has shape {values.shape}, and the random rows beside it have "
                    f"{shape}. Give every row the same length."
                )
    return _read_part(item, place)


def _is_constant_row(item: Any) -> bool:
    return _lists_numbers(item) or (isinstance(item, np.ndarray) and item.dtype.kind in "iuf")


def _read_calibrated(given: Calibrated, argument: str) -> _Part:
    """A block's inputs are neighbours, so a seed or a label between them moves behind them."""
    part = _read_part(given.prior, argument)
    chosen = learned(part.blocks)
    ranks = np.where(chosen, 1, 2 * (chosen.cumsum() > 0))
    before, inside, after = ([part.blocks[j] for j in np.flatnonzero(ranks == r)] for r in range(3))
    by_column = ranks.repeat([block.dim for block in part.blocks])
    places = np.argsort(np.argsort(by_column, kind="stable"))
    ends = np.cumsum([prod(shape) for _, shape in part.entries])
    moved = np.split(places, ends[:-1])
    if any((np.diff(columns) != 1).any() for columns in moved):
        raise ValueError(
            f"{argument} was calibrated with a Fidelity or a fixed label inside a list. Give it a "
            "name of its own in a dict."
        )
    return _Part(
        [*before, given.block(side_by_side(inside)), *after],
        [part.entries[j] for j in np.argsort([columns[0] for columns in moved])],
        dict(sorted((int(places[j]), entry) for j, entry in part.labels.items())),
        dict(sorted((int(places[j]), entry) for j, entry in part.random.items())),
        {int(places[j]) for j in part.integers},
    )


def _read_entry(key: Any, item: Any, argument: str) -> _Part:
    """One entry of a dict, which may also be a constant."""
    names = key if isinstance(key, tuple) else (key,)
    place = f"{argument}[{key!r}]"
    if isinstance(item, str):
        item = Categorical([item])
    if isinstance(item, tuple) and len(item) == 2 and all(isinstance(end, Real) for end in item):
        low, high = item
        raise ValueError(
            f"{place} is the pair {item!r}, and a range needs a distribution. Write "
            f"stats.uniform({low:g}, {high - low:g}), whose second argument is the width. For two "
            f"constants, write the list {list(item)}."
        )
    if isinstance(item, Real | np.ndarray | np.bool_) or _lists_numbers(item):
        values = as_floats(item, place)
        part = _Part(list(map(Gaussian.constant, values.flat)), [((), values.shape)])
        if np.asarray(item).dtype.kind in "iu":
            part.integers = set(range(values.size))
    else:
        part = _read_part(item, place)
    if not all(isinstance(name, str) for name in names) or not part.dim:
        raise ValueError(f"{place} must have a string as its key, or a tuple of them, and a value.")
    if not isinstance(key, tuple):
        return replace(part, entries=[((key, *keys), shape) for keys, shape in part.entries])
    inner_names = [keys[0] for keys, _ in part.entries if keys]
    if inner_names and set(inner_names) == set(names):
        return part
    if len(names) != part.dim or any(part.random.values()) or set(inner_names) & set(names):
        raise ValueError(
            f"{place} has {inner_names or part.dim} as its inputs, which the key does not match. "
            "Name each of them, or give the whole one name."
        )
    return replace(part, entries=[((name,), ()) for name in names])


def _lists_numbers(item: Any) -> bool:
    if not isinstance(item, list | tuple) or not item:
        return False
    return all(isinstance(each, Real) or _lists_numbers(each) for each in item)
