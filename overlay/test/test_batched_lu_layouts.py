# Owner(s): ["module: linear algebra"]
"""The LU family's batched routes take any strides, and touch only their tensors."""

import math
import mmap
import sys
import unittest

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_layouts import assert_only_elements_written, plain, relaid, seeded
from batched_linalg_utils import (
    DTYPES,
    ROUTES,
    WORST_RATIO,
    as_tuple,
    beside_a_guard_page,
    eps,
    policy,
    taking,
)

FUNCTIONS = {
    "lu_factor": linalg.lu_factor_ex,
    "lu": linalg.lu,
    "lu_solve": linalg.lu_solve,
    "solve": linalg.solve_ex,
    "inv": linalg.inv_ex,
    "det": linalg.det,
    "slogdet": linalg.slogdet,
}


def well_conditioned(batch, m, n, dtype):
    """Each still needs row swaps, which rounding cannot change."""
    order = torch.rand(*batch, m).argsort(-1)
    return torch.randn(*batch, m, n, dtype=dtype) / (2 * max(m, n)) + 2 * torch.eye(m, n)[order]


def arguments_for(op, A, B):
    if op == "lu_solve":
        return (*linalg.lu_factor(A), B)
    return (A, B) if op == "solve" else (A,)


@st.composite
def calls(draw):
    """An op, its arguments and its keywords."""
    torch.manual_seed(draw(st.integers(0, 999)))
    op, dtype = draw(st.sampled_from(list(FUNCTIONS))), draw(st.sampled_from(DTYPES))
    batch = draw(
        st.lists(st.sampled_from((1, 2, 3, 17, 35, 0)), max_size=3).filter(
            lambda b: math.prod(b) < 200
        )
    )
    side = st.sampled_from((3, 1, 2, 4, 5, 8, 9, 16, 17, 0))
    n = draw(side)
    m = draw(side) if op in ("lu_factor", "lu") else n

    def broadcast():
        shape = [draw(st.sampled_from((size, size, size, 1))) for size in batch]
        return shape[draw(st.sampled_from((0, 0, 0, 1))) :]

    keywords = {}
    k = draw(st.sampled_from((1, 2, 5, 16, 19, 0)))
    A = well_conditioned(broadcast(), m, n, dtype)
    B = torch.randn(*broadcast(), n, k, dtype=dtype)
    if op == "lu_solve":
        keywords["adjoint"] = draw(st.booleans())
    if op == "solve" and draw(st.booleans()):
        B = torch.randn(A.shape[:-1] if draw(st.booleans()) else (n,), dtype=dtype)
    elif op == "lu_solve" or (op == "solve" and B.mT.shape != A.shape[:-1]):
        keywords["left"] = draw(st.booleans())
        B = B if keywords["left"] else B.mT
    arguments = [relaid(draw, x) for x in arguments_for(op, A, B)]
    if op not in ("solve", "lu_solve") and A.dim() - 2 == len(batch):
        arguments[0] = arguments[0].expand(*batch, m, n)
    return op, arguments, keywords


