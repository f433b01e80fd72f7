# Owner(s): ["module: linear algebra"]
"""The fused gradients of eigh and svd."""

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_gradients import (
    check_at_each_size,
    check_derivatives,
    check_memory,
)
from batched_linalg_utils import DOUBLES, DTYPES


def with_values(values, batch, m, n, dtype):
    k = min(m, n)
    U, V = (linalg.qr(torch.randn(*batch, side, k, dtype=dtype)).Q for side in (m, n))
    return U * torch.as_tensor(values, dtype=dtype), U, V


def free_of_phase(X):
    return X * X[..., :1, :].conj()


def eigh(batch, n, dtype):
    scaled, U, _ = with_values(torch.arange(n) - 1.5, batch, n, n, dtype)

    def function(A):
        L, V = linalg.eigh(A + A.mH)
        return L, free_of_phase(V)

    yield function, (scaled @ U.mH,)


def svd(batch, n, dtype):
    def function(A, full):
        U, S, Vh = linalg.svd(A, full_matrices=full)
        U, Vh = U[..., : S.size(-1)], Vh[..., : S.size(-1), :]
        return free_of_phase(U), S, free_of_phase(Vh.mH), U @ Vh

    for sides, full in (((n, n), False), ((n + 2, n), True), ((n, n + 3), False)):
        scaled, _, V = with_values(torch.arange(n) + 1.0, batch, *sides, dtype)
        yield (lambda A, full=full: function(A, full)), (scaled @ V.mH,)


CALLS = {"eigh": eigh, "svd": svd}


class TestSpectralGradients(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("op", CALLS)
    def test_kernel_matches_formula(self, device, dtype, op):
        check_at_each_size(self, f"{op}_backward", CALLS[op], dtype)

    @onlyCPU
    @dtypes(*DOUBLES)
    @parametrize("op", CALLS)
    def test_finite_differences(self, device, dtype, op):
        for function, inputs in CALLS[op]((2,), 3, dtype):
            check_derivatives(self, f"{op}_backward", function, inputs)

    @onlyCPU
    @parametrize("op", CALLS)
    def test_a_step_takes_no_more_memory_than_stocks(self, device, op):
        check_memory(self, f"{op}_backward", *next(CALLS[op]((2000,), 4, torch.float32)))


instantiate_device_type_tests(TestSpectralGradients, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
