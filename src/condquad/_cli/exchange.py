"""Runs out to a CSV file, and their results back from a table."""

from collections import Counter

import numpy as np

from .._arrays.layout import Layout, name_key
from .._arrays.numerals import is_number, last_place
from .._study import results
from .._study.store import RunTable, Store
from .._tables.row_labels import counts_rows, is_renamed, is_unnamed, is_whole
from .._tables.sheet import Sheet
from .._tables.writing import as_csv
from .._text import printable
from .labels import label_numbers, layout_of, with_arrays, written


def input_names(store: Store) -> list[str]:
    """The names of θ and then of x, made distinct from each other and from "id"."""
    owned = [(owner, name) for owner in ("theta", "x") for name in store.layout(owner).names]
    counts = Counter(["id", *(name for _, name in owned)])
    return [name if counts[name] == 1 else f"{owner}.{name}" for owner, name in owned]


def runs_as_csv(store: Store, table: RunTable) -> str:
    inputs = map(store.inputs.cells, np.hstack([table.theta, table.x]))
    rows = ([id_, *map(written, row)] for id_, row in zip(table.ids.tolist(), inputs, strict=True))
    return as_csv(["id", *input_names(store)], rows)


def tell_from(store: Store, sheet: Sheet, wanted: list[str]) -> str:
    """Record a table of results, all or nothing, and say what was done."""
    ids = _read_ids(store, sheet)
    wanted = with_arrays(sheet, wanted)
    present = _check_inputs(store, sheet, ids, [sheet.require(name) for name in wanted])
    names, layout = _result_columns(store, sheet, wanted, {sheet.require("id"), *present})
    cells = np.array([sheet.text(name, gaps=True) for name in names]).T
    blank = cells == ""
    told = ~blank.all(axis=1)
    if (partial := blank & told[:, None]).any():
        row, column = np.argwhere(partial)[0]
        raise ValueError(
            f"{sheet.place(row, names[column])}: the value is missing. Give it, or NA if the run "
            f"failed."
        )
    y = cells[told].astype(float)
    with store.transaction():
        before = store.count("finished")
        results.record(store, np.array(ids)[told].tolist(), y, layout, str(sheet.path), strict=True)
        new = store.count("finished") - before
    failed = int((~np.isfinite(y).all(axis=1)).sum())
    counts = {"already known": len(y) - failed - new, "failed": failed, "left blank": (~told).sum()}
    others = "".join(f", {n} {what}" for what, n in counts.items() if n)
    return f"Recorded {new} result(s){others}."


def _read_ids(store: Store, sheet: Sheet) -> list[int]:
    numbers = sheet.columns(["id"])["id"]
    unknown = (numbers % 1 != 0) | (numbers < 0) | (numbers >= store.count())
    if unknown.any():
        raise ValueError(
            f"{sheet.place(int(unknown.argmax()), 'id')}: unknown ids, which {store.name} never "
            f"asked for: {results.listed([f'{n:.15g}' for n in numbers[unknown]])}. Check --store."
        )
    return [int(number) for number in numbers]


def _check_inputs(store: Store, sheet: Sheet, ids: list[int], outputs: list[str]) -> list[str]:
    """Compare whichever input columns came back with what was asked, and return their names."""
    table = store.read()
    names = input_names(store)
    exact = [name for name in names if name in sheet.names]
    present = []
    labels = dict(store.inputs.labels)
    for j, (name, column) in enumerate(
        zip(names, np.hstack([table.theta, table.x]).T, strict=True)
    ):
        heading = sheet.find(printable(name))
        if heading is None or (heading != name and heading in exact + outputs):
            continue
        asked = column[ids]
        text = sheet.cells(heading) if j in labels else sheet.text(heading)
        if j in labels:
            changed = label_numbers(sheet, heading, labels[j]) != asked
        else:
            # A value may be rounded to the digits shown, but not so far that it is another run.
            shown = [0.51 * last_place(cell) for cell in text]
            rounding = np.minimum(shown, 0.02 * np.ptp(column) + 1e-6 * np.abs(asked))
            rounding += 1e-13 * np.abs(asked) + 1e-7 * np.ptp(column)
            changed = np.abs(np.array(text, float) - asked) > rounding
        if changed.any():
            row = int(changed.argmax())
            value = labels[j][int(asked[row])] if j in labels else f"{asked[row]:.15g}"
            raise ValueError(
                f"{sheet.place(row, heading)}: run {ids[row]} was asked for at {value}, "
                f"not {text[row]}. Check that rows were not edited or sorted apart from their ids."
            )
        present.append(heading)
    return present


def _result_columns(
    store: Store, sheet: Sheet, wanted: list[str], taken: set[str]
) -> tuple[list[str], Layout]:
    known = store.outputs
    if known and known.form != "scalar" and not wanted:  # a lone output has no name to go by
        headings = [sheet.find(name) for name in known.names]
        if all(name and name not in taken for name in headings):
            return [sheet.require(name) for name in known.names], known
    names = [sheet.require(name) for name in wanted]
    if not wanted:
        names = [n for n in sheet.names if n not in taken and not _labels_rows(sheet, n)]
        names = [name for name in names if not _is_remark(sheet, name)] or names
    if not names:
        raise ValueError(
            f"{sheet.path} has no results. Add a column for them, such as y, or name it with --y."
        )
    if len(names) > 1 and not wanted:
        raise ValueError(
            f"{sheet.path} has several columns that could be results: {names[:40]}. "
            "Name them with --y."
        )
    return names, layout_of(names) if len(names) > 1 else Layout.unnamed("y", None)


def _labels_rows(sheet: Sheet, name: str) -> bool:
    """R and pandas write row names, and name them when a file passes through them twice."""
    values = sheet.numbers(name)
    if values is None:
        return is_unnamed(name) and not any(map(is_number, sheet.cells(name)))
    if not is_whole(values):
        return False
    if is_unnamed(name):
        return name == sheet.names[0] or len(set(values)) == len(values)
    # X may well be a result, so its values must be those of row numbers.
    offsets = sheet.columns(["id"])["id"] - values
    follows_ids = not np.ptp(offsets) and offsets[0] >= -1
    return is_renamed(name) and (counts_rows(values) or follows_ids)


def _is_remark(sheet: Sheet, name: str) -> bool:
    """Results may be TRUE and FALSE, or all be words such as "error"."""
    return (
        sheet.is_prose(name)
        and not sheet.is_logical(name)
        and name_key(name) not in ("y", "result")
    )
