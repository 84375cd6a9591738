"""What a page says beside its results: the question, and how to repeat the work."""

import platform
import shlex
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .. import __version__
from .._questions.outcomes.events import Limits
from .._study.options import StudyOptions
from .._study.records import limits_record

_MOST_SHOWN = 8  # numbers or labels of one parameter
CALIBRATION = "Which inputs x agree with the observations?"


def mean(theta: Sequence[str]) -> str:
    over = f", as a function of {', '.join(theta)}" if theta else ""
    return f"What is the mean of f over its inputs x{over}?"


def chance(limits: Limits) -> str:
    record = limits_record(limits)
    require = record.pop("require")
    asked = "; ".join(
        f"{side} {_value(limit)}" for side, limit in record.items() if limit is not None
    )
    several = any(isinstance(limit, dict) for limit in record.values())
    which = f"{require} of these limits" if several else "this limit"
    return f"What is the chance that one run of f passes {which}: {asked}?"


def distributions(settings: Mapping[str, Any]) -> dict[str, list[list[str]]]:
    """Rows of a name and its distribution in words, by caption."""
    described = settings.get("distributions") or {}
    return {
        caption: list(_entries(key, described[key], top=True))
        for key, caption in (("theta", "Parameters θ"), ("x", "Inputs x"))
        if described.get(key)
    }


def _entries(name: str, data: Any, top: bool = False) -> Iterator[list[str]]:
    if data["kind"] == "dict":
        for key, item in zip(data["keys"], data["items"], strict=True):
            label = key if isinstance(key, str) else ", ".join(key)
            yield from _entries(label if top else f"{name}.{label}", item)
    elif data["kind"] == "list":
        for j, item in enumerate(data["items"]):
            yield from _entries(f"{name}{j}" if top else f"{name}[{j}]", item)
    else:
        yield [name, _words(data)]


def _words(data: Any) -> str:
    match data["kind"]:
        case "scipy":
            listed = (f"{key}={_value(value)}" for key, value in data["parameters"].items())
            return f"{data['name']}({', '.join(listed)})"
        case "constant":
            return f"fixed at {_value(data['value'])}"
        case "Samples":
            return f"a table of {data['shape'][0] if 'shape' in data else len(data['rows']):,} rows"
        case "Categorical":
            return f"one of {_value(data['labels'])}, with chances {_value(data['p'])}"
        case "Fidelity":
            return f"the levels {_value(data['levels'])}, which cost {_value(data['costs'])}"
        case "Copula":
            correlation = _value(data["correlation"])
            return f"{_inner(data['marginals'])}; joined with the correlation {correlation}"
        case "Calibrated":
            return f"calibrated, from the prior {_inner(data['prior'])}"
        case "Transform":
            return f"a function of {_inner(data['base'])}"
        case "Draws" | "Seed":
            return "the randomness of f itself"
    return "given by code"


def _inner(data: Any) -> str:
    return "; ".join(f"{name}: {words}" for name, words in _entries("x", data, top=True))


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_value(item)} for {name}" for name, item in value.items())
    if isinstance(value, list):
        more = ["…"] if len(value) > _MOST_SHOWN else []
        return f"[{', '.join([*map(_value, value[:_MOST_SHOWN]), *more])}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def command_line(command: Sequence[str | Path]) -> str:
    """Files go by their names alone, so that no folder of this machine is given away."""
    words = [word.name if isinstance(word, Path) else word for word in command]
    return shlex.join(["condquad", *words])


def settings_and_versions(settings: Mapping[str, Any]) -> list[list[str]]:
    options = settings.get("options") or {}
    rows = [
        [key, str(options[key])] for key in vars(StudyOptions()) if options.get(key) is not None
    ]
    rows += [["condquad", __version__], ["Python", platform.python_version()]]
    rows += [[name, version(name.lower())] for name in ("NumPy", "SciPy")]
    return rows
