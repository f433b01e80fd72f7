"""The rules for factorizations and solves.

The mathematics is in the steps of FusedSteps.h. A rule only turns the operands as the op's own
hook does, and says which entries are read.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from .nodes import arguments, fake, name_of, results, shape
from .program import ONE, UNREAD, ZERO
from .spans import Shape, Unsupported, guess_span, ratio, shape_of
from .trace import Batched, Read, Rule, Total, Trace, Value, as_terms, each, listed, rule

LONGEST_SIDE = 16
# The drop-in's ops lack the prefix.
EIGH, SVD = (
    ("_linalg_eigh", "linalg_eigh_ex", "eigh_ex"),
    ("_linalg_svd", "linalg_svd_ex", "svd_ex"),
)
ITERATIVE = {*EIGH, *SVD, "linalg_matrix_exp"}
# These return the factors of A or of its transpose, by the release and by the strides of A.
HIDES_FACTORS = {"_linalg_solve_ex": 1, "_linalg_det": 1, "_linalg_slogdet": 2}
# The right-hand sides of each solve.
SOLVES = {"cholesky_solve": "self", "linalg_solve_triangular": "B"}
SOLVES |= {"linalg_lu_solve": "B", "_linalg_solve_ex": "B"}
FACTORIZATIONS: set[str] = set()


@functools.cache
def _transposes(name: str) -> bool:
    A = torch.tensor([[4.0, 2.0], [1.0, 3.0]], dtype=torch.float64, device="cpu")
    operands = (A, A) if "solve" in name else (A,)
    return bool(getattr(torch.ops.aten, name)(*operands)[HIDES_FACTORS[name]][0, 1] == A[1, 0])


def is_row_major(node: Node) -> bool:
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    expected: Any = 1
    for size, stride in zip(reversed(fake(node).shape), reversed(fake(node).stride()), strict=True):
        if not (statically_known_true(size == 1) or statically_known_true(stride == expected)):
            return False
        expected = expected * size
    return True


def _check_sides(sides: Shape) -> None:
    if not all(isinstance(side, int) and 0 < side <= LONGEST_SIDE for side in sides):
        raise Unsupported(f"a side is dynamic, empty or longer than {LONGEST_SIDE}")


class Call:
    """The operands of an op on matrices, each as a matrix, with one batch in front."""

    def __init__(self, trace: Trace, node: Node, /, **ranks: int) -> None:
        self.trace, self.node, self.given, self.ranks = trace, node, arguments(node), ranks
        if results(node)[0].dtype != trace.dtype:
            raise Unsupported(f"it computes with {results(node)[0].dtype}")
        operands = [(self.given[k], rank) for k, rank in ranks.items() if self.given[k] is not None]
        self.sides = self._batched_sides()
        if self.sides:
            return
        for operand, rank in operands:
            _check_sides(shape(operand)[len(shape(operand)) - rank :])
        # The span is counted from the end of the batch.
        for operand, rank in operands:
            value = trace.values.get(operand)
            if isinstance(value, Batched) and operand not in trace.borrowed:
                self.span = value.span.shifted(rank)
                break
        else:
            batches = [shape(x)[: len(shape(x)) - rank] for x, rank in operands]
            longest = max(batches, key=lambda batch: sum(size != 1 for size in batch))
            self.span = guess_span(longest, trace.count)
        if self.span.last >= 0:
            raise Unsupported("the batch lies within its matrices")

    def _batched_sides(self) -> Batched | None:
        """The right-hand sides of a solve, if the batch runs through them and shares the rest."""
        name = SOLVES.get(name_of(self.node))
        if name is None or self.ranks[name] < 2:
            return None
        B, dim = self.given[name], -1 if self.given.get("left", True) else -2
        if not ratio(shape(B)[dim], self.trace.count):
            return None
        sides = self.trace.own(B)
        if list(sides.span.dims) != [dim]:
            return None
        _check_sides(sides.terms.shape[-2:])
        return sides

    def __getitem__(self, name: str) -> Any:
        operand, rank = self.given[name], self.ranks.get(name)
        if rank is None or operand is None:
            return operand
        if not self.sides:
            terms = self.trace.take(operand, self.span.shifted(-rank), converts="pivots" in name)
        elif name == SOLVES[name_of(self.node)]:
            terms = self.sides.terms
        else:
            terms = self.trace.shared(operand, converts="pivots" in name)
        return terms[(..., *[None] * (2 - rank))]

    def _value(self, place: int, matrix: Tensor, rank: int, sizes: Shape) -> Batched | Total:
        terms = matrix[(..., *[0] * (2 - rank))]
        span = self.sides.span if self.sides else self.span.shifted(-rank)
        # A solve also returns the factors of its matrix, which may be shared.
        is_factor = place > 0 and name_of(self.node) in SOLVES
        if is_factor and (self.sides or set(span.sizes_in(sizes)) == {1}):
            while terms.dim() > len(sizes):
                terms = terms[0]
            return Total(terms[tuple(map(slice, sizes))], divisor=None)
        return Batched(terms, span)

    def give(self, *outputs: tuple[Tensor, int] | None) -> Value:
        """Takes a matrix and a rank for each result, or None for one that is absent or empty."""
        fakes = fake(self.node)
        is_single = isinstance(fakes, Tensor)
        pairs = zip(outputs, [fakes] if is_single else fakes, strict=True)
        values: list[Any] = [
            None if output is None or result is None else self._value(k, *output, shape_of(result))
            for k, (output, result) in enumerate(pairs)
        ]
        return values[0] if is_single else values

    def raise_for(self, info: Tensor) -> None:
        if self.given.get("check_errors", True):
            self.trace.doubt(self.node, each(self.trace.program.truth, info))


def factorization(*names: str) -> Callable[[Rule], Rule]:
    FACTORIZATIONS.update(names)
    return rule(*names)


def turned(A: Tensor, turns: bool) -> Tensor:
    return A.mT if turns else A


def triangle(A: Tensor, upper: bool, rest: int = ZERO, unit: bool = False) -> Tensor:
    ones = torch.ones(A.shape[-2:], dtype=torch.bool, device="cpu")
    return torch.where(ones.triu(int(unit)) if upper else ones.tril(-int(unit)), A, rest)


def diagonal_matrix(n: int, weight: Tensor | int = ONE) -> Tensor:
    return torch.eye(n, dtype=torch.int64, device="cpu") * weight


def solve_triangular(
    trace: Trace, A: Tensor, B: Tensor, upper: bool, unit: bool = False, transpose: bool = False
) -> Tensor:
    n, k = B.shape[-2:]
    constants, T = (n, k, upper, unit, transpose), Read(triangle(A, upper, UNREAD, unit))
    return trace.step("solve_triangular", constants, T, B, work=n * n * k, code=400)[0]


def cholesky_solve(trace: Trace, A: Tensor, B: Tensor, upper: bool) -> Tensor:
    half = solve_triangular(trace, A, B, upper, transpose=upper)
    return solve_triangular(trace, A, half, upper, transpose=not upper)


def _lu_factor(trace: Trace, A: Tensor) -> list[Tensor]:
    m, n = A.shape[-2:]
    blanks = (min(m, n), 1), (1, 1)
    return trace.step("lu_factor", (m, n), A, *blanks, work=m * n * n, code=200 + 10 * m * m)


def _lu_factor_twice(trace: Trace, A: Tensor, for_inverse: bool) -> list[Tensor]:
    n = A.shape[-1]
    LU, _, pivots, info, _ = trace.step(
        "lu_factor_twice",
        (n, for_inverse),
        *(A, A.mT, (n, 1), (1, 1), (n, 1)),
        work=n**3,
        code=300 + 12 * n * n,
    )
    return [LU, pivots, info]


def lu_solve(trace: Trace, LU: Tensor, pivots: Tensor, B: Tensor, transpose: bool) -> Tensor:
    n, k = B.shape[-2:]
    operands = Read(LU), Read(pivots), B
    return trace.step(
        "lu_solve", (n, k, transpose), *operands, work=2 * n * n * k, code=100 + 5 * n * n
    )[0]


def _factors_the_transpose(node: Node, name: str) -> bool:
    return _transposes(name) and is_row_major(node.args[0])


@factorization("linalg_cholesky_ex")
def _cholesky(trace: Trace, node: Node) -> Value:
    call, p = Call(trace, node, self=2), trace.program
    A = triangle(turned(call["self"], call["upper"]), False, UNREAD)
    n = A.shape[-1]
    L, info = trace.step("cholesky", (n,), A, (1, 1), work=n**3 // 6 + 20 * n, code=400)
    # Whether Inf on the diagonal is a failure is for LAPACK to say.
    trace.doubt(node, each(lambda x: p.equal(x, p.number(math.inf)), L.diagonal(0, -2, -1)))
    call.raise_for(info)
    return call.give((turned(triangle(L, False), call["upper"]), 2), (info, 0))


@factorization("cholesky_solve")
def _cholesky_solve_rule(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, self=2, input2=2)
    return call.give((cholesky_solve(trace, call["input2"], call["self"], call["upper"]), 2))


@factorization("cholesky_inverse")
def _cholesky_inverse(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, self=2)
    L = triangle(turned(call["self"], call["upper"]), False, UNREAD)
    n = L.shape[-1]
    trace.doubt(node, each(lambda x: trace.program.equal(x, ZERO), L.diagonal(0, -2, -1)))
    return call.give((trace.step("cholesky_inverse", (n,), L, (n, n), work=n**3, code=1000)[0], 2))


@factorization("linalg_solve_triangular")
def _solve_triangular_rule(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, self=2, B=2)
    right = not call["left"]
    B = turned(call["B"], right)
    X = solve_triangular(trace, call["self"], B, call["upper"], call["unitriangular"], right)
    return call.give((turned(X, right), 2))


@factorization("linalg_lu_factor_ex")
def _lu_factor_rule(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, A=2)
    if not call["pivot"]:
        raise Unsupported("it does not pivot")
    LU, pivots, info = _lu_factor(trace, call["A"])
    call.raise_for(info)
    return call.give((LU, 2), (pivots, 1), (info, 0))


def _check_pivots(call: Call, pivots: Tensor, rows: int) -> None:
    """The user's own may be out of range, or point upwards."""
    p = call.trace.program
    least = as_terms([p.number(k + 1) for k in range(pivots.shape[-2])], (-1, 1))
    call.trace.doubt(call.node, each(p.greater, least, pivots))
    call.trace.doubt(call.node, each(lambda x: p.greater(x, p.number(rows)), pivots))


