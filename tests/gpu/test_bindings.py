"""The series' host code for CUDA compiles against the pin, and upstream's hipify converts it."""

import re
import subprocess
from collections import Counter

import pytest

import debian_packages
from gpu_sources import cuda_files, gpu_config, hip_name, hipify
from scenario import pinned_source
from toolkit import cuda_home

HOST_FILES = cuda_files(".cpp")
# Names of NVIDIA's libraries, and those of PyTorch that a ROCm build lacks. at::cuda stays.
CUDA_NAME = re.compile(
    r"""\b(?: cu(?:da|blas|solver|sparse)?[A-Z]\w* | CU(?:BLAS|SOLVER|SPARSE|DART)?_\w+
            | CUDA_[RC]_\w+ | C10_CUDA_\w+ | c10::cuda\b | (?:ATen|c10|native)/cuda/
            | cu(?:da|blas|solver|sparse)\w*\.h\b )""",
    re.VERBOSE,
)
COMMENT_OR_STRING = re.compile(r'//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"')
ONLY_FOR_NVIDIA = re.compile(r"#if defined\(__CUDA_ARCH__\).*?#e(?:lse|ndif)", re.S)


def cuda_names(path):
    text = ONLY_FOR_NVIDIA.sub("", path.read_text()) if path.exists() else ""
    return Counter(CUDA_NAME.findall(COMMENT_OR_STRING.sub("", text)))


def check_syntax(patched_source, name, *flags):
    toolkit = cuda_home() / "include"
    command = ["g++", "-std=c++17", "-fsyntax-only", "-DUSE_CUDA", *flags]
    command += [*patched_source.include_flags, "-isystem", toolkit, "-isystem", toolkit / "cccl"]
    done = subprocess.run([*command, patched_source.tree / name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", HOST_FILES)
def test_syntax_without_magma(patched_source, name):
    # Without this, LinearAlgebraStubs.cpp is empty.
    lazy = ["-DBUILD_LAZY_CUDA_LINALG"] if name.endswith("/LinearAlgebraStubs.cpp") else []
    check_syntax(patched_source, name, *lazy)


def test_syntax_with_magma(patched_source, tmp_path):
    """As upstream's wheels are built, with linalg in a library that is loaded on first use."""
    tree = patched_source.tree
    names = [n for n in HOST_FILES if "AT_MAGMA_ENABLED" in (tree / n).read_text()]
    assert names
    config = gpu_config(tree / "aten/src/ATen/cuda/CUDAConfig.h.in", tmp_path, "AT_MAGMA_ENABLED")
    magma = debian_packages.headers("libmagma-dev")
    for name in names:
        check_syntax(patched_source, name, config, "-isystem", magma, "-DBUILD_LAZY_CUDA_LINALG")


def test_each_linalg_stub_has_a_lazy_entry(patched_source):
    def stubs(*paths):
        texts = (path.read_text() for path in paths)
        return set(re.findall(r"REGISTER_CUDA_DISPATCH\((\w+)", "".join(texts)))

    cuda = patched_source.tree / "aten/src/ATen/native/cuda"
    assert stubs(*cuda.glob("linalg/*.cpp")) == stubs(cuda / "LinearAlgebraStubs.cpp")


def test_hipify_leaves_no_cuda_name_that_we_added(patched_source, tmp_path):
    hip, pin = hipify(patched_source.tree, tmp_path), pinned_source()
    added, left = set(), set()
    for name in cuda_files():
        assert (hip / hip_name(name)).exists(), f"hipify passed over {name}"
        ours = cuda_names(patched_source.tree / name) - cuda_names(pin / name)
        added.update(ours)
        left.update((name, word) for word in ours & cuda_names(hip / hip_name(name)))
    assert {"cublasZgetriBatched", "cuDoubleComplex"} <= added
    assert not left
