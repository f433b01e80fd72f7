# Owner(s): ["module: linear algebra"]
"""multi_dot on batches."""

import functools

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests
from torch.utils.flop_counter import FlopCounterMode


class TestMultiDot(TestCase):
    @dtypes(torch.complex128)
    @parametrize(
        "shapes",
        (
            ((5, 2, 9), (9, 8), (5, 8, 3)),
            ((3, 1, 2, 4), (5, 4, 4), (4, 1), (1, 1, 6)),
            ((4,), (3, 4, 2), (2,)),
            ((2, 4), (3, 4, 2), (2,)),
            ((4,), (3, 4, 2)),
            ((0, 2, 3), (3, 0), (1, 0, 2)),
        ),
    )
    def test_it_is_a_chain_of_matmul(self, device, dtype, shapes):
        tensors = [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]
        chain = [tensors[0][None] if len(shapes[0]) == 1 else tensors[0], *tensors[1:]]
        expected = functools.reduce(torch.matmul, chain)
        if len(shapes[0]) == 1:
            expected = expected.squeeze(-1 if len(shapes[-1]) == 1 else -2)
        self.assertEqual(linalg.multi_dot(tensors), expected)
        self.assertEqual(linalg.multi_dot(tensors, out=expected.new_empty(0)), expected)
        stacked = [torch.stack([x, x]) for x in tensors]
        self.assertEqual(torch.vmap(linalg.multi_dot)(stacked)[1], expected)
        tensors = [x.requires_grad_() for x in tensors]
        torch.autograd.gradcheck(lambda *xs: linalg.multi_dot(xs), tensors, fast_mode=True)

    def test_the_order_counts_the_batch(self, device):
        # Without the batch, the first two would be the cheaper pair.
        tensors = [torch.ones(shape, device=device) for shape in ((100, 2, 4), (4, 8), (8, 5))]
        with FlopCounterMode(display=False) as counter:
            linalg.multi_dot(tensors)
        self.assertEqual(counter.get_total_flops(), 2 * (4 * 8 * 5 + 100 * 2 * 4 * 5))

    def test_errors(self, device):
        A = torch.ones(2, 3, 3, device=device)
        for tensors, message in (
            ([A, A[0, 0], A], "tensor 1 must be at least 2D"),
            ([A, A.double()], "one dtype and device"),
            ([A, A[:, 1:]], "cannot be multiplied"),
            ([A, A[0], A.repeat(2, 1, 1)], "tensors 0 and 2 .* do not broadcast"),
        ):
            self.assertRaisesRegex(RuntimeError, message, linalg.multi_dot, tensors)


instantiate_device_type_tests(TestMultiDot, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
