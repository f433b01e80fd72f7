"""The instruction sets other than this CPU's own."""

import os
import subprocess
import sys

import pytest
from torch.utils.cpp_extension import include_paths

from aten_overlay.dropin import cache
from aten_overlay.dropin.toolchain import (
    INCLUDE,
    NATIVE,
    compile_flags,
    current_target,
    instruction_sets,
)
from aten_overlay.dropin.units import unit
from scenario import REPOSITORY

WIDEST_FIRST = instruction_sets()
OWN = current_target().isa
OTHERS = [isa for isa in WIDEST_FIRST if isa != OWN]


@pytest.mark.parametrize("isa", OTHERS)
def test_the_kernels_compile(isa):
    """A check of the syntax alone would miss an intrinsic that the instruction set lacks."""
    kernels = unit("Kernels.cpp", INCLUDE, NATIVE.glob("cpu/linalg_batched/*.cpp"))
    flags = ["-std=c++20", *compile_flags(isa), *(f"-isystem{path}" for path in include_paths())]
    subprocess.run(["c++", *flags, "-O0", "-S", kernels, "-o", os.devnull], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("isa", OTHERS)
def test_instruction_set(isa):
    """It runs overlay/test if this CPU can, and is otherwise only compiled."""
    if WIDEST_FIRST.index(isa) < WIDEST_FIRST.index(OWN):
        assert cache.is_whole(cache.library_for(current_target(isa)))
        return
    program = (
        f"import sys, pytest, torch; assert torch.backends.cpu.get_cpu_capability() == '{isa}';"
        "sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', 'overlay/test']))"
    )
    env = os.environ | {"ATEN_CPU_CAPABILITY": isa.lower()}
    subprocess.run([sys.executable, "-c", program], cwd=REPOSITORY, env=env, check=True)
