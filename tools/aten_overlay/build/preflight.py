"""Finds, in seconds, the tools on which a build of this tree is known to fail after an hour.

Each check looks for the offending code in the tree, so it lapses once the pin moves past it.
The numbers are those of reports in pytorch/pytorch.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..commands import require, run
from ..errors import OverlayError
from ..nvcc import cuda_release


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def _is_on(*features: str) -> bool:
    settings = (os.environ.get(f"USE_{feature}", "").upper() for feature in features)
    return not any(setting in ("0", "OFF", "NO", "FALSE", "N") for setting in settings)


def _compiler() -> list[str]:
    return shlex.split(f"{os.environ.get('CXX') or 'c++'} {os.environ.get('CXXFLAGS', '')}")


def _compiler_versions() -> tuple[int, int]:
    """The major versions of GCC and of Clang. One of them is 0."""
    require(_compiler()[0], advice="Install a C++ compiler, or point CXX at one.")
    macros = run(*_compiler(), "-dM", "-E", "-x", "c++", os.devnull)
    numbers = {name: int(value) for name, value in re.findall(r"#define (\w+) (\d+)\n", macros)}
    clang = numbers.get("__clang_major__", 0)
    return 0 if clang else numbers.get("__GNUC__", 0), clang


def _failures(tree: Path, gcc: int) -> Iterator[str]:
    frames = _text(tree / "torch/csrc/dynamo/cpython_defs.c")
    if sys.version_info >= (3, 14) and "#if IS_PYTHON_3_14_PLUS\n#error" in frames:
        yield "Dynamo does not compile for Python 3.14 (#156595). Use Python 3.11 to 3.13."

    has_old_cub = "cub::TransformInputIterator" in _text(tree / "aten/src/ATen/cuda/cub.cu")
    if has_old_cub and _is_on("CUDA") and cuda_release() >= 13:
        yield (
            "ATen uses iterators that CUDA 13's cub has dropped (#153373). "
            "Point CUDA_HOME at CUDA 12, or set USE_CUDA=0."
        )

    if (header := tree / "c10/util/strong_type.h").is_file():
        command = [*_compiler(), "-std=c++17", "-fsyntax-only", "-x", "c++", str(header)]
        done = subprocess.run(command, capture_output=True)
        if done.returncode and b"cannot be specialized" in done.stderr:
            yield (
                "c10 specializes std::is_arithmetic, which libc++ 20 and Xcode 26 refuse "
                "(#150901). Add -Wno-invalid-specialization to CXXFLAGS."
            )

    types = _text(tree / "third_party/gloo/gloo/types.h")
    lacks_include = types and "<cstdint>" not in types and "cstdint" not in " ".join(_compiler())
    if lacks_include and gcc >= 15 and _is_on("DISTRIBUTED", "GLOO"):
        yield (
            "gloo lacks an include that GCC 15 needs (#153933). "
            "Add '-include cstdint' to CXXFLAGS, or set USE_GLOO=0."
        )


def check_toolchain(tree: Path) -> None:
    gcc, clang = _compiler_versions()
    if failures := list(_failures(tree, gcc)):
        raise OverlayError("\n  ".join(["the build would fail with these tools:", *failures]))
    # Which warnings a compiler gives depends on its minor version too, so this one only warns.
    is_strict = "-Werror" in _text(tree / "third_party/fbgemm/CMakeLists.txt")
    is_built = _is_on("FBGEMM") and platform.machine() == "x86_64"
    if is_strict and is_built and (gcc >= 12 or clang >= 18) and "-w" not in _compiler():
        print(
            "aten-overlay: FBGEMM treats warnings as errors, and has failed with GCC from 12 and "
            "Clang from 18 (#150846, #139962). Add -w to CXXFLAGS, or set USE_FBGEMM=0.",
            file=sys.stderr,
            flush=True,
        )