@factorization("linalg_lu_solve")
def _lu_solve_rule(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, LU=2, pivots=1, B=2)
    pivots, right = call["pivots"], not call["left"]
    _check_pivots(call, pivots, pivots.shape[-2])
    X = lu_solve(trace, call["LU"], pivots, turned(call["B"], right), call["adjoint"] != right)
    return call.give((turned(X, right), 2))


@factorization("lu_unpack")
def _lu_unpack(trace: Trace, node: Node) -> Value:
    call, p = Call(trace, node, LU_data=2, LU_pivots=1), trace.program
    LU, P = call["LU_data"], None
    m, n = LU.shape[-2:]
    if call["unpack_pivots"]:
        _check_pivots(call, call["LU_pivots"], m)
        swaps = Read(call["LU_pivots"]), (m, m), (m, 1)
        P = trace.step("permutation", (m, min(m, n)), *swaps, work=2 * m * m, code=200)[0].mT
    L = each(p.add, triangle(LU, False, unit=True)[..., :m], diagonal_matrix(m)[:, :n])
    factors = [(L, 2), (triangle(LU, True)[..., :n, :], 2)] if call["unpack_data"] else [None] * 2
    return call.give(None if P is None else (P, 2), *factors)


@factorization("_linalg_solve_ex")
def _solve(trace: Trace, node: Node) -> Value:
    rank = 1 if len(shape_of(results(node)[0])) < len(shape(node.args[0])) else 2
    call = Call(trace, node, A=2, B=rank)
    turns, right = _factors_the_transpose(node, "_linalg_solve_ex"), not call["left"]
    A = turned(call["A"], turns)
    LU, pivots, info = _lu_factor_twice(trace, A, False) if turns != right else _lu_factor(trace, A)
    call.raise_for(info)
    X = lu_solve(trace, LU, pivots, turned(call["B"], right), turns != right)
    return call.give((turned(X, right), rank), (LU, 2), (pivots, 1), (info, 0))


