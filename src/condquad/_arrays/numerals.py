"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from decimal import Decimal

_UNIT = re.compile(
    r"(?:[GMkcmuµμnp]?(?:m|g|s|A|K|mol|Hz|N|Nm|Pa|J|W|Wh|V|F|[Oo]hm|Ω|L|l|eV|bar|rad)|%|°[CF]?|deg[CF]?"
    r"|C|h|hr|min|sec|(?:second|hour|day|week|year)s?|yr|rpm|psi|ksi|atm|dB|ppm|in|ft|lbf?"
    r"|USD|EUR|GBP|[$€£]|QALYs?)(?:\^?-?\d|[²³])?"
)
_SIGNS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "’": "'"})
_EXPONENT = r"(?:[eEdDqQ][+-]?\d+)?"
_PYTHON_FORM = re.compile(r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?", re.ASCII)
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})+)"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"
        rf"|[+-]?\d*[{mark}]\d+[+-]\d{{3}}",  # Fortran drops the letter past 1e±99
        re.ASCII,
    )
    for mark, grouping in (".,", ",.")
}


def plain(cell: str, decimal: str) -> str | None:
    """The cell as Python writes numbers, or None if it is no number with this decimal mark."""
    if decimal == "." and _PYTHON_FORM.fullmatch(cell):  # most cells of a large table
        return cell
    cell = cell.translate(_SIGNS)
    if not _FORMS[decimal].fullmatch(cell):
        return None
    grouping = "," if decimal == "." else "."
    digits = re.sub(f"[{grouping} ']", "", cell).replace(",", ".")
    return re.sub(r"[EdDqQ]|(?<=\d)(?=[+-])", "e", digits)


def is_number(cell: str) -> bool:
    return any(form.fullmatch(cell.translate(_SIGNS)) for form in _FORMS.values())


def decimal_mark(cells: Iterable[str], default: str | None = ".") -> str | None:
    """Returns the decimal mark of the first cell that can be read in only one way.

    Without such a cell it is `default`, or None if a cell such as 1,234 leaves it in doubt.
    """
    for cell in cells:
        readings = [mark for mark in ".," if plain(cell, mark)]
        if len(readings) == 1:
            return readings[0]
        if readings and "," in cell:
            default = None
    return default


def without_point(value: float) -> float:
    """A whole number as an int, so that it is written 3 and not 3.0, nor 3e+16."""
    return int(value) if abs(value) < 1e21 and value % 1 == 0 else value


def last_place(number: str) -> float:
    """The value of the last digit written."""
    return float(Decimal(1).scaleb(int(Decimal(number).as_tuple().exponent)))


def is_unit(text: str) -> bool:
    """Whether it is a unit as solvers write one: in brackets, or made of the usual symbols."""
    if re.fullmatch(r"\([^()]*\)|\[[^][]*\]", text):
        return True
    factors = re.split(r"[/*·.\s-]+(?!\d)", text.removeprefix("1/"))
    return all(_UNIT.fullmatch(factor) for factor in factors)


def are_units(cells: Iterable[str]) -> bool:
    """Whether this row gives its columns' units. A blank or a dash stands for none."""
    given = [cell for cell in cells if cell]
    return bool(given) and all(cell == "-" or is_unit(cell) for cell in given)
