"""What a study file holds, apart from any file. A posterior keeps one, so that it can be saved."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import StoreError
from .._estimates.diagnostics import Diagnostics
from .._inverse.inference import Evidence
from .._inverse.solution import Solution
from .._measures.description import describe
from .._measures.rebuilding import NotDataError, rebuild
from .._results.saving import Step
from .records import drops_observations, evidence_record
from .store import STATUSES, RunTable, Store


def checksums(table: RunTable) -> dict[str, str]:
    """Digests of which runs these are, and of their numbers."""
    values = hashlib.sha256()
    for array in (table.theta, table.x, table.latent, table.y):
        values.update(array.astype("<f8").tobytes())
    ids = hashlib.sha256(table.ids.astype("<i8").tobytes())
    return {"ids": ids.hexdigest(), "values": values.hexdigest()}


@dataclass(frozen=True)
class Snapshot:
    settings: Mapping[str, Any]
    tables: Mapping[str, RunTable]  # by status
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, store: Store) -> "Snapshot":
        with store.transaction(write=False):
            return cls(store.settings(), {status: store.read(status) for status in STATUSES})

    def in_memory(self) -> Store:
        store = Store(None)
        store.overwrite(self.settings, self.tables)
        return store

    def then(self, step: Step) -> "Snapshot":
        return replace(self, steps=(*self.steps, step))

    def save(
        self,
        path: str | os.PathLike[str],
        diagnostics: Diagnostics,
        calibration: tuple[Evidence, Solution] | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path is {path!r}. Give the path of a study file.")
        result: dict[str, Any] = {
            "steps": list(map(_step_record, self.steps)),
            "concerns": list(diagnostics.concerns),
            "notes": list(diagnostics.notes),
            "tol_reached": diagnostics.tol_reached,
        }
        settings = {**self.settings, "fit": self.settings["fit"] | {"result": result}}
        if calibration:
            evidence, solution = calibration
            result["calibration"] = solution.record()
            settings["question"] = {"evidence": evidence_record(evidence), "saved": True}
        # The paths of f's files, and what failed runs said, stay on this machine.
        if (f := settings.get("f")) and f.get("files"):
            settings["f"] = f | {"code": [], "files": {}}
        tables = {status: _without_messages(table) for status, table in self.tables.items()}
        target = Path(path).expanduser()
        is_new = not os.path.lexists(target)
        store = Store(path)
        try:
            with store.transaction():
                self._check_nothing_is_lost(store, settings.get("question"))
                store.overwrite(settings, tables)
            store.vacuum()
        except BaseException:
            is_empty = is_new and not store.count()
            store.close()
            if is_empty:
                target.unlink()
            raise
        store.close()

    def _check_nothing_is_lost(self, store: Store, question: dict[str, Any] | None) -> None:
        """A run that was pending or had failed there may have finished here."""
        if drops_observations(store.get("question"), question):
            raise StoreError(
                f"Cannot save to {store.name}: it holds the observations of another calibration, "
                "which would be lost. Choose a new file, or remove that one."
            )
        for status in STATUSES if store.count() else ():
            has_result = status == "finished"
            ours = [self.tables["finished"]] if has_result else self.tables.values()
            known = set[bytes]().union(*(_keys(table, has_result) for table in ours))
            if others := len(_keys(store.read(status), has_result) - known):
                raise StoreError(
                    f"Cannot save to {store.name}: it holds {others:,} other {status} run(s), "
                    "which would be lost. Choose a new file, or remove that one."
                )


def _without_messages(table: RunTable) -> RunTable:
    return replace(table, messages=[text and "it failed" for text in table.messages])


def _keys(table: RunTable, with_results: bool) -> set[bytes]:
    columns = [table.ids[:, None], table.theta, table.x]
    rows = np.hstack([*columns, table.y] if with_results else columns)
    return {row.tobytes() for row in rows}


def _step_record(step: Step) -> dict[str, Any]:
    record: dict[str, Any] = {"entry": step.entry}
    for name, given in (("x_dist", step.x_dist), ("theta_dist", step.theta_dist)):
        record[name] = describe(given)
        try:
            rebuild(record[name])
        except NotDataError as error:
            raise TypeError(
                f"This posterior cannot be saved, as the {name} of under holds {error}. Save the "
                f"one that it came from, and pass that {name} to under after load."
            ) from None
    return record