@factorization("linalg_inv_ex")
def _inv(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, A=2)
    A, asks = call["A"], _factors_the_transpose(node, "_linalg_solve_ex")
    LU, pivots, info = _lu_factor_twice(trace, A, True) if asks else _lu_factor(trace, A)
    call.raise_for(info)
    X = lu_solve(trace, LU, pivots, diagonal_matrix(A.shape[-1]), False)
    return call.give((X, 2), (info, 0))


@factorization("_linalg_det", "_linalg_slogdet")
def _det(trace: Trace, node: Node) -> Value:
    call, name = Call(trace, node, A=2), name_of(node)
    LU, pivots, _ = _lu_factor(trace, turned(call["A"], _factors_the_transpose(node, name)))
    n, blanks = LU.shape[-1], [(1, 1)] * HIDES_FACTORS[name]
    step = name.removeprefix("_linalg_")
    numbers = trace.step(step, (n,), Read(LU), Read(pivots), *blanks, work=10 * n, code=100)
    return call.give(*((x, 0) for x in numbers), (LU, 2), (pivots, 1))


@factorization("linalg_qr")
def _qr(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, A=2)
    m, n = call["A"].shape[-2:]
    k = {"r": 0, "reduced": min(m, n), "complete": m}[call["mode"]]
    blanks = (m, k), (min(m, n), 1)
    R, Q, _ = trace.step("qr", (m, n, k), call["A"], *blanks, work=3 * m * n * n, code=1500)
    return call.give((Q, 2) if k else None, (triangle(R[..., : k or min(m, n), :], True), 2))


