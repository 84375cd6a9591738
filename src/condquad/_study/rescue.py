"""A copy, in the user's cache folder, of a study that has no file of its own."""

import os
import sqlite3
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from .store import Store

_WORTH_KEEPING = 3.0  # seconds of runs
_AT_RISK = 0.05  # seconds of runs that may await the next write, which takes a few milliseconds
_LIFETIME = 31 * 86_400
_PREFIX = "study-"


def _folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("condquad", appauthor=False) / "studies"


def delete_expired() -> None:
    with suppress(OSError, RuntimeError):  # the latter if there is no home folder
        for path in _folder().glob(f"{_PREFIX}*.db*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _LIFETIME:
                    path.unlink()


class Rescue:
    """A copy of a study in memory, on disk. No trouble with it can fail a call."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._seconds = 0.0
        self._unsaved = 0.0
        self._path: Path | None = None
        self._copy: sqlite3.Connection | None = None
        self._unusable = False

    def charge(self, seconds: float) -> None:
        """Hear what the latest runs cost."""
        self._seconds += seconds
        self._unsaved += seconds
        if self._unsaved > _AT_RISK and not (self._unusable or self._store.in_transaction):
            self._write(whole=self._copy is None)

    def secure(self) -> Path | None:
        """The file that holds every run, if they are worth one and it could be written."""
        self._write(whole=True)
        self._close()
        return None if self._unusable else self._path

    def _write(self, whole: bool) -> None:
        if self._seconds < _WORTH_KEEPING or not self._store.count("finished"):
            return
        self._unsaved = 0.0
        try:
            self._path = self._path if self._path and self._path.exists() else _new_file()
            self._copy = self._copy or sqlite3.connect(self._path, 1, check_same_thread=False)
            if whole:
                self._store.copy_to(self._copy)
            else:
                self._store.catch_up(self._copy)
            self._unusable = False
        except (OSError, RuntimeError, sqlite3.Error):
            self._unusable = True
            self._close()

    def _close(self) -> None:
        self._store.stop_copying()
        if self._copy:
            self._copy.close()
        self._copy = None

    def discard(self) -> None:
        self._close()
        if self._path:
            with suppress(OSError):
                self._path.unlink()
        self._path = None


def _new_file() -> Path:
    """A file that only its owner can read, in a folder that only they can list."""
    folder = _folder()
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    descriptor, path = tempfile.mkstemp(".db", time.strftime(f"{_PREFIX}%Y%m%d-%H%M%S-"), folder)
    os.close(descriptor)
    return Path(path)
