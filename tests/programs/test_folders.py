"""Each run has a folder of its own, with what it needs to read and nothing shared to write."""

import os
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import UNIT, tolerate_doubt

import condquad as cq
from condquad._threads import THREAD_SETTINGS

pytestmark = [
    pytest.mark.skipif(os.name == "nt", reason="the solvers are shell scripts"),
    tolerate_doubt,
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def write(path, text, executable=False):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    if executable:
        Path(path).chmod(0o755)


def script(text, name="s.sh"):
    write(name, f"#!/bin/sh\n{text}\n", executable=True)


@pytest.mark.parametrize("size", [2, 2**21])
@pytest.mark.parametrize("word", ["work.txt", "--file=d/work.txt", "../work.txt", "ABSOLUTE"])
def test_a_named_file_is_read_and_never_shared_for_writing(word, size):
    word = word.replace("ABSOLUTE", str(Path("work.txt").absolute()))
    original = "7\n".ljust(size)
    write(word.rpartition("=")[2], original)
    script('f=${1#*=}; read old < "$f"; echo $2 > "$f"; sleep 0.05; echo $old $(cat "$f")')
    program = cq.Program(["./s.sh", word, "{a}"])
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(program, [{"a": a} for a in range(6)]))
    np.testing.assert_array_equal(found, [[7, a] for a in range(6)])
    assert Path(word.rpartition("=")[2]).read_text() == original


def test_a_large_mesh_is_copied_once_for_each_worker():
    write("mesh.bin", bytes(2**21))
    script("ls -i $1 | awk '{print $1}'")
    study = cq.Study({"a": UNIT}, rng=0)
    with ThreadPoolExecutor(2) as pool:
        study.run(cq.Program("./s.sh mesh.bin {a}", keep=True), budget=12, executor=pool)
    assert len(set(study.finished.y)) <= 2
    assert sum(path.lstat().st_size for path in Path("runs").rglob("*")) < 2**20


@pytest.mark.parametrize("command", ["PYTHON code/sim.py {a}", "sh -c 'PYTHON code/sim.py {a}'"])
def test_a_script_finds_its_own_imports_and_a_study_follows_them(command):
    def mean(factor):
        write("code/helper.py", f"FACTOR = {factor}")
        program = cq.Program(command.replace("PYTHON", f"{sys.executable} -SB"))
        return cq.integrate(program, {"a": UNIT}, budget=6, store="s.db", rng=0).mean

    write("code/sim.py", "import sys, helper\nprint(helper.FACTOR * float(sys.argv[1]))")
    assert mean(2) == pytest.approx(1, abs=1e-3)
    with pytest.raises(cq.StoreError, match="another f"):
        mean(3)


def test_each_run_starts_from_a_copy_of_the_case():
    script(
        'cd "${0%/*}"; test -d empty && cat 0/U system/nu > out.txt; od -An -tu1 mesh >> out.txt',
        "case/Allrun",
    )
    write("case/0/U", "<%= speed %>\n")
    write("case/system/nu.j2", "<%= 2 * speed %>\n")
    write("case/mesh", b"\xff")
    write("case/out.txt", "1\n1\n1\n")
    Path("case/empty").mkdir()
    options = {"copy": "case", "templates": ["case/0/U", "system/nu.j2"], "results": "out.txt"}
    for command in ("./Allrun", "case/Allrun"):
        assert cq.Program(command, **options)({"speed": 4.0}).tolist() == [4, 8, 255]
    assert Path("case/out.txt").read_text() == "1\n1\n1\n"
    with pytest.raises(RuntimeError, match="wrote no out"):  # and the old one is not read
        cq.Program("true", **options)({"speed": 4.0})


def test_the_case_may_be_the_folder_that_holds_the_runs():
    write("k", "3\n")
    program = cq.Program("sh -c 'find . -name k | wc -l'", copy=".", keep=True)
    assert [program({"a": 1}), program({"a": 2})] == [1, 1]


@pytest.mark.parametrize("edited", ["case/k", "data.txt", "fine.msh", "s.sh"])
def test_a_study_follows_every_file_that_a_program_is_given(edited):
    def call():
        program = cq.Program("./s.sh --data=data.txt {mesh} {a}", copy="case")
        return cq.integrate(program, {"a": UNIT, "mesh": "fine.msh"}, budget=4, store="s.db")

    for name in ("case/k", "data.txt", "fine.msh"):
        write(name, "1\n")
    script("echo $(cat k ${1#*=} $2) 1")
    call()
    assert not call().diagnostics.notes
    Path(edited).write_text(Path(edited).read_text().replace("1\n", "2\n"))
    with pytest.raises(cq.StoreError, match="another f"):
        call()


def test_a_label_may_be_part_of_a_files_name():
    write("meshes/fine.msh", "2\n")
    assert cq.Program("cat meshes/{level}.msh")({"level": "fine"}) == 2


@pytest.mark.parametrize(
    ("word", "seen"),
    [
        ("{a:.2f} {n:03d} {heat:chi} {heat:chi:.1e} {p[1]} { a }", "0.50 003 2.5 2.5e+00 4 0.5"),
        (
            "${a} ${v:-1} {print $1} {b,c} {} {1..3} {{print}} {a}",
            "${a} ${v:-1} {print $1} {b,c} {} {1..3} {print} 0.5",
        ),
    ],
)
def test_placeholders(word, seen):
    script('printf %s "$1" > seen')
    program = cq.Program(
        ["./s.sh", word], results=lambda folder: float((folder / "seen").read_text() == seen)
    )
    assert program({"a": 0.5, "n": 3.0, "heat:chi": 2.5, "p": np.array([3, 4])}) == 1


