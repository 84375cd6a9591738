"""The tables of a study file, the statements that change them, and the checks of a file.

Every row ends in a CRC-32 of its other cells, which SQLite itself does not keep.
"""

import sqlite3
import zlib

from .._files import STUDY_APPLICATION_ID
from .migrations import FORMAT_VERSION
from .store_faults import DAMAGED

_FIRST_WITH_CHECKSUMS = 4
_COLUMNS = {
    "settings": "key, value",
    "runs": "id, theta, x, base, theta_cell, x_cell, status, y, message, worker",
}
_SET_VERSION = f"PRAGMA user_version = {FORMAT_VERSION}"
CREATE = (
    f"PRAGMA application_id = {STUDY_APPLICATION_ID}",
    _SET_VERSION,
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL, checksum INTEGER)",
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        theta BLOB NOT NULL,
        x BLOB NOT NULL,
        base BLOB,
        theta_cell INTEGER NOT NULL,
        x_cell INTEGER NOT NULL,
        status TEXT NOT NULL CHECK (status IN ('pending', 'finished', 'failed')),
        y BLOB,
        message TEXT,
        worker TEXT,
        checksum INTEGER
    )""",
    "CREATE INDEX pending ON runs (worker, id) WHERE status = 'pending'",
)
UPGRADE = (
    *(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER" for table in _COLUMNS),
    *(f"UPDATE {table} SET checksum = crc({columns})" for table, columns in _COLUMNS.items()),
    _SET_VERSION,
)
COUNT_OBJECTS = "SELECT count(*) FROM sqlite_master"
SET = "REPLACE INTO settings VALUES (?1, ?2, crc(?1, ?2))"
PUT_RUN = "REPLACE INTO runs VALUES ({0}, crc({0}))".format(
    ", ".join(f"?{j + 1}" for j in range(10))
)


def update(where: str, **changes: str) -> str:
    """The statement that sets columns of runs to these SQL expressions, with the new checksum."""
    assignments = ", ".join(f"{column} = {value}" for column, value in changes.items())
    cells = ", ".join(changes.get(column, column) for column in _COLUMNS["runs"].split(", "))
    return f"UPDATE runs SET {assignments}, checksum = crc({cells}) WHERE {where}"


def prepare(db: sqlite3.Connection) -> None:
    """Give a connection the function that the statements call."""
    db.create_function("crc", -1, _crc, deterministic=True)


def _crc(*cells: object) -> int:
    return zlib.crc32(b",".join([c if isinstance(c, bytes) else ascii(c).encode() for c in cells]))


def find_fault(db: sqlite3.Connection, version: int) -> str | None:
    """Why a file is not to be used, if it holds SQL of its own or any of its bits has changed."""
    objects = db.execute("SELECT name, sql FROM sqlite_master WHERE sql NOTNULL").fetchall()
    # SQLite goes by the stored statement, whatever the column `type` says.
    plain = ("CREATE TABLE ", "CREATE INDEX ", "CREATE UNIQUE INDEX ")
    if others := [name for name, sql in objects if not str(sql).startswith(plain)]:
        return (
            f"It holds the trigger, view or virtual table {others[0]!r}, so it is damaged or was "
            "edited. Drop that, or restore the file from a copy."
        )
    checks = [f"PRAGMA integrity_check({table})" for table in _COLUMNS]
    if version >= _FIRST_WITH_CHECKSUMS:
        checks += [
            f"SELECT iif(total(checksum IS NOT crc({columns})), 'changed', 'ok') FROM {table}"
            for table, columns in _COLUMNS.items()
        ]
    try:
        is_whole = all(db.execute(check).fetchall() == [("ok",)] for check in checks)
    except sqlite3.OperationalError as error:
        if getattr(error, "sqlite_errorname", "SQLITE_ERROR") != "SQLITE_ERROR":
            raise
        return DAMAGED  # a column is missing, or a text is no UTF-8
    return None if is_whole and version >= 1 else DAMAGED
