"""Why a study file cannot be used, and what to do about it."""

import errno
import sqlite3
import sys
import tempfile
from pathlib import Path

NOT_A_STUDY = "It is not a condquad study. Choose another path."
DAMAGED = "It is damaged or cut short. Restore it from a copy."
NO_LOCKS = (
    "Its file system does not support locks, like some NFS and Lustre mounts. Keep the study on "
    "a local disk, or mount it with locks."
)
_REMEDIES = {
    "SQLITE_NOTADB": NOT_A_STUDY,
    "SQLITE_FULL": "The disk is full. Free some space and repeat the call.",
    "SQLITE_IOERR": "The disk may be full or failing. Check it and repeat the call.",
    "SQLITE_BUSY": "Another program holds a lock on it. Close that program and repeat the call.",
    "SQLITE_CANTOPEN": "Check that the path is a file in a folder that exists and is writable.",
    "SQLITE_READONLY": "Make it and its folder writable, or work on a copy.",
    "SQLITE_CORRUPT": DAMAGED,
}


def remedy(error: sqlite3.Error) -> str:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith("SQLITE_IOERR_") and code.endswith("LOCK"):
        return NO_LOCKS
    return _REMEDIES.get("_".join(code.split("_")[:2]), "")


def lacks_locks(folder: Path) -> bool:
    """SQLite takes ENOLCK for another program's lock, and would wait for it to end."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        # Not on the study itself: closing it would drop this process's other locks on it.
        with tempfile.TemporaryFile(dir=folder) as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
    return False
