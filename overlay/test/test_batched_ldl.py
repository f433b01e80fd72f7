# Owner(s): ["module: linear algebra"]
"""The batched routes of ldl_factor and ldl_solve have LAPACK's pivots, info and accuracy."""

import itertools
import math
from functools import partial

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

import batched_linalg_utils as utils
from batched_linalg_families import FAMILIES, Draw, draw, not_finite
from batched_linalg_layouts import check_layouts, plain
from batched_linalg_measures import from_stock
from batched_linalg_utils import DTYPES, ROUTES, WORST_RATIO, eps, policy, taking, wide

SIZES = (*range(1, 10), 16, 17, 32)
# Bunch and Kaufman's threshold for taking a diagonal entry as the pivot.
ALPHA = (1 + math.sqrt(17)) / 8


def forms(dtype, sizes):
    """Each size with each value of `hermitian` that makes a difference."""
    return itertools.product(sizes, (False, True)[: 1 + dtype.is_complex])


def mirrored(A, hermitian):
    """The whole matrix that the lower triangle of A stands for."""
    lower, diagonal = A.tril(-1), A.diagonal(0, -2, -1)
    return lower + (lower.mH + diagonal.real.diag_embed() if hermitian else A.tril().mT)


def regular(batch, n, dtype, hermitian):
    """Well-conditioned matrices that need each kind of pivot, none of them by a close call."""
    P = torch.eye(n)[torch.rand(*batch, n).argsort(-1)]
    A = 2 * P @ P.flip(-1).mT + 4 * torch.randint(2, (*batch, n)).diag_embed()
    return mirrored(A + torch.randn(*batch, n, n, dtype=dtype) / (10 * max(n, 1)), hermitian)


def structured(d, hermitian):
    """Matrices by the name of their kind, at scales that are no power of two."""
    kinds = {name: mirrored(draw(name, d), hermitian) for name in FAMILIES}
    A, integers, index = kinds["gaussian"], kinds["small_integers"], torch.arange(d.n)
    grades, late, used = d.grades(d.n), index >= 2 * d.n / 3, d.rand(d.n) < 0.7
    twice = index.clamp(max=d.n - 2)[torch.randperm(d.n)]
    return kinds | {
        "zero_diagonal": A * (1 - torch.eye(d.n)),
        "saddle_point": A * ~(late[:, None] & late),
        "graded": mirrored((A * grades[:, None] * grades[..., None]).to(d.dtype), hermitian),
        "zero_rows": A * used[:, None] * used[..., None],
        "repeated_row": A[:, twice][:, :, twice],
        "repeated_integer_row": integers[:, twice][:, :, twice],
    }


def well_formed(pivots):
    """Whether 2x2 blocks have two equal negative entries, and no pivot points out of its range."""
    n, negative = pivots.size(-1), pivots < 0
    first = negative & (negative.cumsum(-1) % 2 == 1)
    in_range = (pivots.abs() > torch.arange(n) + first) & (pivots.abs() <= n)
    return (in_range & (~first | (pivots == pivots.roll(-1, -1)))).all(-1)


def follows_the_rule(S, slack, row, double):
    """Whether Bunch-Kaufman takes this first pivot, for some matrix within `slack` of S."""
    size = S.real.abs() + S.imag.abs() if S.is_complex() else S.abs()
    low, high = (size - slack).clamp(min=0), size + slack
    low_row, high_row = ((x * (1 - torch.eye(S.size(-1)))).amax(-1) for x in (low, high))
    # These hold an answer for each row, should it have the largest entry of the first column.
    largest = (high[..., 0] >= low[:, 1:, :1].amax(1)) & (torch.arange(S.size(-1)) > 0)
    stays = high[:, :1, 0] * high_row >= ALPHA * low[..., 0] ** 2
    moves = low[:, :1, 0] * low_row <= ALPHA * high[..., 0] ** 2
    as_1x1 = high.diagonal(0, 1, 2) >= ALPHA * low_row
    as_2x2 = low.diagonal(0, 1, 2) <= ALPHA * high_row
    allowed = largest & moves & torch.where(double[:, None], as_2x2, as_1x1)
    return torch.where(row == 0, (largest & stays).any(1), allowed.gather(1, row[:, None])[:, 0])


