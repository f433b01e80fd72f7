"""What eigh_ex and svd_ex do when the library under them raises for one matrix."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils import cpp_extension

from aten_overlay.dropin import toolchain


@pytest.fixture(scope="module")
def doubled(tmp_path_factory):
    cpp_extension.load(
        "failing_op",
        [str(Path(__file__).with_name("failing_op.cpp"))],
        extra_cflags=["-DAT_PER_OPERATOR_HEADERS"],
        extra_include_paths=[str(toolchain.INCLUDE)],
        build_directory=str(tmp_path_factory.mktemp("failing_op")),
        is_python_module=False,
    )
    return torch.ops.failing_op.doubled


@pytest.mark.parametrize(
    "firsts", [-1.0, 1.0, [1, -1, torch.nan, 2], [[1, 2, -1], [torch.inf, -1, 3]]], ids=str
)
def test_only_the_failing_matrices_are_lost(doubled, firsts):
    firsts = torch.tensor(firsts)
    A = torch.ones(*firsts.shape, 2, 3)
    A[..., 0, 0] = firsts
    X, info = torch.zeros_like(A), torch.full(firsts.shape, 7, dtype=torch.int32)
    doubled(A, X, info)
    failed = (firsts < 0) | ~firsts.isfinite()
    assert torch.equal(info, failed.int())
    assert_close(X, torch.where(failed[..., None, None], torch.nan, 2 * A), equal_nan=True)
