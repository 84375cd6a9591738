"""A file is replaced only by a whole one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from condquad._files import replacing

pytestmark = pytest.mark.skipif(os.name == "nt", reason="it needs POSIX links, modes and limits")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("option", "name"), [("--out", "old.json"), ("--plot", "old.png")])
def test_a_write_that_fails_leaves_the_old_file(option, name):
    Path("runs.csv").write_text("t,y\n" + "".join(f"{t},{2 * t}\n" for t in range(12)))
    Path(name).write_text("old")
    limited = (
        "import resource, matplotlib.pyplot; from condquad._cli.app import main; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)); main()"
    )
    words = f"fit runs.csv --y y --theta t {option} {name}".split()
    command = [sys.executable, "-B", "-c", limited, *words]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode
    assert name in done.stderr
    assert "Traceback" not in done.stderr
    assert Path(name).read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"runs.csv", name}


def test_an_interrupt_leaves_no_draft():
    def write():
        with replacing(Path("new.csv")) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert not list(Path().iterdir())


def test_a_link_and_the_permissions_stay():
    target = Path("target.csv")
    target.touch()
    target.chmod(0o640)
    Path("link.csv").symlink_to(target)
    Path("plain.csv").touch()
    for name in ("link.csv", "new.csv"):
        with replacing(Path(name)) as draft:
            draft.write_text("new")
    assert Path("link.csv").is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
    assert Path("new.csv").stat().st_mode == Path("plain.csv").stat().st_mode


def test_a_stream_is_written_in_place():
    os.mkfifo("pipe")
    with Path("redirected.txt").open("w") as file:
        Path("link").symlink_to(f"/dev/fd/{file.fileno()}")
        for path in map(Path, ("pipe", "link", f"/dev/fd/{file.fileno()}")):
            with replacing(path) as draft:
                assert draft == path
