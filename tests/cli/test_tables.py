"""Files as people save them give the right numbers, or a message that names the cause."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from condquad._arrays.numerals import plain
from condquad._tables.row_labels import row_labels
from condquad._tables.sheet import Sheet
from condquad._tables.writing import as_csv

EXPECTED = {"dose": [0.5, 1234.5, -2], "y": [1e-7, 3, 4]}
WARM_UP = "# save_warmup = 1\nlp__,dose,y\n1,9,9\n# Adaptation terminated\n"
FORMS = {
    "clean": "dose,y\n0.5,1e-7\n1234.5,3\n-2,4\n",
    "semicolons": "Dose;Y\r\n0,5;1E-07\r\n1.234,5;3\r\n-2;4\r\n",
    "quoted commas": 'dose,y\n"0,5",1e-7\n"1234,5",3\n-2,4',
    "thousands": 'dose,y\n0.5,1e-7\n"1,234.5",3\n\u22122,4',
    "title and gaps": "Trial, of 2024\n,,\ndose , y,note\n\n0.5,1e-7,a\n,,\n1234.5,3,\n-2,4,b\n\n",
    "excel hint": "\ufeffsep=;\ndose;y;\n0.5;1e-7;\n1234.5;3;\n-2;4;\n",
    "r csv": '"","dose","y"\n"1",0.5,1e-07\n"2",1234.5,3\n"3",-2,4\n',
    "r table": '"dose" "y"\n"1" 0.5 1e-07\n"2" 1234.5 3\n"3" -2 4\n',
    "fortran": "  dose   y\n  0.5   1.0D-07\n 1234.5  3\n  -2  4\n",
    "stan": "# model = a\n#\ndose,y\n# Step size, adapted\n0.5,1e-7\n1234.5,3\n-2,4\n# \n# 1,2\n",
    "title as wide": "Trial A, March\ndose,y\n0.5,1e-7\n1234.5,3\n-2,4\n",
    "title with a year": "Trial A, 2024\n\ndose,y\nmg,%\n0.5,1e-7\n1234.5,3\n-2,4\n",
    "dakota": "%id tool dose y \n1 NO_ID 0.5 1e-7 \n2 NO_ID 1234.5 3 \n3 NO_ID -2 4 \n",
    "stan with warm-up": f"{WARM_UP}1,0.5,1e-7\n{WARM_UP}1,1234.5,3\n1,-2,4\n",
    "stan without adaptation": "#  num_warmup = 3\n#  save_warmup = true\n#  thin = 2\n"
    "lp__,dose,y\n1,9,9\n1,9,9\n1,0.5,1e-7\n1,1234.5,3\n1,-2,4\n",
    "matlab": "% dose y\n0.5 1e-7\n1234.5 3\n-2 4\n",
    "tabs, joined files": "y\tdose\n1e-7\t0.5\ny\tdose\n3\t1234.5\n4\t-2\n",
}


def read(path, **options):
    return {
        name: column.tolist()
        for name, column in Sheet(path, **options).columns(["dose", "y"]).items()
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_text_forms(tmp_path, form, encoding):
    (path := tmp_path / "runs.csv").write_bytes(FORMS[form].encode(encoding))
    assert read(path) == EXPECTED


def test_a_workbook_may_have_notes_but_not_two_tables(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "runs.xlsx") as book:
        pd.DataFrame({"Notes": ["Version", "By"], "": [2, "me"]}).to_excel(
            book, sheet_name="Notes", index=False
        )
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="Runs")
    assert read(path) == EXPECTED
    with pd.ExcelWriter(path, mode="a") as book:
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="Old runs")
    with pytest.raises(ValueError, match=r"several sheets.*'Runs', 'Old runs'"):
        read(path)


def test_xlsx_and_parquet(tmp_path):
    pd.DataFrame(EXPECTED).to_excel(tmp_path / "runs.xlsx", startrow=2)
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "runs.parquet")
    assert read(tmp_path / "runs.xlsx") == read(tmp_path / "runs.parquet") == EXPECTED


@pytest.mark.parametrize("delimiter", [",", " ", "\t", ";", ", "])
@pytest.mark.parametrize(
    "header", ["dose{}y", "dose y", "Trial results\ndose,y\nseed: 1\nmade by me"]
)
def test_savetxt(tmp_path, delimiter, header):
    path, rows = tmp_path / "runs.txt", np.transpose(list(EXPECTED.values()))
    np.savetxt(path, rows, delimiter=delimiter, header=header.format(delimiter), footer="the end")
    assert read(path, expected=["dose"]) == EXPECTED


def test_parquet_index_nulls_and_repeated_names(tmp_path):
    path = tmp_path / "runs.parquet"
    pd.DataFrame(EXPECTED).set_index("dose").to_parquet(path)
    assert read(path) == EXPECTED
    pd.DataFrame(EXPECTED).iloc[[2, 0, 1]].to_parquet(path)
    assert Sheet(path).cells(*row_labels(Sheet(path))) == ["2", "0", "1"]
    pq.write_table(pa.table({"dose": [1, 2], "y": [3, None]}), path)
    with pytest.raises(ValueError, match="row 2, column 'y': the value is missing"):
        read(path)
    pq.write_table(pa.table([[1], [2], [3]], ["dose", "y", "y"]), path)
    with pytest.raises(ValueError, match="'y' is repeated, in columns 2 and 3"):
        read(path)


SHUFFLED = np.random.default_rng(0).permutation(200)


@pytest.mark.parametrize(
    ("name", "values", "is_label"),
    [
        ("patient", np.arange(100.0) + 1, True),
        ("n", SHUFFLED[SHUFFLED < 100], True),
        ("X", SHUFFLED[:100], True),
        ("X", np.sort(SHUFFLED[:100] ** 2), True),
        ("Unnamed: 0", SHUFFLED[:100] ** 2, True),
        ("", [f"run {i}" for i in range(100)], True),
        ("X", SHUFFLED[:100] + 0.5, False),
        ("Index", SHUFFLED[:100] + 0.5, False),
        ("usual", SHUFFLED[:100] ** 2, False),
        ("usual", np.zeros(100), False),
        ("", SHUFFLED[:100] + 0.5, None),
        ("usual", np.sort(SHUFFLED[:100] ** 2), None),
    ],
)
def test_row_labels(tmp_path, name, values, is_label):
    pd.DataFrame({name: values, "new": 0.5}).to_csv(path := tmp_path / "costs.csv", index=False)
    sheet = Sheet(path)
    if is_label is None:
        with pytest.raises(ValueError, match="could label the rows or hold data"):
            row_labels(sheet)
    else:
        assert row_labels(sheet) == (sheet.names[:1] if is_label else [])


def test_one_column_of_decimal_commas(tmp_path):
    (path := tmp_path / "costs.csv").write_text("Net costs\ninc.costs\n530,54\n-1,5\n7\n")
    assert Sheet(path).columns(["inc.costs"])["inc.costs"].tolist() == [530.54, -1.5, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("dose,y\n", "no rows"),
        ("1,2,3\n3,4,5\n", "no header"),
        ("dose,z\n1,2\n", "no column 'y'"),
        ("dose,y,y\n1,2,3\n", "'y' is repeated, in columns 2 and 3"),
        ("dose,y\n1,2\n\n3,high\n", "row 4, column 'y': 'high' is not a number"),
        ("dose,y\n1,2\n3,\n", "row 3, column 'y': the value is missing"),
        ("dose,y\n1,2\n3,4,5\n", "row 3: there are 3 cells"),
        ("dose;y\n1,234;2\n", "--decimal"),
        ("dose;y\n0,5;2\n0.5;2\n", "row 3, column 'dose'"),
        ("name,dose,y\na,1,2\nTotal,1,2\n", "summary"),
    ],
)
def test_refusals(tmp_path, text, message):
    (path := tmp_path / "runs.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(path)


def test_the_decimal_mark_can_be_given(tmp_path):
    (path := tmp_path / "runs.csv").write_text("dose;y\n1,234;2\n")
    assert (read(path, decimal=",")["dose"], read(path, decimal=".")["dose"]) == ([1.234], [1234])


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_survive_writing_and_reading(value):
    cell = as_csv(["a"], [[value]]).split()[1]
    assert float(plain(cell, ".")) == float(plain(cell.replace(".", ","), ",")) == value


def test_names_are_no_formulas(tmp_path):
    (path := tmp_path / "runs.csv").write_text(as_csv(["=cmd()", "b"], [[-1.0, 2.0]]))
    assert path.read_text() == "'=cmd(),b\n-1.0,2.0\n"
    np.testing.assert_array_equal(Sheet(path).columns(["=cmd()"])["=cmd()"], [-1])
