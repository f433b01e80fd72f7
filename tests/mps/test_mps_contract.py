"""The numerical contract, on a Mac's GPU if there is one and in the emulator if not."""

import math

import pytest
import torch
from torch import linalg
from torch.testing import assert_close

from batched_linalg_utils import (
    as_tuple,
    assert_accurate,
    bits,
    full_rank_matrices,
    inverse_ratio,
    lu_ratio,
    solve_ratio,
    wide,
    with_singular_values,
)

# Each side of a block's edge, and of the most threads that a group has.
SIZES = (1, 2, 3, 7, 31, 32, 33, 65)
RECTANGLES = ((1, 5), (5, 1), (9, 8), (8, 9), (32, 40), (40, 32), (70, 34), (34, 70))
SHAPES = (*zip(SIZES, SIZES, strict=True), *RECTANGLES, (300, 3), (3, 300))


def kinds(m, n):
    return full_rank_matrices(m, n, torch.float32, count=1)


def benign(*shape):
    *batch, m, n = shape
    values = torch.linspace(1, 0.5, min(m, n), dtype=torch.float64)
    return with_singular_values(values, math.prod(batch), m, n, torch.float32).view(shape)


def dominant(*shape):
    return torch.rand(shape) - 0.5 + max(shape[-2:]) * torch.eye(*shape[-2:])


def assert_same_bits(results, expected):
    for result, other in zip(results, expected, strict=True):
        assert result.shape == other.shape
        assert bits(result).equal(bits(other))


@pytest.mark.parametrize(("m", "n"), SHAPES)
def test_factors_of_each_kind(mps, m, n):
    A, scale = kinds(m, n)
    LU, pivots, info = mps.run(linalg.lu_factor_ex, A)
    P, L, U = torch.lu_unpack(LU, pivots)
    assert_accurate(lu_ratio(A, P, L, U, scale))
    assert L.abs().max() <= 1
    assert not info.any()
    assert_same_bits(mps.run(torch.lu_unpack, LU, pivots), (P, L, U))


@pytest.mark.parametrize(("m", "n"), SHAPES)
def test_factors_without_pivoting(mps, m, n):
    A = dominant(2, m, n)
    # Pivoting would now move the last row up.
    A[1, -1] *= 1e4
    P, L, U = mps.run(lambda A: linalg.lu(A, pivot=False), A)
    assert_accurate(lu_ratio(A, P, L, U))
    _, pivots, info = mps.run(lambda A: linalg.lu_factor_ex(A, pivot=False), A)
    assert pivots.tolist() == [list(range(1, min(m, n) + 1))] * 2
    assert not info.any()


def test_a_zero_pivot_shows_without_pivoting(mps):
    A = torch.tensor([[[0.0, 1], [1, 0]], [[0, 1], [0, 2]]])
    LU, _, info = mps.run(lambda A: linalg.lu_factor_ex(A, pivot=False), A)
    assert info.tolist() == [1, 1]
    assert not LU[0].isfinite().all()
    assert LU[1].equal(A[1])


@pytest.mark.parametrize(("m", "n"), [(5, 5), (40, 40), (9, 4), (4, 9), (600, 2)])
def test_pivots_are_lapacks(mps, m, n):
    A = torch.randn(3, m, n)
    assert mps.run(linalg.lu_factor, A)[1].equal(linalg.lu_factor(wide(A)).pivots)


@pytest.mark.parametrize("rows", [(1, 2), (3, 259), (255, 256), (100, 257, 299)])
def test_the_first_of_equal_pivots_wins(mps, rows):
    A = torch.rand(300, 1)
    A[rows, 0] = torch.tensor([-2.0, 2, -2])[: len(rows)]
    assert mps.run(linalg.lu_factor, A)[1].item() == rows[0] + 1


