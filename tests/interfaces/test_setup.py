"""What `make` does with an old .venv, and what the command prints when it exits."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def make(*words):
    return subprocess.run(["make", *words], capture_output=True, text=True)


@pytest.fixture
def venv(tmp_path):
    """A finished .venv, beside the project's Makefile."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    script(tmp_path / ".venv/bin/pip", "")
    for name in ("pyvenv.cfg", "installed"):
        (tmp_path / ".venv" / name).touch()
    return tmp_path / ".venv"


@pytest.mark.parametrize(("python", "rebuilt"), [("exit 0", False), ("exit 1", True)])
def test_only_a_venv_of_an_older_python_is_rebuilt(venv, python, rebuilt):
    script(venv / "bin/python", python)
    planned = make("--dry-run", "setup").stdout
    assert ("venv --clear" in planned, "pip install" in planned) == (rebuilt, rebuilt)


def test_an_old_venv_stays_when_there_is_no_newer_python(venv):
    script(venv / "bin/python", "exit 1")
    done = make("setup", f"PYTHON={venv}/bin/python")
    assert (done.returncode, (venv / "installed").exists()) == (2, True)
    assert "Python 3.15 or newer is needed" in done.stderr


def test_nothing_is_printed_after_a_command_that_loaded_a_model(folder):
    Path("replies.csv").write_text("prompt,response\nSing,La la la goes the song.")
    code = (
        "import atexit; atexit.register(print, 'leaked 3 types');"
        "from workbench.cli.main import run; run()"
    )
    words = [sys.executable, "-c", code, "judge", "replies.csv", "--judge", folder]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("\n")) == (0, 1)
    assert done.stderr.splitlines()[-1].endswith("successes")
    assert "Loading weights" not in done.stderr
