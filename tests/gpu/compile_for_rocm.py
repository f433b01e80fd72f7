"""Compiles the hipified series with Debian's ROCm. ci/rocm runs this file; ci/test does not."""

import re
from pathlib import Path

import pytest

import debian_packages
from gpu_sources import cuda_files, gpu_config, hip_name, hipify

KERNELS = cuda_files(".cu")
BLAS = "aten/src/ATen/cuda/CUDABlas.cpp"
# Debian lacks the hipBLASLt that both files named Blas.cpp need.
HOST_FILES = [name for name in cuda_files(".cpp") if not name.endswith("Blas.cpp")]
# By the size of a wavefront.
TARGETS = {64: "gfx90a", 32: "gfx1030"}
STANDINS = Path(__file__).with_name("rocm_standins")
# As cmake/Dependencies.cmake and LoadHIP.cmake set them.
FLAGS = """
    -std=c++17 -fPIC -D__HIP_PLATFORM_AMD__=1 -DCUDA_HAS_FP16=1 -DUSE_ROCM
    -D__HIP_NO_HALF_OPERATORS__=1 -D__HIP_NO_HALF_CONVERSIONS__=1
    -DTORCH_HIP_VERSION=507 -DROCM_VERSION=50701 -DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_HIP
"""
# Debian's hipBLAS is older than HIPBLAS_V2. This is its own way to take HIP's complex types.
OLD_HIPBLAS = "-DROCM_MATHLIBS_API_USE_HIP_COMPLEX"
# Debian configures MAGMA for CUDA. Its other headers serve HIP too.
HIP_MAGMA = ("-DMAGMA_CONFIG_H", "-DMAGMA_HAVE_HIP")


class Rocm:
    def __init__(self, source, folder):
        self.source, self.folder = source, folder
        self.hip = hipify(source.tree, folder / "hip")
        self.system = debian_packages.root("hipcc", "librocthrust-dev")
        libraries = ("hipblas", "hipsolver", "hipsparse", "rocblas")
        self.headers = debian_packages.headers(*(f"lib{name}-dev" for name in libraries))

    def compile(self, compiler, path, *flags, magma=False):
        enabled = ["AT_ROCM_ENABLED", *(["AT_MAGMA_ENABLED"] if magma else [])]
        template = self.hip / "aten/src/ATen/hip/HIPConfig.h.in"
        config = gpu_config(template, self.folder / "-".join(enabled), *enabled)
        outside = [self.headers, STANDINS]
        if magma:
            outside.append(debian_packages.headers("libmagma-dev"))
            flags += HIP_MAGMA
        command = [compiler, *FLAGS.split(), OLD_HIPBLAS, *flags, config]
        command += [f"-I{self.hip}", f"-I{self.hip}/aten/src", *self.source.include_flags]
        command += [*(f"-isystem{folder}" for folder in outside), path]
        readable = [self.source.tree, self.source.generated, *outside]
        done = debian_packages.run_in(self.system, command, readable, [self.folder])
        assert done.returncode == 0, done.stdout + done.stderr

    def check_syntax(self, path, magma=False):
        self.compile("clang++-17", path, "-fsyntax-only", magma=magma)


@pytest.fixture(scope="module")
def rocm(patched_source, tmp_path_factory):
    return Rocm(patched_source, tmp_path_factory.mktemp("rocm"))


@pytest.mark.parametrize("wavefront", TARGETS, ids=lambda size: f"wave{size}")
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_compile(rocm, name, wavefront):
    target, result = TARGETS[wavefront], rocm.folder / "kernels.o"
    flags = [f"--offload-arch={target}", "-fno-gpu-rdc", "-O2", "-c", "-o", result, "-x", "hip"]
    rocm.compile("hipcc", rocm.hip / hip_name(name), *flags)
    assert f"amdgcn-amd-amdhsa--{target}".encode() in result.read_bytes()


@pytest.mark.parametrize("name", HOST_FILES)
def test_host_syntax(rocm, name):
    path = rocm.hip / hip_name(name)
    rocm.check_syntax(path)
    if "AT_MAGMA_ENABLED" in path.read_text():
        rocm.check_syntax(path, magma=True)


def test_batched_lapack_bindings(rocm):
    """All of HIPBlas.cpp needs hipBLASLt and Composable Kernel, so these are cut out of it."""
    text = (rocm.hip / hip_name(BLAS)).read_text()
    pattern = r"^template <>\s*void ge(?:trf|trs|tri|qrf|ls)Batched<.*?^}$"
    bindings = re.findall(pattern, text, re.MULTILINE | re.DOTALL)
    assert len(bindings) == 5 * 4
    lines = ["#include <ATen/hip/HIPBlas.h>", "#include <ATen/hip/Exceptions.h>"]
    path = rocm.folder / "bindings.cpp"
    path.write_text("\n".join([*lines, "namespace at::cuda::blas {", *bindings, "}"]))
    rocm.check_syntax(path)
