# Owner(s): ["module: linear algebra"]
"""ldl_solve has derivatives by its factors and by B, and a batch rule."""

import itertools

import torch
from torch import linalg
from torch._C._functorch import _set_vmap_fallback_enabled
from torch.autograd import gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev, vmap
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests


def mirrored(A, hermitian):
    return A + (A.mH if hermitian else A.mT)


def factors(batch, n, dtype, hermitian=False):
    """The diagonal is mostly small, which calls for exchanges and for blocks of two."""
    A = mirrored(torch.randn(*batch, n, n, dtype=dtype), hermitian)
    A.diagonal(0, -2, -1).mul_(torch.rand(*batch, n) ** 3 * 3)
    return linalg.ldl_factor(A, hermitian=hermitian)


class TestLdlSolveTransforms(TestCase):
    def setUp(self):
        TestCase.setUp(self)
        _set_vmap_fallback_enabled(False)
        self.addCleanup(_set_vmap_fallback_enabled, True)

    @dtypes(torch.float64, torch.complex128)
    @parametrize("hermitian", (False, True))
    def test_derivatives(self, dtype, hermitian):
        cases = [((6,), (6,), 7), ((), (2, 3), 5), ((3, 1), (2,), 4), ((2,), (), 1)]
        cases += [((), (), 0), ((0,), (0,), 2)]
        for of_LD, of_B, n in cases:
            LD, pivots = factors(of_LD, n, dtype, hermitian)
            if n == 7:
                self.assertTrue((pivots < 0).any() and (pivots > torch.arange(1, 8)).any())

            def solve(LD, B, pivots=pivots):
                if hermitian:
                    LD = LD - (LD - LD.conj_physical()).tril().triu() / 2
                return linalg.ldl_solve(LD, pivots, B, hermitian=hermitian)

            point = LD.requires_grad_(), torch.randn(*of_B, n, 2, dtype=dtype, requires_grad=True)
            self.assertTrue(gradcheck(solve, point, fast_mode=True, check_forward_ad=True))
            self.assertTrue(gradgradcheck(solve, point, fast_mode=True, check_fwd_over_rev=True))

    @parametrize("mode", (jacrev, jacfwd), name_fn=lambda mode: mode.__name__)
    def test_the_jacobian_by_b_is_the_inverse(self, mode):
        A = mirrored(torch.randn(5, 5, dtype=torch.float64), False)
        LD, pivots = linalg.ldl_factor(A)
        found = mode(lambda b: linalg.ldl_solve(LD, pivots, b[:, None])[:, 0])(A[0])
        self.assertEqual(found, A.inverse())

    def test_every_nesting_of_the_modes_agrees(self):
        LD, pivots = factors((2,), 5, torch.float64)
        E, B = torch.randn(2, 5, 5, dtype=torch.float64)

        def along(t):
            return linalg.ldl_solve(LD + t * E, pivots, B * t.exp())

        t = torch.tensor(0.0, dtype=torch.float64)
        expected, *others = (
            f(g(along))(t) for f, g in itertools.product((jacrev, jacfwd), repeat=2)
        )
        self.assertEqual(others, [expected] * 3)

    def test_vmap(self):
        batches = ((), (2,), (4, 2))
        mapped = list(itertools.product((None, 0, -1), repeat=3))[1:]
        for of_LD, of_B, dims in itertools.product(batches, batches, mapped):
            LD, pivots = factors(of_LD, 4, torch.float64)
            B = torch.randn(3, *of_B, 4, 2, dtype=torch.float64)
            stacks = torch.stack([LD, 2 * LD, 3 * LD]), torch.stack([pivots] * 3), B
            pairs = list(zip(stacks, dims, strict=True))
            found = vmap(linalg.ldl_solve, dims)(
                *(x[0] if dim is None else x.movedim(0, dim) for x, dim in pairs)
            )
            last = linalg.ldl_solve(*(x[0 if dim is None else 2] for x, dim in pairs))
            self.assertEqual(found[2], last)

    def test_nested_vmap(self):
        (LD, pivots), B = factors((3,), 4, torch.float64), torch.randn(5, 4, 1).double()
        inner = vmap(linalg.ldl_solve, (None, None, 0))
        expected = linalg.ldl_solve(LD[:, None], pivots[:, None], B)
        self.assertEqual(vmap(inner, (0, 0, None))(LD, pivots, B), expected)
        with self.assertRaisesRegex(RuntimeError, "at least 2 dimensions"):
            inner(LD[0], pivots[0], B[:4, :, 0])

    def test_one_compiled_graph(self):
        (LD, pivots), B = factors((3,), 4, torch.float64), torch.randn(4, 2).double()
        point = LD.requires_grad_(), B.requires_grad_()
        compiled = torch.compile(linalg.ldl_solve, fullgraph=True, backend="aot_eager")
        self.assertEqual(
            *(
                torch.autograd.grad(f(LD, pivots, B).sum(), point)
                for f in (compiled, linalg.ldl_solve)
            )
        )


instantiate_device_type_tests(TestLdlSolveTransforms, globals(), only_for="cpu")

if __name__ == "__main__":
    run_tests()
