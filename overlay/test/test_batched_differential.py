# Owner(s): ["module: linear algebra"]
"""No op is worse than stock on the matrices that programs hold.

BATCHED_LINALG_MATRICES says how many matrices to compare, at the least, over all the tests.
"""

import math
import os
import re
import zlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_families import FAMILIES, Draw, draw, not_finite
from batched_linalg_measures import OPS, from_stock
from batched_linalg_utils import DTYPES, WORST_RATIO, eps, policy, taking, wide, without_rescues

MATRICES = int(os.environ.get("BATCHED_LINALG_MATRICES", "200000"))
# Both sides of each size at which a kernel changes its method, and of the largest in lanes.
SQUARES = [(n, n) for n in (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 64, 65)]
OBLONGS = [(4, 3), (5, 3), (2, 5), (12, 7), (7, 13), (100, 3)]
# These are for the ops that take such shapes in tiles.
TALL, TALL_ROUTES = [(131, 13), (9, 70)], ("qr", "svd", "svdvals", "lstsq")
MIDDLE_ROUTES = ("lu_factor", "cholesky", "cholesky_inverse", "eigh", "eigvalsh")
# Fewer errors than this say little about their distribution.
ENOUGH = 24


@dataclass
class Outcome:
    # For each matrix: its info, or -1 if the op raises for it.
    info: np.ndarray
    finite: np.ndarray
    coarse: np.ndarray
    fine: np.ndarray

    def __getitem__(self, rows):
        return Outcome(*(x[rows] for x in vars(self).values()))

    @property
    def answered(self):
        return (self.info == 0) & self.finite


def results_or_none(op, arguments):
    """The results of runs of matrices. Where the op raises, the run is one matrix."""
    try:
        return [(arguments, op.call(*arguments))]
    except linalg.LinAlgError:
        if len(arguments[0]) == 1:
            return [(arguments, None)]
    halves = zip(*(x.chunk(2) for x in arguments), strict=True)
    return [run for half in halves for run in results_or_none(op, half)]


def outcome_of(op, arguments, batch=None):
    """Calls the op on `batch` matrices at a time."""
    count = len(arguments[0])
    pieces = zip(*(x.split(batch or count) for x in arguments), strict=True)
    runs = [run for piece in pieces for run in results_or_none(op, piece)]
    ran = torch.cat([torch.full((len(x[0]),), results is not None) for x, results in runs])
    outcome = Outcome(np.full(count, -1), np.zeros(count, bool), np.zeros(count), np.zeros(count))
    if not ran.any():
        return outcome
    results = [torch.cat(parts) for parts in zip(*(r for _, r in runs if r), strict=True)]
    outcome.info[ran.numpy()] = results.pop().numpy() if op.has_info else 0
    finite = torch.stack([x.reshape(len(x), -1).isfinite().all(1) for x in results]).all(0)
    outcome.finite[ran.numpy()] = finite.numpy()
    measured = torch.from_numpy(outcome.answered)
    for x in arguments:
        measured = measured & x.flatten(1).isfinite().all(1)
    if measured.any():
        with np.errstate(all="ignore"):
            errors = op.errors(
                *(x[measured] for x in arguments), *(x[measured[ran]] for x in results)
            )
            for array, error in zip((outcome.coarse, outcome.fine), errors, strict=False):
                array[measured.numpy()] = np.minimum(error, 1) / eps(arguments[0])
    return outcome


def is_nearly_singular(A):
    """Whether rounding may decide if a pivot is zero, or an eigenvalue positive."""
    S = from_stock(linalg.svdvals, wide(A))
    return (S[:, -1] <= 8 * max(A.shape[-2:]) * eps(A) * S[:, 0]).numpy()


def rounding_decides(name, A, *outcomes):
    """The matrices whose info, or whose finite result, hangs on a rounding error."""
    if not (OPS[name].has_info or name.endswith("lu_solve")):
        return np.zeros(len(A), bool)
    undecided = is_nearly_singular(A[..., : A.size(-2)])
    if name == "cholesky":  # Any leading block may be the singular one.
        for order in set(np.concatenate([outcome.info for outcome in outcomes])) - {0}:
            there = np.any([outcome.info == order for outcome in outcomes], 0)
            undecided[there] |= is_nearly_singular(A[there, :order, :order])
    return undecided


def has_a_kernel(name, d):
    if name == "bmm":
        return d.side <= 16
    if name == "tiled_bmm":
        return not d.dtype.is_complex
    if name == "matrix_exp":
        return d.side > 1
    return d.side <= 64 if name in ("lu", "lu_factor") else d.m * d.n <= 64 * 64


def kernel_for(name, d):
    """The route to force, if the op has a kernel for such matrices."""
    is_middle = d.m == d.n > 64 and not d.dtype.is_complex and OPS[name].route in MIDDLE_ROUTES
    if is_middle or (d.m, d.n) in TALL:
        return "tiled"
    return OPS[name].kernel if has_a_kernel(name, d) else None


def lanes_threshold(op, arguments):
    """The smallest batch that takes lanes, as the router gives it."""
    torch.ops.batched_linalg.start_trace()
    results_or_none(op, [x[:1] for x in arguments])
    found = re.search(r"from a batch of (\d+)", " ".join(torch.ops.batched_linalg.stop_trace()))
    return int(found[1]) if found else 1


