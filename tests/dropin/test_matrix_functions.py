"""polar, matrix_sqrth, matrix_logh and matrix_powh."""

import math
from functools import partial, reduce
from itertools import product
from unittest.mock import Mock

import pytest
import scipy.linalg
import torch
from torch import linalg
from torch.autograd import gradcheck, gradgradcheck
from torch.func import hessian, jacfwd, jacrev, vjp, vmap
from torch.testing import assert_close

import aten_overlay
from aten_overlay import matrix_logh, matrix_powh, matrix_sqrth, polar
from aten_overlay.functions import powers
from batched_linalg_utils import DOUBLES, DTYPES, taking

HERMITIAN = {
    "sqrth": matrix_sqrth,
    "logh": matrix_logh,
    "powh": partial(matrix_powh, exponent=-0.3),
}
EACH_RESULT = HERMITIAN | {"U": lambda A: polar(A).U, "H": lambda A: polar(A).H}
SPECTRA = ([3.3, 3.3, 3.3], [0.5, 2, 2], [1, 1 + 1e-13, 4], [0.1, 1, 7])


@pytest.fixture(autouse=True)
def seeded_and_enabled():
    torch.manual_seed(0)
    with aten_overlay.enabled():
        yield


def with_values(values, dtype, rows=None):
    n = len(values)
    Q = linalg.qr(torch.randn(2, n, n, dtype=dtype)).Q
    left = linalg.qr(torch.randn(2, rows, n, dtype=dtype)).Q if rows else Q
    return left * torch.tensor(values, dtype=dtype) @ Q.mH


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [0, 1, 3, 70])
def test_values(n, dtype):
    close = partial(assert_close, atol=200 * torch.finfo(dtype).eps, rtol=0)
    A = with_values(torch.linspace(0.5, 2, n).tolist(), dtype)
    lower = A.tril() + torch.full_like(A, math.nan).triu(1)
    root = matrix_sqrth(lower)
    close(root @ root, A)
    assert root.equal(root.mH)
    close(linalg.matrix_exp(matrix_logh(lower)), A)
    close(matrix_powh(lower, -1.5) @ A @ root, torch.eye(n, dtype=dtype).expand_as(A))
    Q = linalg.qr(torch.randn(2, n + 2, n, dtype=dtype)).Q
    close(tuple(polar(Q @ A)), (Q, A))


def test_batches_take_lanes():
    A = torch.randn(100, 3, 3)
    with taking("lanes", "eigh", "svd"):
        assert_close(
            matrix_sqrth(A.mT @ A + torch.eye(3)),
            polar(torch.cat([A, torch.eye(3).expand_as(A)], -2)).H,
        )


@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
@pytest.mark.parametrize("values", SPECTRA, ids=str)
def test_derivatives_at_and_near_ties(values, dtype):
    options = {"fast_mode": True, "check_batched_grad": False}
    cases = [(polar, with_values(values, dtype, rows)) for rows in (3, 5)]
    for function in HERMITIAN.values():
        cases.append((lambda A, f=function: f((A + A.mH) / 2), with_values(values, dtype)))
    for function, A in cases:
        assert gradcheck(function, A.requires_grad_(), check_forward_ad=True, **options)
        assert gradgradcheck(function, A, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("name", HERMITIAN)
def test_gradients_keep_their_digits_near_a_tie(name):
    G = torch.randn(3, 3)
    for gap in (0, 1e-7, 1e-6, 1e-4, 1e-2):
        A = torch.tensor([3, 3 + 3 * gap, 9e3]).diag()
        found, expected = (
            jacrev(lambda A: (HERMITIAN[name](A) * G).sum())(x) for x in (A, A.double())
        )
        assert_close(found.double(), expected, atol=0, rtol=2e-6)


def test_transforms_at_the_identity():
    def energy(F):
        return (F - polar(F).U).square().sum()

    eye = torch.eye(3, dtype=torch.float64)
    expected = hessian(lambda F: ((F + F.mT) / 2 - eye).square().sum())(eye)
    for second in (
        hessian(energy),
        jacrev(jacrev(energy)),
        jacrev(jacfwd(energy)),
        jacfwd(jacfwd(energy)),
    ):
        assert_close(vmap(second)(eye[None])[0], expected)


@pytest.mark.parametrize("mode", [jacrev, jacfwd])
def test_a_jacobian_takes_the_divided_differences_once(mode, monkeypatch):
    spy = Mock(wraps=powers.first_differences)
    monkeypatch.setattr(powers, "first_differences", spy)
    mode(matrix_logh)(torch.eye(3))
    assert [call.args[1].numel() for call in spy.call_args_list] == [3]


@pytest.mark.parametrize("name", EACH_RESULT)
def test_every_nesting_of_the_modes_agrees(name):
    def function(x):
        return EACH_RESULT[name](A + x * B + x**2 * (B @ B))

    A, B = (with_values(values, torch.float64)[0] for values in ([0.5, 2, 2], [-0.3, 0.1, 0.4]))
    x = torch.tensor(0.2, dtype=torch.float64)
    orders = (2,) if name in ("logh", "powh") else (2, 3)
    for order in orders:
        nestings = product((jacrev, jacfwd), repeat=order)
        expected, *others = (reduce(lambda f, d: d(f), modes, function)(x) for modes in nestings)
        for found in others:
            assert_close(found, expected)


@pytest.mark.parametrize("outer", [jacrev, jacfwd])
@pytest.mark.parametrize("inner", [jacrev, jacfwd])
@pytest.mark.parametrize("exponent", [-1, 0, 1, 3])
def test_second_derivatives_are_those_of_a_product(exponent, inner, outer):
    def second(function, X):
        return outer(inner(lambda X: function(X @ X.mT, exponent) + X))(X)

    X = with_values([0.5, 2, 2], torch.float64)[0]
    assert_close(second(matrix_powh, X), second(linalg.matrix_power, X))


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e5])
@pytest.mark.parametrize("name", ["logh", "powh"])
def test_second_derivatives_keep_their_digits_near_a_tie(name, scale):
    G = torch.randn(3, 3)
    for gap in (0, 1e-7, 1e-4, 1e-3, 2e-3, 3e-3, 1e-2, 1):
        A = scale * torch.tensor([3, 3 + 3 * gap, 3 + 7 * gap]).diag()
        found, expected = (
            hessian(lambda A: (HERMITIAN[name](A) * G).sum())(x) for x in (A, A.double())
        )
        assert (found - expected).norm() < 4 * torch.finfo().eps ** (2 / 3) * expected.norm()


