"""Whether a study's runs were made by this f: by its fingerprint, or else by repeating some."""

from collections.abc import Callable
from typing import Any

from .fingerprint import Fingerprint
from .store import Store

_MOST_DIGESTS = 8


class Provenance:
    """The setting "f" of a study file, held against the f of one call."""

    def __init__(self, store: Store, f: object, from_command_line: bool = False) -> None:
        self._store = store
        self._f = f
        self._from_command_line = from_command_line
        self.fingerprint = Fingerprint.of(f)
        self._files = self.fingerprint.files()
        self._stored: dict[str, Any] | None = store.get("f")
        self._record: dict[str, Any] | None = None
        self._has_run = False

    @property
    def unchanged(self) -> bool:
        if not self._stored or self.fingerprint.code not in self._stored["code"]:
            return False
        return self._changed(self._stored["files"]) <= set(self._stored["written"])

    @property
    def edited(self) -> bool:
        return self._stored is not None and not self.unchanged

    def _changed(self, files: dict[str, str]) -> set[str]:
        return {name for name, _ in files.items() ^ self._files.items()}

    def confirm(self, repeat_runs: Callable[[], str], same_f: bool) -> list[str]:
        """Take the stored runs as this f's, with notes on why. `repeat_runs` may refuse them."""
        store = self._store
        notes = list[str]()
        # In this order, since another process records its f before its first run.
        has_runs = store.count("finished")
        self._stored = store.get("f")
        if self.unchanged:
            self._record = self._stored
            return notes
        # Runs that were told to a study in memory are the caller's own, from this very program.
        if has_runs and (self._stored or store.shared):
            cause = "may have changed" if self._stored else "is not recorded"
            evidence = "same_f keeps them without a check." if same_f else repeat_runs()
            notes.append(f"The f that made the stored runs {cause}. {evidence}")
        code = self.fingerprint.code
        with store.transaction(write=store.writable):
            self._write(code=[code] if code else [], files=self._files, written=[])
            if store.writable and (check := store.get("chunk_check")):
                store.set("chunk_check", check | {"verdict": None})
        return notes

    def note_run(self) -> None:
        """A file that changes during f's first call is its log or its output, and no input."""
        if self._record and not self._has_run:
            self._has_run = True
            self._write(files=self._files, written=sorted(self._changed(self.fingerprint.files())))

    def note_end(self) -> None:
        """f may have changed its own state, as by counting its calls. It is still the same f."""
        if self._record and (known := self._record["code"]):
            code = Fingerprint.of(self._f).code
            if code and code not in known:
                self._write(code=[known[0], *known[1:][2 - _MOST_DIGESTS :], code])

    def _write(self, **fields: Any) -> None:
        record = (self._record or {}) | fields | {"command": self._from_command_line}
        if record != self._record and self._store.writable:
            self._store.set("f", record)
        self._record = record
