"""overlay/test on each other instruction set that this CPU runs. The rest are compiled."""

import os
import subprocess
import sys

import pytest

from aten_overlay.dropin import cache
from aten_overlay.dropin.toolchain import current_target, instruction_sets
from scenario import REPOSITORY

WIDEST_FIRST = instruction_sets()
OWN = current_target().isa


@pytest.mark.parametrize("isa", [isa for isa in WIDEST_FIRST if isa != OWN])
def test_instruction_set(isa):
    if WIDEST_FIRST.index(isa) < WIDEST_FIRST.index(OWN):
        assert cache.is_whole(cache.library_for(current_target(isa)))
        return
    program = (
        f"import sys, pytest, torch; assert torch.backends.cpu.get_cpu_capability() == '{isa}';"
        "sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', 'overlay/test']))"
    )
    env = os.environ | {"ATEN_CPU_CAPABILITY": isa.lower()}
    subprocess.run([sys.executable, "-c", program], cwd=REPOSITORY, env=env, check=True)
