# Owner(s): ["module: linear algebra"]
"""Complex dot products are right, however the BLAS library returns a complex number."""

import itertools

import torch
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import TestCase, run_tests


class TestComplexDot(TestCase):
    @dtypes(torch.complex64, torch.complex128)
    def test_products_of_vectors(self, device, dtype):
        for length, step in itertools.product((1, 3, 100), (1, 2)):
            # Sums of small integers are exact.
            real, imag = torch.randint(1, 9, (2, 2, length * step), device=device).to(dtype)
            x, y = (real + 1j * imag)[:, ::step]
            self.assertEqual(torch.dot(x, y), (x * y).sum(), atol=0, rtol=0)
            self.assertEqual(torch.vdot(x, y), (x.conj() * y).sum(), atol=0, rtol=0)
            self.assertEqual(x @ y, (x * y).sum(), atol=0, rtol=0)


instantiate_device_type_tests(TestComplexDot, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
