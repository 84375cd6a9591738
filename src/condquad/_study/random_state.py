"""Keeping runs from sharing their random numbers.

Workers start from copies of one generator, and a script that is resumed sets its seed again.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

# The modules stand for their global generators, whose methods they have.
GLOBAL_GENERATORS = (np.random, random)


def reseed(generators: Sequence[Any], key: Sequence[int]) -> None:
    """Start these generators on streams of their own for `key`."""
    for index, generator in enumerate(generators):
        sequence = np.random.SeedSequence([*key, index])
        if isinstance(generator, np.random.Generator):
            bits: Any = generator.bit_generator
            bits.__setstate__(type(bits)(sequence).__getstate__())  # with what it spawns from
        elif hasattr(generator, "get_state"):
            kind = getattr(np.random, generator.get_state(legacy=False)["bit_generator"])
            generator.set_state(np.random.RandomState(kind(sequence)).get_state(legacy=False))
        else:
            generator.seed(sequence.generate_state(4).tobytes())


@contextmanager
def branched(generators: Sequence[Any], key: int) -> Iterator[None]:
    """Streams that depend on the generators' present states and on `key`. Those are put back."""
    usable = [
        *GLOBAL_GENERATORS,
        *(g for g in generators if not isinstance(g, random.SystemRandom)),
    ]
    saved = [(each, _state(each)) for each in usable]
    try:
        reseed(usable, [key, *(int(2**53 * each.random()) for each, _ in saved)])
        yield
    finally:
        for generator, state in saved:
            if isinstance(generator, np.random.Generator):
                bits: Any = generator.bit_generator
                bits.__setstate__(state)
            else:
                (getattr(generator, "set_state", None) or generator.setstate)(state)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.__getstate__()
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    return generator.getstate()
