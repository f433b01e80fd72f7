"""cholesky_update, pivoted_qr, generalized_eigh, solve_tridiagonal and nearest_rotation.

The tests of their kernels, in overlay/test, hold them to their accuracy.
"""

import os
import subprocess
import sys
from functools import partial
from itertools import product

import pytest
import scipy.linalg
import torch
from torch import linalg
from torch.autograd import gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev, vjp, vmap
from torch.testing import assert_close

import aten_overlay
from aten_overlay import (
    cholesky_update,
    generalized_eigh,
    nearest_rotation,
    pivoted_qr,
    solve_tridiagonal,
)
from batched_linalg_utils import DOUBLES, as_tuple
from scenario import REPOSITORY


def hermitian(M):
    return (M + M.mH) / 2


def modes(A, B):
    """The projectors have no arbitrary phase."""
    L, V = generalized_eigh(hermitian(A), hermitian(B))
    return L, V.unsqueeze(-2) * V.conj().unsqueeze(-3)


# Each has the sides of its arguments at n = 3.
CASES = {
    "update": (cholesky_update, [(3, 3), (3, 2)]),
    "downdate": (partial(cholesky_update, downdate=True), [(3, 3), (3, 2)]),
    "qr": (pivoted_qr, [(3, 3)]),
    "qr_tall": (pivoted_qr, [(4, 2)]),
    "qr_wide": (pivoted_qr, [(2, 4)]),
    "eigh": (modes, [(3, 3), (3, 3)]),
    "tridiagonal": (solve_tridiagonal, [(2,), (3,), (2,), (3, 2)]),
    "rotation": (nearest_rotation, [(3, 3)]),
}
each_case = pytest.mark.parametrize("name", CASES)


@pytest.fixture(autouse=True)
def seeded_and_enabled():
    torch.manual_seed(0)
    with aten_overlay.enabled():
        yield


def case(name, batches=((),) * 4, dtype=torch.float64):
    """A function that returns a tuple, and arguments for it. Square ones are near the identity."""

    def draw(batch, sides):
        x = torch.randn(*batch, *sides, dtype=dtype)
        return x / 8 + torch.eye(*sides) * (sides == (3, 3)) if len(sides) == 2 else x

    function, sides = CASES[name]
    return lambda *x: as_tuple(function(*x)), list(map(draw, batches, sides))


def smooth_results(function):
    return lambda *x: tuple(y for y in function(*x) if y.dtype != torch.int64)


def gradients(function, arguments):
    arguments = [x.detach().requires_grad_() for x in arguments]
    results = smooth_results(function)(*arguments)
    return *results, *torch.autograd.grad(sum((y + 1).abs().sum() for y in results), arguments)


@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
def test_the_conventions_are_scipys(dtype):
    A, X = torch.randn(2, 5, 5, dtype=dtype)
    for M in (A, A[:3], A[:, :3]):
        expected = scipy.linalg.qr(M.numpy(), mode="economic", pivoting=True)
        found = pivoted_qr(M)
        assert_close((found.Q, found.R, found.order.int()), tuple(map(torch.tensor, expected)))
    B = X @ X.mH
    L, V = map(torch.tensor, scipy.linalg.eigh(A.numpy().real, B.numpy()))
    found = generalized_eigh(A.real.to(dtype), B)
    assert_close((found.eigenvalues, found.eigenvectors.abs()), (L, V.abs()))


@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
@each_case
def test_derivatives(name, dtype):
    if name == "rotation" and dtype.is_complex:
        with pytest.raises(RuntimeError, match="expected a real matrix"):
            nearest_rotation(torch.eye(3, dtype=dtype))
        return
    function, arguments = case(name, [(2,), (), (1,), (2, 1)], dtype)
    function, arguments = smooth_results(function), [x.requires_grad_() for x in arguments]
    assert gradcheck(
        function, arguments, fast_mode=True, check_forward_ad=True, check_batched_grad=True
    )
    assert gradgradcheck(function, arguments, fast_mode=True, check_fwd_over_rev=True)


@each_case
def test_every_nesting_of_the_modes_agrees(name):
    function, arguments = case(name)
    directions = [torch.randn_like(x) for x in arguments]

    def along(t):
        moved = (x + t * d + t**2 * x for x, d in zip(arguments, directions, strict=True))
        return torch.cat([y.flatten() for y in smooth_results(function)(*moved)])

    t = torch.tensor(0.0, dtype=torch.float64)
    expected, *others = (f(g(along))(t) for f, g in product((jacrev, jacfwd), repeat=2))
    assert_close(others, [expected] * 3)


