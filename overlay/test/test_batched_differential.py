# Owner(s): ["module: linear algebra"]
"""No op is worse than stock on the matrices that programs hold.

BATCHED_LINALG_MATRICES says how many matrices to compare, at the least, over all the tests.
"""

import math
import re
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_families import Draw, not_finite
from batched_linalg_measures import OPS, from_stock, is_nearly_singular
from batched_linalg_samples import (
    DEFAULT_MATRICES,
    ENOUGH,
    MATRICES,
    Sample,
    assert_found,
    blurred,
    draws_of,
    faults_in_groups,
    in_last_matrix,
    is_rarer,
    labelled,
    lost_accuracy,
    of_every_family,
)
from batched_linalg_utils import DTYPES, WORST_RATIO, eps, policy, taking, without_rescues

# Both sides of each size at which a kernel changes its method, and of the largest in lanes.
SQUARES = [(n, n) for n in (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 64, 65)]
OBLONGS = [(4, 3), (5, 3), (2, 5), (12, 7), (7, 13), (100, 3)]
# These are for the ops that take such shapes in tiles.
TALL, TALL_ROUTES = [(131, 13), (9, 70)], ("qr", "svd", "svdvals", "lstsq")
MIDDLE_ROUTES = ("lu_factor", "cholesky", "cholesky_inverse", "eigh", "eigvalsh")
# These take tiles in every dtype, and for oblong matrices too.
MIDDLE, REFLECTOR_ROUTES = [(65, 65), (90, 37), (50, 70)], ("qr", "svd", "svdvals")


class Outcome(Sample):
    """For each matrix: `info`, which is -1 if the op raises, `finite`, `coarse` and `fine`."""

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
    outcome = Outcome(
        info=np.full(count, -1),
        finite=np.zeros(count, bool),
        coarse=np.zeros(count),
        fine=np.zeros(count),
    )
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
    if name in ("tiled_bmm", "adjoint_bmm"):
        return True
    if OPS[name].route == "matrix_exp":
        return d.side > 1
    return d.side <= 64 if name in ("lu", "lu_factor") else d.m * d.n <= 64 * 64


def kernel_for(name, d):
    """The route to force, if the op has a kernel for such matrices."""
    is_middle = d.m == d.n > 64 and not d.dtype.is_complex and OPS[name].route in MIDDLE_ROUTES
    if (d.m, d.n) in MIDDLE and OPS[name].route in REFLECTOR_ROUTES:
        return "tiled"
    if is_middle or (d.m, d.n) in TALL:
        return "tiled"
    return OPS[name].kernel if has_a_kernel(name, d) else None


def lanes_threshold(op, arguments):
    """The smallest batch that takes lanes, as the router gives it."""
    torch.ops.batched_linalg.start_trace()
    results_or_none(op, [x[:1] for x in arguments])
    found = re.search(r"from a batch of (\d+)", " ".join(torch.ops.batched_linalg.stop_trace()))
    return int(found[1]) if found else 1


def faults_of_matrices(ours, stock, undecided):
    """The ways in which the outcome for any one matrix is worse than stock's."""
    decided = ~undecided
    # LAPACK's own iteration fails now and then, and an accurate answer is no worse than that.
    better = ours.answered & (stock.info == -1)
    if (ours.info != stock.info)[decided & ~better].any():
        yield "another info, or error"
    if (stock.answered & ~ours.finite)[decided].any():
        yield "a result that is not finite"
    if not (ours.coarse <= np.maximum(WORST_RATIO, 2 * stock.coarse))[ours.answered].all():
        yield f"an error of {ours.coarse.max():.3g}, against {stock.coarse.max():.3g}"


def faults_of_sample(ours, stock, side, share=0.9):
    found, expected = ours.info > 0, stock.info > 0
    if is_rarer(found, expected, share):
        yield f"{found.sum()} reported as singular, against {expected.sum()}"
    both = ours.answered & stock.answered
    pair, side = (ours[both], stock[both]), side[both]
    if len(side) >= ENOUGH:
        levels = [np.quantile(outcome.fine / side, (0.5, 0.8)) for outcome in pair]
        if (levels[0] > 8 * np.maximum(levels[1], 4)).any():
            yield f"fine errors of {levels[0]} for each row, against {levels[1]}"
    # The coarse errors are divided by the side, and an error under one rounding is luck.
    yield from lost_accuracy(*(np.maximum(outcome.coarse * side, 1) for outcome in pair))


