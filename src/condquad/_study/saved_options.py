"""The options that a study file keeps: those of every call that was not refused."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from .._kernels.kernels import RBF, Kernel, Matern
from .._models.bounds import Bounds
from .._models.candidates import Kernels
from .plan import Plan
from .store import Store

_DEFAULTS = {
    "method": "auto",
    "design": "auto",
    "n_theta": None,
    "kernel": None,
    "theta_kernel": None,
    "bounds": None,
}


class SavedOptions:
    """`plan` has the store's own seed, and its options wherever the call leaves them open."""

    def __init__(self, asked: Plan, bounds: Bounds, store: Store, reset: bool) -> None:
        self._store = store
        wanted = _record(asked) | {"bounds": bounds.stated}
        given = {key: value for key, value in wanted.items() if value != _DEFAULTS[key]}
        with store.transaction(write=store.get("options") is None):
            asked.problem.bind(store)
            if store.get("options") is None:
                store.set("options", _DEFAULTS | {"seed": asked.seed})
            self._accepted = self._written = _DEFAULTS | store.get("options")
        self.record = own = self._accepted | (_DEFAULTS if reset else {}) | given
        read = own | {key: _kernel(own[key]) for key in ("kernel", "theta_kernel")}
        kept = [key for key in _DEFAULTS if key not in given and own[key] != _DEFAULTS[key]]
        listed = ", ".join(f"{key}={read[key]!r}" for key in kept)
        note = f"Options from the study file: {listed}. reset_options=True drops them."
        self.notes = [note] if kept else []
        kernels = Kernels(read["kernel"], read["theta_kernel"])
        self.bounds = Bounds(own["bounds"])
        if outputs := store.layout("y"):
            self.bounds.by_columns(outputs)
        with self._noted():
            choices = own["method"], own["design"], own["n_theta"]
            self.plan = Plan(asked.problem, *choices, kernels, own["seed"])
        self._write(own)

    def accept(self) -> None:
        self._accepted = self.record

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Only a budget or a fit can refuse some options. The earlier ones are then put back."""
        self._write(self.record)
        try:
            with self._noted():
                yield
        except (ValueError, TypeError, MemoryError):
            self._write(self._accepted)
            raise
        except BaseException:
            self.accept()
            raise
        self.accept()

    @contextmanager
    def _noted(self) -> Iterator[None]:
        """A refusal may be due to an option that the call never gave."""
        try:
            yield
        except (ValueError, MemoryError) as error:
            for note in self.notes:
                error.add_note(note)
            raise

    def _write(self, record: dict[str, Any]) -> None:
        if record != self._written:
            self._store.set("options", record)
            self._written = record


def _record(plan: Plan) -> Any:
    own: dict[str, Any] = {"method": plan.method, "design": plan.design}
    own["n_theta"] = plan.n_theta and int(plan.n_theta)
    for key, kernel in (("kernel", plan.kernels.x), ("theta_kernel", plan.kernels.theta)):
        own[key] = kernel and asdict(kernel)
    return json.loads(json.dumps(own))  # as the file would give it back


def _kernel(stored: dict[str, Any] | None) -> Kernel | None:
    if stored is None:
        return None
    return Matern(**stored) if "nu" in stored else RBF(**stored)
