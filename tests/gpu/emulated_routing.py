"""Tests of the GPU's router and launches. They need the plugin `emulated`."""

import pytest
import torch

import aten_overlay
from batched_linalg_utils import policy
from test_batched_gpu_functions import CALLS, dtypes_of, matrices


def obstacle(op, batch, rows, cols, sides=0, dtype=torch.float32):
    return torch.ops.emulator.obstacle(op, dtype, batch, rows, cols, sides)


def test_limits():
    taken = [("inv", 1, 32, 32), ("solve", 32, 32, 32, 32), ("qr", 32, 32, 2), ("bmm", 1, 16, 16)]
    left = [("inv", 99, 33, 33), ("solve", 32, 3, 3, 33), ("qr", 32, 33, 2), ("bmm", 99, 3, 17)]
    taken += [("svd", 1, 8, 8), ("svd", 1024, 16, 16), ("eigvalsh", 4096, 32, 32)]
    left += [("svd", 1, 8, 8, 0, torch.float64), ("svd", 1023, 16, 16), ("eigh", 10**6, 17, 17)]
    taken += [("ldl_solve", 1, 32, 32, 32), ("matrix_exp", 1, 8, 8), ("det_backward", 1, 32, 32)]
    left += [("matrix_exp_backward", 32, 9, 9), ("svd_backward", 32, 33, 33)]
    left += [("solve_backward", 32, 32, 32, 0, torch.complex128)]
    taken += [("lu_factor", 2048, 32, 32), ("det", 10**6, 26, 26), ("solve", 10**6, 32, 32, 1)]
    left += [("lu_factor", 2049, 27, 27), ("det", 4097, 20, 20, 0, torch.float64)]
    taken += [("eig", 1, 2, 2), ("eig", 768, 3, 3), ("solve_tridiagonal", 1, 1920, 1)]
    left += [("eig", 767, 3, 3), ("solve_tridiagonal", 1, 1000, 2)]
    left += [("solve_discrete_are", 10**6, 2, 2, 0, torch.complex128)]
    left += [(op, 99, 3, 3, 1) for op in ("lstsq", "lstsq_backward")]
    assert [problem for problem in taken + left if not obstacle(*problem)] == taken


def test_policies():
    with policy("lanes"):
        assert not obstacle("eigh", 1, 16, 16)


@pytest.mark.parametrize("op", CALLS)
def test_the_largest_matrices_of_a_function_fit_a_block(op):
    before = torch.ops.emulator.calls()["too large"]
    for dtype in dtypes_of(op):
        n = max((n for n in range(1, 65) if not obstacle(op, 10**6, n, n, 0, dtype)), default=1)
        with policy("lanes"):
            CALLS[op](*matrices((), n, dtype))
    assert torch.ops.emulator.calls()["too large"] == before


def test_a_pivot_out_of_range_is_a_device_assert():
    A = torch.eye(3)
    for pivot in (0, 4):
        with aten_overlay.forced("lanes"), pytest.raises(RuntimeError, match="device-side assert"):
            torch.linalg.lu_solve(A, torch.tensor([1, 2, pivot], dtype=torch.int32), A)


def test_each_kernel_has_run():
    calls = dict(torch.ops.emulator.calls())
    del calls["too large"]
    assert len(calls) == 43
    assert all(calls.values()), calls
