"""Which files a command may write, and in what format."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from .._files import is_stream
from .options import Reporting

_SQLITE = b"SQLite format 3\0"
_OWN_FORMATS = {".csv": "csv", ".json": "json"}
_PICTURES = (".png", ".pdf", ".svg", ".jpg")


def text_format(path: Path, wanted: str | None) -> str:
    """.txt, or no ending, suits either format."""
    ending = path.suffix.lower()
    if wanted == "table":
        raise ValueError("--out takes CSV or JSON. Use --format csv or --format json.")
    form = str(wanted or _OWN_FORMATS.get(ending, "csv"))
    if ending not in (f".{form}", ".txt", ""):
        remedy = f".{form}" if wanted else ".csv or .json, or .html for a page"
        raise ValueError(
            f"--out {path} would hold {form.upper()}, and ends in {ending}. End it in {remedy}."
        )
    return form


def report_format(options: Reporting) -> str:
    if options.out is None:
        return options.form or "table"
    if not options.form and options.out.suffix.lower() == ".html":
        return "html"
    return text_format(options.out, options.form)


def check_destinations(options: Reporting, inputs: Sequence[Path | None]) -> None:
    if options.out:
        check_writable("--out", options.out, filter(None, (*inputs, options.plot)))
    report_format(options)
    if options.plot:
        check_writable("--plot", options.plot, filter(None, inputs))
        if options.plot.suffix.lower() not in _PICTURES:
            raise ValueError(f"--plot is {options.plot}. End it in .png, .pdf, .svg or .jpg.")


def check_writable(option: str, path: Path, in_use: Iterable[Path]) -> None:
    real = Path(os.path.realpath(path))
    written = [path] if is_stream(path) else [real.parent, *filter(Path.exists, [real])]
    if not path.parent.is_dir():
        cause = f"the folder {path.parent} does not exist. Create it"
    elif path.is_dir():
        cause = "it is a folder. Name a file"
    elif same := next((other for other in in_use if _is_same(path, other)), None):
        cause = f"that would overwrite {same}, which this command uses. Choose another name"
    elif real.suffix.lower() == ".py" or _is_database(path):
        cause = "it looks like a study or a problem file. Choose another name"
    elif not all(os.access(each, os.W_OK) for each in written):
        cause = "it or its folder is read-only. Choose another place"
    else:
        return
    raise ValueError(f"Cannot write {option} {path}, as {cause}.")


def _is_same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return Path(os.path.realpath(first)) == Path(os.path.realpath(second))


def is_study(path: Path) -> bool:
    """Whether this is a study file, by its name too, so that a damaged one is never run."""
    return path.suffix.lower() in (".db", ".sqlite", ".sqlite3") or _is_database(path)


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE
