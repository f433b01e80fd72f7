"""The drop-in on a machine that has no compiler."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from aten_overlay.build.suites import openmp_runtimes
from aten_overlay.dropin.toolchain import current_target, instruction_sets, torch_release
from scenario import REPOSITORY, snapshot, write

EXAMPLE = re.search(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)[1]


def compile_with(site, *flags):
    command = [sys.executable, "-m", "aten_overlay", "compile", *map(str, flags)]
    env = os.environ | {"PYTHONPATH": str(site)}
    return subprocess.check_output(command, cwd=site.parent, env=env, text=True).splitlines()


def without_a_compiler(python, program, cache, **variables):
    env = {"PATH": "/no/such/folder", "ATEN_OVERLAY_CACHE": str(cache), **variables}
    return subprocess.run([python, "-c", program], cwd="/", env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def libraries(site):
    """A library for each instruction set, with the widest first."""
    return dict(zip(instruction_sets(), map(Path, compile_with(site)), strict=True))


@pytest.mark.slow
def test_a_shipped_cache_is_only_read_and_suits_the_processor(site, libraries, tmp_path):
    program = f"{EXAMPLE}\nprint(open('/proc/self/maps').read())"
    for library in libraries.values():
        shutil.copytree(library.parent, tmp_path / library.parent.name)
    for folder in (tmp_path, *tmp_path.iterdir()):
        folder.chmod(0o555)
    before = snapshot(tmp_path, times=True)
    for isa in {current_target().isa, "DEFAULT"}:
        variables = {"PYTHONPATH": str(site), "ATEN_CPU_CAPABILITY": isa.lower()}
        done = without_a_compiler(sys.executable, program, tmp_path, **variables)
        assert done.stdout.startswith("inv: lanes"), done.stderr
        assert libraries[isa].parent.name in done.stdout
        assert len(openmp_runtimes(done.stdout)) == 1
    assert snapshot(tmp_path, times=True) == before


@pytest.mark.slow
def test_a_narrower_library_serves_in_place_of_a_missing_one(site, libraries, tmp_path):
    shutil.copytree(libraries["DEFAULT"].parent, tmp_path / libraries["DEFAULT"].parent.name)
    done = without_a_compiler(sys.executable, EXAMPLE, tmp_path, PYTHONPATH=str(site))
    assert done.stdout.startswith("inv: lanes"), done.stderr


@pytest.mark.parametrize("has_every_isa", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_binary_wheel(site, tmp_path, has_every_isa):
    flags = [] if has_every_isa else ["--isa", current_target().isa.lower()]
    (wheel,) = compile_with(site, "--wheel", tmp_path / "dist", *flags)
    assert f"+torch{torch_release()}-py3-none-" in wheel and "-any" not in wheel
    fresh, cache = tmp_path / "fresh", tmp_path / "no cache"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", fresh], check=True)
    python = fresh / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", wheel], check=True)
    # The environment borrows this one's torch.
    (packages,) = fresh.glob("lib/*/site-packages")
    write(packages / "torch.pth", sysconfig.get_path("purelib"))

    done = without_a_compiler(python, EXAMPLE, cache)
    assert done.stdout.startswith("inv: lanes") and not done.stderr and not cache.exists()
    program = "import torch, aten_overlay; print(aten_overlay.is_enabled())"
    assert without_a_compiler(python, program, cache, ATEN_OVERLAY="strict").stdout == "True\n"

    # Another release, a nightly, another commit, and the same source with other settings.
    program = f"""
import torch, aten_overlay
from unittest import mock
for other in (
    mock.patch("torch.__version__", "2.99.0"),
    mock.patch("torch.__version__", "{torch_release()}.0.dev20260101+cpu"),
    mock.patch("torch.version.git_version", "0" * 40),
    mock.patch("torch.compiled_with_cxx11_abi", lambda abi=torch.compiled_with_cxx11_abi(): not abi),
    mock.patch("torch.__config__._cxx_flags", lambda: "-D_GLIBCXX_DEBUG"),
):
    with other:
        try:
            aten_overlay.enable()
        except aten_overlay.OverlayError as error:
            print(error)
assert not torch.ops.loaded_libraries
"""
    done = without_a_compiler(python, program, cache)
    assert (done.returncode, done.stdout.count("Install a wheel for that")) == (0, 5), done.stderr
    assert re.search(r"compiled for torch-2\.\d+ .* this is torch 2\.99\.0", done.stdout)

    for library in packages.rglob("*.so"):
        os.truncate(library, 99999)
    done = without_a_compiler(python, EXAMPLE, cache)
    assert done.returncode == 1 and "is damaged. Install aten-overlay again" in done.stderr