def faults(ours, stock, undecided, side):
    """The ways in which one family's outcome is worse than stock's."""
    decided, both = ~undecided, ours.answered & stock.answered
    # LAPACK's own iteration fails now and then, and an accurate answer is no worse than that.
    better = ours.answered & (stock.info == -1)
    if (ours.info != stock.info)[decided & ~better].any():
        yield "another info, or error"
    if (stock.answered & ~ours.finite)[decided].any():
        yield "a result that is not finite"
    if not (ours.coarse <= np.maximum(WORST_RATIO, 2 * stock.coarse))[ours.answered].all():
        yield f"an error of {ours.coarse.max():.3g}, against {stock.coarse.max():.3g}"
    if both.sum() >= ENOUGH:
        levels = [np.quantile(outcome.fine[both], (0.5, 0.8)) for outcome in (ours, stock)]
        if (levels[0] > 8 * np.maximum(levels[1], 4 * side)).any():
            yield f"fine errors of {levels[0]}, against {levels[1]}"


def missed_failures(ours, stock):
    """Rounding decides each case, so the counts are compared, with three deviations to spare."""
    found, expected = (ours.info > 0).sum(), (stock.info > 0).sum()
    if found < 0.9 * expected - 3 * math.sqrt(np.sum((ours.info > 0) != (stock.info > 0))):
        yield f"{found} reported as singular, against {expected}"


class TestAgainstStock(TestCase):
    def cases(self, name, dtype):
        op = OPS[name]
        torch.manual_seed(zlib.crc32(f"{name} {dtype}".encode()))
        shapes = SQUARES if op.square else SQUARES + OBLONGS + TALL * (op.route in TALL_ROUTES)
        shapes = [(m, n) for m, n in shapes if math.sqrt(m * n) <= op.largest_side]
        # Each shape gets about the same time.
        shares = [1 / (m * n + 16) ** 1.5 for m, n in shapes]
        each = MATRICES / (len(OPS) * len(DTYPES) * len(FAMILIES) * sum(shares))
        return op, [
            Draw(math.ceil(each * s), *mn, dtype) for s, mn in zip(shares, shapes, strict=True)
        ]

    def runs(self, name, d, arguments):
        """All the matrices at once, and then some in batches on both sides of the threshold."""
        op, count, kernel = OPS[name], len(arguments[0]), kernel_for(name, d)
        if kernel is None:
            yield "as routed", slice(None), outcome_of(op, arguments)
            return
        with taking(kernel, op.route):
            outcome = outcome_of(op, arguments)
        yield kernel, slice(None), outcome
        threshold = lanes_threshold(op, arguments)
        some = torch.randperm(count)[: max(threshold, 8, count // 100)].numpy()
        for batch in {max(1, threshold - 1), threshold}:
            yield (
                f"in batches of {batch}",
                some,
                outcome_of(op, [x[some] for x in arguments], batch),
            )

    def reference(self, name, arguments):
        """Stock's gelsy may start from stale pivots, so its ranks are those of gelsd."""
        with policy("stock"):
            return outcome_of(OPS[name.replace("gelsy", "gelsd")], arguments)

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("name", OPS)
    def test_structured_matrices(self, device, dtype, name):
        op, draws = self.cases(name, dtype)
        found = []
        for d in draws:
            A = from_stock(lambda d=d: torch.cat([draw(family, d) for family in FAMILIES]))
            labels = np.repeat(list(FAMILIES), d.count)
            if name == "lstsq_gels":  # It is only for matrices of full rank.
                regular = ~is_nearly_singular(A)
                A, labels = A[regular], labels[regular]
            arguments = from_stock(op.arguments, A)
            matrices = A if name.endswith("lu_solve") else arguments[0]
            stock = self.reference(name, arguments)
            with without_rescues():
                runs = list(self.runs(name, d, arguments))
            for run, rows, ours in runs:
                undecided = rounding_decides(name, matrices[rows], ours, stock[rows])
                for family in set(labels[rows]):
                    mine = labels[rows] == family
                    pair = ours[mine], stock[rows][mine]
                    problems = [*faults(*pair, undecided[mine], d.side), *missed_failures(*pair)]
                    found += [f"{d.m}x{d.n} {family}, {run}: {problem}" for problem in problems]
        self.assertFalse(found, "\n" + "\n".join(sorted(found)))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("name", [name for name in OPS if name != "eig"])  # eig raises for the whole batch.
    def test_entries_that_are_not_finite(self, device, dtype, name):
        """Where stock shows that something is wrong, so do we."""
        op, draws = self.cases(name, dtype)
        for d in (d for d in draws if d.side <= 9):
            arguments = from_stock(op.arguments, not_finite(Draw(6, d.m, d.n, dtype)))
            with policy(op.kernel):
                ours = outcome_of(op, arguments)
            # Stock's lstsq hits an internal assertion, and some LAPACKs' SVD never returns.
            if op.route in ("lstsq", "svd", "svdvals") and name != "matrix_rank":
                self.assertFalse(ours.answered.any(), d)
            elif name == "matrix_rank":
                self.assertTrue((ours.info[arguments[0].isnan().any((1, 2)).numpy()] != 0).all())
            else:
                # Whether an Inf gives NaN or the finite limit depends on whether A or its transpose
                # is factored. Lanes invert from A, as every release does if A is column-major.
                if name == "inv":
                    arguments = (arguments[0].mT.contiguous().mT,)
                stock = self.reference(name, arguments)
                self.assertFalse((ours.answered & ~stock.answered).any(), d)


instantiate_device_type_tests(TestAgainstStock, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