@pytest.mark.parametrize(("m", "n"), [(1, 1), (4, 4), (6, 3), (3, 6), (35, 35)])
def test_info_names_the_first_zero_column(mps, m, n):
    k = min(m, n)
    columns = sorted({0, k // 2, k - 1})
    A = torch.randn(2 * len(columns) + 1, m, n)
    for i, column in enumerate(columns):
        A[2 * i, :, column] = 0
        A[2 * i + 1, :, column:] = 0
    LU, pivots, info = mps.run(linalg.lu_factor_ex, A)
    assert info.tolist() == [*(column + 1 for column in columns for _ in range(2)), 0]
    assert_accurate(lu_ratio(A, *torch.lu_unpack(LU, pivots)))


@pytest.mark.parametrize("n", [3, 70])
def test_equal_rows_are_singular(mps, n):
    A = torch.randn(n, n)
    A[-1] = A[1]
    assert mps.run(linalg.lu_factor_ex, A)[2] == n


def test_a_multiple_of_a_row_is_singular(mps):
    A = torch.randint(-9, 10, (40, 3, 3), generator=torch.Generator().manual_seed(0)).float()
    A[:, 2] = 3 * A[:, 0]
    assert mps.run(linalg.lu_factor_ex, A)[2].count_nonzero() >= 34


@pytest.mark.parametrize(
    "function",
    [linalg.lu_factor, linalg.inv, lambda A: linalg.solve(A, A)],
    ids=["lu_factor", "inv", "solve"],
)
@pytest.mark.parametrize("index", [1, slice(None)])
def test_a_singular_matrix_gives_the_cpus_error(mps, function, index):
    A = torch.eye(3).repeat(3, 1, 1)
    A[1, 1, 1] = 0
    with pytest.raises(RuntimeError) as expected:
        function(A[index])
    with pytest.raises(expected.type) as error:
        mps.run(function, A[index])
    assert str(error.value) == str(expected.value)


def test_the_ex_ops_report_singular_matrices(mps):
    A = torch.eye(3).repeat(3, 1, 1)
    A[1, 2, 2] = 0
    assert mps.run(linalg.inv_ex, A)[1].tolist() == [0, 3, 0]
    assert mps.run(linalg.solve_ex, A, A)[1].tolist() == [0, 3, 0]
    assert mps.run(linalg.det, A)[0].tolist() == [1, 0, 1]
    assert mps.run(linalg.slogdet, A)[1].tolist() == [0, -math.inf, 0]


@pytest.mark.parametrize("n", SIZES)
def test_solutions_and_inverses_of_each_kind(mps, n):
    A, scale = kinds(n, n)
    B = A @ torch.randn(len(A), n, 3)
    LU, pivots = mps.run(linalg.lu_factor, A)
    assert_accurate(solve_ratio(A, *mps.run(linalg.lu_solve, LU, pivots, B), B, scale))
    assert_accurate(solve_ratio(A, *mps.run(linalg.solve, A, B), B, scale))
    assert_accurate(inverse_ratio(A, *mps.run(linalg.inv, A), scale))


def test_a_large_matrix(mps):
    A, B = torch.randn(270, 270), torch.randn(270, 2)
    LU, pivots = mps.run(linalg.lu_factor, A)
    assert_accurate(lu_ratio(A, *torch.lu_unpack(LU, pivots)))
    assert_accurate(solve_ratio(A, *mps.run(linalg.lu_solve, LU, pivots, B), B))


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("adjoint", [True, False])
@pytest.mark.parametrize(
    ("n", "of_A", "of_B"),
    [(70, (2,), (2,)), (33, (2, 1), (3,)), (4, (), (2, 3)), (4, (3,), ()), (3, (2, 1, 3), (4, 1))],
)
def test_lu_solve_from_each_side_with_broadcasting(mps, n, of_A, of_B, left, adjoint):
    A, B = torch.randn(*of_A, n, n), torch.randn(*of_B, n, 2)

    def solve(LU, pivots, B):
        X = linalg.lu_solve(LU, pivots, B if left else B.mT, left=left, adjoint=adjoint)
        return X if left else X.mT

    (X,) = mps.run(solve, *linalg.lu_factor(A), B)
    assert_accurate(solve_ratio(A.mT if left == adjoint else A, X, B))


def test_determinants(mps):
    A = benign(8, 6, 6)
    expected = linalg.slogdet(wide(A))
    assert_close(mps.run(linalg.det, A)[0], linalg.det(wide(A)).float())
    sign, logabsdet = mps.run(linalg.slogdet, A * 2.0**100)
    assert sign.equal(expected.sign.float())
    assert_close(logabsdet, (expected.logabsdet + 600 * math.log(2)).float())


VIEWS = {
    "transposed": lambda x: x[..., :4, :4].mT,
    "sliced": lambda x: x[1:, ::2, 1::2, ::2],
    "permuted": lambda x: x[..., :4, :4].transpose(0, 1),
    "expanded": lambda x: x[:, :1, :4, :4].expand(-1, 3, -1, -1),
    "offset": lambda x: x.flatten()[7:39].view(2, 4, 4).mT,
    "one entry": lambda x: x[:1, :, 2:3, 3:4],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_strides(mps, view):
    x = torch.randn(3, 4, 8, 8)
    A = view(x).contiguous()
    results = mps.run(lambda x: linalg.lu_factor_ex(view(x)), x)
    assert_same_bits(results, mps.run(linalg.lu_factor_ex, A))
    assert_accurate(inverse_ratio(A, *mps.run(lambda x: linalg.inv(view(x)), x)))
    (X,) = mps.run(lambda x: linalg.solve(view(x), view(x).mT), x)
    assert_accurate(solve_ratio(A, X, A.mT))


def test_out_is_filled_and_may_be_an_input(mps):
    A, B = torch.randn(2, 5, 5), torch.randn(2, 5, 3)
    A[1] = 0

    def into_slices(A, LU, pivots, info):
        return linalg.lu_factor_ex(A, out=(LU[1:].mT, pivots[1:], info[1:]))

    def in_place(A, pivots, info):
        A = A.mT.contiguous().mT
        return linalg.lu_factor_ex(A, out=(A, pivots, info))

    expected = mps.run(linalg.lu_factor_ex, A)
    LU, pivots, info = (torch.cat([x[:1], x]).fill_(-7) for x in expected)
    assert_same_bits(mps.run(into_slices, A, LU, pivots, info), expected)
    assert_same_bits(mps.run(in_place, A, pivots[1:], info[1:]), expected)
    (X,) = mps.run(lambda A, B: linalg.solve(A, B, out=B), A[0], B[0].mT.contiguous().mT)
    assert_accurate(solve_ratio(A[0], X, B[0]))


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_tensors(mps, shape):
    def every_op(A):
        factors = (*linalg.lu_factor_ex(A), *linalg.lu(A))
        return (*factors, *linalg.inv_ex(A), linalg.solve(A, A), linalg.det(A))

    assert_same_bits(mps.run(every_op, torch.empty(shape)), every_op(torch.empty(shape)))


@pytest.mark.parametrize("n", [3, 34])
def test_neighbours_do_not_matter(mps, n):
    def factor_and_invert(A):
        return (*linalg.lu_factor_ex(A), *linalg.inv_ex(A))

    A, order = torch.randn(7, n, n), torch.randperm(7)
    others = A[order]
    others[1::2] *= torch.tensor([0, math.nan, math.inf]).view(3, 1, 1)
    expected, results = mps.run(factor_and_invert, A), mps.run(factor_and_invert, others)
    assert_same_bits([x[::2] for x in results], [x[order][::2] for x in expected])
    assert ((results[1] >= torch.arange(1, n + 1)) & (results[1] <= n)).all()


def test_a_nan_shows_wherever_it_is(mps):
    A = torch.eye(4).repeat(16, 1, 1)
    A.view(16, 16).fill_diagonal_(math.nan)
    for function in (linalg.lu_factor_ex, linalg.inv_ex, linalg.det):
        assert mps.run(function, A)[0].reshape(16, -1).isnan().any(-1).all()


@pytest.mark.parametrize("pivot", [0, -1, 4, 2**31 - 1, -(2**31)])
def test_pivots_out_of_range_reach_no_other_memory(mps, pivot):
    LU = torch.eye(3).repeat(2, 1, 1)
    pivots = torch.tensor([[1, pivot, 3], [1, 2, 3]], dtype=torch.int32)
    (X,) = mps.run(linalg.lu_solve, LU, pivots, LU)
    assert X[0].isnan().all()
    assert X[1].equal(LU[1])
    assert mps.run(torch.lu_unpack, LU, pivots)[0].equal(LU)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_without_the_switch_each_stub_gives_the_cpus_result(mps, dtype):
    A = benign(2, 3, 4, 4).to(dtype)
    factors = linalg.lu_factor(A)
    calls = (linalg.lu_factor_ex, A), (linalg.lu_solve, *factors, A), (torch.lu_unpack, *factors)
    for function, *tensors in calls:
        assert_close(mps.run(function, *tensors, switch=False), as_tuple(function(*tensors)))


DIFFERENTIABLE = {
    "lu_factor": lambda A: linalg.lu_factor(A).LU,
    "lu_factor tall": lambda A: linalg.lu_factor(A[..., 1:]).LU,
    "lu wide": lambda A: linalg.lu(A[..., 1:, :]).U,
    "lu_solve": lambda A: linalg.lu_solve(*linalg.lu_factor(A), A[0].mT),
    "solve": lambda A: linalg.solve(A, A[0].mT, left=False),
    "inv": linalg.inv,
    "det": linalg.det,
    "slogdet": lambda A: linalg.slogdet(A).logabsdet,
}


@pytest.mark.parametrize("function", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_derivatives(mps, function):
    def derivatives(A, tangent, gradient):
        with torch.autograd.forward_ad.dual_level():
            dual = function(torch.autograd.forward_ad.make_dual(A, tangent))
            forward = torch.autograd.forward_ad.unpack_dual(dual).tangent
        A = A.detach().requires_grad_()
        return forward, *torch.autograd.grad(function(A), A, gradient)

    A = benign(2, 3, 4, 4)
    tensors = A, torch.rand_like(A), torch.rand_like(function(A))
    expected = derivatives(*map(wide, tensors))
    assert_close(mps.run(derivatives, *tensors), tuple(x.float() for x in expected))
