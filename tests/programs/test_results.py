"""A results file is read whole, or its run fails with the line and the cause."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condquad._programs.results.reader import read_last_line, read_results

NAN = np.nan
PAIR = {"peak": 3.2, "low": 1.5}
CURVE = {"time": [0, 1], "u": [1.5, 2.25]}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")

    def from_text(text, name="out.txt"):
        (folder / name).write_bytes(text.encode())
        return read_results(folder / name)

    return from_text


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for name, values in expected.items():
            assert_same(found[name], values)
    else:
        np.testing.assert_array_equal(found, np.array(expected, float), strict=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("peak = 3.2\nlow = 1.5\n", PAIR),
        ("peak=3.2, low=1.5", PAIR),
        ("peak = 3.2 low = 1.5", PAIR),
        ("peak = 3.2; state = ok; low = 1.5;", PAIR),
        ("peak: 3.2 MPa\nlow: 1.5mm  # at the tip\n", PAIR),
        ("peak = 0.32D+01 (node 17)\r\n-----\r\nlow\t=\t1.5 [m/s]\r\n", PAIR),
        ("Solver version 2.1\nRun 7\nstarted: 2024-01-02 10:30\npeak = 3.2\nlow 1.5\n", PAIR),
        ("version = 2.1.3\npeak = 3.2\nerror = none\nlow = 1.5\nDone after 12 steps\n", PAIR),
        ("peak 3.2\nlow 1.5", PAIR),
        ("peak = 3.2\nlow = \x1b[31m1.5\x1b[0m", PAIR),
        ("Final results\npeak 3.2 kg\nlow 1.5 m", PAIR),
        ("peak,3.2\nlow,1.5", PAIR),
        ("peak;3,2\nlow;1,5", PAIR),
        ("name,value,unit\npeak,3.2,MPa\nlow,1.5,mm", PAIR),
        (",0\npeak,3.2\nlow,1.5", PAIR),
        ("  3.2e+00 peak\n  1.5e+00 low\n", PAIR),
        ("peak,low\n3.2,1.5", PAIR),
        ("Trial A, March\npeak,low,\n3.2,1.5,\n", PAIR),
        ('"","peak","low"\n"1",3.2,1.5', PAIR),
        ('"peak" "low"\n"1" 3.2 1.5', PAIR),
        ('peak,low\n"3,2","1,5"', PAIR),
        ("case,peak,finished,low\nbase,3.2,2024-01-02 10:30:00,1.5", PAIR),
        ("case peak low\nbase 3.2 1.5", PAIR),
        ("| peak | low |\n|---|---|\n| 3.2 | 1.5 |", PAIR),
        ("peak,low\n3.2 MPa,1.5 mm", PAIR),
        ("max stress = 3.2\nNa = 1\ninf = 2", {"max stress": 3.2, "Na": 1, "inf": 2}),
        ("max stress 3.2\nsus 1\ninf 2", {"max stress": 3.2, "sus": 1, "inf": 2}),
        ("Na,inf\n1,2", {"Na": 1, "inf": 2}),
        ("v(out,in) = 6.2e-01\nheat:chi = 2", {"v(out,in)": 0.62, "heat:chi": 2}),
        ("tiny = 0.1234-100\nwide = -.5+101", {"tiny": 0.1234e-100, "wide": -0.5e101}),
        ("u = 1.5, 2.5 m\nv = [1, 2]\nw = 1 2", {"u": [1.5, 2.5], "v": [1, 2], "w": [1, 2]}),
        ("a = -nan\nb = ****\nc = 1.#INF\nd = nan(ind)\ne = NA", dict.fromkeys("abcde", NAN)),
        ("peak nan\nlow 1.5", {"peak": NAN, "low": 1.5}),
        ("peak = 0,05\nlow = 1,5", {"peak": 0.05, "low": 1.5}),
        ("Run 7\n\ntime;u\n0;1,5\n1;2,25\n", CURVE),
        ("time,u\ns,m/s\n0,1.5\n1,2.25", CURVE),
        ("time\tu\n(s)\t(-)\n0\t1.5\ntime\tu\n1\t2.25\nEnd of the run", CURVE),
        ("# made by me\n# time u\n0 1.5\n1 2.25", CURVE),
        ("%time u\n0 1.5\n1 2.25", CURVE),
        ("   time     u\n0     0  1.50\n1     1  2.25", CURVE),
        ("time u when\n0 1,5 2024-01-02\n1 2,25 2024-01-03".replace(",", "."), CURVE),
        ("nodes = 12\ntime u\n0 1.5\n1 2.25\npeak = 3", {"nodes": 12} | CURVE | {"peak": 3}),
        ("time (s) u (m)\n0 1.5", {"time (s)": 0, "u (m)": 1.5}),
        ("max stress   tip gap\n3.2 1.5", {"max stress": 3.2, "tip gap": 1.5}),
        ("day,count\n1,25\n2,31", {"day": [1, 2], "count": [25, 31]}),
        ("case,drag\nbase,0.4", {"drag": 0.4}),
        ("a,ok\n1.5,TRUE", {"a": 1.5, "ok": 1}),
        ("peak\n3,2", {"peak": 3.2}),
        ("1.5", 1.5),
        ("nan 1.5", [NAN, 1.5]),
        ("0\n3.2\n1.5", [0, 3.2, 1.5]),
        ("1,2,3", [1, 2, 3]),
        ("1, 25", [1, 25]),
        ("1,5 2,5", [1.5, 2.5]),
        ("1.5 m\n2.5 m", [1.5, 2.5]),
        ("A field, March 2024\n 1.5  2\n 3  *****\n", [[1.5, 2], [3, NAN]]),
        ('{"a": {"b": 1.5}, "f": [[1, 2], [3, 4]]}', {"a.b": 1.5, "f": [[1, 2], [3, 4]]}),
        ('{"y": [1], "w": [], "s": ["a", null], "e": "none", "v": "2.1.3"}', {"y": 1}),
        ('{"y": null, "z": "-nan", "u": "2.5 mm"}', {"y": NAN, "z": NAN, "u": 2.5}),
        ("[1.5, 2]", [1.5, 2]),
    ],
)
def test_what_solvers_write(read, text, expected):
    assert_same(read(text), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no numbers"),
        ("the solver gave up", "holds no numbers"),
        ("peak = 3.2\nlow =\n", "line 2: 'low' has no value"),
        ("peak,3.2\nlow,\n", "line 2"),
        ("peak = 3.2\nlow = 1.5e\n", "line 2"),
        ("peak 3.2\nlow 1.5e\n", "line 2"),
        ("peak = 3.2\nlow = <1e-9", "line 2"),
        ("peak = 3.2 +/- 0.1", "line 1"),
        ("peak = 3.2\npeak = 3.3", "line 2: 'peak' is named a second time"),
        ("peak = 3.2\n1.5 2.5", "line 2: it has numbers with no name"),
        ("peak 3.2\nlow 1.5 at 7", "line 2"),
        ("peak = 3,2", "decimal mark or a separator"),
        ("peak = 1,234.5", "decimal mark or a separator"),
        ("1,25\n2,31", "decimal mark or a separator"),
        ("a;b\n1,234;2", "decimal mark or a separator"),
        ("a;b\n1,5;2.5", "decimal mark or a separator"),
        ("1.5,,2.5", "line 1: in column 2, the value is missing"),
        ("a,b\n1.5,\n", "line 2: under 'b', the value is missing"),
        ("a,b\n1,2\n3,diverged", "line 3: under 'b', 'diverged' is not a number"),
        ("a,b\n1,2\nerror,error", "line 3"),
        ("a,b\n1.5,2,3,4", "4 values under 2 headings"),
        ("1.5\nerror\n2.5", "line 2"),
        ("1 2 3\n4 5", "line 2: there are 2 values, where 3 are due"),
        ("a b\n1.0 2.0\n1.0-2.0", "line 3"),
        ("0,1,2\n5,7,9", "pandas' header or results"),
        ('{"a": 1,\n "b": }', "line 2: it is not JSON"),
        ('{"a": 1, "a": 2}', "named twice"),
        ('{"a": [1, "x"]}', "mixes numbers"),
        ('{"a": [[1, 2], [3]]}', "differ in length"),
    ],
)
def test_what_cannot_be_read_whole_is_an_error(read, text, message):
    with pytest.raises(ValueError, match=f"^out.txt.*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3.2", 3.2),
        ("[1] 3.2 1.5", [3.2, 1.5]),
        ("[3.2 1.5]", [3.2, 1.5]),
        ("(3.2, 1.5)", [3.2, 1.5]),
        ('{"peak": 3.2, "low": 1.5}', PAIR),
    ],
)
def test_the_last_line(text, expected):
    assert_same(read_last_line(text), expected)


@pytest.mark.parametrize("text", ["", "done", "[8] 3.2 1.5", "iteration 12", "low = 1.5", "3,2"])
def test_a_last_line_that_is_not_the_whole_result_is_an_error(text):
    with pytest.raises(ValueError, match="last line"):
        read_last_line(text)


FLOATS = st.floats(-1e300, 1e300)
WORDS = st.from_regex(r"[b-df-hj-mp-z]{3}[a-z_0-9]{0,4}", fullmatch=True)
NAMES = st.lists(WORDS, min_size=1, max_size=3).map(" ".join)
SPELLINGS = st.sampled_from([repr, "{:.17e}".format, lambda v: f"{v:+.17E}".replace("E", "D")])
REMARKS = st.sampled_from(["", "# a comment, 12", "-----", "! note = 3"])
UNITS = st.sampled_from(["", " MPa", " m/s", " (kg)", " %", "  # at node 7"])
many = settings(max_examples=150)


def grids(least_columns=1):
    def rows(width):
        return st.lists(st.lists(FLOATS, min_size=width, max_size=width), min_size=1, max_size=4)

    return st.integers(least_columns, 4).flatmap(rows)


@many
@given(
    st.dictionaries(NAMES, FLOATS, min_size=1, max_size=4),
    st.sampled_from([" = ", "=", ": ", "   "]),
    SPELLINGS,
    UNITS,
    REMARKS,
)
def test_named_lines_round_trip(read, results, mark, spell, unit, remark):
    lines = [f"{name}{mark}{spell(value)}{unit}\n{remark}" for name, value in results.items()]
    assert_same(read("\n".join(["Results of the run", *lines])), results)


@many
@given(
    grids(2), st.data(), st.sampled_from([",", ", ", ";", "\t", " | ", "  "]), SPELLINGS, REMARKS
)
def test_tables_round_trip(read, grid, data, separator, spell, remark):
    width = len(grid[0])
    names = data.draw(st.lists(WORDS, min_size=width, max_size=width, unique=True))
    rows = [names, ["(m)"] * width, *([spell(value) for value in row] for row in grid)]
    if label := data.draw(st.sampled_from(["", "base", "2024-01-02"])):
        column = data.draw(st.integers(0, width))
        for row, cell in zip(rows, ["a_label", "(-)", *[label] * len(grid)], strict=True):
            rows[rows.index(row)] = [*row[:column], cell, *row[column:]]
    if data.draw(st.booleans()):
        del rows[1]
    text = f"\n{remark}\n".join(separator.join(row) for row in rows)
    assert_same(read(text), dict(zip(names, map(np.squeeze, np.transpose(grid)), strict=True)))


@many
@given(grids(), st.sampled_from([",", ";", "\t", " "]), st.sampled_from(["{:.17e}", "{:25.17E}"]))
def test_bare_numbers_round_trip(read, grid, separator, form):
    text = "\n".join(separator.join(map(form.format, row)) for row in grid)
    assert_same(read(text, "out.csv"), np.squeeze(grid))


@many
@given(
    grids(2), st.data(), st.sampled_from([",", " "]), st.sampled_from(["", "oops", "1.2.e", "-nan"])
)
def test_one_spoilt_cell_never_passes(read, grid, data, separator, spoilt):
    rows = [[f"{value:.6e}" for value in row] for row in [*grid, grid[0]]]
    data.draw(st.sampled_from(rows[1:]))[data.draw(st.integers(0, len(rows[0]) - 1))] = spoilt
    header = [f"q{j}" for j in range(len(rows[0]))]
    try:
        found = read("\n".join(map(separator.join, [header, *rows])))
    except ValueError:
        return
    assert not all(np.isfinite(values).all() for values in found.values())


@many
@given(st.dictionaries(NAMES, FLOATS | grids() | st.just("converged"), min_size=1))
def test_json_round_trips(read, document):
    expected = {name: np.squeeze(v) for name, v in document.items() if not isinstance(v, str)}
    assert_same(read(json.dumps(document | {"_": 1}), "out.json"), expected | {"_": 1})


@many
@given(st.text(alphabet='ab1.,;: =\t\n-e*#"[]()|', max_size=30))
def test_any_text_gives_numbers_or_a_message(read, text):
    try:
        found = read(text)
    except ValueError as error:
        assert str(error).startswith("out.txt")  # noqa: PT017
    else:
        assert all(
            v.dtype == float for v in (found.values() if isinstance(found, dict) else [found])
        )


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (pd.DataFrame(CURVE), CURVE),
        (pd.DataFrame([[3.2, 1.5, 2.5]]), [3.2, 1.5, 2.5]),
        (pd.DataFrame([[3.2, 1.5], [2.5, 1.0]]), [[3.2, 1.5], [2.5, 1]]),
        (pd.Series([3, 1, 2]), [3, 1, 2]),
        (pd.Series([3.2, 1.5], name="u"), {"u": [3.2, 1.5]}),
        (pd.Series(PAIR), PAIR),
    ],
)
def test_what_pandas_writes_by_default(read, tmp_path, table, expected):
    assert_same(read(table.to_csv(), "out.csv"), expected)
    table.to_excel(tmp_path / "out.xlsx")
    assert_same(read_results(tmp_path / "out.xlsx"), expected)


@pytest.mark.parametrize("orient", ["columns", "records"])
def test_json_from_pandas(read, orient):
    assert_same(read(pd.DataFrame(CURVE).to_json(orient=orient), "out.json"), CURVE)