def faults(A, LD, pivots, info, hermitian):
    """For each kind of fault, the matrices that have it.

    Multiplying the factors out, last column first, gives the matrix from which each pivot was
    chosen. A pivot that passes can differ from LAPACK's only where rounding decides a tie.
    """
    (count, n), tiny = pivots.shape, torch.finfo(A.dtype).tiny
    unit = 1 / wide(A).abs().amax((1, 2), keepdim=True).clamp(min=tiny)
    first = (pivots < 0) & ((pivots < 0).cumsum(-1) % 2 == 1)
    in_D = (torch.eye(n) + first[:, :-1].diag_embed(-1)).bool()
    L, D = wide(LD) * ~in_D + torch.eye(n), mirrored(wide(LD) * in_D * unit, hermitian)
    right, right_size = D @ (L.mH if hermitian else L.mT), D.abs() @ L.abs().mT
    S, slack = torch.zeros_like(L), WORST_RATIO * tiny * (1 + unit).expand(count, n, n)
    each, wrong_pivot = torch.arange(count), torch.zeros(count, dtype=torch.bool)
    for j in reversed(range(n)):
        S = S + L[:, :, j, None] * right[:, None, j]
        slack = slack + WORST_RATIO * eps(A) * L[:, :, j, None].abs() * right_size[:, None, j]
        starts = first[:, j] | (pivots[:, j] > 0)
        here, there = j + first[:, j], (pivots[:, j].abs() - 1).where(starts, j).long()
        order = torch.arange(n).repeat(count, 1)
        order[each, here], order[each, there] = there, here
        S, slack = (x[each[:, None, None], order[..., None], order[:, None]] for x in (S, slack))
        if j < n - 1:
            rest = S[:, j:, j:], slack[:, j:, j:]
            wrong_pivot |= starts & ~follows_the_rule(*rest, there - j, first[:, j])
    zero = (LD.diagonal(0, 1, 2) == 0) & (pivots > 0)
    return {
        "a pivot against the rule": wrong_pivot,
        "factors of another matrix": ~((S - wide(A) * unit).abs() <= slack).flatten(1).all(1),
        "info is not the first zero pivot": info != (zero.int().argmax(1) + 1) * zero.any(1),
        "the upper triangle is not zero": (LD.triu(1) != 0).flatten(1).any(1),
    }


