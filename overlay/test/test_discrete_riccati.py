# Owner(s): ["module: linear algebra"]
"""The discrete algebraic Riccati equation."""

import math

import torch
from torch import linalg
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import parametrize, run_tests

from batched_linalg_devices import MovingTestCase
from batched_linalg_utils import (
    DOUBLES,
    ROUTES,
    assert_accurate,
    assert_neighbours_do_not_matter,
    eps,
    norm,
    taking,
)

OP = "solve_discrete_are"
COUNT = 9


def solve(*system):
    return torch.ops.batched_linalg.solve_discrete_are(*system)


def systems(dtype, n=5, m=2):
    def randn(*shape):
        return torch.randn(COUNT, *shape, dtype=dtype)

    def of_rank(side, rank):
        factor = randn(side, rank)
        return factor @ factor.mH

    A, B, Q, R = randn(n, n) * 0.6, randn(n, m), of_rank(n, n + 2), of_rank(m, m + 2)
    eye, shift = torch.eye(n, dtype=dtype), torch.ones(n - 1, dtype=dtype).diag(1)
    signs = torch.ones(m, dtype=dtype)
    signs[-1] = -1e5
    return {
        "unstable": (A, B, Q, R),
        "singular A": (A @ of_rank(n, 2) / n, B, Q, R),
        "nilpotent A": (shift, B, Q, R),
        "integrators": (eye + 1e-3 * shift, 1e-3 * eye[:, -1:], eye * eye[0], R[:, :1, :1]),
        "semidefinite Q": (A, B, of_rank(n, 1), R),
        "no Q": (A + 1.5 * eye, B, 0 * Q, R),
        "no R": (A, B, Q, 0 * R),
        "singular R": (A, B, Q, of_rank(m, 1)),
        "cheap control": (A, B, Q, 1e-13 * R),
        "dear control": (A, B, Q, 1e13 * R),
        "disturbance": (A / 4, B, Q, signs.diag()),
        "negative costs": (A, B, -Q, -R),
        "huge costs": (A, B, 3e140 * Q, 3e140 * R),
        "no inputs": (A / 9, B[..., :0], Q, R[:, :0, :0]),
    }


