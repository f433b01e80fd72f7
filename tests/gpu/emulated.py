"""A pytest plugin, for a process of its own: the lanes route runs the GPU's kernels, emulated."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from torch.utils.cpp_extension import include_paths

import aten_overlay
from aten_overlay.dropin import cache, cuda, toolchain
from aten_overlay.dropin.units import unit

EMULATOR = Path(__file__).with_name("emulator")


def compile_emulated(folder):
    """The sources as they are, but for the angle brackets of their one launch."""
    sources = shutil.copytree(toolchain.NATIVE / "cuda", folder / "ATen/native/cuda")
    header = sources / "linalg_batched/Launch.cuh"
    text, launches = re.subn(
        r"(\w+<\w+>)\s*<<<(.*?)>>>(\(.*?\));",
        r"emulator::launch(\2, [&] { \1\3; });",
        header.read_text(),
        flags=re.S,
    )
    assert launches == 1
    header.write_text(text)
    library = folder / "emulated.so"
    flags = ["-std=c++20", "-O1", "-fPIC", "-shared", "-fno-strict-aliasing"]
    whole = unit("Cuda.cu", toolchain.INCLUDE, cuda.SOURCES)
    flags += [f"-I{path}" for path in (folder, EMULATOR, toolchain.INCLUDE, whole.parent)]
    flags += [f"-isystem{path}" for path in include_paths()]
    flags += ["-DAT_PER_OPERATOR_HEADERS", f"-include{toolchain.GLUE / 'SingleIsaDispatch.h'}"]
    first = cache.library_for(toolchain.current_target())
    subprocess.run(["c++", *flags, EMULATOR / "Library.cpp", first, "-o", library], check=True)
    return library


def pytest_sessionstart():
    with aten_overlay.enabled():
        torch.ops.load_library(os.environ["EMULATED_LIBRARY"])


@pytest.fixture(autouse=True)
def emulated_kernels_ran(request):
    before = dict(torch.ops.emulator.calls())
    yield
    calls = {name: count - before[name] for name, count in torch.ops.emulator.calls().items()}
    too_large = calls.pop("too large")
    if request.path.name.startswith("test_batched_gpu"):
        assert not too_large
    if request.path.parent.name == "test" and "TestOnCuda" not in request.node.nodeid:
        assert any(calls.values())
