# Owner(s): ["module: linear algebra"]
"""The Schur form, and the matrix functions and linear equations that rest on it."""

import contextlib
import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import parametrize, run_tests

from batched_linalg_devices import MovingTestCase
from batched_linalg_families import FAMILIES, Draw, draw
from batched_linalg_utils import (
    DTYPES,
    ROUTES,
    assert_accurate,
    assert_neighbours_do_not_matter,
    eps,
    norm,
    orthogonality_ratio,
    product_ratio,
    taking,
    threads,
    wide,
)

ops = torch.ops.batched_linalg
REALS = (torch.float32, torch.float64)
SIDES = (1, 2, 3, 4, 7, 12)
# This side takes the iteration with many shifts.
LARGE = 131


def randn(dtype, *shape):
    return wide(torch.randn(*shape, dtype=dtype))


def matrix(rows):
    return torch.tensor(rows, dtype=torch.float64)


def diagonal(*values):
    return matrix(values).diag()


def jordan(n, value):
    return torch.ones(n - 1).double().diag(1) + value * torch.eye(n).double()


def similar(dtype, *matrices, count=20, skew=0.0):
    """Each matrix in the same random bases, which are orthogonal unless `skew` is set."""
    n = len(matrices[0])
    S = linalg.qr(randn(dtype, count, n, n)).Q
    S = S + skew * S @ randn(dtype, count, n, n).triu(1)
    return [S @ M.to(S.dtype) @ S.inverse() for M in matrices]


def twists(angles, reach):
    """The logarithms of rigid motions in space."""
    axes = torch.randn(len(angles), 3, dtype=torch.float64)
    X = torch.zeros(len(angles), 4, 4, dtype=torch.float64)
    X[:, 0, 1], X[:, 0, 2], X[:, 1, 2] = axes.T / axes.norm(dim=1) * angles
    X = X - X.mT
    X[:, :3, 3] = reach * torch.randn(len(angles), 3)
    return X


def error_ratio(X, expected):
    return norm(wide(X) - expected) / (X.size(-1) * norm(expected).clamp(min=1e-300) * eps(X))


def root_ratio(A, X):
    return norm(wide(X) @ wide(X) - A) / (A.size(-1) * norm(wide(X)) ** 2 * eps(A) + 1e-300)


def sylvester_ratio(A, B, C, X):
    precision, (A, B, C, X) = eps(X), map(wide, (A, B, C, X))
    return norm(A @ X + X @ B - C) / (max(X.shape[-2:]) * (norm(A) + norm(B)) * norm(X) * precision)


def lyapunov_ratio(A, Q, X):
    precision, (A, Q, X) = eps(X), map(wide, (A, Q, X))
    size = (1 + norm(A) * norm(A.mH)) * norm(X)
    return norm(A @ X @ A.mH - X + Q) / (X.size(-1) * size * precision)


@contextlib.contextmanager
def without_sweeps():
    limit = ops.set_sweep_limit(0)
    try:
        yield
    finally:
        ops.set_sweep_limit(limit)


