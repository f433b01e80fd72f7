"""What the drop-in is compiled from, and with."""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ..errors import OverlayError
from ..resources import PACKAGE, PROJECT
from .units import unit

OLDEST_TORCH = (2, 6)
OVERLAY = PROJECT / "overlay"
INCLUDE = OVERLAY / "aten/src"
NATIVE = INCLUDE / "ATen/native"
GLUE = PACKAGE / "dropin/csrc"
# This is set for the processes of a compile, in which enable() would wait for that compile.
COMPILING = "ATEN_OVERLAY_COMPILING"

# As ATen compiles its own kernels for each capability. The widest comes first.
ISA_FLAGS = {
    "AVX512": ["-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq", "-mfma"],
    "AVX2": ["-mavx2", "-mfma", "-mf16c"],
    "DEFAULT": [],
}


def instruction_sets() -> list[str]:
    """Those that this kind of processor may have. On Arm, DEFAULT is NEON."""
    return list(ISA_FLAGS) if platform.machine() == "x86_64" else ["DEFAULT"]


def sources() -> list[Path]:
    """The routes, the registrations, and each of the CPU's kernels."""
    routes = set(NATIVE.glob("linalg_batched/**/*.cpp"))
    formulas = {path for path in routes if path.stem.endswith("Gradients")}
    # These include all of torch's operators, which the others are spared.
    rules = set(GLUE.glob("*Rules.cpp"))
    return [
        unit("Routes.cpp", INCLUDE, routes - formulas),
        unit("Formulas.cpp", INCLUDE, formulas),
        unit("Hooks.cpp", GLUE, set(GLUE.glob("*.cpp")) - rules),
        unit("Rules.cpp", GLUE, rules),
        *sorted(NATIVE.glob("cpu/linalg_batched/*.cpp")),
    ]


def compile_flags(isa: str) -> list[str]:
    return [
        "-O2",
        "-DNDEBUG",
        "-fvisibility=hidden",
        "-fno-math-errno",
        "-DAT_PER_OPERATOR_HEADERS",
        f"-DCPU_CAPABILITY={isa}",
        f"-DCPU_CAPABILITY_{isa}",
        *ISA_FLAGS[isa],
        f"-I{INCLUDE}",
        f"-I{OVERLAY}",
        f"-I{GLUE}",
        f"-include{GLUE / 'HostThreads.h'}",
        f"-include{GLUE / 'SingleIsaDispatch.h'}",
        *shlex.split(os.environ.get("ATEN_OVERLAY_CXXFLAGS", "")),
    ]


def check_torch(version: str, platform: str = sys.platform) -> None:
    release = tuple(int(part) for part in version.split(".")[:2])
    if not OLDEST_TORCH <= release < (3, 0):
        raise OverlayError(
            f"the drop-in supports torch 2.6 and later 2.x releases, and this is {version}. "
            "Install one: pip install 'torch>=2.6,<3'"
        )
    if platform not in ("linux", "darwin"):
        raise OverlayError(
            f"the drop-in runs on Linux and macOS only, and this is {platform}. "
            "Build the wheel instead: aten-overlay build --help"
        )


def describe_compiler() -> str:
    """The compiler that torch's extension builder will use, by its predefined macros."""
    name = os.environ.get("CXX", "c++")
    advice = "Install GCC or Clang (apt install g++), or point CXX at it."
    try:
        macros = subprocess.run(
            [*shlex.split(name), "-dM", "-E", "-x", "c++", os.devnull],
            capture_output=True,
            text=True,
            check=True,
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise OverlayError(
            f"the drop-in needs a C++ compiler, and '{name}' does not run. {advice}"
        ) from error
    return "".join(sorted(macros.splitlines()))


@dataclass(frozen=True)
class Target:
    """One compiled form of the drop-in. `key` changes with whatever changes the library."""

    torch_version: str
    isa: str
    key: str

    @property
    def name(self) -> str:
        return f"torch-{self.torch_version}-{self.isa.lower()}-{self.key}"


def usable_instruction_sets() -> list[str]:
    """This processor's own, and then the narrower ones."""
    import torch

    own, isas = torch.backends.cpu.get_cpu_capability(), instruction_sets()
    return isas[isas.index(own) :] if own in isas else ["DEFAULT"]


def torch_release() -> str:
    """The minor release, such as 2.13."""
    import torch

    return ".".join(torch.__version__.split(".")[:2])


def torch_build() -> str:
    """Names this build of torch. Torch promises no binary interface from one build to another."""
    import torch

    settings = repr([torch.compiled_with_cxx11_abi(), torch.__config__._cxx_flags()])
    digest = hashlib.sha256(settings.encode()).hexdigest()
    return f"{torch.__version__} (commit {torch.version.git_version:.12}, settings {digest:.8})"


def _torch_configuration() -> bytes:
    import torch

    header = Path(torch.__file__).with_name("include") / "ATen/Config.h"
    try:
        return header.read_bytes()
    except OSError as error:
        raise OverlayError(
            f"the drop-in needs torch's C++ headers, and cannot read {header}: {error.strerror}. "
            "Install torch again, or use a binary wheel from aten-overlay compile --wheel."
        ) from error


def current_target(isa: str | None = None) -> Target:
    """Nothing in the key is particular to this machine, so that a cache can be shipped."""
    import torch

    check_torch(torch.__version__)
    isa = isa or usable_instruction_sets()[0]
    # Paths stay out, so that a checkout and an installed copy share a library.
    flags = [
        flag
        for flag in compile_flags(isa)
        if not any(str(p) in flag for p in (OVERLAY, INCLUDE, GLUE))
    ]
    digest = hashlib.sha256(repr([torch_build(), sys.platform, platform.machine(), flags]).encode())
    digest.update(_torch_configuration())
    for folder in (INCLUDE, OVERLAY / "torch", GLUE):
        for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cpp")]):
            digest.update(f"\0{path.relative_to(folder)}\0".encode() + path.read_bytes())
    return Target(torch.__version__, isa, digest.hexdigest()[:16])
