"""map_eigenvalues and map_singular_values."""

import itertools
import math
from functools import partial

import pytest
import torch
from torch import linalg
from torch.autograd import gradcheck
from torch.func import grad, jacfwd, jacrev, jvp, vjp, vmap
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aten_overlay
from aten_overlay import map_eigenvalues, map_singular_values
from batched_linalg_utils import DOUBLES, DTYPES, taking

F32, F64 = torch.float32, torch.float64
SPECTRA = ([1.3, 1.3, 1.3], [0.5, 2, 2], [1, 1 + 1e-13, 4], [0.1, 1, 3])
FUNCTIONS = {
    "log": torch.log,
    "softmax": lambda s: s.softmax(-1),
    "isochoric": lambda s: s / s.prod(-1, keepdim=True) ** (1 / 3),
    "clamp": lambda s: s.clamp(0.7, 1.9),
    "constant": torch.ones_like,
    "over_the_batch": lambda s: s.square() / s.mean(),
    "complex": lambda s: (1j * s).exp(),
}


def map_hermitian_part(A, f):
    return map_eigenvalues((A + A.mH) / 2, f)


each_map = pytest.mark.parametrize("function", [map_hermitian_part, map_singular_values])


@pytest.fixture(autouse=True)
def seeded_and_enabled():
    torch.manual_seed(0)
    with aten_overlay.enabled():
        yield


def with_values(values, dtype=F64, rows=None):
    n = len(values)
    Q = linalg.qr(torch.randn(2, n, n, dtype=dtype)).Q
    left = linalg.qr(torch.randn(2, rows, n, dtype=dtype)).Q if rows else Q
    return left * torch.tensor(values, dtype=dtype) @ Q.mH


def gradient(function, A, G=None):
    A = A.detach().requires_grad_()
    result = function(A)
    return torch.autograd.grad(result, A, torch.ones_like(result) if G is None else G)[0]


def slope_between(function, f, a, b, dtype):
    """The derivative in a symmetric shear of diag(a, b) is the divided difference of f."""
    A = torch.stack([a, b], -1).to(dtype).diag_embed()
    shear = torch.tensor([[0, 1], [1, 0]], dtype=dtype).expand_as(A)
    return gradient(lambda A: function(A, f), A, shear)[..., 0, 1].double()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [1, 3, 70])
def test_values_and_gradients_are_those_of_products(n, dtype):
    close = partial(assert_close, atol=2 * torch.finfo(dtype).eps ** (2 / 3), rtol=0)
    A = with_values(torch.linspace(-1, 1, n).tolist(), dtype)
    lower = A.tril() + torch.full_like(A, math.nan).triu(1)
    close(map_eigenvalues(lower, torch.exp), linalg.matrix_exp(A))
    tall = with_values([i // 2 / n for i in range(n)], dtype, n + 2)
    for X in (tall, tall.mT, tall[:, :n]):
        G = torch.randn_like(X) / 4
        cube = partial(map_singular_values, f=lambda s: s + s**3)
        close(cube(X), X + X @ X.mH @ X)
        close(gradient(cube, X, G), gradient(lambda X: X + X @ X.mH @ X, X, G))


@each_map
@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3), (3, 0), (0, 2, 3)], ids=str)
def test_empty_input(function, shape):
    A = torch.ones(shape if function is map_singular_values else (*shape[:-1], shape[-2]))
    call = partial(function, f=torch.exp)
    assert call(A).shape == gradient(call, A).shape == jvp(call, (A,), (A,))[1].shape == A.shape


def test_batches_take_lanes():
    A = torch.eye(3).repeat(100, 1, 1)
    with taking("lanes", "eigh", "svd"):
        found = gradient(lambda A: map_singular_values(map_eigenvalues(A, torch.exp), torch.log), A)
    assert_close(found, torch.ones_like(A))


