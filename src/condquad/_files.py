"""Replacing a file only with a whole one, and telling a study's files from others."""

import errno
import os
import re
import sqlite3
import stat
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

STUDY_APPLICATION_ID = 0x43515544  # "CQUD", in the SQLite header of every study
_SMALLEST_PAGE = 512  # bytes, of which a SQLite file holds a whole number
_DESCRIPTOR_FOLDER = re.compile(r"/dev/fd|/proc/.+/fd")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty draft beside `path`, which takes its place if the block raises nothing.

    The draft has the suffix of `path`, and the permissions of any file that is there. A symbolic
    link stays, and its target is replaced. A stream cannot be replaced, so it is yielded itself.
    """
    if is_stream(path):
        yield path
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".condquad-{uuid.uuid4().hex}{path.suffix}")
    try:
        _create_like(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):  # it has been renamed, or was never made
            draft.unlink()


def _create_like(target: Path, draft: Path) -> None:
    if not target.exists():
        draft.touch(exist_ok=False)
        return
    if not os.access(target, os.W_OK):  # a rename would ignore the file's own protection
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    status = target.stat()
    draft.touch(0o600, exist_ok=False)
    if hasattr(os, "chown"):
        with suppress(OSError):  # it takes a member to set the group, and root to set the owner
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)
    draft.chmod(stat.S_IMODE(status.st_mode))


def is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe, or an open descriptor such as /dev/stdout."""
    if not path.is_file():
        return path.exists()
    while not _DESCRIPTOR_FOLDER.fullmatch(os.path.realpath(path.parent)):
        if not path.is_symlink():
            return False
        path = path.parent / path.readlink()
    return True


def belongs_to_a_study(path: Path) -> bool:
    """Whether `path` is a study file, one of its journals, or the folder of its runs."""
    owner = path.with_name(re.sub(r"(?<=.)-(wal|shm|journal|runs)$", "", path.name))
    return _is_study(path) or (owner != path and _is_study(owner))


def _is_study(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size % _SMALLEST_PAGE:
        return False
    # Only SQLite may open the file, as any other close drops this process's locks on it. An
    # immutable database is read without making a journal, but also without reading one.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    # SQLite refuses a URI with a host, so that of a Windows share goes into the path.
    uri = re.sub("^file://(?!/)", "file:////", f"{path.absolute().as_uri()}?{mode}")
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
        return bool(database.execute("PRAGMA application_id").fetchone()[0] == STUDY_APPLICATION_ID)
    return False
