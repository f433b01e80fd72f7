"""The compile and its cache. A one-line source stands in for the kernels."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

from aten_overlay import OverlayError
from aten_overlay.dropin import cache, cuda, toolchain
from scenario import REPOSITORY, write

PROGRAM = """
import ctypes, sys
from aten_overlay.dropin import cache, toolchain
cache.sources = lambda: [sys.argv[1]]
cache.compile_flags = lambda isa: ["-DANSWER=sizeof(\\"$a b\\")"]
print(ctypes.CDLL(cache.library_for(toolchain.Target("2.6", "DEFAULT", "key"))).answer())
"""


def start(folder):
    env = {"PYTHONPATH": str(REPOSITORY / "tools"), "ATEN_OVERLAY_CACHE": str(folder / "the cache")}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM, folder / "a folder/source.cpp"],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def open_if_read(pipe):
    with contextlib.suppress(OSError):
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)


def test_a_killed_compile_then_two_processes_at_once(tmp_path):
    # The compiler blocks on a pipe, so the kill surely comes in the middle.
    os.mkfifo(tmp_path / "pipe")
    write(tmp_path / "a folder/source.cpp", '#include "../pipe"\n')
    with start(tmp_path) as doomed:
        while (writer := open_if_read(tmp_path / "pipe")) is None:
            assert doomed.poll() is None, doomed.stderr.read()
            time.sleep(0.05)
        os.killpg(doomed.pid, signal.SIGKILL)
    (tmp_path / "pipe").unlink()
    os.close(writer)
    assert not list(tmp_path.glob("the cache/*/*.so"))

    write(tmp_path / "a folder/source.cpp", 'extern "C" int answer() { return ANSWER; }\n')
    outputs = [process.communicate() for process in [start(tmp_path), start(tmp_path)]]
    assert [out for out, _ in outputs] == ["5\n", "5\n"], outputs
    assert sum("compiling the kernels" in err for _, err in outputs) == 1
    assert any("compiling: 2/2" in err for _, err in outputs)
    assert any(re.search(r"took \d+\.\d GB of memory", err) for _, err in outputs)
    assert not list(tmp_path.glob("the cache/*/build-*"))
    assert start(tmp_path).communicate() == ("5\n", "")


def test_a_damaged_library_is_made_again_or_refused(tmp_path, monkeypatch):
    write(tmp_path / "a folder/source.cpp", 'extern "C" int answer() { return ANSWER; }\n')
    start(tmp_path).communicate()
    (library,) = tmp_path.glob("the cache/*/*.so")
    os.truncate(library, 5000)
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "no-such-compiler")
        assert "is damaged, and the drop-in needs a C++" in start(tmp_path).communicate()[1]
    out, err = start(tmp_path).communicate()
    assert out == "5\n" and "is damaged, and is made again" in err


def test_compiling_does_not_load_the_library(tmp_path):
    """It may be for a wider instruction set than this processor's."""
    source = '#include <cstdio>\nint said = std::puts("loaded");\n'
    write(tmp_path / "a folder/source.cpp", source + 'extern "C" int answer() { return 5; }\n')
    assert "loaded" in start(tmp_path).communicate()[0]
    assert "loaded" not in next(tmp_path.glob("the cache/*/compile.log")).read_text()


def test_a_failed_compile_shows_its_error(tmp_path):
    write(tmp_path / "a folder/source.cpp", "#error no luck\n")
    assert "error: #error no luck" in start(tmp_path).communicate()[1]


def test_a_cache_that_cannot_be_written(tmp_path):
    write(tmp_path / "the cache", "a file")
    assert "Set ATEN_OVERLAY_CACHE" in start(tmp_path).communicate()[1]


def test_the_key_follows_torch_sources_flags_and_isa(monkeypatch, tmp_path):
    first = toolchain.current_target().key
    monkeypatch.setattr(toolchain, "INCLUDE", shutil.copytree(toolchain.INCLUDE, tmp_path / "src"))
    assert toolchain.current_target().key == first
    other_isa = "AVX2" if torch.backends.cpu.get_cpu_capability() != "AVX2" else "DEFAULT"
    keys = {first}
    for change in (
        lambda: write(tmp_path / "src/ATen/native/linalg_batched/algorithms/Lane.h", ""),
        lambda: monkeypatch.setattr(torch.version, "git_version", "other"),
        lambda: monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: other_isa),
        lambda: monkeypatch.setenv("ATEN_OVERLAY_CXXFLAGS", "-Iother"),
    ):
        change()
        key = toolchain.current_target().key
        assert key not in keys
        keys.add(key)


def test_the_units_include_each_source_once():
    included = []
    for source in toolchain.sources():
        included += re.findall(r"(\w+\.cpp)>", source.read_text()) or [source.name]
    files = [*toolchain.NATIVE.rglob("*.cpp"), *toolchain.GLUE.rglob("*.cpp")]
    assert sorted(included) == sorted(f.name for f in files if f.parent.parent.name != "cuda")


def test_each_cuda_source_is_compiled():
    files = [*toolchain.NATIVE.glob("cuda/**/*.cu"), *toolchain.NATIVE.glob("cuda/**/*.cpp")]
    assert sorted(files) == cuda.SOURCES


def test_no_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("ATEN_OVERLAY_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(OverlayError, match=r"'no-such-compiler' does not run\. Install GCC"):
        cache.library_for_this_machine()


@pytest.mark.parametrize("version", ["2.5.1+cpu", "1.13.0", "3.0.0a0"])
def test_an_unsupported_torch(version):
    with pytest.raises(OverlayError, match="pip install 'torch>="):
        toolchain.check_torch(version)
