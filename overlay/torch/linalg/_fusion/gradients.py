"""The rules for the ops of Note [Backward ops]."""

from torch import Tensor
from torch.fx import Node

from .factors import (
    Call,
    cholesky_solve,
    diagonal_matrix,
    exponential,
    factorization,
    lu_solve,
    solve_triangular,
    triangle,
    turned,
)
from .nodes import arguments, shape
from .reductions import multiply
from .spans import Unsupported
from .trace import Read, Trace, Value, each


def _negated_product(trace: Trace, A: Tensor, B: Tensor) -> Tensor:
    return each(trace.program.neg, multiply(trace, A, B))


def _or_blank(terms: Tensor | None, sides: tuple[int, int] = (0, 0)) -> Tensor | tuple[int, int]:
    return sides if terms is None else terms


@factorization("solve_backward")
def _solve(trace: Trace, node: Node) -> Value:
    given = arguments(node)
    rank = len(shape(given["X"])) - len(shape(given["LU"])) + 2
    call = Call(trace, node, gX=rank, X=rank, LU=2, pivots=1)
    right = not call["left"]
    gX, X = turned(call["gX"], right), turned(call["X"], right)
    gB = lu_solve(trace, call["LU"], call["pivots"], gX, call["transposed"] == right)
    gA = _negated_product(trace, gB, X.mT)
    return call.give((turned(gA, right), 2), (turned(gB, right), rank))


@factorization("solve_triangular_backward")
def _solve_triangular(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, gX=2, X=2, A=2)
    right, upper, unit = not call["left"], call["upper"], call["unitriangular"]
    gB = solve_triangular(trace, call["A"], turned(call["gX"], right), upper, unit, not right)
    gA = turned(_negated_product(trace, gB, turned(call["X"], right).mT), right)
    return call.give((triangle(gA, upper, unit=unit), 2), (turned(gB, right), 2))


@factorization("cholesky_solve_backward")
def _cholesky_solve(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, gX=2, X=2, L=2)
    L, upper = call["L"], call["upper"]
    gB = cholesky_solve(trace, L, call["gX"], upper)
    G = _negated_product(trace, gB, call["X"].mT)
    G = each(trace.program.add, G, G.mT)
    return call.give((gB, 2), (multiply(trace, L, G) if upper else multiply(trace, G, L), 2))


@factorization("inv_backward")
def _inv(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, gX=2, X=2)
    Xt = call["X"].mT
    return call.give((_negated_product(trace, Xt, multiply(trace, call["gX"], Xt)), 2))


@factorization("det_backward")
def _det(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, gdet=0, det=0, LU=2, pivots=1)
    n = call["LU"].shape[-1]
    read = Read(call["pivots"]), Read(call["det"]), Read(call["gdet"])
    _, X, _, _ = trace.step(
        "adjugate", (n,), call["LU"], *read, (n, n), (n, 1), (n, n), work=2 * n**3, code=1200
    )
    return call.give((turned(X, not call["transposed"]), 2))


@factorization("slogdet_backward")
def _slogdet(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, glog=0, LU=2, pivots=1)
    weights = diagonal_matrix(call["LU"].shape[-1], call["glog"])
    X = lu_solve(trace, call["LU"], call["pivots"], weights, False)
    return call.give((turned(X, not call["transposed"]), 2))


@factorization("cholesky_backward")
def _cholesky(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, gL=2, L=2)
    L, gL = (Read(turned(call[name], call["upper"])) for name in ("L", "gL"))
    n = L.terms.shape[-1]
    (S,) = trace.step("cholesky_gradient", (n,), L, gL, (n, n), work=2 * n**3, code=1000)
    return call.give((S.mT, 2))


@factorization("lu_factor_backward")
def _lu_factor(trace: Trace, node: Node) -> Value:
    if not arguments(node)["pivot"]:
        raise Unsupported("it does not pivot")
    call = Call(trace, node, gLU=2, LU=2, pivots=1)
    n, read = call["LU"].shape[-1], (Read(call["LU"]), Read(call["pivots"]))
    (G,) = trace.step("lu_gradient", (n,), *read, call["gLU"], work=3 * n**3, code=1200)
    return call.give((G, 2))


@factorization("qr_backward")
def _qr(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, gQ=2, gR=2, Q=2, R=2)
    (m, n), gQ, gR = call["Q"].shape[-2:], call["gQ"], call["gR"]
    *_, T = trace.step(
        "qr_gradient",
        (m, n, gQ is not None, gR is not None),
        *(Read(call["Q"]), Read(call["R"]), _or_blank(gQ), _or_blank(gR), (n, n), (n, m)),
        work=4 * m * n * n,
        code=1500,
    )
    return call.give((T.mT, 2))


@factorization("matrix_exp_backward")
def _matrix_exp(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, A=2, direction=2)
    return call.give((exponential(trace, turned(call["A"], call["adjoint"]), call["direction"]), 2))


@factorization("eigh_backward")
def _eigh(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, gL=1, gV=2, L=1, V=2)
    n, gL, gV = call["V"].shape[-1], call["gL"], call["gV"]
    _, _, _, G, _, _ = trace.step(
        "eigh_gradient",
        (n, gL is not None, gV is not None),
        *(call["L"], call["V"], _or_blank(gL), _or_blank(gV, (n, n)), (n, n), (n, n)),
        work=n * n * (3 * n + 8),
        code=1500,
    )
    return call.give((G, 2))


@factorization("svd_backward")
def _svd(trace: Trace, node: Node) -> Value:
    call = Call(trace, node, gU=2, gS=1, gVh=2, U=2, S=1, Vh=2)
    wide = call["U"].shape[-2] < call["Vh"].shape[-1]
    U, Vh, gU, gVh = call["U"], call["Vh"], call["gU"], call["gVh"]
    if wide:
        U, Vh = Vh.mT, U.mT
        gU, gVh = (None if x is None else x.mT for x in (gVh, gU))
    (m, n), gradients = U.shape[-2:], (gU, call["gS"], gVh)
    G, *_ = trace.step(
        "svd_gradient",
        (m, n, *(x is not None for x in gradients)),
        *(U, call["S"], Vh, *map(_or_blank, gradients), (n, n), (n, n), (m, n)),
        work=m * n * (5 * n + 16),
        code=2000,
    )
    return call.give((turned(G, wide), 2))
