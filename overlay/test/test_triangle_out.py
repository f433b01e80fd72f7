# Owner(s): ["module: linear algebra"]
"""tril and triu write only the elements of out=, in any order of its batch dimensions."""

import torch
from torch.testing._internal.common_device_type import instantiate_device_type_tests
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests


class TestTriangleOut(TestCase):
    @parametrize("name", ("tril", "triu"))
    def test_any_batch_layout(self, device, name):
        triangle = getattr(torch, name)
        for first in (1, 2):
            x = torch.randn(5, first, 3, 3, device=device)
            memory = torch.zeros(1000, device=device)
            out = memory[: x.numel()].view(first, 5, 3, 3).transpose(0, 1)
            self.assertEqual(triangle(x, out=out), triangle(x))
            self.assertEqual(memory[x.numel() :].count_nonzero(), 0)


instantiate_device_type_tests(TestTriangleOut, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