def test_second_derivatives_of_a_power_where_values_are_zero_or_negative():
    A, G = torch.tensor([-2.0, 0, 0, 1e-9, 2]).diag(), torch.randn(5, 5)
    for exponent in (1, 2, 3):
        found, expected = (
            hessian(lambda A, f=f, p=exponent: (f(A + A.mT, p) * G).sum() + A.square().sum())(A)
            for f in (matrix_powh, linalg.matrix_power)
        )
        assert_close(found, expected)


def test_an_unknown_third_derivative_raises():
    for first, second, third in product((jacrev, jacfwd), repeat=3):
        with pytest.raises(NotImplementedError, match="no third derivative"):
            third(second(first(matrix_logh)))(torch.eye(2))


def test_the_edge_of_the_domain():
    v = torch.randn(50, 4, 1)
    for root in (matrix_sqrth(v @ v.mT), matrix_powh(v @ v.mT, 0.5)):
        assert_close(root @ root, v @ v.mT)
    indefinite = torch.tensor([[1.0, 2], [2, 1]])
    assert all(function(indefinite).isnan().all() for function in HERMITIAN.values())
    assert_close(matrix_powh(indefinite, 3), indefinite @ indefinite @ indefinite)
    assert gradcheck(lambda A: matrix_powh(A + A.mT, -2), indefinite.double().requires_grad_())


