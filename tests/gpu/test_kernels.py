"""The GPU's kernels without a GPU: compiled by nvcc, and run in an emulator."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from aten_overlay.dropin import cuda
from emulated import compile_emulated
from scenario import REPOSITORY
from toolkit import cuda_home

HERE = Path(__file__).parent
# The CPU's tests run too, but for those of other routes and of the CPU's own behaviour: its error
# for a pivot, its scratch, and eigvalsh's equality with eigh at a size that only one has room for.
CPU_ONLY = "lapack or blocked or errors_are_stocks or scratch or TestEigh and test_accuracy"
FAMILIES = ("lu", "lu_layouts", "cholesky", "triangular", "qr", "eigh", "svd")
# These are too large to compile in one piece, so their steps are calls, which need a stack.
SOLVERS = ("SchurKernel.cu", "RiccatiKernel.cu")
# Only the slow run compiles these, which take minutes.
SLOW = (*SOLVERS, "EigKernel.cu", "FunctionsKernel.cu")
USAGE = re.compile(
    r"entry function '(\w+)' for 'sm_(\d+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores"
    r".*?Used (\d+) registers",
    re.S,
)


@pytest.mark.parametrize("sm", ["80", pytest.param("90", marks=pytest.mark.slow)])
def test_nvcc_compiles_each_file_without_spills(patched_source, tmp_path, capsys, sm):
    flags = ["-std=c++17", "-O2", "--expt-relaxed-constexpr", "--extended-lambda", "-Xptxas=-v"]
    flags += ["-Werror=cross-execution-space-call", *patched_source.include_flags]
    flags += [f"-gencode=arch=compute_80,code=sm_{sm}"]

    def compile_file(source):
        command = [cuda_home() / "bin/nvcc", *flags, "-c", source]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
        return USAGE.findall(done.stderr)

    files = [source for source in cuda.SOURCES if source.suffix == ".cu"]
    files = [source for source in files if sm == "90" or source.name not in SLOW]
    with ThreadPoolExecutor(2) as pool:
        reports = dict(zip(files, pool.map(compile_file, files), strict=True))
    for source, kernels in reports.items():
        assert {architecture for _, architecture, *_ in kernels} == {sm}
        stack, spills, registers = (max(int(row[i]) for row in kernels) for i in (2, 3, 4))
        with capsys.disabled():
            print(
                f"\n{source.name}: {len(kernels)} kernels, with at most {registers} registers, "
                f"{spills} bytes of spills and {stack} of stack"
            )
        # An array that an index keeps out of registers shows as stack, not as a spill.
        allowed = 2048 if source.name in SOLVERS else 0
        assert spills == 0 and stack <= allowed, [row for row in kernels if row[2:4] != ("0", "0")]


def test_the_contract_in_the_emulator(tmp_path):
    paths = os.pathsep.join(map(str, (HERE, REPOSITORY / "tools")))
    env = {**os.environ, "PYTHONPATH": paths, "EMULATED_LIBRARY": str(compile_emulated(tmp_path))}
    env |= {"CUDA_VISIBLE_DEVICES": "", "TORCH_LINALG_UNPROVEN_GPU_ROUTES": "0"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "emulated"]
    names = ("gpu", "gpu_chains", "gpu_functions", *FAMILIES)
    command += [f"overlay/test/test_batched_{name}.py" for name in names]
    command += [HERE / "emulated_routing.py", "-k", f"not ({CPU_ONLY})"]
    subprocess.run(command, cwd=REPOSITORY, env=env, check=True)
