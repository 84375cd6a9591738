"""A digest of everything that a function's results can depend on, as far as Python shows it.

It errs towards change, since a false alarm costs a few repeated runs and a miss a stale answer.
"""

import copyreg
import dis
import hashlib
import os
import random
import site
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from .._programs.program import Program

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# Bounds on the time, of about a second each. Past the first, the digest is unknown.
_MOST_OBJECTS = 500_000
_MOST_WORDS = 2000
_MOST_FOLDERS = 16
_LARGEST_READ = 2**28
_LONGEST_TEXT = 4096  # PATH_MAX
_INERT_MODULES = ("_thread", "threading", "logging", "_abc")
_ATOMS = (types.NoneType, bool, int, float, complex, range, types.EllipsisType)
_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_TRANSPARENT = object()  # the token of a wrapper, which has the digest of what it wraps


@dataclass
class Fingerprint:
    """`code` covers code and values. It is None where f holds state that cannot be read."""

    code: str | None = None
    generators: list[Any] = field(default_factory=list)  # whose state is luck, and no part of f
    words: dict[str, None] = field(default_factory=dict)  # its text, which may name files
    sources: dict[str, None] = field(default_factory=dict)  # the files that hold its code
    given: list[Path] = field(default_factory=list)  # the files of a Program

    @classmethod
    def of(cls, f: object) -> "Fingerprint":
        walk = _Walk(cls())
        digest = hashlib.sha256()
        for token in walk.tokens(f):
            digest.update(_bytes(token))
        for name in walk.found.words:
            if name.isidentifier() and name in os.environ:
                digest.update(_bytes((name, os.environ[name])))
        digest.update(_bytes([(path.name, _file_digest(str(path))) for path in walk.found.given]))
        walk.found.code = digest.hexdigest() if walk.complete else None
        return walk.found

    def files(self) -> dict[str, str]:
        """A digest of each file that f's text names, by a digest of the name."""
        named = [word for word in self.words if os.path.isdir(word)]  # noqa: PTH112
        beside = [str(Path(source).parent) for source in self.sources]
        folders = list(dict.fromkeys([".", *beside, *named]))[:_MOST_FOLDERS]
        found: dict[str, str] = {}
        for word in self.words:
            paths = [word, *(f"{folder}/{word}" for folder in folders)]
            real = {os.path.realpath(path) for path in paths if os.path.isfile(path)}  # noqa: PTH113
            if real := real - set(map(os.path.realpath, self.sources)):
                found[_short(word)] = _short(sorted(map(_file_digest, real)))
        return found


def generators_of(f: object) -> list[Any]:
    """The random generators that f can reach."""
    walk = _Walk(Fingerprint())
    for _ in walk.tokens(f):
        pass
    return walk.found.generators


def _bytes(token: Any) -> Any:
    if isinstance(token, np.ndarray):
        return np.ascontiguousarray(token).reshape(-1).view(np.uint8)
    return token if isinstance(token, bytes) else ascii(token).encode() + b"\0"


def _short(value: Any) -> str:
    return hashlib.sha256(_bytes(value)).hexdigest()[:32]


def _file_digest(path: str) -> str:
    try:
        status = Path(path).stat()
        if status.st_size > _LARGEST_READ:
            return f"{status.st_size} {status.st_mtime_ns}"
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return type(error).__name__


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    installed += [*site.getsitepackages(), site.getusersitepackages()]
    return tuple(
        os.path.realpath(folder) + os.sep for folder in [*installed, str(Path(__file__).parents[1])]
    )


def _is_library_file(path: str) -> bool:
    return path.startswith("<frozen") or os.path.realpath(path).startswith(_library_folders())


def _is_library(module: object) -> bool:
    if (path := getattr(module, "__file__", None)) is not None:
        return _is_library_file(path)
    if getattr(module, "__name__", "").partition(".")[0] in sys.stdlib_module_names:
        return True
    return any(map(_is_library_file, getattr(module, "__path__", ())))


