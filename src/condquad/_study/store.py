"""The study file: one SQLite database, described in docs/study-file.md."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.na_values import NaValues
from .._errors import StoreError
from .._files import STUDY_APPLICATION_ID
from .._types import Array, Indices
from . import schema
from .migrations import FORMAT_VERSION, migrate
from .store_faults import DAMAGED, NO_LOCKS, NOT_A_STUDY, lacks_locks, remedy

STATUSES = ("finished", "pending", "failed")


@dataclass(frozen=True)
class RunTable:
    """Rows of the runs table as arrays. `y` is NaN where there is no result."""

    ids: Indices
    theta: Array
    x: Array
    latent: Array
    cells: Indices
    y: Array
    messages: list[str | None]


class Store:
    def __init__(self, path: str | os.PathLike[str] | None, *, create: bool = True) -> None:
        """With no path the study lives in memory."""
        if not isinstance(path, str | os.PathLike | None):
            raise TypeError(f"store is {path!r}. Give the path of a study file, or False.")
        self.name = "the study" if path is None else f"the study file {os.fspath(path)!r}"
        self.shared = path is not None
        self._lock = threading.RLock()  # so that no thread joins another's transaction
        self._outdated = False
        self._journal: list[tuple[str, list[Any]]] | None = None  # changes that a copy awaits
        if path is not None and not create and not Path(path).expanduser().exists():
            raise StoreError(f"Cannot use {self.name}: there is no such file. Check the path.")
        target = ":memory:" if path is None else Path(path).expanduser().absolute()
        if self.shared and lacks_locks(Path(target).parent):
            raise StoreError(f"Cannot use {self.name}. {NO_LOCKS}")
        with self._translated():
            self._db = sqlite3.connect(target, 60, isolation_level=None, check_same_thread=False)
            schema.prepare(self._db)
        self.writable = path is None or all(
            os.access(p, os.W_OK) for p in (target, Path(target).parent)
        )
        self.close = weakref.finalize(self, self._db.close)
        # SQLite takes a file of one byte for an empty one, and would overwrite it.
        if self.shared and Path(target).stat().st_size == 1:
            raise StoreError(f"Cannot use {self.name}. {NOT_A_STUDY}")
        with self.transaction(write=False):
            empty = self._check_format(create)
            # SQLite notices missing pages, but fills up a last page that is cut short with zeros.
            if self.shared and Path(target).stat().st_size % self._query("PRAGMA page_size")[0][0]:
                raise StoreError(f"Cannot use {self.name}. {DAMAGED}")
            if fault := not empty and schema.find_fault(self._db, self._version()):
                raise StoreError(f"Cannot use {self.name}. {fault}")
        if empty:
            with self.transaction():
                for statement in schema.CREATE if self._check_format(create) else ():
                    self._db.execute(statement)

    def _check_format(self, create: bool) -> bool:
        """Whether the database is still empty."""
        owner, version, objects = (
            self._query(statement)[0][0]
            for statement in ("PRAGMA application_id", "PRAGMA user_version", schema.COUNT_OBJECTS)
        )
        if create and not (owner or version or objects):
            return True
        if owner != STUDY_APPLICATION_ID:
            raise StoreError(f"Cannot use {self.name}. {NOT_A_STUDY}")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"Cannot use {self.name}: it has the newer format {version}, and this condquad "
                f"reads up to format {FORMAT_VERSION}. Upgrade condquad."
            )
        self._outdated = version < FORMAT_VERSION
        return False

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except UnicodeDecodeError as error:  # SQLite's message quotes a damaged name
            raise StoreError(f"Cannot use {self.name}. {DAMAGED}") from error
        except sqlite3.Error as error:
            raise StoreError(f"Cannot use {self.name}: {error}. {remedy(error)}".strip()) from error

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """All or nothing. An inner transaction joins the outer one."""
        with self._translated():
            if self._db.in_transaction:
                yield
                return
            changes = len(self._journal or ())
            try:
                with self._db:
                    self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield
            except BaseException:
                if self._journal:
                    del self._journal[changes:]
                raise
            if write and self._outdated:
                self._outdated = self._version() < FORMAT_VERSION

    @property
    def in_transaction(self) -> bool:
        return self._db.in_transaction

    def _query(self, statement: str, *arguments: Any) -> list[Any]:
        with self._translated():
            return self._db.execute(statement, arguments).fetchall()

    def _change(self, statement: str, rows: Any) -> None:
        """A file of an earlier format moves up with its first change, and not before."""
        rows = list(rows)
        with self.transaction():
            if self._outdated and self._version() < FORMAT_VERSION:
                settings = self._migrated()
                for step in schema.UPGRADE:
                    self._db.execute(step)
                self._db.executemany(schema.SET, settings.items())
            self._db.executemany(statement, rows)
            if self._journal is not None:
                self._journal.append((statement, rows))

    def _version(self) -> int:
        return int(self._query("PRAGMA user_version")[0][0])

    def _migrated(self) -> dict[str, str]:
        with self.transaction(write=False):
            rows = self._query("SELECT key, value FROM settings")
            stored = {key: json.loads(text) for key, text in rows}
            settings = migrate(stored, self._version())
        return {key: json.dumps(value) for key, value in settings.items()}

    def _text(self, key: str) -> str:
        if self._outdated:
            return self._migrated().get(key, "null")
        rows = self._query("SELECT value FROM settings WHERE key = ?", key)
        return str(rows[0][0]) if rows else "null"

    def get(self, key: str) -> Any:
        return json.loads(self._text(key))

    def set(self, key: str, value: Any) -> None:
        self._change(schema.SET, [(key, json.dumps(value))])

    def settings(self) -> dict[str, Any]:
        return {key: json.loads(text) for key, text in self._migrated().items()}

    def vacuum(self) -> None:
        """Rewrite the file, so that its free pages hold nothing that was deleted."""
        self._query("VACUUM")

    def overwrite(self, settings: Mapping[str, Any], tables: Mapping[str, RunTable]) -> None:
        """Hold these settings and these runs, by status. Pending runs keep their workers."""
        with self.transaction():
            workers = dict(self._query("SELECT id, worker FROM runs WHERE worker NOTNULL"))
            self._change("DELETE FROM settings", [()])
            self._change(schema.SET, [(key, json.dumps(each)) for key, each in settings.items()])
            for status, table in tables.items():
                ids = table.ids.tolist()
                nothing = [None] * len(ids)
                columns = (
                    ids,
                    _pack(table.theta),
                    _pack(table.x),
                    nothing if np.array_equal(table.x, table.latent) else _pack(table.latent),
                    *table.cells.T.tolist(),
                    [status] * len(ids),
                    _pack(table.y) if status == "finished" else nothing,
                    table.messages,
                    map(workers.get, ids) if status == "pending" else nothing,
                )
                self._change(schema.PUT_RUN, zip(*columns, strict=True))

    def copy_to(self, copy: sqlite3.Connection) -> None:
        """Overwrite `copy`, and remember later changes for `catch_up`."""
        with self._lock:
            self._db.backup(copy)
            schema.prepare(copy)
            self._journal = []

    def catch_up(self, copy: sqlite3.Connection) -> None:
        with self._lock, copy:
            changes = self._journal or []
            self._journal = []
            for statement, rows in changes:
                copy.executemany(statement, rows)

    def stop_copying(self) -> None:
        self._journal = None

    @property
    def inputs(self) -> Layout:
        """θ and then x."""
        return self.layout("theta") + self.layout("x")

    @property
    def outputs(self) -> Layout | None:
        """The layout of "y", which is unknown until a result arrives."""
        return _layout(self._text("y"))

    def layout(self, key: str) -> Layout:
        """The layout of "theta", "x", "base" or, once it is known, "y"."""
        if (layout := _layout(self._text(key))) is None:
            raise StoreError(f"Cannot use {self.name}. {DAMAGED}")
        return layout

    @property
    def na_values(self) -> NaValues:
        return NaValues.read(self.get("na_values"))

    def set_layout(self, key: str, layout: Layout) -> None:
        self.set(key, layout_record(layout))

    def count(self, status: str | None = None) -> int:
        if status is None:
            return int(self._query("SELECT coalesce(max(id) + 1, 0) FROM runs")[0][0])
        return int(self._query("SELECT count(*) FROM runs WHERE status = ?", status)[0][0])

    def read(
        self, status: str | None = None, ids: Sequence[int] | None = None, withdrawn: bool = False
    ) -> RunTable:
        """Runs in order of id. With `withdrawn`, failed ones have any result that they once had."""
        y = "y" if withdrawn else "iif(status = 'finished', y, NULL)"
        select = (
            f"SELECT id, theta, x, coalesce(base, x), theta_cell, x_cell, {y}, message FROM runs"
        )
        if ids is not None:
            rows = self._query(
                f"{select} WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id",
                json.dumps(list(ids)),
            )
        else:
            rows = self._query(f"{select} WHERE status = coalesce(?, status) ORDER BY id", status)
        columns = [[row[j] for row in rows] for j in range(8)]
        layouts = (_layout(self._text(key)) for key in ("theta", "x", "base", "y"))
        widths = [layout.dim if layout else 0 for layout in layouts]
        missing = _pack(np.full((1, widths[3]), np.nan))[0]
        blobs = (*columns[1:4], [blob or missing for blob in columns[6]])
        theta, x, latent, results = (
            np.frombuffer(b"".join(column), "<f8").reshape(len(rows), width).astype(float)
            for column, width in zip(blobs, widths, strict=True)
        )
        cells = np.array(columns[4:6], np.intp).T
        return RunTable(np.array(columns[0], np.intp), theta, x, latent, cells, results, columns[7])

    def ids(self, status: str) -> Indices:
        rows = self._query("SELECT id FROM runs WHERE status = ?", status)
        return np.array(rows, np.intp).ravel()

    def cells(self) -> Indices:
        return np.array(
            self._query("SELECT theta_cell, x_cell FROM runs ORDER BY id"), np.intp
        ).reshape(-1, 2)

    def append(self, theta: Array, x: Array, base: Array | None, cells: Indices) -> range:
        with self.transaction():
            ids = range(start := self.count(), start + len(x))
            bases = [None] * len(x) if base is None else _pack(base)
            rows = zip(ids, _pack(theta), _pack(x), bases, *cells.T.tolist(), strict=True)
            self._change(schema.PUT_RUN, ((*row, "pending", None, None, None) for row in rows))
        return ids

    def replace_theta(self, theta: Array) -> None:
        """Replace the θ of every run. The stored fit was made from the old values."""
        with self.transaction():
            self._change(schema.update("id = ?1", theta="?2"), enumerate(_pack(theta)))
            self.set("fit", None)

    def finish(self, ids: Sequence[int], y: Array) -> None:
        self._settle("finished", zip(ids, _pack(y), [None] * len(ids), strict=True))

    def fail(self, ids: Sequence[int], messages: Sequence[str]) -> None:
        # A message may quote a file name that is no valid Unicode.
        texts = (message.encode(errors="backslashreplace").decode() for message in messages)
        self._settle("failed", zip(ids, [None] * len(ids), texts, strict=True))

    def _settle(self, status: str, rows: Any) -> None:
        changes = {"status": f"'{status}'", "y": "?2", "message": "?3", "worker": "NULL"}
        self._change(schema.update("id = ?1 AND status != 'finished'", **changes), rows)

    def withdraw(self, messages: Mapping[int, str]) -> None:
        """Count these finished runs as failed. Their results stay, in case that is undone."""
        self._change(schema.update("id = ?1", status="'failed'", message="?2"), messages.items())

    def reopen_failed(self) -> None:
        """The message stays, to show that the run has failed before."""
        self._change(schema.update("status = 'failed'", status="'pending'"), [()])

    def reopen(self, ids: Sequence[int]) -> None:
        """Discard these results. If they were the only ones, the outputs are unknown again."""
        with self.transaction():
            statement = schema.update("id = ?1", status="'pending'", y="NULL", message="NULL")
            self._change(statement, [(id_,) for id_ in ids])
            self.set("fit", None)
            if not self.count("finished"):
                self.set("y", None)

    def drop_from(self, first: int) -> None:
        """Forget the runs from this id on, if none has been started."""
        with self.transaction():
            started = (
                "SELECT id FROM runs WHERE id >= ? AND (status != 'pending' OR worker NOTNULL)"
            )
            if first < self.count() and not self._query(f"{started} LIMIT 1", first):
                self._change("DELETE FROM runs WHERE id >= ?", [(first,)])

    def claim(self, worker: str, most: int, below: int) -> list[int]:
        """Take up to `most` pending runs that no process holds, with ids under `below`."""
        with self.transaction():
            free = (
                "SELECT id FROM runs WHERE status = 'pending' AND worker IS NULL AND id < ? "
                "ORDER BY id LIMIT ?"
            )
            ids = [row[0] for row in self._query(free, below, most)]
            self._change(schema.update("id = ?1", worker="?2"), [(id_, worker) for id_ in ids])
        return ids

    def release(self, gone: Callable[[str], bool]) -> None:
        held = self._query(
            "SELECT DISTINCT worker FROM runs WHERE status = 'pending' AND worker IS NOT NULL"
        )
        if workers := [row for row in held if gone(row[0])]:
            held_by_it = "status = 'pending' AND worker = ?1"
            self._change(schema.update(held_by_it, worker="NULL"), workers)

    def pending_below(self, below: int) -> int:
        query = "SELECT count(*) FROM runs WHERE status = 'pending' AND id < ?"
        return int(self._query(query, below)[0][0])


@lru_cache(maxsize=8)  # by its text, so that neither a rollback nor another process outdates it
def _layout(text: str) -> Layout | None:
    return None if (stored := json.loads(text)) is None else layout_from(stored)


def layout_record(layout: Layout) -> dict[str, Any]:
    fields = ("form", "names", "entries", "labels", "random")
    return {field: getattr(layout, field) for field in fields}


def layout_from(stored: dict[str, Any]) -> Layout:
    entries = tuple((tuple(keys), tuple(shape)) for keys, shape in stored["entries"])
    labels = tuple((column, tuple(choices)) for column, choices in stored["labels"])
    random = tuple((column, tuple(shape)) for column, shape in stored["random"])
    return Layout(stored["form"], tuple(stored["names"]), entries, labels=labels, random=random)


def _pack(rows: Array) -> list[bytes]:
    data = rows.astype("<f8").tobytes()
    step = 8 * rows.shape[1]
    return [data[i * step : (i + 1) * step] for i in range(len(rows))]