@each_case
def test_batches_broadcast_with_any_strides(name):
    function, arguments = case(name, [(4, 5), (5,), (4, 1), ()])
    spread = [x.repeat_interleave(2, -1)[..., ::2] for x in arguments]
    ranks = [len(sides) for sides in CASES[name][1]]
    full = [x.expand(4, 5, *x.shape[-r:]) for x, r in zip(arguments, ranks, strict=True)]
    found = function(*spread)
    for index in ((0, 0), (3, 2)):
        assert_close([y[index] for y in found], function(*(x[index] for x in full)))
    assert_close(vmap(vmap(function))(*full), found)
    # The mapped dimension has to go in front of the longest batch.
    first, others = arguments[0][:, 0].movedim(0, -1), full[1:]
    mapped = vmap(lambda x: function(x, *others), -1)(first)
    assert_close([y[2] for y in mapped], function(first[..., 2], *others))


@each_case
def test_empty_batches_and_meta_tensors(name):
    function, arguments = case(name, [(2, 0)] * 4)
    found = gradients(function, arguments)
    assert all(y.shape[:2] == (2, 0) for y in found)
    function, arguments = case(name, [(2,)] * 4)
    on_meta = function(*(x.to("meta") for x in arguments))
    assert all(y.is_meta for y in on_meta)
    assert [(y.shape, y.dtype) for y in on_meta] == [
        (y.shape, y.dtype) for y in function(*arguments)
    ]


def test_sides_of_zero_and_one():
    for m, n in product((0, 1, 2), repeat=2):
        A = torch.rand(m, n, dtype=torch.float64, requires_grad=True)
        Q, R, order = pivoted_qr(A)
        assert_close(Q @ R, A[:, order])
        assert_close(torch.autograd.grad((Q @ R).sum(), A)[0], torch.ones_like(A))
    for n in (0, 1):
        A, none = torch.full((n, n), 2.0, dtype=torch.float64), torch.ones(0, dtype=torch.float64)
        calls = [(cholesky_update, A, A), (generalized_eigh, A, A), (nearest_rotation, A)]
        for function, *arguments in (*calls, (solve_tridiagonal, none, A.sum(0), none, A)):
            arguments = [x.clone().requires_grad_() for x in arguments]
            assert as_tuple(function(*arguments))[-1].shape == (n, n)
            assert gradcheck(function, arguments, check_forward_ad=True)


def test_vectors_are_told_from_matrices_as_in_solve():
    lower, upper = torch.rand(2, 3, 2)
    diagonal = torch.rand(3) + 2
    A = lower.diag_embed(-1) + diagonal.diag_embed() + upper.diag_embed(1)
    for shape in ((3,), (3, 3), (3, 1), (3, 3, 3), (1, 3, 3)):
        B = torch.randn(shape)
        assert_close(solve_tridiagonal(lower, diagonal, upper, B), linalg.solve(A, B))
        assert_close(solve_tridiagonal(lower[0], diagonal, upper[0], B), linalg.solve(A[0], B))
        V = B[..., None] if shape in ((3,), (3, 3)) else B
        assert_close(cholesky_update(A, B), linalg.cholesky(A.tril() @ A.tril().mT + V @ V.mT))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", [name for name in CASES if name != "eigh"])
def test_16_bit_floats_are_rounded_once(name, dtype):
    function, arguments = case(name, dtype=dtype)
    function, arguments = smooth_results(function), [x.to(dtype) for x in arguments]
    found, pull = vjp(function, *arguments)
    wide, pull_wide = vjp(function, *(x.float() for x in arguments))
    found, wide = (*found, *pull(found)), (*wide, *pull_wide(tuple(y.float() for y in found)))
    assert_close(found, tuple(y.to(dtype) for y in wide), atol=0, rtol=0)


@each_case
def test_autocast_changes_nothing(name):
    function, arguments = case(name, dtype=torch.float32)
    with torch.autocast("cpu"):
        found = gradients(function, arguments)
    assert_close(found, gradients(function, arguments), atol=0, rtol=0)


@each_case
def test_one_compiled_graph_for_any_batch(name):
    torch.compiler.reset()
    compiled = torch.compile(case(name)[0], fullgraph=True, backend="aot_eager")
    for count, stance in ((5, "default"), (7, "fail_on_recompile")):
        function, arguments = case(name, [(count,)] * 4)
        leaves = [x.clone().requires_grad_() for x in arguments]
        for x in leaves:
            torch._dynamo.mark_dynamic(x, 0)
        with torch.compiler.set_stance(stance):
            results = smooth_results(compiled)(*leaves)
        found = torch.autograd.grad(sum((y + 1).abs().sum() for y in results), leaves)
        assert_close((*results, *found), gradients(function, arguments))


