"""schur, matrix_sqrt, matrix_log and the matrix equations, as their callers see them."""

import math

import pytest
import scipy.linalg
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import aten_overlay
from aten_overlay import (
    matrix_log,
    matrix_sqrt,
    schur,
    solve_discrete_are,
    solve_discrete_lyapunov,
    solve_sylvester,
)

pytestmark = pytest.mark.usefixtures("compiled_dropin")

DOUBLES = (torch.float64, torch.complex128)
IN_SCIPY = {
    matrix_sqrt: scipy.linalg.sqrtm,
    matrix_log: scipy.linalg.logm,
    solve_sylvester: scipy.linalg.solve_sylvester,
    solve_discrete_lyapunov: scipy.linalg.solve_discrete_lyapunov,
    solve_discrete_are: scipy.linalg.solve_discrete_are,
}
each_function = pytest.mark.parametrize("function", IN_SCIPY, ids=lambda f: f.__name__)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def arguments_of(function, dtype=torch.float64, batch=(), n=3, m=2, spread=0.25):
    """Only the first argument has the batch. With no spread, all eigenvalues are equal."""

    def around(value, *shape):
        return value * torch.eye(shape[-1]) + spread * torch.randn(*shape, dtype=dtype)

    def positive(side):
        factor = around(1, side, side)
        return factor @ factor.mH

    A, thin = around(1.5, *batch, n, n), torch.randn(n, m, dtype=dtype)
    return {
        matrix_sqrt: (A,),
        matrix_log: (A,),
        solve_sylvester: (A, around(1, m, m), thin),
        solve_discrete_lyapunov: (A / 3, around(1, n, n)),
        solve_discrete_are: (A * (0.7 if spread else 0.3), thin, positive(n), positive(m)),
    }[function]


@each_function
@pytest.mark.parametrize("dtype", DOUBLES)
def test_conventions_are_scipys(function, dtype):
    A, *others = arguments_of(function, dtype, batch=(2, 3), n=4)
    expected = [IN_SCIPY[function](*(x.numpy() for x in (M, *others))) for M in A.flatten(0, 1)]
    expected = torch.stack(list(map(torch.from_numpy, expected))).unflatten(0, (2, 3))
    for on in (False, True):
        with aten_overlay.enabled(on):
            assert_close(function(A, *others), expected, atol=1e-11, rtol=1e-11)
    lazy = [x.mH.contiguous().mH for x in (A, *others)]
    assert_close(function(*lazy), expected, atol=1e-11, rtol=1e-11)


def test_schur():
    A = torch.tensor([[0.0, -2, 1], [2, 0, 3], [0, 0, 5]])
    for output, dtype in (("real", torch.float32), ("complex", torch.complex64)):
        result = schur(A, output=output)
        assert result.T.dtype == dtype and (result.T[1, 0] != 0) == (output == "real")
        assert_close(result.Z @ result.T @ result.Z.mH, A.to(dtype))
    assert schur(A.double(), "complex").T.dtype == torch.complex128
    assert_close(torch.vmap(schur)(A.expand(2, 3, 3)).T[1], schur(A).T)
    with pytest.raises(ValueError, match="'real' or 'complex'"):
        schur(A, output="upper")
    for output in ("real", "complex"):
        with pytest.raises(NotImplementedError, match="schur has no derivative"):
            schur(A.requires_grad_(), output).T.abs().sum().backward()


