# Owner(s): ["module: linear algebra"]
"""Routes, test matrices and error ratios for the tests of batched linear algebra.

The kinds of matrix and the ratios follow LAPACK's own tests.
"""

import contextlib
import ctypes
import itertools
import math
import mmap

import torch
from torch.profiler import profile
from torch.utils.checkpoint import checkpoint

DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)
DOUBLES = (torch.float64, torch.complex128)
WORST_RATIO = 30
ROUTES = ("lanes", "lapack")
DRIVERS = ("gels", "gelsy", "gelsd", "gelss")
# Each edge of the register tiles, and the largest size that lanes take.
SIZES = (*range(1, 10), 12, 16, 17, 32, 64)
SHAPES = (*zip(SIZES, SIZES, strict=True), (1, 5), (5, 1), (2, 7), (7, 2), (9, 8), (8, 9), (32, 16))
SHAPES += ((13, 30), (60, 3))


@contextlib.contextmanager
def policy(name):
    before = torch.ops.batched_linalg.set_policy(name)
    try:
        yield
    finally:
        torch.ops.batched_linalg.set_policy(before)


@contextlib.contextmanager
def taking(route, *ops):
    """Forces a route, and fails unless each of the ops takes it."""
    before = dict(torch.ops.batched_linalg.route_counts())
    with policy("lapack" if route == "blocked" else route):
        yield
    after = torch.ops.batched_linalg.route_counts()
    for op in ops:
        key = f"{op}.{route}"
        if after[key] == before[key]:
            raise AssertionError(f"{op} did not take the route {route}")


def routes_of(function, *args):
    """The function's result, and the routes of its calls in order."""
    torch.ops.batched_linalg.start_trace()
    try:
        result = function(*args)
    finally:
        words = torch.ops.batched_linalg.stop_trace()
    return result, words[1::3]


def rescues():
    """How many matrices the lanes have left to LAPACK."""
    counts = torch.ops.batched_linalg.route_counts()
    return sum(count for key, count in counts.items() if key.endswith(".rescued"))


@contextlib.contextmanager
def without_rescues():
    before = rescues()
    yield
    if rescues() != before:
        raise AssertionError(f"the lanes left {rescues() - before} matrices to LAPACK")


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def largest_allocation(work):
    with profile(profile_memory=True) as run:
        work()
    return max(event.self_cpu_memory_usage for event in run.events())


def peak_allocation(work):
    with torch.autograd.profiler.profile(profile_memory=True) as run:
        work()
    events = [event for event in run.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple) else (result,)


def wide(x):
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def eps(x):
    return torch.finfo(x.dtype).eps / 2


def bits(x):
    """For comparisons that tell -0 from 0 and equate NaNs."""
    return x.resolve_conj().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)


def with_singular_values(values, count, m, n, dtype):
    precise = wide(torch.empty(0, dtype=dtype)).dtype
    k = min(m, n)
    U, V = (torch.linalg.qr(torch.randn(count, side, k, dtype=precise)).Q for side in (m, n))
    return ((U * values) @ V.mH).to(dtype)


def full_rank_matrices(m, n, dtype, count=3):
    """`count` matrices of each kind, and the power of two by which each is scaled."""
    info = torch.finfo(dtype)
    ramp = torch.linspace(0, 1, min(m, n), dtype=torch.float64)

    def conditioned(condition, ramp=ramp):
        return with_singular_values(condition**-ramp, count, m, n, dtype)

    eye = torch.eye(m, n, dtype=dtype)
    benign = conditioned(2.0)
    small = 4 * info.tiny / info.eps
    kinds = [
        (eye * (1 + torch.rand(count, 1, n)), 1),
        (benign.triu() + 2 * eye, 1),
        (benign.tril() + 2 * eye, 1),
        (torch.randn(count, m, n, dtype=dtype), 1),
        (conditioned(1.0), 1),
        (conditioned((0.1 / info.eps) ** 0.5), 1),
        (conditioned(0.1 / info.eps), 1),
        (conditioned(1e3, ramp.round()), 1),
        (benign, small),
        (benign, 1 / small),
    ]
    scales = [torch.full((count, 1, 1), scale, dtype=torch.float64) for _, scale in kinds]
    return torch.cat([A * scale for A, scale in kinds]), torch.cat(scales)


