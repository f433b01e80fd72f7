"""The drop-in's second library, which has the CUDA kernels."""

import hashlib
import os
import sys
from pathlib import Path

from ..commands import run
from .cache import compiled, run_builder
from .toolchain import GLUE, INCLUDE, NATIVE
from .units import unit

SOURCES = sorted(
    path for path in NATIVE.glob("cuda/linalg_batched/*") if path.suffix in (".cpp", ".cu")
)
FLAGS = [
    "-O2",
    "-DNDEBUG",
    "--extended-lambda",
    "-DAT_PER_OPERATOR_HEADERS",
    f"-I{INCLUDE}",
    f"--pre-include={GLUE / 'SingleIsaDispatch.h'}",
]


def cuda_unit() -> Path:
    return unit("Cuda.cu", INCLUDE, SOURCES)


def cuda_library_beside(first: Path) -> Path | None:
    """The library that links to `first`, compiled now if need be. Without nvcc, says so."""
    import torch
    from torch.utils.cpp_extension import CUDA_HOME

    nvcc = Path(CUDA_HOME or "", "bin/nvcc")
    if not (torch.version.cuda and CUDA_HOME and nvcc.exists()):
        print(
            "aten-overlay: GPU tensors keep stock's kernels, since ours need a CUDA build of torch "
            "and nvcc. Put nvcc on PATH, or set CUDA_HOME.",
            file=sys.stderr,
        )
        return None
    architectures = os.environ.get("TORCH_CUDA_ARCH_LIST") or sorted(
        {torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())}
    )
    digest = hashlib.sha256(repr([run(nvcc, "--version"), architectures, str(first)]).encode())
    for path in sorted(INCLUDE.rglob("*.cu*")):
        digest.update(path.read_bytes())
    library = first.parent / f"cuda-{digest.hexdigest()[:16]}/aten_overlay_cuda.so"
    return compiled(
        library,
        lambda lock: run_builder(
            "the CUDA kernels",
            library,
            lock,
            sources=[str(cuda_unit())],
            extra_cuda_cflags=FLAGS,
            extra_ldflags=[str(first)],
        ),
    )
