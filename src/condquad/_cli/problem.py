"""Problem files."""

import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .concerns import insist

if TYPE_CHECKING:
    from .._questions.outcomes.events import Limits
    from .._results.posterior import Posterior


@cache
def load_problem(path: Path) -> dict[str, Any]:
    """The names that a problem file defines. Like a script, it can import its neighbours."""
    if not path.is_file():
        raise ValueError(f"The problem file {path} does not exist. Check the path.")
    loader = importlib.machinery.SourceFileLoader("condquad_problem", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    sys.modules[loader.name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))
    try:
        loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from error
    insist()
    if not hasattr(module, "x_dist"):
        raise ValueError(
            f"{path} does not define x_dist. A problem file defines x_dist, theta_dist and f."
        )
    return vars(module)


def read_limits(path: Path) -> "Limits | None":
    """The limits, if the problem file asks for a probability."""
    from .._questions.outcomes.events import Limits

    names = load_problem(path)
    # A function of one of these names is the file's own, and no limit.
    above, below = (None if callable(limit := names.get(n)) else limit for n in ("above", "below"))
    if above is None and below is None:
        return None
    if names.get("goal") is not None:
        raise ValueError(
            f"{path} defines a goal, and also above or below, which ask for a probability. Keep "
            "one question, or rename the limit."
        )
    return Limits.read(above, below, names.get("require", "any"))


def read_rule(path: Path | None, name: str | None) -> "Callable[[Posterior], Posterior]":
    """What --apply does to a posterior."""
    if name is None:
        return lambda posterior: posterior
    if path is None:
        raise ValueError(f"--apply {name} needs the problem file that defines it. Name that file.")
    if not callable(g := load_problem(path).get(name)):
        raise ValueError(f"--apply is {name!r}, and {path} has no such function. Define it there.")
    return lambda posterior: posterior.apply(g)


def _function_in(path: Path) -> Any:
    return load_problem(path)["f"]


@dataclass(frozen=True)
class ProblemFunction:
    """A problem file's f. Workers load the file themselves, so f need not pickle."""

    path: Path

    def __post_init__(self) -> None:
        vars(self)["__wrapped__"] = _function_in(self.path)  # so that it has f's own fingerprint

    def __call__(self, *arguments: Any) -> Any:
        return _function_in(self.path)(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _function_in, (self.path,)