class TestSchurFunctions(MovingTestCase):
    moved = (
        *("schur", "matrix_sqrt", "matrix_log", "solve_sylvester", "solve_discrete_lyapunov"),
        *("_matrix_sqrt_derivative", "_matrix_log_derivative"),
    )

    def assert_each_fails(self, message, function, *batches):
        for arguments in zip(*batches, strict=True):
            with self.assertRaisesRegex(linalg.LinAlgError, message):
                function(*arguments)

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_schur(self, device, dtype, route):
        for n in SIDES if route == "lanes" else (*SIDES, LARGE):
            A = torch.cat(
                [draw(name, Draw(1 if n == LARGE else 3, n, n, dtype)) for name in FAMILIES]
            )
            with taking(route, "schur"):
                T, Z = ops.schur(A)
            scale = wide(A).abs().amax((1, 2), keepdim=True).clamp(min=1e-300)
            assert_accurate(product_ratio(A, wide(Z) @ (wide(T) / scale) @ wide(Z).mH, scale))
            assert_accurate(orthogonality_ratio(Z))
            self.assertFalse(T.tril(-1 if dtype.is_complex else -2).any())
            if not dtype.is_complex:
                below, middle, above = (T.diagonal(k, 1, 2) for k in (-1, 0, 1))
                pair = below != 0
                self.assertTrue((below.sign() == -above.sign())[pair].all())
                self.assertTrue((middle.diff() == 0)[pair].all())
                self.assertFalse((pair[:, 1:] & pair[:, :-1]).any())

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_known_roots_and_logarithms(self, device, dtype, route):
        for n in SIDES:
            G = randn(dtype, 8, n, n) / (2 * n**0.5)
            logarithms = [G, G - G.mH, G + G.mH, G.triu(1), 30 * G.tril(-1) / n**2, 0 * G]
            L = torch.cat(logarithms + similar(dtype, jordan(n, 0.3), count=8))
            L = L[linalg.eigvals(L).imag.abs().amax(-1) < 2.8]
            for scale in (1, 3e-30, 0.07, 7e29):
                A = (L.matrix_exp() * scale).to(dtype)
                with taking(route, "matrix_log", "matrix_sqrt"):
                    logarithm, root = ops.matrix_log(A), ops.matrix_sqrt(A)
                expected = L + math.log(scale) * torch.eye(n).double()
                bound = n * eps(A) * (1 + norm(expected)) * norm(L.matrix_exp())
                assert_accurate(norm(logarithm - expected) / bound)
                assert_accurate(error_ratio(root, (L / 2).matrix_exp() * scale**0.5))

    @dtypes(*DTYPES)
    def test_triangular_matrices_keep_every_entry(self, device, dtype):
        tolerance = {"atol": 0, "rtol": 20 * torch.finfo(dtype).eps}
        for value in (1e-4, 0.3, 1 + 2**-20, 5e3):
            A = jordan(5, value).to(dtype)
            value = A[0, 0].real.item()
            slopes = [math.log(value), *((-1) ** (k + 1) / k / value**k for k in range(1, 5))]
            L = sum(slope * jordan(5, 0).matrix_power(k) for k, slope in enumerate(slopes))
            self.assertEqual(ops.matrix_log(A), L.to(dtype), **tolerance)
            self.assertEqual(ops.matrix_log(A.mT), L.mT.to(dtype), **tolerance)
        translation = torch.eye(4, dtype=dtype)
        translation[:3, 3] = torch.tensor([1e-9, 3, 1e9])
        self.assertEqual(ops.matrix_log(translation), translation.triu(1), **tolerance)

    @dtypes(*REALS)
    @parametrize("route", ROUTES)
    def test_rigid_motions_up_to_a_half_turn(self, device, dtype, route):
        gaps = torch.cat([torch.logspace(-17, 0.49, 200), torch.zeros(30)]).double()
        gaps = torch.cat([gaps, torch.arange(100) * torch.finfo(dtype).eps / 2])
        for reach in (1, 1e5):
            X = twists(math.pi - gaps, 1)
            units = matrix([1, 1, 1, reach])
            motion = X.matrix_exp()
            motion[:, 3] = matrix([0, 0, 0, 1])
            A = (motion * units / units[:, None]).to(dtype)
            for flip in (lambda M: M, lambda M: M.mT):
                with taking(route, "matrix_log", "matrix_sqrt"):
                    results = [flip(f(flip(A))) for f in (ops.matrix_log, ops.matrix_sqrt)]
                L, root = (wide(M) / units * units[:, None] for M in results)
                assert_accurate(error_ratio(L.matrix_exp().to(dtype), motion))
                assert_accurate(error_ratio((root @ root).to(dtype), motion))
                self.assertFalse(L[:, 3].any())
                # The logarithm's condition number is pi over the gap, but a half turn stays skew.
                assert_accurate(norm(L - X) * gaps / (norm(X) * math.pi * eps(A) * 2))
                turns = L[gaps == 0, :3, :3]
                assert_accurate(error_ratio(turns.to(dtype), -turns.mT))

    @dtypes(*REALS)
    def test_half_turns_in_any_order_and_basis(self, device, dtype):
        for values in ((-1, -1), (-1, 1, -1), (-4, 3, 1, -4), (-1, -1, -1, 2, -1)):
            D = diagonal(*values)
            for skew in (0, 0.2):
                A = torch.cat([D[None], *similar(dtype, D, skew=skew)]).to(dtype)
                assert_accurate(error_ratio(wide(ops.matrix_log(A)).matrix_exp().to(dtype), A))
                assert_accurate(root_ratio(A, ops.matrix_sqrt(A)))

    @dtypes(*REALS)
    def test_no_real_result(self, device, dtype):
        for M in (
            diagonal(-1, 2),
            diagonal(-1, -2, 3),
            diagonal(-1, -1, -1),
            torch.block_diag(jordan(2, -1), jordan(1, 2)),
            torch.block_diag(jordan(2, -1), jordan(2, -1)),
            jordan(4, -3),
        ):
            A = torch.cat([M[None], *similar(dtype, M)]).to(dtype)
            self.assert_each_fails("logarithm is not real", ops.matrix_log, A)
            self.assert_each_fails("root is not real", ops.matrix_sqrt, A)

    @dtypes(torch.complex64, torch.complex128)
    @parametrize("route", ROUTES)
    def test_the_negative_axis_counts_as_the_upper_side(self, device, dtype, route):
        D, N = diagonal(-1, 2, -3, -1), jordan(3, 0)
        for M, L, skew in (
            (D, D.diagonal().cdouble().log().diag(), 1),
            (jordan(3, -1), math.pi * 1j * torch.eye(3).cdouble() - N - N @ N / 2, 0),
        ):
            A, L = similar(dtype, M, L, skew=skew)
            with taking(route, "matrix_log", "matrix_sqrt"):
                self.assertEqual(ops.matrix_log(A.to(dtype)), L.to(dtype), atol=0.02, rtol=0)
                root = (L / 2).matrix_exp().to(dtype)
                self.assertEqual(ops.matrix_sqrt(A.to(dtype)), root, atol=0.02, rtol=0)
        values = torch.tensor([complex(-1, -0.0), -1 - 1e-3j, -1 - 1e-30j], dtype=dtype)
        angles = ops.matrix_log(values.diag()).diagonal().imag
        self.assertEqual(angles.tolist(), [math.pi, 1e-3 - math.pi, -math.pi], atol=1e-5, rtol=0)

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_singular_matrices(self, device, dtype, route):
        factor = randn(dtype, 20, 8, 3)
        projector = matrix([[0, 1, 1], [0, 1, 1], [0, 0, 0]]).to(dtype)
        with taking(route, "matrix_sqrt", "matrix_log"):
            for A in (diagonal(0, 0).to(dtype), diagonal(1, 0).to(dtype), projector):
                self.assertEqual(ops.matrix_sqrt(A), A, atol=0, rtol=0)
                self.assert_each_fails("singular", ops.matrix_log, [A])
            for A in (factor @ factor.mH, *similar(dtype, diagonal(0, 1, 0, 4), skew=0.3)):
                A = A.to(dtype)
                root = ops.matrix_sqrt(A)
                assert_accurate(root_ratio(A, root))
                self.assertLess((norm(root) ** 2 / norm(A)).max(), 10)
                self.assert_each_fails("singular", ops.matrix_log, A)
            for M in (jordan(2, 0), jordan(4, 0), torch.block_diag(jordan(2, 0), diagonal(0, 1))):
                A = torch.cat([M[None], *similar(dtype, M)]).to(dtype)
                self.assert_each_fails("defective", ops.matrix_sqrt, A)
                self.assert_each_fails("singular", ops.matrix_log, A)

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_units_do_not_matter(self, device, dtype, route):
        G, Q = randn(dtype, 2, 20, 5, 5)
        A = (G / 8).to(dtype)
        units = 2.0 ** torch.stack([5 * torch.randperm(5) for _ in A])[:, None].to(dtype.to_real())
        change, outer = units / units.mT, units * units.mT
        Q, near_one = Q.to(dtype), A + torch.eye(5)
        with taking(route, "matrix_log", "matrix_sqrt", "solve_discrete_lyapunov"):
            for f in (ops.matrix_log, ops.matrix_sqrt):
                assert_accurate(error_ratio(f(near_one * change) / change, wide(f(near_one))) / 30)
            X = ops.solve_discrete_lyapunov(A * change, Q / outer) * outer
            assert_accurate(error_ratio(X, wide(ops.solve_discrete_lyapunov(A, Q))))
            # The eigenvalues of this covariance span far more than the precision.
            S = ((G @ G.mH / 8 + torch.eye(5)) * outer).to(dtype)
            trace = ops.matrix_log(S).diagonal(0, 1, 2).sum(-1).real
        logdet = (wide(S) / outer).slogdet().logabsdet + 2 * wide(units).log().sum((1, 2))
        self.assertLess((trace / logdet - 1).abs().max(), 1000 * eps(A))

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_derivatives(self, device, dtype, route):
        for n in SIDES:
            G, D = randn(dtype, 2, 6, n, n) / (2 * n**0.5)
            L = torch.cat([G, G * 0, jordan(n, 0).expand_as(G)])
            D = D.repeat(3, 1, 1)
            # The derivatives of the exponential and of the square undo ours.
            blocks = torch.cat([torch.cat([L, D], 2), torch.cat([0 * L, L], 2)], 1).matrix_exp()
            A, change = blocks[:, :n, :n], blocks[:, :n, n:]
            with taking(route, "_matrix_log_derivative", "_matrix_sqrt_derivative"):
                of_log = ops._matrix_log_derivative(A.to(dtype), change.to(dtype))
                of_root = ops._matrix_sqrt_derivative(A.to(dtype), (A @ D + D @ A).to(dtype))
            assert_accurate(error_ratio(of_log, D))
            assert_accurate(error_ratio(of_root, D))

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_equations(self, device, dtype, route):
        for m, n in ((1, 1), (1, 4), (2, 2), (5, 1), (3, 7), (12, 9)):
            A, B, C = (randn(dtype, 12, *shape) for shape in ((m, m), (n, n), (m, n)))
            A[0], B[0], A[1] = jordan(m, 0.5), jordan(n, 0.5).T, 0
            A[2:4], B[2:4] = (similar(dtype, jordan(k, 3), count=2)[0] for k in (m, n))
            for scales in ((1, 1, 1), (3e-30, 1e-30, 1e-9), (7e30, 1e25, 1e35), (1e-3, 9, 1e-20)):
                system = [(M * s).to(dtype) for M, s in zip((A, B, C), scales, strict=True)]
                with taking(route, "solve_sylvester"):
                    assert_accurate(sylvester_ratio(*system, ops.solve_sylvester(*system)))
            for of_A, of_Q in ((1, 1), (1e-20, 3e30), (0.1, 7e-30), (1e8, 1)):
                F, Q = (A * of_A).to(dtype), (randn(dtype, m, m) * of_Q).to(dtype)
                with taking(route, "solve_discrete_lyapunov"):
                    assert_accurate(lyapunov_ratio(F, Q, ops.solve_discrete_lyapunov(F, Q)))
                    X = ops.solve_discrete_lyapunov(F, Q + Q.mH)
                self.assertEqual(X, X.mH, atol=0, rtol=0)

    @dtypes(*DTYPES)
    def test_singular_equations(self, device, dtype):
        C = torch.ones(21, 3, 3, dtype=dtype)
        for M in (diagonal(1, 2, 3), torch.block_diag(jordan(2, 1), diagonal(3)), jordan(3, 1)):
            A, B = (torch.cat([N[None], *similar(dtype, N)]).to(dtype) for N in (M, -M))
            for side in (C, 0 * C):
                self.assert_each_fails("share an eigenvalue", ops.solve_sylvester, A, B, side)
                self.assert_each_fails("singular", ops.solve_discrete_lyapunov, A, side)
        turns = linalg.qr(randn(dtype, 21, 3, 3)).Q.to(dtype)
        self.assert_each_fails("singular", ops.solve_discrete_lyapunov, turns, C)
        # A little way from singular, there is an answer.
        A = turns * (1 - 200 * eps(C))
        assert_accurate(lyapunov_ratio(A, C, ops.solve_discrete_lyapunov(A, C)))

    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_errors_name_the_matrix(self, device, dtype, route):
        good = (torch.randn(20, 4, 4, dtype=dtype) / 10 + 2 * torch.eye(4)).unbind()
        for op, count in (
            ("schur", 1),
            ("matrix_sqrt", 1),
            ("matrix_log", 1),
            ("_matrix_log_derivative", 2),
            ("solve_discrete_lyapunov", 2),
            ("solve_sylvester", 3),
        ):
            with taking(route, op):
                for place in range(count):
                    for value in (math.nan, math.inf):
                        arguments = [torch.stack(good) for _ in range(count)]
                        arguments[place][17, 3, 0] = value
                        with self.assertRaisesRegex(linalg.LinAlgError, r"17\).*not finite"):
                            getattr(ops, op)(*arguments)
                with without_sweeps(), self.assertRaisesRegex(linalg.LinAlgError, "converge"):
                    getattr(ops, op)(*good[:count])
        huge = torch.full((4, 4), torch.finfo(dtype).max, dtype=dtype)
        with taking(route, "schur", "solve_sylvester"):
            self.assert_each_fails("overflows", ops.schur, [huge])
            self.assert_each_fails("overflows", ops.solve_sylvester, *[[good[0] / 99]] * 2, [huge])

    @dtypes(*DTYPES)
    def test_neighbours_do_not_matter(self, device, dtype):
        G = randn(dtype, 10, 4, 4)
        units = matrix([1, 1e3, 1e-3, 10])
        positive = G @ G.mH + torch.eye(4)
        kinds = [(G / 3).matrix_exp(), twists(torch.full((10,), math.pi).double(), 9).matrix_exp()]
        kinds += [positive * units * units[:, None], positive * units / units[:, None]]
        A = torch.cat([*kinds, positive.tril()]).to(dtype)
        singular, C = (G[..., :2] @ G[..., :2].mH).to(dtype), torch.randn_like(A)
        for op, *batches in (
            ("schur", A),
            ("matrix_sqrt", torch.cat([A, singular])),
            ("matrix_log", A),
            ("solve_sylvester", A, A[40].expand_as(A) + 50 * torch.eye(4), C),
            ("solve_discrete_lyapunov", A * 0.3, C),
        ):
            assert_neighbours_do_not_matter(op, getattr(ops, op), *batches, bad=(1.0, 2.0**-9))

    @dtypes(*DTYPES)
    def test_too_large_for_lanes(self, device, dtype):
        n = LARGE
        L, C = randn(dtype, 2, n, n) / (2 * n**0.5)
        A, C = L.matrix_exp().to(dtype), C.to(dtype)
        T, Z = map(wide, ops.schur(A))
        assert_accurate(product_ratio(A, Z @ T @ Z.mH))
        assert_accurate(error_ratio(ops.matrix_log(A), L))
        assert_accurate(root_ratio(A, ops.matrix_sqrt(A)))
        assert_accurate(sylvester_ratio(A, A.mT, C, ops.solve_sylvester(A, A.mT, C)))
        assert_accurate(lyapunov_ratio(C, A, ops.solve_discrete_lyapunov(C, A)))
        # No shifts of its own make a cycle converge.
        cycle = torch.eye(n, dtype=dtype).roll(1, 0).expand(3, n, n)
        with threads(2):
            T, Z = map(wide, ops.schur(cycle))
        assert_accurate(product_ratio(cycle, Z @ T @ Z.mH))
        with without_sweeps():
            self.assert_each_fails("converge", ops.schur, [A])


instantiate_device_type_tests(TestSchurFunctions, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
