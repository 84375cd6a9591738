"""What a solver said about its own failure."""

import re
from pathlib import Path

from .launch import STDERR, STDOUT

_TAIL_BYTES = 2**22  # enough for a last line of 100,000 numbers, however much a program prints
_MOST_LINES = 5
_LONGEST_LINE = 240
_MOST_LOGS = 8
_ERROR = re.compile(
    r"error|fatal|exception|\bfail|abort|cannot|can't|could not|unable to|not found|no such"
    r"|denied|segmentation|diverge|singular",
    re.IGNORECASE,
)
_HARMLESS = re.compile(r"\b(0|no|without) errors?\b|error\w*\s*[=:]\s*[-+.\de]+\s*$", re.IGNORECASE)


def tail(path: Path) -> list[str]:
    """The last lines that hold anything."""
    if not path.is_file():
        return []
    with path.open("rb") as file:
        file.seek(max(file.seek(0, 2) - _TAIL_BYTES, 0))
        return list(filter(None, map(str.strip, file.read().decode(errors="replace").splitlines())))


def complaints(folder: Path, crashed: bool) -> str:
    """A program's first and last lines about errors, from its output or its own logs."""
    own_logs = [path for ending in ("log", "err", "msg") for path in folder.glob(f"*.{ending}")]
    logs = list(map(tail, [folder / STDERR, folder / STDOUT, *sorted(own_logs)[:_MOST_LOGS]]))
    reported: list[str] = []
    for lines in logs:
        for number, line in enumerate(lines):
            if _ERROR.search(line) and not _HARMLESS.search(line):
                reported += lines[number : number + 2]  # the cause often runs on
    reported += logs[0][-1:] or (logs[1][-1:] if crashed and not reported else [])
    reported = list(dict.fromkeys(reported))
    shown = (
        reported if len(reported) <= _MOST_LINES else [*reported[: _MOST_LINES - 2], *reported[-2:]]
    )
    return " | ".join(line[:_LONGEST_LINE] for line in shown)
