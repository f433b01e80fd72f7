# Owner(s): ["module: linear algebra"]
"""eig and the functions that ATen lacks stay on a GPU, and give what they give on the CPU.

Their own test files hold them to the numerical contract on each device.
"""

# This import comes first, since it readies torch's test harness for a bare machine.
from test_batched_gpu import GpuTestCase  # isort: skip

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    deviceCountAtLeast,
    dtypes,
    instantiate_device_type_tests,
    onlyCUDA,
)
from torch.testing._internal.common_utils import parametrize, run_tests

from batched_linalg_utils import DOUBLES, DTYPES, policy

ops = torch.ops.batched_linalg


def rebuilt_by_eig(A, _):
    L, V = linalg.eig(A)
    return (V * L[..., None, :] - A.to(V.dtype) @ V).abs().amax((-2, -1)), L.sum(-1)


def rebuilt_by_schur(A, _):
    T, Z = ops.schur(A)
    return Z @ T @ Z.mH, T.tril(-2)


def rebuilt_by_pivoted_qr(A, _):
    Q, R, order = ops.pivoted_qr(A)
    return (Q @ R).take_along_dim(order.argsort()[..., None, :], -1), R.diagonal(0, -2, -1).abs()


def tridiagonal(A, B):
    return ops.solve_tridiagonal(*(A.diagonal(k, -2, -1) for k in (-1, 0, 1)), B)


# Each takes two matrices near the identity, of which the second is Hermitian. What it returns does
# not depend on a choice of signs or order.
CALLS = {
    "eig": rebuilt_by_eig,
    "eigvals": lambda A, _: linalg.eigvals(A).square().sum(-1),
    "schur": rebuilt_by_schur,
    "matrix_sqrt": lambda A, _: ops.matrix_sqrt(A),
    "matrix_log": lambda A, _: ops.matrix_log(A),
    "_matrix_sqrt_derivative": lambda A, B: ops._matrix_sqrt_derivative(A, B),
    "_matrix_log_derivative": lambda A, B: ops._matrix_log_derivative(A, B),
    "solve_sylvester": lambda A, B: ops.solve_sylvester(A, B, A.mH),
    "solve_discrete_lyapunov": lambda A, B: ops.solve_discrete_lyapunov(A / 2, B),
    "solve_discrete_are": lambda A, B: ops.solve_discrete_are(A, A.mT, B, B),
    "cholesky_update": lambda A, B: ops.cholesky_update(A, B, False),
    "generalized_eigh": lambda A, B: ops.generalized_eigh(A, B)[0],
    "nearest_rotation": lambda A, _: ops.nearest_rotation(A)[0],
    "pivoted_qr": rebuilt_by_pivoted_qr,
    "solve_tridiagonal": tridiagonal,
}


def dtypes_of(op):
    return {"solve_discrete_are": DOUBLES, "nearest_rotation": DTYPES[:2]}.get(op, DTYPES)


def matrices(batch, n, dtype):
    A, B = torch.randn(2, *batch, n, n, dtype=dtype) / (12 * n**0.5)
    return A + torch.eye(n), B + B.mH + torch.eye(n)


def check(test, device, op, call, *arguments):
    """Compares with one matrix at a time on the CPU, and says whether a GPU's kernel ran."""
    with policy("lapack"):
        expected = call(*arguments)
    ops.start_trace()
    try:
        with policy("lanes"):
            found = call(*(x.to(device) for x in arguments))
    finally:
        words = ops.stop_trace()
    tolerance = 500 * torch.finfo(arguments[0].dtype).eps
    test.assertEqual(found, expected, atol=tolerance, rtol=tolerance)
    return "the GPU kernels take" in words[words.index(op) + 2]


class TestFunctions(GpuTestCase):
    @parametrize("op", CALLS)
    def test_each_side(self, device, op):
        on_gpu = self.device_type == "cuda"
        sides = (*range(2, 18), 22, 23, 32, 33) if on_gpu else (2, 5)
        for dtype in dtypes_of(op):
            ran = [check(self, device, op, CALLS[op], *matrices((35,), n, dtype)) for n in sides]
            has_kernel = not (op == "solve_discrete_are" and dtype.is_complex)
            self.assertEqual(ran[:2], [on_gpu and has_kernel] * 2)


class TestOnCuda(GpuTestCase):
    @onlyCUDA
    @parametrize("op", CALLS)
    def test_batches_of_any_shape(self, device, op):
        for batch in ((), (1000,), (3, 1, 5), (2,) * 6, (2,) * 7):
            A, B = matrices(batch, 3, torch.float64)
            ran = check(self, device, op, CALLS[op], A.mT, B[(0,) * len(batch)])
            self.assertEqual(ran, len(batch) < 7)

    @onlyCUDA
    @dtypes(*DTYPES)
    def test_long_tridiagonal_systems(self, device, dtype):
        ran = []
        for n, k in ((100, 4), *((2**i * 15, 1) for i in range(9)), (2, 200), (9, 50)):
            lower, upper = torch.randn(2, 9, n - 1, dtype=dtype) / 8
            system = lower, torch.ones(n, dtype=dtype), upper, torch.randn(9, n, k, dtype=dtype)
            ran.append(check(self, device, "solve_tridiagonal", ops.solve_tridiagonal, *system))
        self.assertEqual(set(ran), {True, False})

    @onlyCUDA
    @deviceCountAtLeast(2)
    def test_another_device_than_the_current(self, devices):
        for op in ("eig", "matrix_log"):
            self.assertTrue(check(self, devices[1], op, CALLS[op], *matrices((9,), 3, torch.float)))


instantiate_device_type_tests(TestFunctions, globals(), only_for=("cpu", "cuda"))
instantiate_device_type_tests(TestOnCuda, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
