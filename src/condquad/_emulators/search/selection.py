"""The search for the few best models of some runs, by successive halving."""

from dataclasses import replace

from ..._threads import one_thread
from ..candidates import Candidate, ranked
from ..coordinates import InputScale
from ..data import Data
from ..search_space import SearchSpace
from .binning import by_binning, should_bin
from .kernels import first_round
from .rotations import refined, rotations
from .trends import exact_law, exactly, polynomials, with_trend
from .tuner import Tuner, best_of_each, in_contention

# Each round's runs, the candidates that go on from it, and the Newton steps that they get.
_ROUNDS = ((128, 4, 25), (256, 3, 12), (512, 3, 6), (1024, 3, 3))
_RESEARCH_GROWTH = 1.9  # times the runs of the last search, from which even a draft searches again
_RESUMABLE = 100  # runs, from which an earlier search stands in for the first round


@one_thread()
def select_candidates(runs: Data, space: SearchSpace, earlier: list[Candidate]) -> list[Candidate]:
    """The best few models of standardised runs, best first. `earlier` were so on fewer runs."""
    tuner = Tuner(runs, space)
    earlier = [each for each in earlier if tuner.allows(each)]
    if earlier and earlier[0].exact and (exact := exactly(tuner, earlier[0])):
        return [exact]
    if space.draft and earlier and not (earlier[0].exact or earlier[0].binned):
        searched = earlier[0].searched
        if searched >= _RESUMABLE or len(runs) < _RESEARCH_GROWTH * searched:
            size = min(len(runs), _ROUNDS[2][0])
            return [refined(tuner, tuner.tune(earlier[:1], size, 6)[0], size, 2), *earlier[1:]]
    return [replace(each, searched=len(runs)) for each in _searched(tuner, earlier)]


def _searched(tuner: Tuner, earlier: list[Candidate]) -> list[Candidate]:
    runs = tuner.runs
    plain = {each.scale: each for each in tuner.starts if each.scale is not InputScale.QUANTILES}
    fits = polynomials(tuner, list(plain.values()))
    if fits and fits[0].exact:
        return [fits[0].candidate]
    if law := exact_law(tuner, list(plain.values())):
        return [law]
    if should_bin(tuner):
        return by_binning(tuner)
    # Terms are chosen afresh, but the coordinates that they won in stay in the race.
    bare = (replace(each, terms=(), parameters=()) if each.terms else each for each in earlier)
    leaders = _race(
        tuner, list(dict.fromkeys(each for each in bare if not (each.binned or each.exact)))
    )
    best = leaders[0]
    unrotated = next((each for each in leaders if not each.directions), best)
    if not unrotated.directions and (unrotated.has_powers or unrotated.scale not in plain):
        fits = sorted(fits + polynomials(tuner, [unrotated]), key=lambda fit: fit.error)
        if fits and fits[0].exact:
            return [fits[0].candidate]
    # Where several inputs recur together, a few picked terms can fit all their rows by chance.
    if fits and min(runs.clusters.x_rows, runs.clusters.theta_rows) == len(runs):
        leaders = _survivors(ranked(with_trend(tuner, best, fits[0]) + leaders), 5, earlier)
    return leaders


def _race(tuner: Tuner, earlier: list[Candidate]) -> list[Candidate]:
    """The winner on fewer runs joins it, and a search on enough of them saves its first round."""
    total = len(tuner.runs)
    resumed = bool(earlier) and earlier[0].searched >= _RESUMABLE
    candidates = earlier + _fresh_starts(earlier)[:1] if resumed else []
    for number, (size, keep, steps) in list(enumerate(_ROUNDS))[resumed:]:
        size = total if total < 1.3 * size else size
        if number:
            candidates = tuner.tune(candidates, size, steps)
        else:
            candidates = ranked(first_round(tuner, size) + tuner.tune(earlier[:1], size, steps))
        candidates += rotations(tuner, candidates, size, search=number < 2)
        candidates = _survivors(best_of_each(candidates, lambda each: each.kind), keep, earlier)
        if size == total:
            break
        candidates += [] if number else _fresh_starts(candidates)[:1]
    return candidates


def _survivors(candidates: list[Candidate], keep: int, earlier: list[Candidate]) -> list[Candidate]:
    """The best, and one without each kind of change, since a better fit may integrate worse.

    One like the last winner stays too: new runs may crowd where x_dist has little weight.
    """
    unlike = best_of_each(
        candidates, lambda each: (each.family, each.x_shape, len(each.directions), each.terms)
    )
    best = in_contention(unlike)[:keep]
    direct = [each for each in candidates if each.output_power is None]
    plain = [each for each in direct if not (each.powers or each.directions or each.terms)]
    bare = [each for each in candidates if not each.terms]
    as_before = [each for each in candidates if earlier and each.family == earlier[0].family]
    return ranked(list(dict.fromkeys(best + bare[:1] + direct[:1] + plain[:1] + as_before[:1])))


def _fresh_starts(candidates: list[Candidate]) -> list[Candidate]:
    """Untuned copies, since an input that was dismissed on few runs is hard to win back."""
    return [replace(each, parameters=()) for each in candidates if not each.directions]