def test_an_error_names_the_matrix_under_transforms():
    def downdate(V):
        return cholesky_update(torch.eye(3), V, downdate=True)

    V = torch.zeros(6, 3, 1)
    V[4] = 1
    torch.compiler.reset()
    compiled = [torch.compile(f, fullgraph=True) for f in (downdate, vmap(downdate))]
    for function in (vmap(downdate), vmap(jacrev(downdate)), *compiled):
        with pytest.raises(linalg.LinAlgError, match=r"cholesky_update: \(Batch element 4\)"):
            function(V)
    with pytest.raises(linalg.LinAlgError, match="cholesky_update: The downdated"):
        downdate(V[4])


def test_nothing_has_to_be_enabled(compiled_dropin):
    program = """
import torch, aten_overlay
A = (-torch.eye(2)).requires_grad_()
R = torch.compile(lambda: aten_overlay.nearest_rotation(A), fullgraph=True, backend="aot_eager")()
V = aten_overlay.generalized_eigh(A, -A).eigenvectors
print(R.trace().item(), torch.autograd.grad((V @ V.mT).trace(), A)[0].trace().item())
print(aten_overlay.is_enabled())
"""
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "tools"), "ATEN_OVERLAY": "0"}
    output = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert output.split() == ["-2.0", "2.0", "False"]


@pytest.mark.parametrize("values", [(1, 1, 1), (2, 2, 0), (1, 1, -0.99), (3, 1, -0.5)], ids=str)
def test_a_rotation_has_derivatives_wherever_it_is_unique(values):
    Q = linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q
    diagonal = torch.tensor(values, dtype=torch.float64).diag()
    for A in (diagonal, Q @ diagonal @ Q):
        assert gradcheck(nearest_rotation, A.clone().requires_grad_(), check_forward_ad=True)
        assert gradgradcheck(nearest_rotation, A.clone().requires_grad_(), check_fwd_over_rev=True)


@pytest.mark.parametrize("mode", [jacrev, jacfwd])
@pytest.mark.parametrize("values", [(1.0, 1, -1), (1.0, 0, 0)], ids=str)
def test_a_rotation_that_is_not_unique_has_no_finite_derivative(values, mode):
    assert not mode(nearest_rotation)(torch.tensor(values).diag()).isfinite().all()


@pytest.mark.parametrize("on", [False, True])
@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
def test_the_rule_for_ties(dtype, on):
    def loss(read, A, B):
        return read(*generalized_eigh(hermitian(A), hermitian(B)))

    def both(L, V):
        return (V * L.exp() @ V.mH).real[0, 1]

    values = torch.tensor([2, 2, 5], dtype=dtype)
    X = torch.eye(3) + torch.randn(3, 3, dtype=dtype) / 4
    D = torch.tensor([4, 0.25, 1], dtype=dtype).diag()
    with aten_overlay.enabled(on):
        for A, B in ((X * values @ X.mH, X @ X.mH), (D * values, D)):
            point = A.requires_grad_(), B.clone().requires_grad_()
            assert gradcheck(partial(loss, lambda L, V: L.log().sum()), point)
            assert gradcheck(partial(loss, lambda L, V: V[:, :2] @ V[:, :2].mH), point)
        for read in (both, lambda L, V: (V[0, 0] + V[1, 0]).abs()):
            assert not torch.autograd.grad(loss(read, *point), point)[0].isfinite().all()


def test_a_loss_may_not_read_a_phase():
    _, (A, B) = case("eigh", dtype=torch.complex128)
    V = generalized_eigh(A.requires_grad_(), B).eigenvectors
    with pytest.raises(RuntimeError, match="phase"):
        V.imag.sum().backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: pivoted_qr([[1.0]]), "pivoted_qr: expected a tensor, got list"),
        (lambda A: cholesky_update(A, 1.0), "expected a tensor, got float"),
        (lambda A: pivoted_qr(A.short()), "floating point or complex tensor, got Short"),
        (lambda A: pivoted_qr(A[0]), r"A of shape \(\*, m, n\), got \[3\]"),
        (lambda A: vmap(pivoted_qr)(A), "dimensions"),
        (lambda A: nearest_rotation(A[:2]), r"A of shape \(\*, n, n\), got \[2, 3\]"),
        (lambda A: generalized_eigh(A, A.double()), "one dtype on one device"),
        (lambda A: generalized_eigh(A, A.to("meta")), "one dtype on one device"),
        (lambda A: generalized_eigh(A.expand(2, 3, 3), A.expand(4, 3, 3)), "must match"),
        (
            lambda A: cholesky_update(A, A[:2]),
            r"V of shape \(\*, n, k\), got \[3, 3\] and \[2, 3\]",
        ),
        (lambda A: solve_tridiagonal(*A, A), r"lower of shape \(\*, n - 1\)"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        call(torch.eye(3))