@pytest.mark.parametrize("word", ["{A}", "{a!r}", "{a*2}", "{a:q}", "{p[7]}", "{p}", "<%= a %>"])
def test_no_unfilled_placeholder_reaches_the_solver(word):
    with pytest.raises(ValueError, match="The command"):
        cq.integrate(cq.Program(["echo", word]), {"a": UNIT, "p": [UNIT] * 2}, budget=4)
    assert not Path("runs").exists()


def test_a_template_in_another_tools_marks_is_refused():
    write("in.dat", "<%= a %>\n{{ b }}\n")
    with pytest.raises(ValueError, match=r"line 2.*<%= b %>"):
        cq.integrate(cq.Program("cat in.dat", templates="in.dat"), {"a": UNIT, "b": UNIT}, budget=4)


def test_names_in_templates_may_hold_punctuation():
    write(
        "in.dat", "<%= heat:chi %> <%= 2 * mat.E + mat.E.0 %> <%= g.b:c %> <%= 'heat:chi'|length %>"
    )
    inputs = {"heat:chi": 2.5, "mat.E": 3, "mat.E.0": 1, "g": {"b:c": 4}}
    assert cq.Program("cat in.dat", templates="in.dat")(inputs).tolist() == [2.5, 7, 4, 8]


def test_pwd_is_the_runs_folder():
    check = "import os; print(int(os.path.samefile(os.environ['PWD'], '.')))"
    assert cq.Program([sys.executable, "-Sc", check])({"a": 1}) == 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "echo 'Error: no file m.lib' >&2; seq 50 >&2; exit 1",
            {},
            "status 1: Error: no file m.lib",
        ),
        (
            "echo ' *ERROR in e_c3d: nonpositive'; echo jacobian; seq 9",
            {"results": "o"},
            r"no o: \*ERROR.*jacobian",
        ),
        ("echo 'FOAM FATAL ERROR' > solver.log; exit 2", {}, "FOAM FATAL"),
        ("kill -SEGV $$", {}, "signal 11"),
        ("echo 'u = -nan' > o", {"results": "o"}, "u is nan"),
        ("true", {"results": lambda folder: 1 / 0}, "results failed with ZeroDivisionError"),
        ("true", {"results": lambda folder: {"u": [1, np.nan]}}, r"u\[1\] is nan"),
    ],
)
def test_a_failure_explains_itself_and_keeps_its_folder(text, options, message):
    script(text)
    with pytest.raises(RuntimeError, match=message) as caught:
        cq.Program("./s.sh", **options)({"a": 1.0})
    (folder,) = Path("runs").iterdir()
    assert str(folder.absolute()) in str(caught.value)


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        (b"A\n<%= k %> x\r\n<%= k %>\n", b"A\n1 0\r\n0 1 x\r\n1 0\n0 1\n"),
        (b"A\rB\r\n<%= k %>", b"A\rB\r\n1 0\r\n0 1"),
        (b"<% for r in k -%>\r\n<%= r\r\n%>\r\n<% endfor %>\x1c\n", b"1 0\r\n0 1\r\n\x1c\n"),
    ],
)
def test_each_line_of_a_template_keeps_its_end(template, filled):
    write("in.dat", template)
    script("echo 1")
    cq.Program("./s.sh", templates="in.dat", keep=True)({"k": np.eye(2)})
    assert next(Path("runs").glob("*/in.dat")).read_bytes() == filled


@pytest.mark.parametrize(("words", "options"), [("", {"copy": "case"}), ("case", {})])
def test_a_study_is_no_part_of_a_case(words, options):
    write("case/results.dat-runs/run-1/stdout.txt", "old")
    with closing(sqlite3.connect("case/materials.db")) as database:
        database.execute("CREATE TABLE steel (yield)")
    script("echo 1")
    with cq.Study({"a": UNIT}, store="case/results.dat", rng=0) as study:
        study.run(cq.Program(f"./s.sh {words} {{a}}", keep=True, **options), budget=4)
    names = {path.name for path in Path("runs").rglob("*")}
    assert "materials.db" in names
    assert not [name for name in names if name.startswith("results.dat")]


@pytest.mark.parametrize("ending", ["echo 1", "exit 1"])
def test_one_run_leaves_no_copy_of_a_large_file(ending):
    write("mesh.bin", bytes(2**21))
    script(ending)
    with suppress(RuntimeError):
        cq.Program("./s.sh mesh.bin {a}", keep=True)({"a": 1})
    assert sum(path.lstat().st_size for path in Path("runs").rglob("*")) < 2**20


def test_only_programs_that_share_the_machine_are_held_to_one_thread(monkeypatch):
    for name in THREAD_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    script("echo ${OPENBLAS_NUM_THREADS:-0}")
    program = cq.Program("./s.sh")
    with ThreadPoolExecutor(2) as pool:
        assert cq.integrate(program, UNIT, budget=4, executor=pool).mean == 1
        assert cq.integrate(program, UNIT, budget=4).mean == program(0.5) == 0
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "3")
        assert cq.integrate(program, UNIT, budget=4, executor=pool).mean == 3


@pytest.mark.parametrize("workers", [0, 2])
def test_a_call_that_ends_in_an_error_leaves_nothing(workers, monkeypatch):
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("tmp").absolute()))
    script("echo $1")
    cq.integrate(cq.Program("./s.sh"), UNIT, budget=4, store="s.db")
    script("echo 1$1")
    with ThreadPoolExecutor(2) as pool:
        executor = pool if workers else None
        with pytest.raises(cq.StoreError):
            cq.integrate(cq.Program("./s.sh"), UNIT, budget=8, store="s.db", executor=executor)
    assert [*Path("tmp").iterdir(), *Path("runs").iterdir()] == []
