"""A user's goal: asking it, and linearising it for a design."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from .._errors import MUTED, NoAnswerError
from .._types import Array
from .estimate import Estimate
from .posterior import Posterior
from .tape import TAPE, Functional, Tape, regressed, thinned_columns

Goal: TypeAlias = Callable[[Posterior], Estimate]

_MOST_ENTRIES = 64  # of a goal that a design heeds, as for I itself
_REPLAYS = 48
_MOST_POINTS = 2048


def check_goal(goal: object) -> None:
    if goal is not None and not callable(goal):
        raise TypeError(
            f"goal is {goal!r}. Give a function from a Posterior to an Estimate, such as "
            "lambda p: p.minimum().value."
        )


@contextmanager
def _setting(variable: Any, value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def checked(goal: Goal) -> Goal:
    """The same goal, whose failures say that they are its own."""

    def answer(posterior: Posterior) -> Estimate:
        try:
            found = goal(posterior)
        except NoAnswerError:
            raise
        except Exception as error:
            raise ValueError(
                f"goal failed with {type(error).__name__}: {error} Mend it, and continue."
            ) from error
        if not isinstance(found, Estimate):
            raise TypeError(
                f"goal returned a {type(found).__name__}. It must return an Estimate, such as "
                "p(0.5), p.minimum().theta or p.outcome(0.5).std()."
            )
        return found

    return answer


def ask_quietly(goal: Goal, posterior: Posterior) -> Estimate | None:
    """None if the runs so far give it no answer."""
    try:
        with _setting(MUTED, True):
            return goal(posterior)
    except NoAnswerError:
        return None


def sketch(goal: Goal, posterior: Posterior) -> tuple[Estimate | None, Tape]:
    """A quick, quiet answer, and what was read for it."""
    with _setting(TAPE, tape := Tape()):
        return ask_quietly(goal, posterior), tape


def linearise(goal: Goal, posterior: Posterior) -> list[Functional]:
    """Linear functions of I whose variances sum to about that of the goal."""
    answer, tape = sketch(goal, posterior)
    if answer is None or not tape.readings:
        return []
    entries = answer._entries
    if entries is None:  # it was put together by hand
        if replayed := _by_replay(goal, posterior, tape):
            return replayed
        entries = np.concatenate([reading.entries for reading in tape.readings])
    entries = np.unique(entries)
    if len(entries) > _MOST_ENTRIES:
        entries = np.random.default_rng(0).choice(entries, _MOST_ENTRIES, replace=False)
    own = [(r, np.flatnonzero(np.isin(r.entries, entries))) for r in tape.readings]
    return [reading.functional(rows) for reading, rows in own if len(rows)]


def _by_replay(goal: Goal, posterior: Posterior, tape: Tape) -> list[Functional]:
    """Ask it again with draws of I in place of the mean, if it reads I only at set points."""
    read: dict[object, tuple[Any, list[Array]]] = {}
    for reading in tape.readings:
        if reading.integral is None or reading.points is None:
            return []
        read.setdefault(reading.integral.key, (reading.integral, []))[1].append(reading.points)
    sources = []
    rng = np.random.default_rng(0)
    for integral, points in read.values():
        theta = np.unique(np.vstack(points), axis=0)
        if len(theta) * integral.model.outputs.dim > _MOST_POINTS:
            return []
        draws = np.array(list(integral.errors(theta, _REPLAYS, rng, tails=False)[1]))
        sources.append((integral, theta, draws))
    answers = []
    for j in range(_REPLAYS):
        pairs = ((i.key, zip(theta, draws[j], strict=True)) for i, theta, draws in sources)
        shifts = {(key, point.tobytes()): error for key, rows in pairs for point, error in rows}
        with _setting(TAPE, Tape(shifts=shifts)):
            if (answer := ask_quietly(goal, posterior)) is None:
                return []
        answers.append(np.ravel(answer._numbers)[:_MOST_ENTRIES])
    if not np.isfinite(answers).all():
        return []
    return [
        regressed(i, theta, own := thinned_columns(d.shape[2]), d[..., own], np.array(answers))
        for i, theta, d in sources
    ]