@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_at_and_near_ties(name, dtype):
    for values in SPECTRA:
        square, tall = (with_values(values, dtype, rows) for rows in (3, 5))
        cases = [(map_singular_values, A) for A in (square, tall, tall.mT)]
        for function, A in [*cases, (map_hermitian_part, with_values(values, dtype))]:
            call = partial(function, f=FUNCTIONS[name])
            options = {"check_forward_ad": True, "fast_mode": True, "atol": 1e-7, "rtol": 1e-6}
            assert gradcheck(call, A.requires_grad_(), **options)


@each_map
def test_parameters_of_f_get_their_derivatives(function):
    def call(A, power):
        return function(A, lambda s: (s**power).softmax(-1))

    A, power = with_values([0.5, 2, 2]), torch.tensor([[0.7], [1.2]], dtype=F64)
    for wanted in ((True, True), (False, True)):
        inputs = [x.clone().requires_grad_(w) for x, w in zip((A, power), wanted, strict=True)]
        assert gradcheck(call, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(partial(call, A), power.requires_grad_())


def test_a_derivative_is_that_of_f_as_it_was_called():
    A, results = torch.eye(2, requires_grad=True), []
    for factor in (2, 5):
        results.append(map_eigenvalues(A, lambda s: s.mul_(factor)))  # noqa: B023
    assert_close(torch.autograd.grad(results[0].sum(), A)[0], torch.full((2, 2), 2.0))


def by_log1p(a, b):
    return torch.where(a == b, 1 / a, ((b - a) / a).log1p() / (b - a))


def by_expm1(a, b):
    return a.exp() * torch.where(a == b, 1, (b - a).expm1() / (b - a))


# A function, its divided difference without cancellation, and the scales to try.
CURVES = {
    "log": (torch.log, by_log1p, (1e-12, 1e-3, 1, 1e9)),
    "sqrt": (torch.sqrt, lambda a, b: 1 / (a.sqrt() + b.sqrt()), (1e-12, 1, 1e9)),
    "exp": (torch.exp, by_expm1, (1e-12, 1e-4, 0.1, 1)),
    "offset": (lambda s: 1e3 + s.square(), lambda a, b: a + b, (30, 1e3)),
    "exp_less_one": (lambda s: s.exp() - 1, by_expm1, (1e-20, 1e-12, 1e-6, 1e-3, 0.1)),
    "log_of_one_plus": (
        lambda s: 50 * (1 + s / 50).log(),
        lambda a, b: 50 * torch.where(a == b, 1 / (50 + a), ((b - a) / (50 + a)).log1p() / (b - a)),
        (1e-12, 1e-6, 1e-2, 1),
    ),
}


@each_map
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", CURVES)
def test_gradients_keep_their_digits_at_every_gap(name, dtype, function):
    f, exact, scales = CURVES[name]
    gaps = torch.cat([torch.zeros(1), torch.logspace(-16, 0.5, 2000)]).double()
    # Cancellation inside f costs digits that no formula can bring back.
    digits = 1 / 2 if "one" in name else 2 / 3
    for scale in scales:
        a = (scale * (0.5 + torch.rand_like(gaps))).to(dtype).double()
        b = (a * (1 + gaps)).to(dtype).double()
        found = slope_between(function, f, a, b, dtype)
        assert_close(found, exact(a, b), atol=0, rtol=10 * torch.finfo(dtype).eps ** digits)


@each_map
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_a_polynomial_that_cancels_around_its_inflection(function, dtype):
    gaps = torch.logspace(-16, -0.5, 4000, dtype=F64)
    a, b = (
        (1 + sign * gaps * (1 + torch.rand_like(gaps) / 9)).to(dtype).double() for sign in (-1, 1)
    )
    found = slope_between(function, lambda s: s**3 - 3 * s**2 + 3.1 * s - 1.1, a, b, dtype)
    expected = (a - 1) ** 2 + (a - 1) * (b - 1) + (b - 1) ** 2 + 0.1
    assert_close(found, expected, atol=20 * torch.finfo(dtype).eps ** (2 / 3), rtol=0)


@each_map
def test_small_values_decades_apart_are_no_tie(function):
    values, G = torch.tensor([1e-10, 2e-10, 1e-5, 1]), torch.ones(4, 4)
    found = gradient(partial(function, f=torch.log), values.diag(), G)
    expected = by_log1p(values.double()[:, None], values.double())
    assert_close(found.double(), expected, atol=0, rtol=4e-6)


@each_map
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("scale", [2.0**-40, 1.0])
def test_kinks_between_close_values(function, dtype, scale):
    for step in torch.finfo(dtype).eps * 8.0 ** torch.arange(6, dtype=F64):
        a, b = scale * (1 - step), scale * (1 + 3 * step)
        above, within = (
            partial(torch.clamp, min=scale, max=top) for top in (None, scale * (1 + step.item()))
        )
        assert_close(slope_between(function, above, a, b, dtype).item(), 0.75)
        if step > 4 * torch.finfo(dtype).eps:
            assert_close(slope_between(function, within, a, b, dtype).item(), 0.25)


@pytest.mark.parametrize("scale", [1e-12, 1.0])
def test_equal_slopes_do_not_hide_what_lies_between(scale):
    a, b = torch.tensor([-2 * scale, 2 * scale])
    for f, expected in (
        (partial(torch.nn.functional.softshrink, lambd=scale), 0.5),
        (lambda s: scale * (s / scale).tanh(), math.tanh(2) / 2),
        (lambda s: s + scale * s.sign(), 1.5),
    ):
        assert slope_between(map_eigenvalues, f, a, b, F32) == pytest.approx(expected)


@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)], ids=str)
def test_zero_singular_values(shape, dtype):
    for rank in range(3):
        A = torch.eye(*shape, dtype=dtype) * (torch.arange(shape[1]) < rank)
        for f in (torch.tanh, lambda s: s.exp() - 1, lambda s: s / (1 + s.square().sum())):
            call = partial(map_singular_values, f=f)
            assert gradcheck(call, A.requires_grad_(), check_forward_ad=True, fast_mode=True)
        for f in (torch.sqrt, torch.ones_like, lambda s: s + 1e-20, lambda s: s * (1 + s.sum())):
            call = partial(map_singular_values, f=f)
            # At rank 0 the last is A (1 + O(A)).
            if rank or f.__name__ != "<lambda>":
                assert not gradient(call, A).isfinite().all()
                assert not jvp(call, (A.detach(),), (torch.ones_like(A),))[1].isfinite().all()


