"""Whether a study's runs were made by this f: by repeats, by its code and by its files."""

from dataclasses import asdict, dataclass, field, replace

from .._programs.program import Program
from .fingerprint import Fingerprint, file_digest
from .replay import Replay
from .store import Store

_MOST_DIGESTS = 8
_MOST_FILES = 200  # which, with the limit on the bytes of each, keeps their check under a second


@dataclass(frozen=True)
class StoredFingerprint:
    """The setting "f" of a study file."""

    code: list[str]  # digests of f, which may change its own state, as by counting its calls
    command: bool  # whether f was a --command, and not the problem file's
    files: dict[str, str | None] = field(default_factory=dict)  # a digest of each that f read
    carried: int = 0  # runs with lesser ids were carried over from another f, by same_f


class Provenance:
    """The record of the f that made a study's runs, held against the f of one call."""

    def __init__(self, store: Store, f: object, from_command_line: bool) -> None:
        self._store = store
        self._f = f
        self.fingerprint = Fingerprint.of(f)
        self._record = StoredFingerprint([self.fingerprint.digest], from_command_line)
        self._confirmed = False
        self.edited = False  # whether f's code or files differ from the record

    def confirm(self, replay: Replay, same_f: bool) -> list[str]:
        """Take the stored runs as this f's, with notes on why, or raise StoreError."""
        store = self._store
        # In this order, since another process records its f before its first run.
        has_runs = store.count("finished")
        stored = StoredFingerprint(**fields) if (fields := store.get("f")) else None
        files = {path: file_digest(path) for path in stored.files} if stored else {}
        notes = list[str]()
        if stored and self.fingerprint.digest in stored.code and files == stored.files:
            if has_runs and not (same_f or isinstance(self._f, Program)):
                notes += replay.spot_check(stored.carried)
            self._record = replace(stored, command=self._record.command)
        else:
            self.edited = stored is not None
            # Runs that were told to a study in memory are the caller's own, from this very program.
            if has_runs and (stored or store.shared):
                cause = "may have changed" if stored else "is not recorded"
                evidence = "same_f keeps them without a check." if same_f else replay.check()
                notes.append(f"The f that made the stored runs {cause}. {evidence}")
            carried = store.count() if has_runs and same_f else 0
            with store.transaction(write=store.writable):
                self._write(replace(self._record, files=files, carried=carried), always=True)
                if store.writable and (check := store.get("chunk_check")):
                    store.set("chunk_check", check | {"verdict": None})
        self._confirmed = True
        self.note_files(replay.files)
        return notes

    def note_files(self, paths: frozenset[str] | set[str]) -> None:
        """Record each file as it was when f first read it."""
        known = self._record.files
        if new := sorted(paths - known.keys())[: _MOST_FILES - len(known)]:
            self._write(replace(self._record, files=known | {p: file_digest(p) for p in new}))

    def note_end(self) -> None:
        """f may have changed its own state during the call. It is still the same f."""
        first, *later = self._record.code
        if self._confirmed and (digest := Fingerprint.of(self._f).digest) not in self._record.code:
            self._write(replace(self._record, code=[first, *later[2 - _MOST_DIGESTS :], digest]))

    def _write(self, record: StoredFingerprint, always: bool = False) -> None:
        if (always or record != self._record) and self._store.writable:
            self._store.set("f", asdict(record))
        self._record = record
