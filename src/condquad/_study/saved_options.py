"""The options that a study file keeps. One that a call leaves out is the file's."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from .._emulators.bounds import Bounds
from .._emulators.search_space import Kernels
from .._kernels.kernels import RBF, Kernel, Matern
from .plan import Plan, Problem
from .store import Store

DEFAULTS: dict[str, Any] = {
    "method": "auto",
    "design": "auto",
    "n_theta": None,
    "kernel": None,
    "theta_kernel": None,
    "bounds": None,
}
_KERNELS = ("kernel", "theta_kernel")


class _LeftOut:
    def __repr__(self) -> str:
        return "<the study's own>"


LEFT_OUT: Any = _LeftOut()


def make_plan(problem: Problem, options: dict[str, Any], seed: int) -> Plan:
    """From options as users give them, which it checks."""
    own = DEFAULTS | options
    kernels = Kernels(own["kernel"], own["theta_kernel"])
    bounds = Bounds.read(own["bounds"])
    return Plan(problem, own["method"], own["design"], own["n_theta"], kernels, bounds, seed)


class SavedOptions:
    def __init__(self, problem: Problem, given: dict[str, Any], store: Store) -> None:
        self._store = store
        stored = store.get("options")
        kept = {
            key: kernel_from(stored[key]) if key in _KERNELS else stored[key]
            for key, default in DEFAULTS.items()
            if key not in given and stored[key] != default
        }
        listed = ", ".join(f"{key}={value!r}" for key, value in kept.items())
        restoring = ", ".join(f"{key}={DEFAULTS[key]!r}" for key in kept)
        note = f"Options from the study file: {listed}. To drop them, give {restoring}."
        self.notes = [note] if kept else []
        with self.noted():
            self.plan = make_plan(problem, kept | given, stored["seed"])
            if outputs := store.outputs:
                self.plan.bounds.by_columns(outputs)
        self.record = as_record(self.plan)
        self.question: dict[str, Any] | None = None  # as far as it is data
        self._accepted = False
        self.untried = bool(given)  # whether nothing has yet had a chance to refuse them

    @property
    def settings(self) -> dict[str, Any]:
        distributions = self.plan.problem.description
        return {"options": self.record, "distributions": distributions, "question": self.question}

    def accept(self) -> None:
        """Write the options, once the budget, the results or a fit can no longer refuse them."""
        if self._accepted or not self._store.writable:
            return
        for key, value in self.settings.items():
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


def as_record(plan: Plan) -> Any:
    own: dict[str, Any] = {"method": plan.method, "design": plan.design, "n_theta": plan.n_theta}
    own |= kernel_records(plan.kernels)
    own |= {"bounds": plan.bounds.stated, "seed": plan.seed}
    return json.loads(json.dumps(own))  # as the file would give it back


def kernel_records(kernels: Kernels) -> dict[str, Any]:
    pairs = zip(_KERNELS, (kernels.x, kernels.theta), strict=True)
    return {key: kernel and asdict(kernel) for key, kernel in pairs}


def kernel_from(stored: dict[str, Any] | None) -> Kernel | None:
    if stored is None:
        return None
    return Matern(**stored) if "nu" in stored else RBF(**stored)