@each_map
def test_a_tie_that_f_splits_has_no_finite_gradient(function):
    for f in (lambda s: s * torch.arange(3), lambda s: s / s[..., :1]):
        assert not gradient(partial(function, f=f), torch.eye(3)).isfinite().all()


@each_map
def test_transforms(function):
    def call(A, t):
        return function(A, lambda s: (t * s).softmax(-1))

    def loss(A, t):
        return (call(A, t) * G).sum()

    A, G = with_values([0.5, 2, 2]), torch.randn(3, 3, dtype=F64)
    t = torch.tensor([0.5, 1.5], dtype=F64)
    for dims in ((0, 0), (0, None), (None, 0)):
        inputs = [x if dim == 0 else x[0] for x, dim in zip((A, t), dims, strict=True)]
        items = [(A[0 if dims[0] is None else i], t[0 if dims[1] is None else i]) for i in (0, 1)]
        jacobians = [torch.autograd.functional.jacobian(loss, item) for item in items]
        expected = tuple(map(torch.stack, zip(*jacobians, strict=True)))
        for derivative in (grad, jacrev, jacfwd):
            assert_close(vmap(derivative(loss, (0, 1)), dims)(*inputs), expected)
        assert gradcheck(vmap(call, dims), [x.clone().requires_grad_() for x in inputs])


