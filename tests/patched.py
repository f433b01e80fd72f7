"""The pinned source with the series applied, and the headers that a build would generate."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import torch

from aten_overlay.cli import main
from aten_overlay.series.model import load_series
from scenario import REPOSITORY, pinned_source, write

SERIES = load_series(REPOSITORY)
# Upstream's files that the patches edit, add or delete.
TOUCHED = sorted({name for patch in SERIES.patches for name in patch.touches})


def configure(template, header, *enabled):
    """As CMake's configure_file, with 1 for the enabled variables and 0 for the rest."""
    text = re.sub(r"@(\w+)@", lambda name: str(int(name[1] in enabled)), template.read_text())
    write(header, text)


@dataclass(frozen=True)
class PatchedSource:
    """Shared by all tests: none may change a file in it."""

    tree: Path
    generated: Path

    @property
    def include_flags(self):
        """For any compiler and working directory. CUDAConfig.h says CUDA without MAGMA."""
        folders = (self.tree, self.tree / "aten/src", self.generated)
        return [*(f"-I{folder}" for folder in folders), "-DAT_PER_OPERATOR_HEADERS"]


def make_patched_source(folder):
    tree, generated = folder / "pytorch", folder / "generated"
    shutil.copytree(pinned_source(), tree, symlinks=True)
    assert main(["apply", "--torch-src", str(tree)]) == 0

    torchgen = ["-m", "torchgen.gen", "-s", "aten/src/ATen", "-d", generated / "ATen"]
    options = ["--per-operator-headers", "--generate", "headers"]
    subprocess.run([sys.executable, *torchgen, *options], cwd=tree, check=True)
    native = "aten/src/ATen/native"
    autograd = ["-m", "tools.autograd.gen_autograd", f"{native}/native_functions.yaml"]
    autograd += [f"{native}/tags.yaml", "torch/csrc/autograd/generated", "tools/autograd"]
    subprocess.run([sys.executable, *autograd], cwd=tree, check=True)

    aten = tree / "aten/src/ATen"
    features = ("USE_LAPACK", "USE_BLAS", "AT_PARALLEL_OPENMP")
    configure(aten / "Config.h.in", generated / "ATen/Config.h", *features)
    configure(aten / "cuda/CUDAConfig.h.in", generated / "ATen/cuda/CUDAConfig.h")
    write(generated / "c10/macros/cmake_macros.h", "")
    write(generated / "c10/cuda/impl/cuda_cmake_macros.h", "")
    # Debian's source has no submodules, and the installed torch has the headers that are needed.
    installed = Path(torch.__file__).with_name("include")
    shutil.copy(installed / "cpuinfo.h", generated)
    shutil.copytree(installed / "fmt", generated / "fmt")
    return PatchedSource(tree, generated)