class TestLdl(TestCase):
    def factor(self, route, A, hermitian):
        """The route's results and stock's. The route gets NaN where it must not read."""
        read = A.where(torch.ones(A.shape[-2:], dtype=torch.bool).tril(), math.nan)
        with taking(route, "ldl_factor"):
            ours = linalg.ldl_factor_ex(read, hermitian=hermitian)
        self.assertTrue(well_formed(ours.pivots).all(), A.shape)
        return ours, from_stock(linalg.ldl_factor_ex, A, hermitian=hermitian)

    def check_solve(self, route, A, factors, hermitian, k, scale=1):
        B = (torch.randn(*A.shape[:-1], k, dtype=A.dtype) * scale).to(A.dtype)
        with taking(route, "ldl_solve"):
            X = linalg.ldl_solve(*factors[:2], B, hermitian=hermitian)
        utils.assert_accurate(utils.solve_ratio(A, X, B, scale), (A.shape, hermitian, k, scale))

    @onlyCPU
    @dtypes(*DTYPES)
    def test_structured_matrices(self, device, dtype):
        found = []
        for n, hermitian in forms(dtype, SIZES):
            d = Draw(2 + 1000 // (n * n + 16), n, n, dtype)
            kinds = from_stock(structured, d, hermitian)
            A = torch.cat(list(kinds.values()))
            ours, stock = self.factor("lanes", A, hermitian)
            # In a nearly singular matrix, rounding decides whether a pivot is zero or overflows.
            S = from_stock(linalg.svdvals, wide(A))
            decided = S[:, -1] > 8 * n * eps(A) * S[:, 0]
            judged = decided | ours.LD.isfinite().flatten(1).all(1)
            wrong = {why: rows & judged for why, rows in faults(A, *ours, hermitian).items()}
            wrong["another info"] = (ours.info != stock.info) & decided
            # So the counts of singular matrices are compared, with three deviations to spare.
            mine, its = ((x.info > 0).view(len(kinds), -1) for x in (ours, stock))
            least = 0.9 * its.sum(1) - 3 * (mine != its).sum(1).sqrt()
            wrong["too few are reported as singular"] = mine.sum(1) < least
            for why, rows in wrong.items():
                names = itertools.compress(kinds, rows.view(len(kinds), -1).any(1))
                found += [f"{n}x{n} {name}, {hermitian=}: {why}" for name in names]
        self.assertFalse(found, "\n" + "\n".join(found))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("route", ROUTES)
    def test_random_matrices_have_lapacks_results(self, device, dtype, route):
        for n, hermitian in forms(dtype, SIZES if route == "lanes" else (3, 33, 70)):
            A = mirrored(torch.randn(35, n, n, dtype=dtype), hermitian)
            ours, stock = self.factor(route, A, hermitian)
            same = (ours.pivots == stock.pivots).all(1)
            self.assertGreaterEqual(same.sum(), 33, n)  # Rounding may decide a close call.
            self.assertEqual(ours.info, stock.info)
            errors = (utils.norm(ours.LD - stock.LD) / utils.norm(stock.LD))[same]
            self.assertLess(errors.median(), WORST_RATIO * n * eps(A), n)
            for factors, k in ((ours, 1), (stock, 2 + 5 * n % 37)):
                self.check_solve(route, A, factors, hermitian, k)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_scales_near_underflow_and_overflow(self, device, dtype):
        tiny, huge = torch.finfo(dtype).tiny, torch.finfo(dtype).max
        scales = (37 * tiny, 0.003 * tiny**0.5, 3.0, 700 * huge**0.5, huge / 370)
        for (n, hermitian), scale in itertools.product(forms(dtype, (1, 2, 3, 5, 12)), scales):
            A = regular((19,), n, dtype, hermitian) * scale
            ours, stock = self.factor("lanes", A, hermitian)
            self.assertEqual(ours[1:], stock[1:])
            wrong = [why for why, rows in faults(A, *ours, hermitian).items() if rows.any()]
            self.assertEqual(wrong, [], f"{n=}, {hermitian=}, {scale=}: {wrong}")
            self.check_solve("lanes", A, ours, hermitian, 2, scale)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_exact_ties_and_zero_pivots(self, device, dtype):
        # Of equal entries the first is the pivot. A complex entry counts as the sum of its parts.
        columns = [[0, 2, -2, 2], [0, 1, -2, 2], [0, 0, 0, 0], [0, 5, 3 + 3j, 6]]
        for n, hermitian in forms(dtype, (4, 20)):
            A = (16 * torch.eye(n, dtype=dtype)).repeat(n + 4, 1, 1)
            A[range(4, n + 4), range(n), range(n)] = A[4:, -1, -1] = 0
            for matrix, column in zip(A, columns[: 3 + dtype.is_complex], strict=False):
                matrix[:4, 0] = torch.tensor(column)
            if hermitian:  # LAPACK ignores the imaginary part of the diagonal.
                A[:4] += 99j * torch.eye(n)
            ours, stock = self.factor("lanes", A, hermitian)
            self.assertEqual(ours.pivots[:3, 0].tolist(), [2, 3, 1])
            self.assertEqual(ours.info[4:].tolist(), list(range(1, n + 1)))
            self.assertEqual(ours, stock)

    @onlyCPU
    @dtypes(*DTYPES)
    def test_nan_and_inf_show_and_stay_in_their_matrix(self, device, dtype):
        for n, hermitian in forms(dtype, (1, 2, 3, 7, 17)):
            ours, _ = self.factor("lanes", not_finite(Draw(36, n, n, dtype)), hermitian)
            self.assertFalse(ours.LD.isfinite().flatten(1).all(1).any(), n)
            A = mirrored(torch.randn(301, n, n, dtype=dtype), hermitian)
            factor = partial(linalg.ldl_factor_ex, hermitian=hermitian)
            solve = partial(linalg.ldl_solve, hermitian=hermitian)
            utils.assert_neighbours_do_not_matter("ldl_factor", factor, A)
            utils.assert_neighbours_do_not_matter("ldl_solve", solve, *factor(A)[:2], A[..., :2])

    @onlyCPU
    @parametrize("route", ROUTES)
    @parametrize("op", ("ldl_factor", "ldl_solve"))
    def test_layouts(self, device, route, op):
        def call(case):
            options = {"hermitian": case.flag()}
            if op == "ldl_factor":
                return (regular(case.batch, case.n, case.dtype, **options),), options
            # Unpatched, stock reads beyond factors that have an odd stride in a size of 1.
            case.batch, n = tuple(size for size in case.batch if size != 1), max(case.n, 2)
            A = regular(case.batch, n, case.dtype, **options)
            return (
                *from_stock(linalg.ldl_factor, A, **options),
                case.randn(n, case.k) / 4,
            ), options

        function = linalg.ldl_factor_ex if op == "ldl_factor" else linalg.ldl_solve
        check_layouts(self, route, op, function, call)

    @onlyCPU
    @dtypes(torch.float64, torch.complex128)
    def test_broadcasting_and_pivots_of_any_integer_type(self, device, dtype):
        batches = (((), (50,)), ((5, 1), (5, 7)), ((3,), (2, 3)), ((17, 1), ()), ((1, 3), (4, 1)))
        for (n, hermitian), (batch, B_batch) in itertools.product(forms(dtype, (1, 5)), batches):
            A = regular(batch, n, dtype, hermitian)
            LD, pivots = from_stock(linalg.ldl_factor, A, hermitian=hermitian)
            for k, kind in ((1, torch.int64), (19, torch.int8), (0, torch.int32)):
                B = torch.randn(*B_batch, n, k, dtype=dtype)
                for name in ("lanes", "lapack", "auto"):
                    with taking(name, "ldl_solve") if name == "lanes" and k else policy(name):
                        X = linalg.ldl_solve(LD, pivots.to(kind), B, hermitian=hermitian)
                    self.assertEqual(A @ X, B.expand(*torch.broadcast_shapes(batch, B_batch), n, k))

    @onlyCPU
    def test_routes(self, device):
        for n, count, route in ((4, 2000, "lanes"), (80, 64, "lapack")):
            A = regular((count,), n, torch.float64, False)
            with utils.threads(2), policy("auto"):
                (LD, pivots), first = utils.routes_of(linalg.ldl_factor, A)
                X, second = utils.routes_of(linalg.ldl_solve, LD, pivots, A)
                Y, shared = utils.routes_of(linalg.ldl_solve, LD[0], pivots[0], A)
            self.assertEqual((first, second), ([route], [route]))
            self.assertIn(shared[0], ("folded", "lanes") if route == "lanes" else ("folded",))
            self.assertEqual((A @ X, A[0] @ Y), (A, A))

    @onlyCPU
    @parametrize("in_place", (False, True))
    def test_pivots_that_point_upwards_are_left_to_lapack(self, device, in_place):
        LD = regular((40,), 3, torch.float64, False) / 9 + torch.eye(3)
        pivots = torch.arange(1, 4).int().repeat(40, 1)
        pivots[39, 2] = 1
        B = torch.randn(40, 2, 3, dtype=torch.float64).mT
        expected = from_stock(linalg.ldl_solve, LD, pivots, B)
        with taking("lanes", "ldl_solve"):
            self.assertEqual(linalg.ldl_solve(LD, pivots, B, out=B if in_place else None), expected)

    def check_errors(self, route, calls):
        for call in calls:
            with policy("stock"), self.assertRaises(RuntimeError) as stock:
                call()
            with policy(route), self.assertRaises(type(stock.exception)) as ours:
                call()
            self.assertEqual(*(str(caught.exception).splitlines()[0] for caught in (stock, ours)))

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_errors_are_stocks(self, device, route):
        A = torch.eye(3).repeat(40, 1, 1)
        A[37, 1, 1] = 0
        (LD, pivots, _), _ = self.factor(route, A, False)
        checked = partial(linalg.ldl_factor_ex, check_errors=True)
        inputs = itertools.product((linalg.ldl_factor, checked), (A, A[37], A.int(), A[:, :2]))
        calls = [partial(function, matrix) for function, matrix in inputs]
        calls += [partial(linalg.ldl_solve, LD, p, A) for p in (pivots.float(), pivots[:, :2])]
        calls += [partial(linalg.ldl_solve, LD, pivots, B) for B in (A.double(), A[:, :2], A[:7])]
        self.check_errors(route, calls)

    @onlyCPU
    @parametrize("route", ROUTES)
    def test_pivots_out_of_range_are_refused_as_by_stock(self, device, route):
        # Some releases do not check the pivots. They then swap with a row that `out` has to spare.
        out = torch.zeros(8).as_strided((2, 1), (1, 2))
        try:
            from_stock(linalg.ldl_solve, torch.eye(2), torch.tensor([3, 2]), plain(out), out=out)
        except RuntimeError:
            A, pivots = torch.eye(3).repeat(40, 1, 1), torch.arange(1, 4).int().repeat(40, 1)
            wrong = (pivots.index_fill(0, torch.tensor(39), value) for value in (0, 4, -4))
            self.check_errors(route, [partial(linalg.ldl_solve, A, p, A) for p in wrong])
        else:
            self.skipTest("stock does not check the pivots")


instantiate_device_type_tests(TestLdl, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