@each_map
def test_an_unknown_second_derivative_raises(function):
    def call(A, t):
        return function(A, lambda s: s**t)

    A, t = with_values([0.5, 1, 2])[0], torch.tensor(1.5, dtype=F64)
    for outer, inner in itertools.product((jacrev, jacfwd), repeat=2):
        for first, second in ((0, 0), (0, 1), (1, 0)):
            with pytest.raises(NotImplementedError, match="no second derivative"):
                outer(inner(call, first), second)(A, t)
    (found,) = torch.autograd.grad(call(A.requires_grad_(), t).sum(), A, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(found.square().sum(), A)


@each_map
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("wrap", [lambda f: f, vmap], ids=["plain", "vmap"])
def test_checkpoints(function, reentrant, wrap):
    call = wrap(partial(function, f=FUNCTIONS["isochoric"]))
    A, G = with_values([0.5, 2, 2]).requires_grad_(), torch.randn(2, 3, 3, dtype=F64)
    checkpoint(call, A, use_reentrant=reentrant).backward(G)
    assert_close(A.grad, gradient(call, A, G))


@each_map
def test_f_is_called_once_if_no_derivative_is_wanted(function):
    calls, A = [], torch.eye(3).repeat(2, 1, 1).requires_grad_()
    call = partial(function, f=lambda s: calls.append(s) or s)
    with torch.no_grad():
        call(A)
    with torch.inference_mode():
        vmap(call)(A)
    assert len(calls) == 2


@each_map
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_floats_are_rounded_once(function, dtype):
    call = partial(function if function is map_singular_values else map_eigenvalues, f=torch.log)
    A, G = with_values([0.5, 1, 1], F32).to(dtype), torch.randn(2, 3, 3).to(dtype)
    (found, pull), (wide, pull_wide) = vjp(call, A), vjp(call, A.float())
    assert_close(found, wide.to(dtype), atol=0, rtol=0)
    assert_close(pull(G)[0], pull_wide(G.float())[0].to(dtype), atol=0, rtol=0)


@each_map
@pytest.mark.parametrize(
    "way", [gradient, lambda call, A: jacrev(call)(A), lambda call, A: call(A)]
)
def test_autocast_changes_nothing(function, way):
    call, A = partial(function, f=torch.log), with_values([0.5, 1, 1], F32)
    with torch.autocast("cpu"):
        found = way(call, A)
    assert_close(found, way(call, A), atol=0, rtol=0)


@each_map
@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: partial(checkpoint, f, use_reentrant=False)]
)
def test_one_compiled_graph(function, wrap):
    def call(A):
        return function(A, lambda s: (t * s).softmax(-1))

    t = torch.tensor(0.7, dtype=F64, requires_grad=True)
    A = torch.stack([torch.eye(3, dtype=F64), with_values([0.5, 2, 2])[0]]).requires_grad_()
    G = torch.randn_like(A)
    torch.compiler.reset()
    compiled = torch.compile(lambda A: wrap(call)(A), fullgraph=True, backend="aot_eager")
    assert_close(*(torch.autograd.grad(f(A), (A, t), G) for f in (compiled, call)))


@each_map
def test_compiled_autograd(function):
    call, A = partial(function, f=torch.log), torch.eye(3, requires_grad=True)
    loss = call(A).sum()
    with torch._dynamo.compiled_autograd._enable(lambda graph: graph):
        loss.backward()
    assert_close(A.grad, torch.ones(3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: map_eigenvalues(torch.ones(2, 3), torch.exp), "square matrices"),
        (lambda: map_singular_values(torch.ones(3), torch.exp), "expected matrices"),
        (lambda: map_singular_values(torch.eye(3).long(), torch.exp), "floating point or complex"),
        (lambda: map_eigenvalues(torch.exp, torch.eye(3)), "expected a tensor"),
        (lambda: map_eigenvalues(torch.eye(3), 2), "a function of the values"),
        (lambda: map_eigenvalues(torch.eye(3), torch.sum), r"keep the shape \(3,\), got \(\)"),
        (lambda: map_singular_values(torch.eye(3), torch.sort), "return a tensor"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        call()
