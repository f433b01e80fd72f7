"""The real series against the real source, which is fetched into the cache once."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from aten_overlay.dropin import toolchain
from aten_overlay.pin import Pin
from patched import SERIES, TOUCHED
from scenario import REPOSITORY, pinned_source, snapshot, write


@pytest.fixture(scope="module")
def source():
    return pinned_source()


def test_the_fingerprint_is_the_sources(source):
    pin = Pin.load(REPOSITORY)
    sums = "".join(f"{digest}  {name}\n" for name, digest in pin.fingerprint.items())
    subprocess.run(["sha256sum", "--check"], input=sums, text=True, cwd=source, check=True)
    assert not set(pin.fingerprint) & set(TOUCHED)


@pytest.mark.parametrize("debian_patches", [True, False])
def test_the_series_applies_and_reverts(source, s, debian_patches):
    s.project, s.tree = REPOSITORY, s.folder / "real"
    # Quilt keeps each file as it was before each of Debian's patches.
    backups = [
        source / ".pc" / name for name in (source / ".pc/applied-patches").read_text().split()
    ]
    for name in ("version.txt", *TOUCHED):
        versions = [] if debian_patches else [folder / name for folder in backups]
        if original := next((p for p in [*versions, source / name] if p.exists()), None):
            write(s.tree / name, original.read_bytes())
    before = snapshot(s.tree)
    assert "already has" not in s.ok()
    assert snapshot(s.tree, state=False) != before
    s.ok("--revert")
    assert snapshot(s.tree) == before


def test_the_syntax_of_each_patched_file(patched_source):
    tree = patched_source.tree

    def check(name):
        if name.endswith(".py"):
            return subprocess.run([sys.executable, "-m", "py_compile", name], cwd=tree).returncode
        flags = ["-std=c++17", "-fsyntax-only", "-fopenmp", "-DCPU_CAPABILITY=DEFAULT"]
        command = ["c++", *flags, *patched_source.include_flags, "-x", "c++", name]
        return subprocess.run(command, cwd=tree).returncode

    # tests/gpu checks the CUDA files, and only a Mac has the headers that upstream's .mm need.
    names = [n for n in TOUCHED if n.endswith((".cpp", ".py")) and (tree / n).exists()]
    names = [n for n in names if n.endswith(".py") or "/cuda/" not in n]
    # A template becomes C++ only in the code generator.
    names = [n for n in names if "/templates/" not in n]
    names += [str(unit) for unit in toolchain.sources() if unit.stem not in ("Hooks", "Rules")]
    names += [name for name in SERIES.overlay if name.endswith(".mm")]
    with ThreadPoolExecutor(2) as pool:
        assert dict(zip(names, pool.map(check, names), strict=True)) == dict.fromkeys(names, 0)
