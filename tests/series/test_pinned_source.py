"""The real series against the real source, which is fetched into the cache once."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from aten_overlay.cli import main
from aten_overlay.dropin import toolchain
from aten_overlay.pin import Pin
from aten_overlay.series.model import load_series
from scenario import REPOSITORY, pinned_source, snapshot, write

SERIES = load_series(REPOSITORY)
TOUCHED = sorted({name for patch in SERIES.patches for name in patch.touches})


def apply(tree, *flags):
    assert main(["apply", "--torch-src", str(tree), *flags]) == 0


@pytest.fixture(scope="module")
def source():
    return pinned_source()


def test_the_fingerprint_is_the_sources(source):
    pin = Pin.load(REPOSITORY)
    sums = "".join(f"{digest}  {name}\n" for name, digest in pin.fingerprint.items())
    subprocess.run(["sha256sum", "--check"], input=sums, text=True, cwd=source, check=True)
    assert not set(pin.fingerprint) & set(TOUCHED)


@pytest.mark.parametrize("debian_patches", [True, False])
def test_the_series_applies_and_reverts(source, tmp_path, debian_patches, capsys):
    # Quilt keeps each file as it was before each of Debian's patches.
    backups = [
        source / ".pc" / name for name in (source / ".pc/applied-patches").read_text().split()
    ]
    for name in ("version.txt", *TOUCHED):
        versions = [] if debian_patches else [folder / name for folder in backups]
        write(
            tmp_path / name, next(p for p in [*versions, source / name] if p.exists()).read_bytes()
        )
    before = snapshot(tmp_path)
    apply(tmp_path)
    assert snapshot(tmp_path, state=False) != before
    apply(tmp_path, "--revert")
    assert snapshot(tmp_path) == before
    assert "already has" not in capsys.readouterr().out


def test_torchgen_and_the_syntax_of_each_patched_file(source, tmp_path):
    tree, generated = tmp_path / "pytorch", tmp_path / "generated"
    shutil.copytree(source, tree, symlinks=True)
    apply(tree)
    torchgen = ["-m", "torchgen.gen", "-s", "aten/src/ATen", "-d", generated / "ATen"]
    options = ["--per-operator-headers", "--generate", "headers"]
    subprocess.run([sys.executable, *torchgen, *options], cwd=tree, check=True)
    native = "aten/src/ATen/native"
    autograd = ["-m", "tools.autograd.gen_autograd", f"{native}/native_functions.yaml"]
    autograd += [f"{native}/tags.yaml", "torch/csrc/autograd/generated", "tools/autograd"]
    subprocess.run([sys.executable, *autograd], cwd=tree, check=True)
    config = (tree / "aten/src/ATen/Config.h.in").read_text()
    config = re.sub("@(USE_LAPACK|USE_BLAS|AT_PARALLEL_OPENMP)@", "1", config)
    write(generated / "ATen/Config.h", re.sub(r"@\w+@", "0", config))
    write(generated / "c10/macros/cmake_macros.h", "")
    # Debian's source has no submodules, and the installed torch has the one header that is needed.
    shutil.copy(Path(torch.__file__).with_name("include") / "cpuinfo.h", generated)

    def check(name):
        if name.endswith(".py"):
            return subprocess.run([sys.executable, "-m", "py_compile", name], cwd=tree).returncode
        flags = ["-std=c++17", "-fsyntax-only", "-fopenmp", "-I.", "-Iaten/src", f"-I{generated}"]
        flags += ["-DAT_PER_OPERATOR_HEADERS", "-DCPU_CAPABILITY=DEFAULT"]
        return subprocess.run(["c++", *flags, name], cwd=tree).returncode

    names = [n for n in TOUCHED if n.endswith((".cpp", ".py")) and "/cuda/" not in n]
    names += [str(unit) for unit in toolchain.sources() if "Hooks" not in unit.name]
    with ThreadPoolExecutor(2) as pool:
        assert dict(zip(names, pool.map(check, names), strict=True)) == dict.fromkeys(names, 0)
