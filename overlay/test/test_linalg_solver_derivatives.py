# Owner(s): ["module: linear algebra"]
"""The solvers' derivatives are right in both modes, in any order, and under vmap."""

import itertools
from functools import partial

import torch
from torch import linalg
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev, jvp, vmap
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

DOUBLES = (torch.float64, torch.complex128)


def well_conditioned(*shape, device, dtype=torch.float64):
    noise = torch.randn(*shape, dtype=dtype, device=device)
    return noise / 2 + 3 * torch.eye(*shape[-2:], device=device)


def lu_solve(LU, B, **options):
    pivots = torch.tensor([3, 2, 3], dtype=torch.int32, device=LU.device)[: LU.size(-1)]
    return linalg.lu_solve(LU, pivots.expand(LU.shape[:-1]), B, **options)


def lstsq(A, B):
    driver = "gelsd" if A.is_cpu else "gels"
    return linalg.lstsq(A[(None,) * (B.dim() - A.dim())], B, driver=driver).solution


# Each takes a square A and a square B.
SOLVERS = {
    "solve": linalg.solve,
    "solve_right": partial(linalg.solve, left=False),
    "lu_solve": lu_solve,
    "lu_solve_right": partial(lu_solve, left=False),
    "lu_solve_adjoint": partial(lu_solve, adjoint=True),
    "lu_solve_right_adjoint": partial(lu_solve, left=False, adjoint=True),
    "solve_triangular": partial(linalg.solve_triangular, upper=False),
    "solve_triangular_right": partial(linalg.solve_triangular, upper=True, left=False),
    "triangular_solve": lambda A, B: tuple(torch.triangular_solve(B, A)),
    "triangular_solve_transposed": lambda A, B: torch.triangular_solve(B, A, False, True, True)[0],
    "cholesky_solve": lambda A, B: torch.cholesky_solve(B, as_factor(A)),
    "lstsq": lstsq,
}


def as_factor(A):
    """Lower triangular with a real diagonal, which is all that LAPACK reads."""
    return A.tril(-1) + A.diagonal(0, -2, -1).real.diag_embed()


FUNCTIONS = {
    "slogdet": lambda A: tuple(linalg.slogdet(A))[not A.is_complex() :],
    "cholesky_inverse": lambda A: torch.cholesky_inverse(as_factor(A)),
    "cholesky_inverse_upper": lambda A: torch.cholesky_inverse(as_factor(A).mT, upper=True),
}


def of_one_real_vector(function, inputs):
    """The function with real vectors in and out, as jacfwd and jacrev need, and its argument."""

    def flat(tensors):
        parts = [(x * unit).real for x in tensors for unit in (1, -1j)[: 1 + x.is_complex()]]
        return torch.cat([x.flatten() for x in parts])

    def shaped(part, like):
        part = part[: like.numel()] + 1j * part[like.numel() :] if like.is_complex() else part
        return part.reshape(like.shape)

    def wrapped(vector):
        parts = vector.split([x.numel() * (2 if x.is_complex() else 1) for x in inputs])
        result = function(*map(shaped, parts, inputs))
        return flat(result if isinstance(result, tuple) else (result,))

    return wrapped, flat(inputs)


class TestSolverDerivatives(TestCase):
    def check_gradients(self, function, *inputs):
        inputs = [x.detach().requires_grad_() for x in inputs]
        both = {"check_batched_grad": True, "fast_mode": True}
        forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
        self.assertTrue(gradcheck(function, inputs, **forward, **both))
        self.assertTrue(gradgradcheck(function, inputs, check_fwd_over_rev=True, **both))

    def check_all_orders(self, function, *inputs):
        """Compares the four orders of the two modes, and vmap of each, with differences."""
        function, x = of_one_real_vector(function, inputs)
        points = torch.stack([x, x * 1.25])
        # Along two directions, so that the cost does not grow with the inputs.
        directions = torch.randn(len(x), 2, dtype=x.dtype, device=x.device) / 2
        origin = x.new_zeros(2)

        def near(x, t):
            return function(x + directions @ t)

        def by_differences(x, h=1e-4):
            steps = h * torch.eye(2, dtype=x.dtype, device=x.device)
            entries = [
                near(x, a + b) - near(x, a - b) - near(x, b - a) + near(x, -a - b)
                for a, b in itertools.product(steps, repeat=2)
            ]
            return torch.stack(entries, -1).unflatten(-1, (2, 2)) / (4 * h * h)

        expected = torch.stack([by_differences(x) for x in points])
        for outer, inner in itertools.product((jacfwd, jacrev), repeat=2):
            hessian = outer(inner(near, argnums=1), argnums=1)
            check = partial(self.assertEqual, atol=1e-5, rtol=1e-5, msg=f"{outer} of {inner}")
            check(hessian(x, origin), expected[0])
            check(vmap(hessian, (0, None))(points, origin), expected)

    @dtypes(*DOUBLES)
    @parametrize("name", SOLVERS)
    def test_solver(self, device, dtype, name):
        for batch_A, batch_B, n in (((), (), 3), ((2, 1), (2, 2), 3), ((), (2,), 0), ((), (0,), 3)):
            A = well_conditioned(*batch_A, n, n, dtype=dtype, device=device)
            B = torch.randn(*batch_B, n, n, dtype=dtype, device=device)
            self.check_gradients(SOLVERS[name], A, B)
            if batch_A:
                self.check_all_orders(SOLVERS[name], A, B)

    @dtypes(*DOUBLES)
    @parametrize("name", FUNCTIONS)
    def test_function_of_one_matrix(self, device, dtype, name):
        for shape in ((3, 3), (2, 3, 3), (0, 0), (0, 3, 3)):
            self.check_gradients(
                FUNCTIONS[name], well_conditioned(*shape, dtype=dtype, device=device)
            )
        self.check_all_orders(FUNCTIONS[name], well_conditioned(3, 3, dtype=dtype, device=device))

    @dtypes(*DOUBLES)
    def test_vectors(self, device, dtype):
        for batch in ((), (3,)):
            A = well_conditioned(*batch, 3, 3, dtype=dtype, device=device)
            b = torch.randn(*batch, 3, dtype=dtype, device=device)
            self.check_gradients(lstsq, A, b)
            self.check_gradients(linalg.solve, A, b)
            self.check_all_orders(linalg.solve, A, b)

    def test_tangent_of_a_gradient_taken_without_a_graph(self, device):
        A, step = well_conditioned(3, 3, device=device), well_conditioned(3, 3, device=device)
        for function in (lambda A: linalg.solve(A, step).sum(), lambda A: linalg.slogdet(A)[1]):
            _, expected = jvp(torch.func.grad(function), (A,), (step,))
            with forward_ad.dual_level():
                dual = forward_ad.make_dual(A.clone().requires_grad_(), step)
                (gradient,) = torch.autograd.grad(function(dual), dual)
                self.assertEqual(forward_ad.unpack_dual(gradient).tangent, expected)

    def test_vmap_over_a_batch_with_gaps(self, device):
        """Each matrix is contiguous and the batch is not, so the kernel factors A and not A^T."""
        A = well_conditioned(6, 3, 3, device=device)[::2]
        step = well_conditioned(3, 3, device=device)
        tangents = vmap(lambda A: jvp(lambda A: linalg.slogdet(A)[1], (A,), (step,))[1])(A)
        self.assertEqual(tangents, (linalg.inv(A).mT * step).sum((-2, -1)))


instantiate_device_type_tests(TestSolverDerivatives, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
