"""What only the emulator can show: dispatches, other thread counts, and its own checks."""

import pytest
import torch
from torch import linalg

from batched_linalg_utils import bits
from mps.devices import SHADER

SPACES = {"mem_device": 1, "mem_threadgroup": 2}


def weakened_barriers():
    for line, text in enumerate(SHADER.read_text().splitlines(), 1):
        if "threadgroup_barrier(" in text:
            flags = {name: bit for name, bit in SPACES.items() if name in text}
            yield pytest.param(line, -1, id=f"line {line} skipped")
            for name, bit in flags.items():
                yield pytest.param(line, sum(flags.values()) - bit, id=f"line {line} no {name}")


@pytest.mark.parametrize(("line", "spaces"), list(weakened_barriers()))
def test_each_barrier_and_flag_is_missed(emulator, line, spaces):
    with pytest.raises(RuntimeError, match=r"a data race|unwritten threadgroup memory"):
        emulator.run(linalg.lu_factor, torch.randn(8, 12), sabotage=(line, spaces))


@pytest.mark.parametrize(("shape", "dispatches"), [((2, 2), 1), ((32, 40), 1), ((33, 33), 3)])
@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_dispatches_do_not_grow_with_the_batch(emulator, batch, shape, dispatches):
    emulator.run(linalg.lu_factor_ex, torch.randn(*batch, *shape))
    assert emulator.dispatches == dispatches


@pytest.mark.parametrize("threads", [1, 5, 32])
def test_the_number_of_threads_does_not_matter(emulator, threads):
    def factor_and_solve(A):
        return (*linalg.lu(A), linalg.solve(A, A[..., :7]))

    # Small integers make ties.
    A = torch.randint(-3, 4, (2, 37, 37)).float()
    results = emulator.run(factor_and_solve, A, threads=threads)
    for result, expected in zip(results, emulator.run(factor_and_solve, A), strict=True):
        assert bits(result).equal(bits(expected))


def test_apples_kernels_are_replaced_only_with_the_switch(emulator):
    hooks, A = torch.ops.mps_emulator, torch.eye(3).flip(0).repeat(2, 1, 1) + 0.1

    def both(A):
        return (*hooks.lu_factor(A), *hooks.inv(A, True))

    expected = (*torch.linalg.lu_factor(A), *torch.linalg.inv_ex(A))
    torch.testing.assert_close(emulator.run(both, A), expected)
    assert emulator.run(both, A, switch=False) == ()
    with pytest.raises(torch.linalg.LinAlgError, match="diagonal element 1 is zero"):
        emulator.run(lambda A: hooks.inv(A, True), 0 * A)
