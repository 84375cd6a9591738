"""From runs to an emulator for each set of terms."""

from dataclasses import dataclass
from functools import partial

from .._threads import threads_for
from .._types import Indices
from .candidates import FitCache
from .coefficients import model_coefficients
from .data import Data
from .emulator import Emulator
from .hidden_inputs import fullest_form, likeliest_form
from .limits import with_limits
from .multifidelity import AutoregressiveGP
from .output_terms import OutputTerms
from .search.selection import select_candidates
from .search_space import SearchSpace
from .stack import Stack

_DRAFTED = 4  # as many emulators as the active design heeds


def build_emulators(
    terms: OutputTerms, runs: Data, space: SearchSpace, cache: FitCache
) -> list[Emulator]:
    """One for each set, or for a draft of curves the leading ones. `runs` have f's own y."""
    sets = terms.sets[:_DRAFTED] if space.draft and terms.bases and not space.pooled else terms.sets
    with threads_for(len(runs)):
        return [_Builder(terms, runs, space, cache, each).build() for each in sets]


@dataclass(frozen=True)
class _Builder:
    """Builds the emulator of the terms `chosen`."""

    terms: OutputTerms
    runs: Data
    space: SearchSpace
    cache: FitCache
    chosen: Indices

    def build(self) -> Emulator:
        part = self.terms.runs.outputs(self.chosen)
        name = f"term {self.chosen[0]}"
        if not (fidelity := part.measure.fidelity):
            return self._single_level(part, name)
        return AutoregressiveGP(
            part, fidelity, lambda rest, level: self._single_level(rest, f"{name}, level {level}")
        )

    def _single_level(self, part: Data, name: str) -> Emulator:
        space = self.space
        seen = likeliest_form(part, space)
        label = name if seen is part else f"{name}, seeing {seen.measure.free.sum()}"

        def searched() -> Stack:
            candidates = self.cache.recall(label, partial(select_candidates, seen, space))
            return Stack.of(seen, candidates, space)

        part = fullest_form(part)
        for basis in self.terms.bases:
            if self.chosen[0] in basis.terms:
                first = int(self.chosen[0] - basis.terms[0])
                return model_coefficients(
                    searched, part, self.runs, basis, first, space, self.cache
                )
        return with_limits(searched(), part, space, self.cache, name)
