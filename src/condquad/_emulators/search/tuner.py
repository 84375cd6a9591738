"""Tuning candidates on some of the runs."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ..._gp.cross_validation import CrossValidation
from ..._types import Array, Indices
from ..candidates import Candidate, first_candidates, ranked
from ..coordinates import Coordinates, InputScale, are_alike
from ..data import Data
from ..search_space import Proposer, SearchSpace, obstacle

_MOST_DEFICIT = 0.6  # a deficit in log density per run that later rounds will not make up


class Tuner:
    """Tunes candidates on subsets of standardised runs.

    A subset of a given size is always the same one.
    """

    def __init__(self, runs: Data, space: SearchSpace) -> None:
        self.runs = runs
        self.space = space
        starts = dict(first_candidates(runs, space))
        self.starts = list(starts)
        self._systems = {
            (each.scale, each.powers): coordinates for each, coordinates in starts.items()
        }

    def rows(self, size: int) -> Indices:
        return self.runs.shuffle[:size]

    def applies(self, proposer: Proposer) -> bool:
        return not obstacle(proposer, self.runs, self.space)

    def allows(self, candidate: Candidate) -> bool:
        """Whether it may be tried on these runs, though it was found on others."""
        shapes = {each.x_shape for each in self.starts if each.scale == candidate.scale}
        like_scores = not shapes and candidate.scale is InputScale.VALUES and candidate.powers
        # A rotated model may take any smoothness, whether or not that has a closed form.
        turned = shapes and candidate.directions and not self.space.kernels.x
        return bool(
            (candidate.x_shape in shapes or like_scores or turned)
            and (not candidate.directions or self.applies(Proposer.ROTATION))
            and (candidate.output_power is None or self.applies(Proposer.OUTPUT_POWER))
        )

    def coordinates(self, candidate: Candidate) -> Coordinates:
        key = (candidate.scale, candidate.powers)
        plain = self._systems.setdefault(key, Coordinates(self.runs, *key))
        return plain.rotated(candidate.directions) if candidate.directions else plain

    def tune(self, candidates: Iterable[Candidate], size: int, steps: int) -> list[Candidate]:
        """The candidates tuned on `size` runs, best first.

        Any powers that they have are learned again.
        """
        return ranked([self._tuned(candidate, size, steps) for candidate in candidates])

    def _tuned(self, candidate: Candidate, size: int, steps: int) -> Candidate:
        if candidate.has_powers and not (candidate.directions or candidate.terms):
            return self.with_powers(candidate, size, steps)
        coordinates = self.coordinates(candidate)
        training = candidate.training(coordinates, self.rows(size))
        return candidate.tuned(candidate.objective(coordinates, self.space, [training]), steps)

    def with_powers(self, candidate: Candidate, size: int, steps: int) -> Candidate:
        coordinates = self.coordinates(replace(candidate, powers=()))
        tuned = candidate.with_learned_powers(coordinates, self.space, self.rows(size), steps)
        return self._simplest(
            replace(tuned, output_power=None) if tuned.output_power == 1 else tuned
        )

    def residuals(self, candidate: Candidate, size: int) -> Array:
        """Left-out errors, (size, k), in the units of y at its geometric mean."""
        coordinates = self.coordinates(candidate)
        training = candidate.training(coordinates, self.rows(size))
        likelihood = candidate.objective(coordinates, self.space, [training]).likelihood
        kriging = likelihood.at(np.array(candidate.parameters))[0].kriging
        return np.asarray(CrossValidation(kriging).residuals[0] * np.exp(training.log_unit))

    def _simplest(self, candidate: Candidate) -> Candidate:
        """The candidate on normal scores, which have closed forms, if that changes nothing."""
        runs = self.runs
        inputs = runs.x.shape[1]
        if candidate.scale is not InputScale.VALUES or not runs.possible or runs.measure.varies:
            return candidate
        powers = (1.0,) * inputs + candidate.powers[inputs:]
        other = replace(
            candidate, scale=InputScale.SCORES, powers=powers if set(powers) != {1} else ()
        )
        old, new = (self.coordinates(each).points for each in (candidate, other))
        if not are_alike(old, new, 1e-9):
            return candidate
        parameters = np.array(candidate.parameters)
        parameters[: old.shape[1]] += np.log(
            (new.std(axis=0) + 1e-300) / (old.std(axis=0) + 1e-300)
        )
        return replace(other, parameters=tuple(parameters.tolist()))


def in_contention(candidates: list[Candidate]) -> list[Candidate]:
    """The ranked candidates that more runs might yet favour."""
    limit = candidates[0].value + _MOST_DEFICIT * candidates[0].evidence + 10
    return [candidate for candidate in candidates if candidate.value < limit]


def best_of_each(
    candidates: list[Candidate], key: Callable[[Candidate], object]
) -> list[Candidate]:
    """The best candidate for each key, best first, leaving out any that failed."""
    best = {key(each): each for each in reversed(ranked(candidates)) if each.value < np.inf}
    return ranked(list(best.values()))
