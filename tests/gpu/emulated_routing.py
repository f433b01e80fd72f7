"""Tests of the GPU's router and launches. They need the plugin `emulated`."""

import pytest
import torch

import aten_overlay
from batched_linalg_utils import policy


@pytest.fixture
def obstacle():
    before = torch.ops.batched_linalg.set_unproven_gpu_routes(True)
    yield torch.ops.emulator.obstacle
    torch.ops.batched_linalg.set_unproven_gpu_routes(before)


def test_off_by_default():
    assert "TORCH_LINALG_UNPROVEN_GPU_ROUTES=1" in torch.ops.emulator.obstacle("inv", 99, 3, 3, 0)


def test_limits(obstacle):
    taken = [("inv", 1, 8, 8, 0), ("solve", 32, 32, 32, 32), ("qr", 32, 32, 2, 0)]
    taken += [("svd", 32, 16, 16, 0), ("eigvalsh", 70000, 2, 2, 0)]
    left = [("inv", 31, 9, 9, 0), ("solve", 32, 3, 3, 33), ("qr", 32, 33, 2, 0)]
    left += [("svd", 32, 2, 17, 0), ("eigh", 32, 17, 17, 0)]
    left += [(op, 99, 3, 3, 1) for op in ("lstsq", "bmm", "eig", "det_backward")]
    taken += [("ldl_solve", 32, 16, 16, 32), ("matrix_exp", 1, 8, 8, 0)]
    left += [("ldl_factor", 32, 17, 17, 0), ("matrix_exp_backward", 32, 9, 9, 0)]
    assert [problem for problem in taken + left if not obstacle(*problem)] == taken


def test_policies(obstacle):
    with policy("lanes"):
        assert not obstacle("inv", 1, 32, 32, 0)
    with policy("stock"):
        assert obstacle("inv", 99, 3, 3, 0)


def test_a_pivot_out_of_range_is_a_device_assert():
    A = torch.eye(3)
    for pivot in (0, 4):
        with aten_overlay.forced("lanes"), pytest.raises(RuntimeError, match="device-side assert"):
            torch.linalg.lu_solve(A, torch.tensor([1, 2, pivot], dtype=torch.int32), A)


def test_each_kernel_has_run():
    calls = dict(torch.ops.emulator.calls())
    del calls["too large"]
    assert len(calls) == 25
    assert all(calls.values()), calls
