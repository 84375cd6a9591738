"""A digest of the user's own code behind f, and of the values that it refers to.

The walk follows the garbage collector's references, so it imports nothing and calls none of the
user's code. Installed packages count only by their names and the time of their installation.
"""

import gc
import hashlib
import os
import random
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from .._programs.program import Program

# Limits that keep a look at f under a second. The repeat of a stored run covers the rest.
_MOST_OBJECTS = 100_000
_MOST_BYTES = 2**22  # of one array or file
_ATOMS = (types.NoneType, bool, int, float, complex, str, bytes, range)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_BOOKKEEPING = ("logging", "threading", "weakref", "_abc", "_io")  # modules whose state is no input


@dataclass(frozen=True)
class Fingerprint:
    """`digest` leaves out the state of f's random `generators`, which is luck and no part of f."""

    digest: str
    generators: list[Any]

    @classmethod
    def of(cls, f: object) -> "Fingerprint":
        """Walk breadth first from f, so that the limit cuts off only what is furthest from it."""
        digest = hashlib.sha256()
        generators = []
        seen: dict[int, object] = {}  # it holds each object, so that no id is reused
        queue = deque([f])
        room = _MOST_OBJECTS
        while queue:
            item = _unwrapped(queue.popleft())
            if type(item) in _ATOMS:
                digest.update(_atom(item))
            elif id(item) not in seen:
                if type(item) is not tuple:  # whether equal tuples are one object is an accident
                    seen[id(item)] = item
                if issubclass(type(item), _GENERATORS):
                    generators.append(item)
                    continue
                parts = list(islice(_parts(item), room // 2))
                room -= len(parts)
                queue += parts
                digest.update(_atom(len(parts)))
        return cls(digest.hexdigest(), generators)


def file_digest(path: str | Path) -> str | None:
    """The SHA-256 of a file, or the size and age of a large one. None if it is no regular file."""
    with suppress(OSError, ValueError):
        if (file := Path(path)).is_file():
            status = file.stat()
            if not 0 < status.st_size <= _MOST_BYTES:
                return f"{status.st_size} {status.st_mtime_ns}"
            return hashlib.sha256(file.read_bytes()).hexdigest()
    return None


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python, to condquad or to an installed package."""
    return path.startswith(("<frozen", *_library_folders(tuple(sys.path))))


@cache
def _library_folders(search_path: tuple[str, ...]) -> tuple[str, ...]:
    """Wherever an installer has left its records, as under a cluster's PYTHONPATH."""
    folders = [Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]]
    folders += [Path(entry) for entry in search_path[1:] if any(Path(entry).glob("*.dist-info"))]
    return tuple(f"{folder.absolute()}{os.sep}" for folder in folders)


def _atom(value: Any) -> bytes:
    if type(value) in (str, bytes):
        # f may read the environment variable that a text names.
        value = value[:_MOST_BYTES], os.environ.get(value) if _is_name(value) else None
    return (hex(value) if type(value) is int else ascii(value)).encode() + b"\0"


def _is_name(value: str | bytes) -> bool:
    return isinstance(value, str) and value.isupper() and value.isidentifier()


def _unwrapped(item: Any) -> Any:
    """The function inside a cache or a compiler's wrapper, whose own state changes no result."""
    if issubclass(type(item), types.FunctionType | types.ModuleType | type) or not callable(item):
        return item
    if (wrapped := _attributes(item).get("__wrapped__")) is None:
        return item
    return item if _installation(sys.modules.get(type(item).__module__)) is None else wrapped


def _attributes(item: object) -> Any:
    try:
        return object.__getattribute__(item, "__dict__")
    except AttributeError:
        return {}


def _installation(module: object) -> str | None:
    """Tells one installed version of a module from another. None for the user's own modules."""
    entries = _attributes(module)
    name = str(entries.get("__name__"))
    if name.partition(".")[0] in sys.stdlib_module_names:
        return name
    path = str(entries.get("__file__"))
    return f"{name} {_age(path)}" if is_installed(path) else None


@cache  # what is loaded stays the same, whatever is installed afterwards
def _age(path: str) -> int:
    return Path(path).stat().st_mtime_ns if Path(path).is_file() else 0


def _parts(item: Any) -> Iterable[Any]:
    """What the behaviour of an object can depend on."""
    kind = type(item)
    if kind in (list, tuple):
        return item  # type: ignore[no-any-return]
    if kind is dict:
        return (part for pair in list(islice(item.items(), _MOST_OBJECTS)) for part in pair)
    if kind in (set, frozenset):
        return sorted(_atom(each) for each in islice(item, _MOST_OBJECTS) if type(each) in _ATOMS)
    if issubclass(kind, np.ndarray | np.generic):
        return _array_parts(np.asarray(item))
    if issubclass(kind, PurePath):
        return [str(item)]
    if kind is Program:
        text, reader, files = item._ingredients()
        return [text, reader, *((path.name, file_digest(path)) for path in files)]
    if kind is types.CodeType:  # without its name, its file and its line numbers
        return item.co_code, item.co_exceptiontable, item.co_names, item.co_consts
    if kind is types.FunctionType:
        return _function_parts(item)
    if kind in (types.BuiltinFunctionType, np.ufunc):
        return item.__name__, getattr(item, "__self__", None)
    if issubclass(kind, types.ModuleType):
        path = str(_attributes(item).get("__file__"))
        compiled = None if path.endswith(".py") else file_digest(path)
        return [name] if (name := _installation(item)) else [compiled, *_members(item)]
    if issubclass(kind, type):
        installation = _installation(sys.modules.get(item.__module__))
        return [installation, item.__name__] if installation else [*item.__bases__, *_members(item)]
    if kind.__module__ in _BOOKKEEPING:
        return ()
    attributes = _attributes(item)  # first, since Python makes an object's dict only on demand
    return kind, attributes, *gc.get_referents(item)


def _array_parts(array: Any) -> list[Any]:
    """What identifies an array: if it is large, its first values and evenly spaced others."""
    if (step := array.nbytes // _MOST_BYTES) > 0:
        count = array.size // (64 * step)
        array = np.r_[array.flat[:count], array.flat[:: 64 * step], array.flat[-count:]]
    if array.dtype.hasobject:
        return [array.shape, array.ravel().tolist()]
    return [array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).digest()]


def _members(scope: object) -> list[tuple[str, Any]]:
    """The members of a module or a class, without Python's own records."""
    return [
        (name, value)
        for name, value in list(_attributes(scope).items())
        if not name.startswith("__") or type(value) is types.FunctionType
    ]


def _function_parts(function: types.FunctionType) -> Iterator[Any]:
    code = function.__code__
    scope = function.__globals__
    yield from (function.__defaults__, function.__kwdefaults__, *(function.__closure__ or ()))
    if is_installed(code.co_filename):
        yield from (code.co_qualname, _age(code.co_filename))
        return
    yield from (code, vars(function))
    # A module that is imported inside the function counts once it has been loaded.
    for name in dict.fromkeys(_global_names(code)):
        module = sys.modules.get(name)
        yield scope.get(name, None if _installation(module) else module)


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)
