"""The command line and a Program read the same forms of a table, and refuse the same faults."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from test_tables import EXPECTED, FORMS

from condquad._cli.calibrate_command import _observations
from condquad._cli.labels import label_number
from condquad._programs.results.reader import read_results
from condquad._tables.sheet import Sheet
from condquad._tables.writing import as_csv

ROWS = "0.5,1e-7\n1234.5,3\n-2,4\n"
TABBED = ROWS.replace(",", "\t")
SPACED = ROWS.replace(",", " ")
DRAWS = "0,-1,-2,0.5,1e-7\n0,-3,-1,1234.5,3\n0,-2,0,-2,4\n"
MORE_FORMS = {
    "units behind a hash": f"dose,y\n#mg/dL,furlongs\n{ROWS}",
    "header and units behind hashes": f"#dose y\n#mg m/s\n{SPACED}",
    "units on each page": "dose,y\nmg,s\n0.5,1e-7\ndose,y\nmg,s\n1234.5,3\n-2,4\n",
    "units in the cells": "dose,y\n0.5 mg,1e-7\n1234.5 mg,3\n-2 mg,4\n",
    "usgs": f"# Provisional\n#\ndose\ty\n14n\t14n\n{TABBED}",
    "usgs, two sites": "site\tdose\ty\n15s\t9s\t9s\nA\t0.5\t1e-7\n# Site B\n"
    "site\tdose\ty\n15s\t9s\t9s\nB\t1234.5\t3\nB\t-2\t4\n",
    "fortran without a letter": "dose y\n.5+000 0.1-006\n0.12345+004 3.\n-0.2+001 4\n",
    "fortran quadruple": "dose,y\n5Q-1,1.0q-7\n1.2345D3,3\n-2,4\n",
    "variational": f"lp__,log_p__,log_g__,dose,y\n0,0,0,9,9\n{DRAWS}",
    "variational, joined": "# method = variational\nlp__,dose,y\n0,9,9\n0,0.5,1e-7\n"
    "# method = variational\nlp__,dose,y\n0,9,9\n0,1234.5,3\n0,-2,4\n",
    "variational without its mean": f"lp__,log_p__,log_g__,dose,y\n{DRAWS}",
    "savetxt": f"# dose y\n{ROWS}",
    "markdown": "| dose | y |\n|---|---|\n| 0.5 | 1e-7 |\n| 1234.5 | 3 |\n| -2 | 4 |\n",
    "fenced": f"```csv\ndose,y\n{ROWS}```\n",
    "comments": "! run 7\ndose y\n0.5 1e-7 # first, of 3\n% 9 9\n1234.5 3\n// 9 9\n-2 4\n",
    "footer": f"dose,y\n{ROWS}End of the run\n",
    "settings above": f"nodes = 12\ndose y\n{SPACED}",
    "spaces and decimal commas": "dose y\n0,5 1e-7\n1\u00a0234,5 3\n-2 4\n",
    "labels with hashes": "run,dose,y\n#1,0.5,1e-7\n#2,1234.5,3\n#3,-2,4\n",
    "awkward remarks": 'dose,note,y\n0.5,"two\nlines",1e-7\n1234.5,run # 3,3\n-2,a;3,4\n',
    "short rows": "dose,y,note\n0.5,1e-7\n1234.5,3,late\n-2,4\n",
}


def as_table(path):
    sheet = Sheet(path)
    return {name.lower(): sheet.numbers(name) for name in sheet.names}


def as_results(path):
    return {name.lower(): values for name, values in read_results(path).items()}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "table.txt").write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize("read", [as_table, as_results])
@pytest.mark.parametrize("form", FORMS | MORE_FORMS)
def test_both_callers_read_every_form(saved, form, read):
    columns = read(saved((FORMS | MORE_FORMS)[form]))
    assert {name: columns[name].tolist() for name in EXPECTED} == EXPECTED


@pytest.mark.parametrize("read", [lambda path: Sheet(path).columns(["y"]), read_results])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,y\n1,5 mm\n2,7 m\n", "3.*'7 m' is not in mm"),
        ("t;y\n1;1,234\n", "2.*decimal mark or a separator"),
        ('t,y\n1,2\n3,"4\n', "3.*quote"),
        ("case,t,y\na,,\nb,2,3\nc,3,4\n", "2.*missing"),
        ("t,y\n0,1,5\n1,2,5\n", "2.*under 2 headings"),
    ],
)
def test_both_callers_refuse_with_the_line_and_the_cause(saved, read, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text))


@pytest.mark.parametrize("text", ["0.5,1.5\n2.5,3.5\n", "1e-3 2\n3 4\n", "0,5;1,5\n2;3\n"])
def test_two_columns_need_a_header(saved, text):
    with pytest.raises(ValueError, match="has no header"):
        Sheet(saved(text), expected=["y"])


@pytest.mark.parametrize("read", [as_table, as_results])
def test_a_workbook_may_hold_decimal_commas_as_text(tmp_path, read):
    pd.DataFrame({"y": ["0,5", "1.234,5"]}).to_excel(path := tmp_path / "runs.xlsx", index=False)
    assert read(path)["y"].tolist() == [0.5, 1234.5]


def test_text_in_a_workbook_does_not_rescale_its_numbers(tmp_path):
    pd.DataFrame({"note": ["1,5"], "y": [1.234]}).to_excel(path := tmp_path / "runs.xlsx")
    assert Sheet(path).text("y") == ["1.234"]


def test_percentages_are_not_guessed_at(saved):
    with pytest.raises(ValueError, match="'10%' could mean 10 or a hundredth"):
        Sheet(saved("t,y\n1,10%\n")).columns(["y"])


def test_a_label_with_a_point_does_not_set_the_decimal_mark(saved):
    assert Sheet(saved("arm;y\n2.5 mg;1,5\n")).text("y") == ["1.5"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Trial;\n;\ny;sd\n;\n1,5;1\n2,5;1\n", [np.nan, 1.5, 2.5]),
        ("t\ty\n0\t1.5\n\t\n\n2\t2.5\n\t\n", [1.5, np.nan, 2.5, np.nan]),
        ('y\n1.5\n""\n2.5\n', [1.5, np.nan, 2.5]),
    ],
)
def test_bare_separators_are_a_gap_among_observations(saved, text, expected):
    observed = _observations(saved(text), "y", None, None)["observed"]
    np.testing.assert_array_equal(observed["y"], expected)
    assert Sheet(saved(text)).text("y") == ["1.5", "2.5"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Solver version 2.1\n17\n0.5", [17, 0.5]),
        ("Results of run\n17;0.5\nDone", [17, 0.5]),
        ("# solver output\npeak,3.2", {"peak": 3.2}),
    ],
)
def test_a_title_is_no_header_of_results(saved, text, expected):
    np.testing.assert_equal(read_results(saved(text)), expected)


@pytest.mark.parametrize("text", ["fail\n1.5 f", "\n FAIL: no mesh\ny = 0", "Fail -1", "FAILED\n0"])
def test_dakotas_mark_fails_the_run(saved, text):
    with pytest.raises(ValueError, match="marks a failed run"):
        read_results(saved(text))


@pytest.mark.parametrize("text", ["FAIL = 0", "FAIL,load\n0,2.5", "failure rate 0.1"])
def test_an_output_may_be_called_fail(saved, text):
    assert read_results(saved(text))


@pytest.mark.parametrize(
    "label", ["+10%", "-5 mg/kg", "+1.5 °C", "-", "++", "a; -2", "5\u202fmg", "می\u200cرود"]
)
def test_harmless_labels_are_written_as_declared(label):
    assert as_csv(["arm"], [[label]]).splitlines()[1] == label
    assert label_number(f"'{label}", ["base", label], "") == 1  # as earlier versions wrote it


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "label",
    ["-2+3", "+A1", "+1+cmd|' /C calc'!A0", " @SUM(A1)", "a;=1", 'a;"+f(1)', "a,b; @x", "a\n=1"],
)
def test_formulas_are_disarmed_whatever_the_separator(label, separator):
    text = as_csv([label, "y"], [[label, 1.0]])
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))]
    assert label_number(next(csv.reader(io.StringIO(text)))[0].strip(), [label], "") == 0
