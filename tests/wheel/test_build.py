"""Builds on the host, with a setup.py that packs a tiny wheel. ci/full builds the real one."""

import json
import os
import subprocess
import sys

import pytest

from aten_overlay.build.places import Host
from aten_overlay.cli import main
from scenario import REPOSITORY, write

SETUP = """
import json, os, pathlib, sys, zipfile
cache = pathlib.Path("build/CMakeCache.txt")
with open("build/runs", "a") as runs:
    print(json.dumps([not cache.exists(), os.environ.get("USE_CUDA"), os.environ["MAX_JOBS"]]), file=runs)
cache.touch()
print("[1/2] c++ -Werror=format -c a.cpp")
if pathlib.Path("broken").exists():
    print("a.cpp:1:2: \\x1b[31merror: \\x1b[0mthe first one", *["note"] * 9, "b.cpp:3: error: later", sep="\\n")
    sys.exit(1)
print("[2/2] link")
version = os.environ["PYTORCH_BUILD_VERSION"]
folder = pathlib.Path(sys.argv[2].partition("=")[2])
folder.mkdir()
with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
    wheel.writestr("torch/__init__.py", f"__version__ = {version!r}")
    info = f"torch-{version}.dist-info"
    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: torch\\nVersion: {version}\\n")
    wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
    wheel.writestr(f"{info}/RECORD", "")
"""


@pytest.fixture
def build(s, monkeypatch, capsys):
    write(s.tree / "setup.py", SETUP)
    monkeypatch.setattr(Host, "set_up", lambda self: None)  # It would download PyTorch's needs.

    def build(*flags):
        status = main(["build", *s.flags(), *flags])
        return status, capsys.readouterr()

    return build


def test_the_wheel_names_the_series_and_runs(s, build):
    status, output = build()
    wheel = output.out.splitlines()[-1]
    digest = json.loads((s.tree / ".aten-overlay/state.json").read_text())["digest"]
    assert status == 0 and wheel == str(
        s.tree / f"dist/torch-2.6.0+overlay.{digest}-py3-none-any.whl"
    )
    assert "building: 2/2" in output.err

    program = (
        "import os, sys, torch; print(torch.__version__, os.getcwd(), sys.argv[1]); sys.exit(7)"
    )
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "aten_overlay",
            "run",
            *s.flags(),
            "--",
            "python3",
            "-c",
            program,
            "$HOME; x",
        ],
        cwd=s.project,
        env=os.environ | {"PYTHONPATH": str(REPOSITORY / "tools")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (7, f"2.6.0+overlay.{digest} {s.project} $HOME; x\n")


def test_cmake_is_configured_again_only_for_new_files_or_settings(s, build, monkeypatch):
    monkeypatch.setenv("USE_CUDA", "0")
    monkeypatch.setenv("MAX_JOBS", "5")
    build()
    build("--jobs", "3")
    write(s.project / "overlay/new.cpp", "")
    build()
    write(s.project / "overlay/new.cpp", "edited")
    build()
    monkeypatch.setenv("USE_CUDA", "1")
    build()
    assert [json.loads(line) for line in (s.tree / "build/runs").read_text().splitlines()] == [
        [True, "0", "5"],
        [False, "0", "3"],
        [True, "0", "5"],
        [False, "0", "5"],
        [True, "1", "5"],
    ]


def test_what_a_killed_pack_left_is_cleared(s, build):
    stale = s.tree / "build/bdist.linux-x86_64/wheel/torch-2.6.0+old.dist-info/METADATA"
    write(stale, "")
    assert build()[0] == 0 and not stale.exists()


def test_a_failure_shows_the_first_error_and_the_log(s, build):
    write(s.tree / "broken", "")
    status, output = build()
    assert status == 1 and "failed:\na.cpp:1:2: error: the first one" in output.err
    assert "later" not in output.err and str(s.tree / "build/aten-overlay/build.log") in output.err


def test_test_without_a_wheel_says_to_build(s):
    assert "has no wheel of 2.6.0+overlay.HASH. Run: aten-overlay build" in s.run("--test")