def exponential(trace: Trace, A: Tensor, direction: Tensor | None = None) -> Tensor:
    """exp(A), or its derivative along a direction."""
    n, slopes = A.shape[-1], direction is not None
    if n < 2:
        raise Unsupported("its matrices have one entry")
    spares, along = 10 if slopes else 5, direction if slopes else (0, 0)
    blanks, work = ((n, n * spares), (2 * n, 1)), n**3 * (24 if slopes else 8)
    return trace.step("exponential", (n, slopes, spares), A, along, *blanks, work=work, code=4000)[
        slopes
    ]


@factorization("linalg_matrix_exp")
def _matrix_exp(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, self=2)
    return call.give((exponential(trace, call["self"]), 2))


def _sweeps(trace: Trace) -> Read:
    return Read(trace.sweeps().view(1, 1))


def _give_spectrum(call: Call, A: Tensor, failed: Tensor, *outputs: Any) -> Value:
    """See Note [Failures of eigh and svd]. Only a finite matrix that failed needs LAPACK."""
    p, has_info = call.trace.program, "check_errors" in call.given
    call.raise_for(failed)
    if has_info:
        for entries, flag in zip(A.reshape(failed.numel(), -1), listed(failed), strict=True):
            poison = p.dot([ZERO] * len(entries), listed(entries))
            unconverged = p.both(p.truth(flag), p.equal(poison, ZERO))
            call.trace.doubt(call.node, as_terms(unconverged, ()))
    return call.give(*outputs, *[(failed, 0)] * has_info)


@factorization(*EIGH)
def _eigh(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, A=2)
    upper, vectors = call["UPLO"].upper() == "U", call.given.get("compute_v", True)
    A = triangle(turned(call["A"], upper), False)
    n = A.shape[-1]
    blanks = (n, 1), (n, n * vectors), (1, 1), (4 * n, 1)
    _, L, V, failed, _ = trace.step(
        "eigh",
        (n, vectors, upper),
        A,
        _sweeps(trace),
        *blanks,
        work=n * n * (5 * n + 60),
        code=3000,
    )
    return _give_spectrum(call, A, failed, (L, 1), (V, 2) if vectors else None)


@factorization(*SVD)
def _svd(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, A=2)
    if call["driver"] is not None:
        raise Unsupported("it names a driver")
    wide = call["A"].shape[-2] < call["A"].shape[-1]
    A = turned(call["A"], wide)
    m, n = A.shape[-2:]
    k = (m if call["full_matrices"] else n) * call.given.get("compute_uv", True)
    blanks = (m, k), (n, 1), (n, n), (1, 1), (4 * n, 1)
    _, U, S, W, failed, _ = trace.step(
        "svd", (m, n, k, wide), A, _sweeps(trace), *blanks, work=n * n * (10 * m + 120), code=4000
    )
    U, W = (W, U) if wide else (U, W)
    return _give_spectrum(call, A, failed, (U, 2) if k else None, (S, 1), (W.mT, 2) if k else None)