@each_function
@pytest.mark.parametrize("dtype", DOUBLES)
@pytest.mark.parametrize("spread", [0.25, 0])
def test_derivatives(function, dtype, spread):
    arguments = [x.requires_grad_() for x in arguments_of(function, dtype, (2,), spread=spread)]
    assert gradcheck(function, arguments, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, arguments, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("function", [matrix_sqrt, matrix_log])
def test_derivatives_at_hard_matrices(function):
    jordan = torch.eye(4).double() + torch.ones(3).diag(1)
    twist = torch.tensor([[0, -3.1, 0, 5], [3.1, 0, 0, -2], [0, 0, 0, 7], [0, 0, 0, 0]]).double()
    for A in (jordan, twist.matrix_exp(), twist.matrix_exp().mT):
        assert gradcheck(function, A.clone().requires_grad_(), check_forward_ad=True)
    # A real change keeps the negative eigenvalue on the axis.
    A = torch.tensor([[-2, 1], [0.5, 3]], dtype=torch.float64, requires_grad=True)
    assert gradcheck(lambda A: function(A.cdouble()), A, check_forward_ad=True)


@pytest.mark.parametrize(
    ("function", "values"), [(matrix_sqrt, (1, 0)), (matrix_sqrt, (-1, -1)), (matrix_log, (-1, -1))]
)
def test_a_missing_derivative_raises(function, values):
    result = function(torch.tensor(values).double().diag().requires_grad_())
    with pytest.raises(torch.linalg.LinAlgError, match="has no derivative"):
        result.sum().backward()


def test_riccati_in_single_precision_keeps_its_digits():
    """X spans eight decades, so a gain from its float32 entries would be useless."""
    cos, sin = math.cos(0.7), math.sin(0.7)
    U = torch.tensor([[cos, -sin], [sin, cos]])
    A, B = U @ torch.tensor([1.2, 0.5]).diag() @ U.T, U @ torch.tensor([[1e-4], [1.0]])
    results = []
    for dtype in (torch.float32, torch.float64):
        system = [
            x.to(dtype, copy=True).requires_grad_() for x in (A, B, torch.eye(2), torch.eye(1))
        ]
        X = solve_discrete_are(*system)
        results.append([X, *torch.autograd.grad(X[0, 0], system)])
    for single, double in zip(*results, strict=True):
        assert_close(single, double.float())


def test_rounding_to_single_precision_does_not_make_a_system_stabilisable():
    for U in torch.linalg.qr(torch.randn(20, 3, 3)).Q:
        A, B = U @ torch.tensor([2, 0.5, -0.3]).diag() @ U.T, U[:, 1:].sum(1, keepdim=True)
        with pytest.raises(torch.linalg.LinAlgError, match="No stabilising solution"):
            solve_discrete_are(A, B, torch.eye(3), torch.eye(1))


@each_function
def test_other_dtypes_and_empty_batches(function):
    arguments = arguments_of(function, torch.float32)
    expected = function(*(x.double() for x in arguments))
    assert_close(function(*arguments), expected.float(), atol=1e-5, rtol=1e-5)
    assert_close(function(*(x.half() for x in arguments)), expected.half(), atol=0.02, rtol=0.02)
    for empty in ({"batch": (0,)}, {"n": 0}):
        arguments = [x.requires_grad_() for x in arguments_of(function, **empty)]
        result = function(*arguments)
        assert result.shape[:-1] == arguments[0].shape[:-1]
        assert not any(g.any() for g in torch.autograd.grad(result.sum(), arguments))
    with pytest.raises(RuntimeError, match="floating point"):
        function(*(x.long() for x in arguments))


@each_function
def test_transforms(function):
    A, *others = arguments_of(function, batch=(4,))
    mapped = torch.vmap(function, in_dims=(0, *[None] * len(others)))
    assert_close(mapped(A, *others), function(A, *others))
    assert_close(*(f(function)(A[0], *others) for f in (torch.func.jacfwd, torch.func.jacrev)))

    A.requires_grad_()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    results = [f(A, *others) for f in (function, compiled)]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(X.square().sum(), A) for X in results))
    spoiled = A.detach().clone()
    spoiled[2] = math.nan
    for f in (mapped, compiled):
        with pytest.raises(torch.linalg.LinAlgError, match=r"element 2\): The input is not finite"):
            f(spoiled.requires_grad_(), *others)
