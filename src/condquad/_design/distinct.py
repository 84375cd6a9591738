"""Never running f twice at the same row of a table and the same θ."""

import numpy as np

from .._emulators.data import MIN_RUNS
from .._measures.family import Family
from .._measures.measure import Measure
from .._types import Array
from .fixed import Proposal

_TRIES = 32  # rounds of new draws, the later half of them at new θ too
_LISTED = 2**16  # combinations that are searched whole once draws find nothing new


def without_repeats(
    proposal: Proposal, asked: Array, family: Family, theta_measure: Measure, seed: list[int]
) -> Proposal:
    """Repeats of `asked`, rows of θ and x, are replaced. They are dropped if nothing is left."""
    first = family.at(proposal.theta[:1])
    if not any(block.runs_once for block in first.blocks):
        return proposal
    whole = Measure(theta_measure.blocks + first.blocks, theta_measure.layout + first.layout)
    if not family.varies and whole.all_values(MIN_RUNS - 1):  # too few to fit without repeats
        return proposal
    rows = np.hstack([proposal.theta, proposal.latent])
    split = theta_measure.dim
    seen = {row.tobytes() for row in asked}
    rng = np.random.default_rng(seed)

    def is_new(row: Array) -> bool:
        before = len(seen)
        seen.add(row.tobytes())
        return len(seen) > before

    repeats = [i for i, row in enumerate(rows) if not is_new(row)]
    for attempt in range(_TRIES):
        if not repeats:
            break
        if 2 * attempt >= _TRIES:
            rows[repeats, :split] = theta_measure.values(rng.standard_normal((len(repeats), split)))
        measure, at = family.at_distinct(rows[repeats, :split])
        rows[repeats, split:] = measure.values(rng.standard_normal((len(repeats), first.dim)), at)
        repeats = [i for i in repeats if not is_new(rows[i])]
    if repeats and not family.varies and (listed := whole.all_values(_LISTED)):
        for row in listed[0][np.argsort(-listed[1], kind="stable")]:
            if repeats and is_new(row):
                rows[repeats.pop(0)] = row
    rows = np.delete(rows, repeats, axis=0)
    cells = np.delete(proposal.cells, repeats, axis=0)
    return Proposal(rows[:, :split], rows[:, split:], cells)