def _release(module_name: str | None) -> tuple[Any, ...]:
    """Tells one installation of a package from another, also under the same version number."""
    package = sys.modules.get((module_name or "").partition(".")[0])
    about = vars(package) if package else {}
    path = Path(about.get("__file__") or "")
    return module_name, str(about.get("__version__")), path.is_file() and path.stat().st_mtime


class _Walk:
    """Depth first through what an object refers to. Installed packages count by their release."""

    def __init__(self, found: Fingerprint) -> None:
        self.found = found
        self.complete = True
        self._seen: dict[int, tuple[int, object]] = {}  # it holds each, so that no id is reused

    def tokens(self, root: object) -> Iterator[Any]:
        stack = [root]
        for _ in range(_MOST_OBJECTS):
            if not stack:
                return
            item = stack.pop()
            if type(item) in _ATOMS or type(item) is bytes:
                yield hex(item) if type(item) is int else item
            elif type(item) is str:
                self._note(item)
                yield item
            elif id(item) in self._seen:
                yield "again", self._seen[id(item)][0]
            else:
                try:
                    token, parts = self._open(item)
                    parts = list(parts)
                except Exception:  # users' classes and other libraries may raise anything
                    token = None
                    parts = []
                    self.complete = False
                if token is not _TRANSPARENT:
                    yield token
                    yield len(parts)
                stack += reversed(parts)
        self.complete = False

    def _note(self, text: str) -> None:
        if len(text) <= _LONGEST_TEXT and len(self.found.words) < _MOST_WORDS:
            pieces = [text, *text.replace("=", " ").split()]
            self.found.words |= dict.fromkeys(filter(None, pieces))

    def _open(self, item: Any) -> tuple[Any, Iterable[Any]]:
        """What `item` is by itself, and what it refers to."""
        kind = type(item)
        if kind in (tuple, types.CodeType):  # whether equal ones are one object is an accident
            return ("tuple", item) if kind is tuple else _code(item)
        if isinstance(item, PurePath):
            return _TRANSPARENT, [str(item)]
        if _is_wrapper(item):
            return _TRANSPARENT, [item.__wrapped__]
        self._seen[id(item)] = len(self._seen), item
        if isinstance(item, GENERATORS):
            self.found.generators.append(item)
            return kind.__name__, ()
        if kind is list:
            return (np.array(item), ()) if set(map(type, item)) == {float} else ("list", item)
        if kind in (dict, types.MappingProxyType):
            return "dict", (part for pair in list(item.items()) for part in pair)
        if kind in (set, frozenset):
            return "set", sorted(item, key=repr)
        if isinstance(item, np.memmap):
            return "memmap", [item.filename, item.offset, item.shape]
        if kind is np.ndarray and not item.dtype.hasobject:
            return item, [ascii(item.dtype).encode(), item.shape]
        if isinstance(item, Program):
            text, reader, files = item._ingredients()
            self.found.given += files
            return text, [reader]
        if isinstance(item, types.ModuleType):
            return self._module(item)
        if isinstance(item, types.FunctionType):
            return self._function(item)
        if isinstance(item, type):
            return _class(item)
        return _instance(item)

    def _module(self, module: types.ModuleType) -> tuple[Any, Iterable[Any]]:
        if _is_library(module):
            return _release(module.__name__), ()
        path = getattr(module, "__file__", None) or ""
        if path.endswith(".py"):
            self.found.sources[path] = None
        elif path:
            self._note(path)  # compiled code
        return "module", _own_entries(vars(module))

    def _function(self, function: types.FunctionType) -> tuple[Any, Iterable[Any]]:
        code = function.__code__
        scope = function.__globals__
        parts: list[Any] = [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that is not yet set
                parts.append(cell.cell_contents)
        if _is_library_file(code.co_filename):
            return (code.co_qualname, _release(scope.get("__name__"))), parts
        self.found.sources[code.co_filename] = None
        names = dict.fromkeys(name for each in _nested(code) for name in each.co_names)
        read = [(name, scope[name]) for name in names if name in scope]
        if names.keys() & {"globals", "eval", "exec"}:
            read += _own_entries(scope)
        for _, value in list(read):
            if isinstance(value, types.ModuleType):  # settings on a library, or sys.argv
                entries = ((name, vars(value).get(name)) for name in names)
                read += [pair for pair in entries if isinstance(pair[1], int | float | str | list)]
        imported = [each for inner in _nested(code) for each in _imports(inner, scope)]
        return "function", [code, vars(function), *parts, *read, *imported]


def _is_wrapper(item: Any) -> bool:
    """Such as a cache or a compiled function, whose own state changes no result."""
    if isinstance(item, types.FunctionType | types.MethodType | types.ModuleType | type | partial):
        return False
    has_wrapped = hasattr(type(item), "__wrapped__") or "__wrapped__" in getattr(
        item, "__dict__", ()
    )
    return has_wrapped and _is_library(sys.modules.get(type(item).__module__))


def _own_entries(scope: Any) -> list[tuple[str, Any]]:
    return [
        (name, value)
        for name, value in list(scope.items())
        if not name.startswith("__") or isinstance(value, types.FunctionType)
    ]


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _code(code: types.CodeType) -> tuple[Any, Iterable[Any]]:
    """Without its name, file and line numbers."""
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_varnames
    return (code.co_code, code.co_exceptiontable, code.co_names, signature), code.co_consts


def _imports(code: types.CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """The user's own modules that are imported inside a function, loaded as a call would."""
    constants: list[Any] = [0, None]
    for step in dis.get_instructions(code):
        if step.opname.startswith("LOAD_"):
            constants = [constants[-1], step.argval]
        elif step.opname == "IMPORT_NAME":
            level, members = constants
            name = resolve_name("." * level + step.argval, scope.get("__package__"))
            package = find_spec(name.partition(".")[0])
            places = [package.origin] if package and package.has_location else []
            places = places or list((package and package.submodule_search_locations) or ())
            if any(place and not _is_library_file(place) for place in places):
                __import__(name, fromlist=members or ())
                yield import_module(name)
            else:
                yield [Path(place).stat().st_mtime for place in places if place]


def _class(kind: type) -> tuple[Any, Iterable[Any]]:
    methods = (each for each in vars(kind).values() if isinstance(each, types.FunctionType))
    files = {method.__code__.co_filename for method in methods}
    written_by_user = kind.__module__ == "builtins" and files  # as exec leaves it
    if _is_library(sys.modules.get(kind.__module__)) and not written_by_user:
        return (kind.__qualname__, _release(kind.__module__)), ()
    return "class", [*kind.__bases__, *_own_entries(vars(kind))]


def _instance(item: Any) -> tuple[Any, Iterable[Any]]:
    kind = type(item)
    if isinstance(item, types.MethodType):
        return "method", [item.__func__, item.__self__]
    if isinstance(item, types.BuiltinFunctionType):
        return item.__name__, [item.__self__]
    if isinstance(item, property):
        return "property", [item.fget]
    if isinstance(item, _DESCRIPTORS) or kind.__module__ in _INERT_MODULES:
        return kind.__name__, ()
    if kind.__module__ == "_io" and hasattr(item, "name"):
        return "file", [item.name]
    reduce = copyreg.dispatch_table.get(kind)
    try:  # as pickle would take it apart; nothing is stored
        recipe = reduce(item) if reduce else item.__reduce_ex__(4)
    except (TypeError, RuntimeError, AttributeError):
        if not vars(item):  # its state is in compiled code
            raise
        return "object", [kind, vars(item)]
    if isinstance(recipe, str):
        return recipe, [kind]
    return "object", [kind, *recipe[:3], *(list(items) for items in recipe[3:5] if items)]
