"""The two places where a wheel is built and run: this machine, and a Debian root."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..commands import require, run
from ..errors import OverlayError
from ..pin import Pin
from ..resources import cache_folder
from . import debian
from .preflight import check_toolchain
from .root import make_root

PACKAGES = """
    git cmake ninja-build clang-19 libomp-19-dev g++ mold ccache patch
    python3-dev python3-venv python3-numpy python3-scipy python3-yaml python3-setuptools
    python3-wheel python3-typing-extensions python3-sympy python3-networkx python3-jinja2
    python3-fsspec python3-filelock python3-expecttest python3-hypothesis python3-pytest
    python3-psutil python3-pybind11 libopenblas-openmp-dev libcpuinfo-dev libcpp-httplib-dev
    libeigen3-dev libfmt-dev libfp16-dev libflatbuffers-dev libfxdiv-dev libonnx-dev
    libprotobuf-dev libprotoc-dev libpsimd-dev libpthreadpool-dev libsleef-dev
    flatbuffers-compiler-dev protobuf-compiler nlohmann-json3-dev pybind11-dev
"""
FEATURES_OFF = """
    CUDA ROCM XPU DISTRIBUTED MKLDNN FBGEMM KINETO ITT NNPACK XNNPACK PYTORCH_QNNPACK NUMA
    FLASH_ATTENTION MEM_EFF_ATTENTION
"""
ROOT_BUILD_SETTINGS = {
    "PATH": "/usr/bin:/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "CC": "clang-19",
    "CXX": "clang++-19",
    "LDFLAGS": "-fuse-ld=mold",
    # Without the next two, ccache refuses every file that uses the precompiled header.
    "CCACHE_SLOPPINESS": "pch_defines,time_macros",
    "CXXFLAGS": "-w -fpch-instantiate-templates -Xclang -fno-pch-timestamp",
    "USE_PRECOMPILED_HEADERS": "1",
    # Or CMake links libgomp to Clang's code, and the wheel cannot be imported.
    "CMAKE_LIBRARY_PATH": "/usr/lib/llvm-19/lib",
    "USE_SYSTEM_LIBS": "ON",
    "ONNX_NAMESPACE": "onnx",
    "BLAS": "OpenBLAS",
    "BUILD_TEST": "0",
    **{f"USE_{feature}": "0" for feature in FEATURES_OFF.split()},
}
# The tree is always here in the root, so a build survives a move of the tree.
MOUNT = "/src/pytorch"
SYSTEM_FOLDERS = ("usr", "etc", "bin", "sbin", "lib", "lib64")


def work_folder(tree: Path) -> Path:
    """For logs and the wheel's virtual environment. Git ignores build/."""
    return tree / "build/aten-overlay"


class Host:
    """Builds as upstream does, with the user's compilers and settings."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.python = sys.executable
        self.venv = work_folder(tree) / "venv"

    def set_up(self) -> None:
        if (self.tree / ".gitmodules").exists() and not any(self.tree.glob("third_party/fmt/*")):
            raise OverlayError(
                f"{self.tree} lacks its submodules. "
                "Run there: git submodule update --init --recursive"
            )
        check_toolchain(self.tree)
        self.make_venv()
        # The pin's submodules ask for CMake policies that CMake 4 has dropped.
        self.pip_install("--requirement", "requirements.txt", "cmake<4", "wheel", "scipy", "pytest")

    def settings(self) -> dict[str, str]:
        """What CMake must be configured again for."""
        return {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("USE_", "BUILD_", "CMAKE_"))
            or name in ("BLAS", "CC", "CXX", "CFLAGS", "CXXFLAGS")
        }

    def for_build(self, command: Sequence[str], env: Mapping[str, str]) -> list[str]:
        """The command line that runs `command` in the tree, to build."""
        return self.with_wheel(
            ["env", *(f"{name}={value}" for name, value in env.items()), *command]
        )

    def with_wheel(self, command: Sequence[str]) -> list[str]:
        """The command line that runs `command` with the wheel's python3 first on PATH."""
        path = os.pathsep.join([str(self.venv / "bin"), os.environ.get("PATH", os.defpath)])
        return ["env", f"PATH={path}", *command]

    def make_venv(self) -> None:
        if not (self.venv / "bin/pip").exists():
            run(
                *self.with_wheel(
                    [self.python, "-m", "venv", "--system-site-packages", str(self.venv)]
                )
            )

    def pip_install(self, *arguments: str) -> None:
        run(*self.with_wheel(["python3", "-m", "pip", "install", *arguments]), cwd=self.tree)