def matrices_of_any_rank(m, n, dtype, count=2):
    """As full_rank_matrices, and deficient, clustered, graded and bidiagonal ones."""
    A, scales = full_rank_matrices(m, n, dtype, count)
    k, tiny = min(m, n), torch.finfo(dtype).eps
    ramp = torch.linspace(0, 1, k, dtype=torch.float64)
    spectra = (ramp.round(), (ramp == 0).double(), 1 + 4 * tiny * ramp, (tiny**3) ** ramp)
    random = torch.randn(count, m, n, dtype=dtype)
    grades = (tiny**2) ** torch.linspace(0, 1, n)
    band = random.triu().tril(1)
    more = [
        *(with_singular_values(values, count, m, n, dtype) for values in spectra),
        *(random * 0, random * 0 + 1, random * grades, random * grades.flip(0)),
        *(band, band.triu(1), band * (torch.rand(count, m, n) < 0.7), band * grades.flip(0)),
        band.sgn() * (torch.rand(count, m, n) * math.log(tiny**2)).exp(),
    ]
    return torch.cat([A, *more]), torch.cat([scales, scales.new_ones(count * len(more), 1, 1)])


def positive_definite(n, dtype):
    """Of every kind whose condition number leaves it so once rounded."""
    A, scale = full_rank_matrices(n, n, dtype)
    U, S, _ = torch.linalg.svd(wide(A) / scale)
    S = S.clamp(min=4 * n * eps(A) * S[:, :1])
    return ((U * S[:, None]) @ U.mH * scale).to(dtype), scale


def norm(x):
    return x.abs().sum(-2).amax(-1)


def lu_ratio(A, P, L, U, scale=1):
    precision = eps(A)
    A, product = wide(A) / scale, wide(L) @ (wide(U) / scale)
    if P.numel():
        product = wide(P) @ product
    return norm(product - A) / (A.size(-1) * norm(A).clamp(min=1e-300) * precision)


def solve_ratio(A, X, B, scale=1):
    """The worst column of A X = B, where A and B carry the scale."""
    precision = eps(X)
    A, X, B = wide(A) / scale, wide(X), wide(B) / scale
    residuals = (B - A @ X).abs().sum(-2) / X.abs().sum(-2)
    return residuals.amax(-1) / (norm(A) * precision)


def inverse_ratio(A, X, scale=1):
    precision, n = eps(A), A.size(-1)
    A, X = wide(A) / scale, wide(X) * scale
    return norm(torch.eye(n) - A @ X) / (n * norm(A) * norm(X) * precision)


def product_ratio(A, product, scale=1):
    """For factors that should give A. Their product is precise, and free of the scale."""
    precision, A = eps(A), wide(A) / scale
    return norm(product - A) / (A.size(-2) * norm(A).clamp(min=1e-300) * precision)


def orthogonality_ratio(Q):
    return norm(torch.eye(Q.size(-1)) - wide(Q).mH @ wide(Q)) / (Q.size(-2) * eps(Q))


def assert_accurate(ratios, what=""):
    if not (ratios < WORST_RATIO).all():
        raise AssertionError(f"{what}: the error ratios are {ratios}")


def beside_a_guard_page(x, at_end):
    """A contiguous copy of x that starts or ends where memory stops being readable."""
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = torch.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), dtype=torch.uint8)
    for page in (0, mmap.PAGESIZE + size):
        address = ctypes.c_void_p(memory.data_ptr() + page)
        if ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) != 0:
            raise OSError("mprotect failed")
    start = mmap.PAGESIZE + (size - x.nbytes if at_end else 0)
    return memory[start : start + x.nbytes].view(x.dtype).view(x.shape).copy_(x)


def assert_neighbours_do_not_matter(op, function, *batches, bad=(0, math.nan, math.inf)):
    """Results are the same bit for bit in another order, beside bad matrices, and on one thread."""
    count = len(batches[0])
    order, spoiled = torch.randperm(count), torch.rand(count) < 0.3
    others = [x[order] for x in batches]
    others[0][spoiled] *= torch.tensor(bad)[torch.arange(count) % len(bad)][spoiled, None, None]
    with taking("lanes", op):
        with threads(2):
            expected = as_tuple(function(*batches))
        with threads(1):
            results = as_tuple(function(*others))
    for result, first in zip(results, expected, strict=True):
        if first.numel() and not bits(result[~spoiled]).equal(bits(first[order][~spoiled])):
            raise AssertionError(f"{op}: a result depends on the other matrices")


def check_recomputed_signs(test, A):
    """A checkpoint gets its own eigenvectors back, although the policy has changed since."""

    def step(A):
        return torch.linalg.eigh(A + A.mT).eigenvectors.sin().sum()

    A.requires_grad_()
    for first, second in itertools.permutations(("auto", "stock")):
        with policy(first):
            expected = torch.autograd.grad(step(A), A)
            loss = checkpoint(step, A, use_reentrant=False)
        with policy(second):
            test.assertEqual(torch.autograd.grad(loss, A), expected)
            test.assertNotEqual(torch.autograd.grad(step(A), A), expected)
