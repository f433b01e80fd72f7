"""Tools that cannot build the pin are named before the build. Scripts stand in for new ones."""

import shutil
import sys

import pytest

from aten_overlay import OverlayError
from aten_overlay.build.preflight import check_toolchain
from scenario import pinned_source, write

LOOKED_AT = (
    "torch/csrc/dynamo/cpython_defs.c",
    "aten/src/ATen/cuda/cub.cu",
    "c10/util/strong_type.h",
)
GCC_15 = "echo '#define __GNUC__ 15'"
LIBCXX_20 = """case "$*" in *-Wno-invalid-specialization*) ;;
*-fsyntax-only*) echo "error: 'is_arithmetic' cannot be specialized" >&2; exit 1;; esac"""


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for name in LOOKED_AT:
        write(tmp_path / name, (pinned_source() / name).read_bytes())
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    for name in ("CXX", "CXXFLAGS", "USE_CUDA", "USE_GLOO", "USE_FBGEMM", "USE_DISTRIBUTED"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def script(path, text):
    write(path, f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_this_machines_tools_pass(tree, capsys):
    check_toolchain(tree)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("program", "text", "message", "cure"),
    [
        ("bin/nvcc", "echo 'Cuda compilation tools, release 13.0'", "CUDA 13", ("USE_CUDA", "off")),
        ("c++", LIBCXX_20, r"libc\+\+ 20", ("CXXFLAGS", "-Wno-invalid-specialization")),
        ("c++", GCC_15, "gloo", ("CXXFLAGS", "-include cstdint")),
        ("c++", GCC_15, "gloo", ("USE_GLOO", "0")),
    ],
)
def test_the_advice_cures_the_refusal(tree, monkeypatch, program, text, message, cure):
    write(tree / "third_party/gloo/gloo/types.h", "#include <iostream>\n")
    path = script(tree / program, text)
    if program == "c++":
        monkeypatch.setenv("CXX", path)
    with pytest.raises(OverlayError, match=f"{message}.*{cure[0]}"):
        check_toolchain(tree)
    monkeypatch.setenv(*cure)
    check_toolchain(tree)


def test_python_3_14_is_refused_until_the_tree_takes_it(tree, monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 14, 0))
    with pytest.raises(OverlayError, match=r"Python 3\.11 to 3\.13"):
        check_toolchain(tree)
    shutil.rmtree(tree / "torch")
    check_toolchain(tree)


def test_fbgemm_gets_a_warning(tree, monkeypatch, capsys):
    write(tree / "third_party/fbgemm/CMakeLists.txt", "-Werror")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setenv("CXX", script(tree / "c++", GCC_15))
    check_toolchain(tree)
    assert "USE_FBGEMM=0" in capsys.readouterr().err