def cases(name, dtype, matrices, longest=math.inf):
    op = OPS[name]
    shapes = SQUARES if op.square else SQUARES + OBLONGS + TALL * (op.route in TALL_ROUTES)
    shapes = shapes + MIDDLE[1:] * (op.route in REFLECTOR_ROUTES)
    shapes = [(m, n) for m, n in shapes if math.sqrt(m * n) <= op.largest_side]
    shapes = [shape for shape in shapes if max(shape) <= longest]
    return draws_of(name, dtype, shapes, matrices / (len(OPS) * len(DTYPES)))


def runs(name, op, d, arguments):
    """All the matrices at once, and then some in batches on both sides of the threshold."""
    count, kernel = len(arguments[0]), kernel_for(name, d)
    if kernel is None:
        yield "as routed", slice(None), outcome_of(op, arguments)
        return
    with taking(kernel, op.route):
        outcome = outcome_of(op, arguments)
    yield kernel, slice(None), outcome
    threshold = lanes_threshold(op, arguments)
    some = torch.randperm(count)[: max(threshold, 8, count // 100)].numpy()
    for batch in {max(1, threshold - 1), threshold}:
        yield f"in batches of {batch}", some, outcome_of(op, [x[some] for x in arguments], batch)


def reference(name, arguments):
    """Stock's gelsy may start from stale pivots, so its ranks are those of gelsd."""
    with policy("stock"):
        return outcome_of(OPS[name.replace("gelsy", "gelsd")], arguments)


def faults_on_structured_matrices(name, op, dtype, matrices, longest=math.inf):
    """Holds `op` against stock's op of this name."""
    found, whole = [], []
    for d in cases(name, dtype, matrices, longest):
        A, families = of_every_family(d)
        if name == "lstsq_gels":  # It is only for matrices of full rank.
            regular = ~is_nearly_singular(A)
            A, families = A[regular], families[regular]
        arguments = from_stock(op.arguments, A)
        factored = A if name.endswith("lu_solve") else arguments[0]
        stock = reference(name, arguments)
        with without_rescues():
            outcomes = list(runs(name, op, d, arguments))
        for run, rows, ours in outcomes:
            theirs = stock[rows]
            undecided = rounding_decides(name, factored[rows], ours, theirs)
            for family in set(families[rows]):
                mine = families[rows] == family
                pair, side = (ours[mine], theirs[mine]), np.full(mine.sum(), d.side)
                faults = *faults_of_matrices(*pair, undecided[mine]), *faults_of_sample(*pair, side)
                found += [f"{d.m}x{d.n} {family}, {run}: {fault}" for fault in faults]
        whole.append((labelled(d, families), outcomes[0][2], stock))
    labels, ours, stock = (column[0].joined(column) for column in zip(*whole, strict=True))
    # A repeated complex column gives a zero pivot only by chance, which is about a quarter smaller
    # in lanes than in MKL.
    check = partial(faults_of_sample, share=0.6)
    return sorted([*found, *faults_in_groups(check, labels, ours, stock, labels.side)])


def faults_on_entries_that_are_not_finite(name, op, dtype):
    """Where stock shows that something is wrong, so do we."""
    for d in (d for d in cases(name, dtype, 0) if d.side <= 9):
        arguments = from_stock(op.arguments, not_finite(Draw(6, d.m, d.n, dtype)))
        with policy(op.kernel):
            ours = outcome_of(op, arguments)
        if name == "matrix_rank":
            hidden = ours.info[arguments[0].isnan().any((1, 2)).numpy()] == 0
        # Stock's lstsq hits an internal assertion, and some LAPACKs' SVD never returns.
        elif op.route in ("lstsq", "svd", "svdvals"):
            hidden = ours.answered
        else:
            # Whether an Inf gives NaN or the finite limit depends on whether A or its transpose
            # is factored. Lanes invert from A, as every release does if A is column-major.
            if name == "inv":
                arguments = (arguments[0].mT.contiguous().mT,)
            hidden = ours.answered & ~reference(name, arguments).answered
        if hidden.any():
            yield f"{d.m}x{d.n}: an answer for NaN or Inf"


class TestAgainstStock(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("name", OPS)
    def test_structured_matrices(self, device, dtype, name):
        found = faults_on_structured_matrices(name, OPS[name], dtype, MATRICES)
        self.assertFalse(found, "\n" + "\n".join(found))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("name", [name for name in OPS if name != "eig"])  # eig raises for the whole batch.
    def test_entries_that_are_not_finite(self, device, dtype, name):
        self.assertEqual([*faults_on_entries_that_are_not_finite(name, OPS[name], dtype)], [])


class TestReducedProducts(TestCase):
    @onlyCPU
    @dtypes(torch.bfloat16, torch.float16)
    def test_structured_matrices(self, device, dtype):
        """The sum is as good as float32's, and is rounded once."""
        info = torch.finfo(dtype)
        for d in cases("tiled_bmm", torch.float32, MATRICES):
            A = of_every_family(d)[0].to(dtype)
            B = torch.randn(len(A), d.n, 3).to(dtype)
            with taking("tiled", "bmm"):
                ours = torch.bmm(A, B).double()
            with policy("stock"):
                exact, size = A.double() @ B.double(), A.double().abs() @ B.double().abs()
            bound = eps(A) * (exact.abs() + info.tiny) + 2.0**-23 * d.n * (size + 2.0**-126)
            fits = size < info.max
            self.assertTrue(((ours - exact).abs() <= bound)[fits].all(), (d.m, d.n))
            self.assertFalse(ours[~exact.isfinite()].isfinite().any(), (d.m, d.n))


def with_fault(name, spoil):
    """The op, with spoil(first argument, *results) for its results."""
    op = OPS[name]
    return replace(op, call=lambda *arguments: spoil(arguments[0], *op.call(*arguments)))


def unreported(A, LU, pivots, info):
    """A pivot that should be zero is a rounding error instead."""
    error = eps(A) * A.abs().amax((-2, -1), keepdim=True)
    missed = (LU == 0) & torch.eye(*A.shape[-2:], dtype=torch.bool)
    return LU.where(~missed, error), pivots, info * (A == 0).all(-1).any(-1)


# Each has an op, what spoils its results, and the words of the check that has to notice.
PLANTED = {
    "zeroed": ("inv", lambda A, X, info: (in_last_matrix(X, 0), info), "an error of"),
    "negated": ("svd", lambda A, U, S, Vh: (in_last_matrix(U, -1), S, Vh), "an error of"),
    "nan": ("solve", lambda A, X, info: (in_last_matrix(X, math.nan), info), "not finite"),
    "false_alarm": ("cholesky", lambda A, L, info: (L, info.clamp(min=1)), "another info"),
    "less_accurate": ("qr", lambda A, Q, R: (Q, blurred(R, 16)), "less accurate"),
    "small_values_lost": ("svdvals", lambda A, S: (S + 4 * eps(S) * S[:, :1],), "fine errors"),
    "missed_singularity": ("lu_factor", unreported, "reported as singular"),
}


class TestPlantedFaults(TestCase):
    """Each check fails at the default number of matrices."""

    @onlyCPU
    @parametrize("fault", PLANTED)
    def test_structured_matrices(self, device, fault):
        name, spoil, words = PLANTED[fault]
        op = with_fault(name, spoil)
        assert_found(
            faults_on_structured_matrices(name, op, torch.float32, DEFAULT_MATRICES), words
        )

    @onlyCPU
    @parametrize("name", ("lu", "lstsq_gels", "matrix_rank"))
    def test_entries_that_are_not_finite(self, device, name):
        op = replace(
            OPS[name], call=lambda *xs: OPS[name].call(*(x.nan_to_num(0, 1, 1) for x in xs))
        )
        assert_found([*faults_on_entries_that_are_not_finite(name, op, torch.float32)], "an answer")


instantiate_device_type_tests(TestReducedProducts, globals(), only_for=("cpu", "cuda"))
instantiate_device_type_tests(TestPlantedFaults, globals(), only_for=("cpu", "cuda"))
instantiate_device_type_tests(TestAgainstStock, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