@pytest.mark.parametrize("name", EACH_RESULT)
def test_autocast_changes_nothing(name):
    A = with_values([0.5, 1, 3], torch.float32)
    with torch.autocast("cpu"):
        found = EACH_RESULT[name](A), jacrev(EACH_RESULT[name])(A)
        assert torch.is_autocast_enabled("cpu")
    assert_close(found, (EACH_RESULT[name](A), jacrev(EACH_RESULT[name])(A)), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", EACH_RESULT)
def test_16_bit_floats_are_rounded_once(name, dtype):
    A, G = with_values([0.5, 1, 3], torch.float32).to(dtype), torch.randn(2, 3, 3).to(dtype)
    found, pull = vjp(EACH_RESULT[name], A)
    wide, pull_wide = vjp(EACH_RESULT[name], A.float())
    assert_close(found, wide.to(dtype), atol=0, rtol=0)
    assert_close(pull(G)[0], pull_wide(G.float())[0].to(dtype), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("n", [6, 48])
@pytest.mark.parametrize("root", [matrix_sqrth, partial(matrix_powh, exponent=0.5)])
def test_16_bit_floats_are_semidefinite_to_their_own_rounding(root, n, dtype):
    X, entry = torch.randn(20, n, 2), torch.finfo(dtype)
    for scale in (1, entry.tiny / 8, entry.max / 1e4):
        A = (scale * X @ X.mT).to(dtype).double()
        found = root(A.to(dtype)).double()
        noise = 4 * entry.eps * (A.abs().max().item() + n * entry.tiny)
        assert_close(found @ found, A, atol=noise, rtol=0)
    assert root(torch.linspace(-0.1, 1, n).diag().to(dtype)).isnan().any()


@pytest.mark.parametrize("mode", [jacrev, jacfwd])
def test_a_singular_matrix_has_no_finite_derivative(mode):
    A = torch.tensor([1.0, 0, 0]).diag()
    for function in (matrix_sqrth, partial(matrix_powh, exponent=0.5)):
        assert not mode(function)(A).isfinite().all()
    for matrix in (A, A[:, :2]):
        assert not any(x.isfinite().all() for x in mode(polar)(matrix))


@pytest.mark.parametrize("name", EACH_RESULT)
def test_one_compiled_graph(name):
    A = with_values([0.5, 2, 2], torch.float64).requires_grad_()
    G = torch.randn_like(A)
    torch.compiler.reset()
    compiled = torch.compile(EACH_RESULT[name], fullgraph=True, backend="aot_eager")
    assert_close(*(torch.autograd.grad(f(A), A, G) for f in (compiled, EACH_RESULT[name])))


@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
@pytest.mark.parametrize("values", SPECTRA, ids=str)
def test_polar_of_a_wide_matrix(values, dtype):
    A = with_values(values, dtype, rows=5).mH.resolve_conj()
    expected = scipy.linalg.polar(A[0].numpy())
    assert_close([x[0] for x in polar(A)], list(map(torch.tensor, expected)))
    options = {"fast_mode": True, "check_batched_grad": False}
    assert gradcheck(polar, A.requires_grad_(), check_forward_ad=True, **options)
    assert gradgradcheck(polar, A, check_fwd_over_rev=True, **options)


def test_a_tensor_of_exponents_broadcasts():
    A, exponents = with_values([0.5, 2, 2], torch.float32), [-0.3, 0, 1, 2.5]
    expected = torch.stack([matrix_powh(A, p) for p in exponents])
    p = torch.tensor(exponents, dtype=torch.float64)
    torch.compiler.reset()
    compiled = torch.compile(matrix_powh, fullgraph=True, backend="aot_eager")
    for function in (matrix_powh, compiled):
        assert_close(function(A, p[:, None]), expected)
    assert_close(vmap(matrix_powh, (None, 0))(A, p), expected)
    assert_close(vmap(matrix_powh, (0, None), 1)(A, p), expected)
    assert_close(matrix_powh(A, torch.tensor(2)), A @ A)


@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
@pytest.mark.parametrize("values", SPECTRA, ids=str)
def test_derivatives_by_the_exponent(values, dtype):
    def function(A, p):
        return matrix_powh((A + A.mH) / 2, p)

    p = torch.tensor([[-0.3], [0], [1], [2]], dtype=torch.float64, requires_grad=True)
    point = with_values(values, dtype).requires_grad_(), p
    options = {"fast_mode": True, "check_batched_grad": False}
    assert gradcheck(function, point, check_forward_ad=True, **options)
    assert gradgradcheck(function, point, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("mode", [jacrev, jacfwd])
def test_a_tensor_of_exponents_at_the_edge_of_the_domain(mode):
    indefinite, singular = torch.tensor([[1.0, 2], [2, 1]]), torch.tensor([0.0, 4]).diag()
    two, half = torch.tensor(2.0), torch.tensor(0.5)
    assert_close(mode(matrix_powh)(indefinite, two), mode(matrix_powh)(indefinite, 2))
    assert matrix_powh(indefinite, half).isnan().all()
    assert mode(matrix_powh, 1)(indefinite, two).isnan().all()
    assert_close(mode(matrix_powh, 1)(singular, half), singular / 2 * math.log(4))


def test_no_third_derivative_that_mixes_in_the_exponent_is_wrong():
    point = torch.tensor([[2.0, 1], [1, 3]]), torch.tensor(0.7)
    for mode, order in product((jacrev, jacfwd), ((0, 0, 1), (0, 1, 0), (1, 0, 0))):
        with pytest.raises(NotImplementedError, match="no third derivative"):
            reduce(mode, order, matrix_powh)(*point)
    log = matrix_logh(point[0])
    assert_close(
        reduce(jacrev, (1, 1, 1), matrix_powh)(*point), matrix_powh(*point) @ log @ log @ log
    )


def test_out():
    A, out = torch.randn(4, 3, 2), (torch.empty(0), torch.empty(4, 2, 2))
    assert all(x is y for x, y in zip(polar(A, out=out), out, strict=True))
    assert_close(out, tuple(polar(A)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: polar(torch.ones(3)), "expected matrices"),
        (lambda: matrix_sqrth(torch.ones(3, 2)), "square matrices"),
        (lambda: matrix_logh(torch.ones(3)), "square matrices"),
        (lambda: matrix_logh(torch.eye(3).long()), "floating point or complex"),
        (lambda: matrix_powh(torch.eye(3), "2"), "a number or a tensor as the exponent"),
        (lambda: matrix_powh(torch.eye(3), torch.tensor(1j)), "a real exponent"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        call()
