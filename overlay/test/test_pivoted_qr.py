# Owner(s): ["module: linear algebra"]
"""pivoted_qr is backward stable, and takes the longest column at each step."""

import math

import torch
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import parametrize, run_tests

import batched_linalg_utils as utils
from batched_linalg_devices import MovingTestCase
from batched_linalg_utils import DTYPES, ROUTES, assert_accurate, eps, taking, wide


def pivoted_qr(A):
    return torch.ops.batched_linalg.pivoted_qr(A)


class TestPivotedQr(MovingTestCase):
    moved = ("pivoted_qr",)

    def check(self, A, scale):
        Q, R, order = pivoted_qr(A)
        self.assertEqual(order.sort().values, torch.arange(A.size(-1)).expand_as(order))
        self.assertTrue(R.equal(R.triu()))
        R = wide(R) / scale
        assert_accurate(utils.orthogonality_ratio(Q))
        assert_accurate(
            utils.product_ratio(A.take_along_dim(order[:, None], -1), wide(Q) @ R, scale)
        )
        longest = R.abs().square().flip(-2).cumsum(-2).flip(-2).amax(-1).sqrt()
        self.assertTrue(
            (longest <= R.diagonal(0, -2, -1).abs() * (1 + 100 * eps(A)) + eps(A) ** 4).all()
        )

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_matrices_of_any_rank(self, dtype, route):
        for m, n in ((1, 1), (1, 4), (4, 1), (3, 3), (9, 5), (5, 9), (16, 16), (3, 100), (100, 3)):
            A, scale = utils.matrices_of_any_rank(m, n, dtype)
            with taking(route, "pivoted_qr"):
                self.check(A, scale)

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_columns_whose_squares_are_out_of_range(self, dtype, route):
        reach = 0.9 * math.log10(torch.finfo(dtype).max)
        grades = torch.logspace(reach, -reach, 9, dtype=torch.float64)
        shuffle, plain = torch.randperm(9), torch.randn(5, 12, 9, dtype=dtype)
        with taking(route, "pivoted_qr"):
            Q, R, order = pivoted_qr((plain * grades).to(dtype)[..., shuffle])
        self.assertEqual(shuffle[order], torch.arange(9).expand(5, 9))
        self.assertEqual((wide(Q) @ (R / grades)).to(dtype), plain)

    def test_a_large_matrix(self):
        self.check(torch.randn(1, 130, 40) @ torch.randn(40, 100), 1)

    def test_neighbours_do_not_matter(self):
        utils.assert_neighbours_do_not_matter("pivoted_qr", pivoted_qr, torch.randn(70, 5, 4))


instantiate_device_type_tests(TestPivotedQr, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