class TestLayouts(TestCase):
    def expected(self, op, arguments, keywords):
        """Stock's answer, from copies whose plain strides it cannot get wrong."""
        with policy("stock"):
            return as_tuple(FUNCTIONS[op](*map(plain, arguments), **keywords))

    def assert_same(self, op, arguments, results, expected):
        tolerance = {}
        if op == "det":  # The error of a product grows with the number of its factors.
            A = arguments[0]
            tolerance = {"atol": 0, "rtol": WORST_RATIO * A.size(-1) * eps(A)}
        self.assertEqual(tuple(results), expected, **tolerance)

    def taking(self, route, op, arguments, results):
        A = arguments[0]
        if A.numel() == 0 or results[op == "lu"].numel() == 0:
            return policy(route)
        if route == "lapack":
            return taking(route, "lu_solve" if op == "lu_solve" else "lu_factor")
        shared = (
            op == "solve"
            and results[0].shape[: -2 if results[0].dim() >= A.dim() else -1].numel()
            != A.shape[:-2].numel()
        )
        return taking(route, "lu_solve" if shared else op)

    @onlyCPU
    @parametrize("route", ROUTES)
    @seeded
    @given(call=calls())
    def test_any_input_strides(self, route, call):
        op, arguments, keywords = call
        before = [x.clone() for x in arguments]
        expected = self.expected(op, arguments, keywords)
        with self.taking(route, op, arguments, expected):
            results = as_tuple(FUNCTIONS[op](*arguments, **keywords))
        self.assert_same(op, arguments, results, expected)
        for result, stock in zip(results, expected, strict=True):
            self.assertEqual((result.stride(), result.is_conj()), (stock.stride(), stock.is_conj()))
        self.assertEqual(arguments, before, atol=0, rtol=0)

    @onlyCPU
    @parametrize("route", ROUTES)
    @seeded
    @given(call=calls(), data=st.data())
    def test_any_output_strides(self, route, call, data):
        op, arguments, keywords = call
        expected = self.expected(op, arguments, keywords)
        outs = [
            relaid(data.draw, torch.full_like(x, 77).resolve_conj(), lazy=False) for x in expected
        ]
        with self.taking(route, op, arguments, expected):
            FUNCTIONS[op](*arguments, **keywords, out=tuple(outs) if len(outs) > 1 else outs[0])
        self.assert_same(op, arguments, outs, expected)
        assert_only_elements_written(self, outs)

    @onlyCPU
    @dtypes(*DTYPES[1:3])
    @parametrize("route", ROUTES)
    def test_output_on_an_input(self, device, dtype, route):
        A, B = well_conditioned((37,), 4, 4, dtype), torch.randn(37, 4, 4, dtype=dtype)
        cases = [(op, {}, 0) for op in ("lu_factor", "lu", "inv", "solve", "lu_solve")]
        cases += [
            (op, {"left": left}, -1) for op in ("solve", "lu_solve") for left in (True, False)
        ]
        for op, keywords, which in cases:
            arguments = list(arguments_for(op, A, B))
            expected = self.expected(op, arguments, keywords)
            for column_major in (False, True):
                for shift in (0, 1):  # exactly on it, or one matrix further
                    memory = torch.zeros(38, 4, 4, dtype=dtype)
                    memory = memory.mT if column_major else memory
                    aliased = list(arguments)
                    aliased[which] = memory[:37].copy_(arguments[which])
                    outs = [memory[shift : 37 + shift], *map(torch.empty_like, expected[1:])]
                    with policy(route):
                        FUNCTIONS[op](
                            *aliased, **keywords, out=tuple(outs) if outs[1:] else outs[0]
                        )
                    self.assertEqual(tuple(outs), expected, msg=f"{op} {keywords} {which} {shift}")

    @onlyCPU
    @dtypes(*DTYPES)
    @unittest.skipIf(sys.platform == "win32", "needs mprotect")
    @parametrize("at_end", (False, True))
    def test_nothing_beyond_a_tensor_is_touched(self, device, dtype, at_end):
        for op, function in FUNCTIONS.items():
            for count, n in ((1, 3), (16, 1), (16, 2), (32, 3), (19, 5), (16, 7), (5, 17)):
                A = well_conditioned((count,), n, n, dtype)
                arguments = arguments_for(op, A, torch.randn(count, n, 1, dtype=dtype))
                expected = self.expected(op, arguments, {})
                outs = [
                    beside_a_guard_page(x, at_end)
                    if x.stride(-1) == 1
                    else beside_a_guard_page(x.mT, at_end).mT
                    for x in map(torch.zeros_like, expected)
                ]
                arguments = [beside_a_guard_page(x, at_end) for x in arguments]
                with taking("lanes", op):
                    function(*arguments, out=tuple(outs) if outs[1:] else outs[0])
                self.assert_same(op, arguments, outs, expected)

    @onlyCPU
    def test_offsets_beyond_32_bits(self, device):
        # Only the pages that hold the matrices are ever backed by memory.
        step, count = 2**27 + 5, 17
        memory = torch.frombuffer(mmap.mmap(-1, 4 * step * count), dtype=torch.float32)
        A = well_conditioned((count,), 3, 3, torch.float32)
        spread = memory.as_strided(A.shape, (step, 3, 1)).copy_(A)
        self.assertGreater(spread[-1].storage_offset(), 2**31)
        with taking("lanes", "inv"):
            self.assertEqual(linalg.inv(spread), linalg.inv(A), atol=0, rtol=0)

    @onlyCPU
    def test_scratch_does_not_grow_with_the_batch(self, device):
        def allocated(count):
            A = well_conditioned((count,), 8, 8, torch.float32)
            out = linalg.inv_ex(A)
            with (
                taking("lanes", "inv"),
                torch.autograd.profiler.profile(profile_memory=True) as run,
            ):
                linalg.inv_ex(A, out=out)
            return sum(max(event.nbytes(), 0) for event in run.kineto_results.events())

        self.assertGreater(allocated(1000), 0)
        self.assertEqual(allocated(1000), allocated(10000))


instantiate_device_type_tests(TestLayouts, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