class DebianRoot(Host):
    """Builds in a root of the pin's Debian suite, whose libraries stand in for the submodules."""

    def __init__(self, tree: Path, root: Path, suite: str, mirror: str | None) -> None:
        require("bwrap", advice="A Debian tree builds and runs in a root: apt install bubblewrap")
        super().__init__(tree)
        self.python = "/usr/bin/python3"
        self.root = root
        self.suite = suite
        self.mirror = mirror

    def set_up(self) -> None:
        log = work_folder(self.tree) / "root.log"
        make_root(self.root, self.suite, PACKAGES.split(), self.mirror, log)
        debian.prepare(self.tree)
        # The header that upstream ships is for another release of flatbuffers than Debian's.
        folder = "torch/csrc/jit/serialization"
        fresh = (work_folder(self.tree) / "mobile_bytecode_generated.h").relative_to(self.tree)
        flatc = ["flatc", "--cpp", "--gen-mutable", "--scoped-enums", "-o", str(fresh.parent)]
        run(*self.for_build([*flatc, f"{folder}/mobile_bytecode.fbs"], {}))
        header = self.tree / folder / fresh.name
        if header.read_bytes() != (self.tree / fresh).read_bytes():
            (self.tree / fresh).replace(header)

    def settings(self) -> dict[str, str]:
        return ROOT_BUILD_SETTINGS

    def for_build(self, command: Sequence[str], env: Mapping[str, str]) -> list[str]:
        # Its own process namespace ends every compiler when the build is killed.
        sandbox = ["bwrap", "--die-with-parent", "--unshare-pid", "--clearenv"]
        sandbox += ["--bind", str(self.root), "/", "--dev", "/dev", "--proc", "/proc"]
        sandbox += ["--tmpfs", "/tmp", "--bind", str(self.tree), MOUNT, "--chdir", MOUNT]
        for name, value in {**ROOT_BUILD_SETTINGS, **env}.items():
            sandbox += ["--setenv", name, value]
        return [*sandbox, *command]

    def with_wheel(self, command: Sequence[str]) -> list[str]:
        """The root's programs and libraries, and everything else of this machine where it is."""
        if not (self.root / "usr").is_dir():
            raise OverlayError(
                f"there is no build root in {self.root}. Build, or pass --build-root."
            )
        for path in (self.tree, Path.cwd()):
            if path.parts[1:2] and path.parts[1] in SYSTEM_FOLDERS:
                raise OverlayError(f"the build root hides {path}. Work outside /{path.parts[1]}.")
        sandbox = ["bwrap", "--die-with-parent"]
        for name in SYSTEM_FOLDERS:
            sandbox += ["--ro-bind-try", str(self.root / name), f"/{name}"]
        for entry in sorted(Path("/").iterdir()):
            if entry.is_dir() and entry.name not in SYSTEM_FOLDERS:
                sandbox += ["--dev-bind", str(entry), str(entry)]
        # OpenBLAS asks for GCC's OpenMP. Clang's, which torch uses, has the same functions.
        libraries = self.root / "usr/lib"
        for gnu in libraries.glob("*/libgomp.so.1.*"):
            for folder in ("/lib", "/usr/lib"):
                link = f"{folder}/{gnu.relative_to(libraries)}"
                sandbox += ["--ro-bind", str(libraries / "llvm-19/lib/libomp.so.5"), link]
        for name in ("PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV"):
            sandbox += ["--unsetenv", name]
        return [*sandbox, "--setenv", "PATH", f"{self.venv}/bin:/usr/bin:/bin", "--", *command]


def place_for(tree: Path, pin: Pin, root: Path | None, mirror: str | None) -> Host:
    if not debian.is_debian_tree(tree):
        return Host(tree)
    chosen = root.resolve() if root else cache_folder() / f"root-{pin.suite}"
    return DebianRoot(tree, chosen, pin.suite, mirror)