class TestDiscreteRiccati(MovingTestCase):
    moved = (OP,)

    def assert_solves(self, A, B, Q, R, X, name=""):
        K = linalg.solve(R + B.mH @ X @ B, B.mH @ X @ A)
        F = A - B @ K
        size = norm(X) * (1 + norm(A) + norm(B @ K)) * (1 + norm(F)) * A.size(-1)
        assert_accurate(norm(F.mH @ X @ F + K.mH @ R @ K + Q - X) / (size * eps(X) + 1e-300), name)
        self.assertLess(linalg.eigvals(F).abs().max(), 1, name)
        self.assertEqual(X, X.mH, atol=0, rtol=0)

    @dtypes(*DOUBLES)
    @parametrize("route", ROUTES)
    def test_solutions(self, device, dtype, route):
        for n, m in ((2, 2), (5, 2), (9, 4)):
            with taking(route, OP):
                for name, system in systems(dtype, n, m).items():
                    self.assert_solves(*system, solve(*system), name)

    @dtypes(*DOUBLES)
    def test_too_large_for_lanes(self, device, dtype):
        A, B = torch.randn(70, 70, dtype=dtype) / 7, torch.randn(70, 20, dtype=dtype)
        system = A, B, torch.eye(70, dtype=dtype), torch.eye(20, dtype=dtype)
        self.assert_solves(*system, solve(*system))

    @parametrize("route", ROUTES)
    def test_barely_stabilisable(self, device, route):
        """With one state, X solves a quadratic equation."""
        for a in (1, -1, 1 + 2**-30, 1.001, 30):
            for b in (1e-2, 1e-6, 1e-9):
                middle = (a - 1) * (a + 1) + b * b
                x = (middle + math.hypot(middle, 2 * b)) / (2 * b * b)
                system = torch.tensor([a, b, 1, 1], dtype=torch.float64).view(4, 1, 1)
                with taking(route, OP):
                    X = solve(*system)
                margin = 1 - abs(a) / (1 + b * b * x)
                assert_accurate((X / x - 1).abs() * margin / eps(X))

    @dtypes(*DOUBLES)
    @parametrize("route", ROUTES)
    def test_a_weak_mode_that_is_no_axis(self, device, dtype, route):
        A = torch.tensor([1.25, 1.15], dtype=dtype).diag()
        B = torch.tensor([[1], [1e-5]], dtype=dtype)
        costs = torch.eye(2, dtype=dtype), torch.eye(1, dtype=dtype)
        U = linalg.qr(torch.randn(200, 2, 2, dtype=dtype)).Q
        with taking(route, OP):
            X, expected = solve(U @ A @ U.mH, U @ B, *costs), U @ solve(A, B, *costs) @ U.mH
        self.assertLess((norm(X - expected) / norm(expected)).max(), 1e-6)

    @dtypes(*DOUBLES)
    def test_units_do_not_matter(self, device, dtype):
        units = 10.0 ** torch.linspace(-6, 6, 5, dtype=torch.float64)[torch.randperm(5)]
        outer = units * units[:, None]
        for name in ("unstable", "no Q", "no R"):
            A, B, Q, R = systems(dtype)[name]
            X = solve(A * units / units[:, None], B / units[:, None], Q * outer, R) / outer
            expected = solve(A, B, Q, R)
            self.assertLess((norm(X - expected) / norm(expected)).max(), 1e-9, name)

    @dtypes(*DOUBLES)
    def test_a_stable_system_without_costs_has_none(self, device, dtype):
        A, B, Q, R = systems(dtype)["unstable"]
        self.assertFalse(solve(A / 9, B, 0 * Q, R).any())

    @dtypes(*DOUBLES)
    @parametrize("route", ROUTES)
    def test_no_solution(self, device, dtype, route):
        def diagonal(*values):
            return torch.tensor(values, dtype=dtype).diag()

        eye, both = diagonal(1, 1), torch.ones(2, 1, dtype=dtype)
        second, one = eye[:, 1:], eye[:1, :1]
        bases = [eye, *linalg.qr(torch.randn(8, 2, 2, dtype=dtype)).Q]
        failures = [
            (U @ diagonal(mode, 0.5) @ U.mH, U @ second, eye, one)
            for mode in (1, -1, 1.5, 1e3)
            for U in bases
        ]
        failures += [
            (diagonal(1, 0.5), both, 0 * eye, one),  # Q misses a mode on the circle.
            (diagonal(0.5, 0.3), second, -eye, one),  # The cost has no lower bound.
            (diagonal(0.5, 0.3), 0 * both, eye, 0 * one),  # Nothing determines the input.
        ]
        good = diagonal(2, 0.5), both, eye, one
        with taking(route, OP):
            for system in failures:
                batch = [torch.stack([x, x, y]) for x, y in zip(good, system, strict=True)]
                with self.assertRaisesRegex(linalg.LinAlgError, r"element 2\): No stabilising"):
                    solve(*batch)
            for place in range(4):
                system = [x * (math.nan if k == place else 1) for k, x in enumerate(good)]
                with self.assertRaisesRegex(linalg.LinAlgError, "not finite"):
                    solve(*system)

    @dtypes(*DOUBLES)
    def test_a_tolerance_bounds_the_error(self, device, dtype):
        for name, system in systems(dtype).items():
            X = solve(*system)
            self.assertLess((norm(solve(*system, 1e-6) - X) / norm(X)).max(), 1e-6, name)

    def test_single_precision_is_refused(self, device):
        with self.assertRaisesRegex(RuntimeError, "double precision, got Float"):
            solve(*torch.ones(4, 1, 1))

    @dtypes(*DOUBLES)
    def test_neighbours_do_not_matter(self, device, dtype):
        kinds = [systems(dtype)[name] for name in ("unstable", "no Q", "no R", "dear control")]
        batches = [torch.cat(parts) for parts in zip(*kinds, strict=True)]
        assert_neighbours_do_not_matter(OP, solve, *batches, bad=(0.01, 1.0, 2.0))


instantiate_device_type_tests(TestDiscreteRiccati, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
