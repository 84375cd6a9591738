"""The options and the question that a study file keeps. An option left out is the file's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .options import StudyOptions
from .plan import Plan, Problem
from .records import drops_observations
from .store import Store


class SavedOptions:
    def __init__(self, problem: Problem, given: StudyOptions | None, store: Store) -> None:
        """With no `given` options, as in `load`, nothing is said of the file's own."""
        self._store = store
        record = store.get("options")
        stored = StudyOptions.from_record(record)
        defaults = vars(StudyOptions())
        kept = {
            key: value
            for key, value in vars(stored).items()
            if given and key not in given.given and value != defaults[key]
        }
        listed = ", ".join(f"{key}={value!r}" for key, value in kept.items())
        restoring = ", ".join(f"{key}={defaults[key]!r}" for key in kept)
        note = f"Options from the study file: {listed}. To drop them, give {restoring}."
        self.notes = [note] if kept else []
        options = given.over(stored) if given else stored
        with self.noted():
            self.plan = Plan.of(problem, options, record["seed"])
            if outputs := store.outputs:
                self.plan.bounds.by_columns(outputs)
        self.record = options.record | {"n_theta": self.plan.n_theta, "seed": record["seed"]}
        self.question: dict[str, Any] | None = None  # as far as it is data
        self._accepted = False
        self.untried = bool(given and given.given)  # whether nothing has had a chance to refuse

    @property
    def settings(self) -> dict[str, Any]:
        distributions = self.plan.problem.description
        return {"options": self.record, "distributions": distributions, "question": self.question}

    def accept(self) -> None:
        """Write the options, once the budget, the results or a fit can no longer refuse them."""
        if self._accepted or not self._store.writable:
            return
        settings = self.settings
        earlier = self._store.get("question") or {}
        is_new_calibration = "evidence" in (self.question or {}) and not earlier.get("saved")
        if drops_observations(earlier, self.question) and not is_new_calibration:
            del settings["question"]
        elif earlier.get("saved") and self.question:
            settings["question"] = self.question | {"saved": True}
        for key, value in settings.items():
            if self._store.get(key) != value:
                self._store.set(key, value)
        self._accepted = True

    @contextmanager
    def noted(self) -> Iterator[None]:
        """A refusal may be due to an option that the call never gave."""
        self.untried = False
        try:
            yield
        except (ValueError, MemoryError) as error:
            for note in self.notes:
                error.add_note(note)
            raise
