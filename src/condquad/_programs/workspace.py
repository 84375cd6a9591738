"""What a run finds in its folder: a case, and the files that its command names."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .._files import belongs_to_a_study

_LARGE = 2**20  # bytes, from which a copy serves run after run
_MOST_FILES = 20_000
_SCRIPTS = {".py", ".r", ".jl", ".m", ".sh", ".bash", ".pl", ".rb", ".js", ".lua", ".tcl", ".jar"}
_SCRIPTS |= {".ps1", ".bat", ".exe"}
_EXECUTABLES = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")
_MOST_SCRIPTS = 200


def is_code(path: Path) -> bool:
    if path.suffix.lower() in _SCRIPTS:
        return True
    with suppress(OSError), path.open("rb") as file:
        return file.read(4).startswith(_EXECUTABLES)
    return False


@dataclass
class Contents:
    """The files to copy, by their places in a run's folder."""

    copies: dict[Path, Path] = field(default_factory=dict)  # files and empty folders
    links: dict[Path, Path] = field(default_factory=dict)  # to code, which runs in place
    code: list[Path] = field(default_factory=list)

    def __or__(self, other: "Contents") -> "Contents":
        return Contents(
            other.copies | self.copies, other.links | self.links, self.code + other.code
        )


@dataclass(frozen=True)
class Sources:
    """Where the files come from."""

    home: Path  # the folder in which the Program was made
    case: Path | None
    runs: Path
    templates: Mapping[Path, Path]  # from each source to its place
    results: Path | None

    def of_case(self) -> Contents:
        return Contents(dict(self._tree(self.case, Path()))) if self.case else Contents()

    def _tree(self, folder: Path, place: Path) -> Iterator[tuple[Path, Path]]:
        count = 0
        for parent, folders, files in os.walk(folder, followlinks=True):
            folders[:] = sorted(name for name in folders if not self._is_output(Path(parent, name)))
            if (count := count + len(files) + 1) > _MOST_FILES:
                raise ValueError(
                    f"{folder} holds over {_MOST_FILES:,} files, too many to copy for each run. "
                    "Give a smaller folder, or name this one by its full path in the command."
                )
            inner = place / Path(parent).relative_to(folder)
            if not (files or folders):
                yield inner, Path(parent)
            for source in (Path(parent, name) for name in sorted(files)):
                if source.is_file() and self._is_wanted(inner / source.name, source):
                    yield inner / source.name, source

    def _is_output(self, path: Path) -> bool:
        return path == self.runs or belongs_to_a_study(path)

    def _is_wanted(self, place: Path, source: Path) -> bool:
        """Results from a run by hand must not pass for this run's."""
        filled = place in self.templates.values() or source in self.templates
        return not filled and place != self.results and not self._is_output(source)

    def resolve(self, word: str) -> tuple[str, Contents]:
        """The word as a run should get it, and what its folder then needs."""
        option, equals, value = word.partition("=")
        for prefix, name in (("", word), (option + equals, value)):
            if located := self._locate(name):
                return prefix + located[0], located[1]
        # Files in a longer text, as for sh -c, are found if they keep their relative paths.
        contents = Contents()
        pieces = re.split(r"""[\s'"`=,;:|<>@()]+""", word)
        for name in dict.fromkeys([*pieces, *re.findall(r"^-\w(.+)", word)]):
            located = None if Path(name).is_absolute() or ".." in name else self._locate(name)
            if located and located[0] == name:
                contents |= located[1]
            elif located and located[1].code:
                contents |= Contents({}, {Path(name): located[1].code[0]}, located[1].code)
        return word, contents

    def _locate(self, name: str) -> tuple[str, Contents] | None:
        given = Path(name)
        source = Path(os.path.normpath(self.home / name))
        if given == Path() or "\0" in name:
            return None
        is_inner = not given.is_absolute() and ".." not in given.parts
        in_case = self.case and is_inner and os.path.exists(self.case / given)  # noqa: PTH110
        if in_case or given == self.results or given in self.templates.values():
            return name, Contents()
        if source in self.templates:
            return _here(self.templates[source]), Contents()
        if not os.path.exists(source) or source == self.runs:  # noqa: PTH110
            return None
        if self.case and self.case != self.home and source.is_relative_to(self.case):
            return _here(source.relative_to(self.case)), Contents()
        if source.is_dir():
            return (
                (name, Contents(dict(self._tree(source, given))))
                if is_inner
                else (str(source), Contents())
            )
        if not source.is_file():
            return None
        if is_code(source):
            return str(source), Contents(code=[source])
        place = given if is_inner else Path(f"files-{_digest(source.parent)}", source.name)
        return name if is_inner else str(place), Contents({place: source})


def _here(place: Path) -> str:
    """The path with a leading ./, so that it can also be run."""
    return os.path.join(os.curdir, place)  # noqa: PTH118


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def with_neighbours(scripts: Iterable[Path]) -> list[Path]:
    """These, and the code beside them that they mention, as by an import."""
    paths = list(dict.fromkeys(scripts))
    for script in paths:
        with suppress(OSError):
            if script.stat().st_size > _LARGE or len(paths) > _MOST_SCRIPTS:
                continue
            if b"\0" in (data := script.read_bytes()):
                continue
            words = set(re.findall(r"[\w-]+", data.decode(errors="replace")))
            for path in sorted(script.parent.iterdir()):
                if path.stem in words:
                    inner = sorted(path.rglob(f"*{script.suffix}")) if script.suffix else []
                    mentioned = (
                        each for each in (path, *inner) if each.is_file() and is_code(each)
                    )
                    paths += [each for each in mentioned if each not in paths]
    return paths


class Workspace:
    """One run's folder. Each large file is a copy that no other run has at the same time."""

    def __init__(self, folder: Path, spares: Path) -> None:
        """Spare copies wait in the folder `spares`, for as long as that exists."""
        self.folder = folder
        self._spares = spares
        self._borrowed: list[tuple[Path, Path, tuple[int, int]]] = []

    def place(self, relative: Path) -> Path:
        (self.folder / relative).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / relative

    def fill(self, contents: Contents) -> None:
        for relative, source in contents.copies.items():
            if source.is_dir():
                (self.folder / relative).mkdir(parents=True, exist_ok=True)
            elif source.stat().st_size < _LARGE:
                _copy(source, self.place(relative))
            else:
                self._borrow(source, self.place(relative))
        for relative, source in contents.links.items():
            if relative not in contents.copies:
                self.place(relative).symlink_to(source)

    def _borrow(self, source: Path, target: Path) -> None:
        for spare in self._spares.glob(f"{_digest(source, _stamp(source))}-*"):
            with suppress(OSError):  # another run was quicker
                spare.rename(target)
                break
        else:
            _copy(source, target)
        self._borrowed.append((source, target, _stamp(target)))

    def give_back(self) -> None:
        """Copies that the run left unchanged serve later runs. A link stays in their place."""
        for source, target, stamp in self._borrowed:
            with suppress(OSError):
                if _stamp(target) == stamp:
                    try:
                        target.rename(self._spares / f"{_digest(source, stamp)}-{uuid.uuid4().hex}")
                    except FileNotFoundError:  # no later run will come
                        target.unlink()
                    target.symlink_to(source)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _copy(source: Path, target: Path) -> None:
    """Copy a file as writable, with its time, which make and the check for changes rely on."""
    shutil.copy2(source, target)
    target.chmod(source.stat().st_mode & 0o777 | 0o600)
