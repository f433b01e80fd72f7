"""The drop-in's second library, which has the CUDA kernels."""

import hashlib
import os
import sys
from pathlib import Path

from ..commands import run
from ..errors import OverlayError
from ..nvcc import cuda_release, find_nvcc
from .cache import compiled, run_builder
from .toolchain import GLUE, INCLUDE, NATIVE

SOURCES = sorted(
    path for path in NATIVE.glob("cuda/linalg_batched/*") if path.suffix in (".cpp", ".cu")
)
FLAGS = ["-O2", "-DNDEBUG", "-DAT_PER_OPERATOR_HEADERS", f"-I{INCLUDE}"]
DISPATCH = GLUE / "SingleIsaDispatch.h"


def cuda_library_beside(first: Path) -> Path:
    """The library that links to `first`, compiled now if need be."""
    import torch

    nvcc, release = find_nvcc(), int(str(torch.version.cuda).partition(".")[0])
    if not nvcc or cuda_release() != release:
        raise OverlayError(
            f"ours need the nvcc of CUDA {release}. Put it on PATH, or set CUDA_HOME."
        )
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
            sources=list(map(str, SOURCES)),
            extra_cflags=[*FLAGS, f"-include{DISPATCH}"],
            extra_cuda_cflags=[
                *FLAGS,
                "--extended-lambda",
                "-Xfatbin=-compress-all",
                f"--pre-include={DISPATCH}",
            ],
            extra_ldflags=[str(first)],
        ),
    )


class CudaKernels:
    """Loads the library once the program starts CUDA.

    Starting it any sooner would break a program that forks, or that sets CUDA_VISIBLE_DEVICES
    after its imports. A program that stays on the CPU also compiles nothing this way.
    """

    def __init__(self, first: Path) -> None:
        import torch

        self.first = first
        self.pending = bool(torch.version.cuda) and os.environ.get("ATEN_OVERLAY_CUDA") != "0"
        # Whether CUDA tensors need hooks. These do nothing until the library is loaded.
        self.expected = self.pending and find_nvcc() is not None
        self.on = self.queued = False

    def turn(self, on: bool) -> None:
        import torch

        self.on = on
        if on and self.pending and not self.queued:
            self.queued = True
            torch.cuda._lazy_call(self._load)

    def _load(self) -> None:
        import torch

        self.queued = False
        if not self.on:
            return
        self.pending = False
        try:
            torch.ops.load_library(str(cuda_library_beside(self.first)))
        except (OverlayError, OSError) as error:
            print(f"aten-overlay: CUDA tensors keep stock's kernels: {error}", file=sys.stderr)
