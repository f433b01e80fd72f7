"""The package's functions stay in one compiled graph, and do there what they do in eager."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.testing import assert_close

import aten_overlay
from aten_overlay import eigh_ex, svd_ex
from fused_graphs import check
from scenario import REPOSITORY

FACTORIZATIONS = {
    "eigh": eigh_ex,
    "eigh_upper": partial(eigh_ex, UPLO="U"),
    "svd": svd_ex,
    "svd_reduced": lambda A, **options: svd_ex(A[..., :2], False, **options),
}
MATRIX_FUNCTIONS = {
    "polar": lambda A: aten_overlay.polar(A),
    "sqrth": lambda A: (aten_overlay.matrix_sqrth(A),),
    "logh": lambda A: (aten_overlay.matrix_logh(A),),
    "powh": lambda A: (aten_overlay.matrix_powh(A, -0.5),),
    "map_eigenvalues": lambda A: (aten_overlay.map_eigenvalues(A, torch.log),),
    "map_singular_values": lambda A: (aten_overlay.map_singular_values(A, torch.log),),
}
each_factorization = pytest.mark.parametrize("f", FACTORIZATIONS.values(), ids=FACTORIZATIONS)
each_op = pytest.mark.parametrize("f", [eigh_ex, svd_ex])


def compiled(f, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(lambda A: f(A), fullgraph=True, backend=backend, **options)


def matrices(count=40, dtype=torch.float64):
    """Positive definite ones. The first has equal values, and the triangles of the last differ."""
    torch.manual_seed(0)
    A = torch.randn(count, 3, 3, dtype=dtype)
    A = A @ A.mH + torch.eye(3)
    A[0] = torch.eye(3)
    A[-1, 0, 1] += 0.25
    return A


def broken(count=40, dtype=torch.float64):
    A = matrices(count, dtype)
    A[2, 1, 1], A[5, 0, 0], A[7, 0, 1] = torch.nan, torch.inf, torch.nan
    return A


def with_gradient(f, A):
    A = A.clone().requires_grad_()
    results = tuple(f(A))
    loss = sum((x + 1).square().sum() for x in results if x.requires_grad)
    return *results, *torch.autograd.grad(loss, A)


def assert_same(found, expected):
    assert_close(tuple(found), tuple(expected), equal_nan=True)


@each_factorization
@pytest.mark.parametrize("on", [False, True])
def test_a_bad_matrix_stops_no_compiled_batch(f, on):
    with aten_overlay.enabled(on):
        *results, info, gradient = with_gradient(compiled(f), broken())
        assert_same((*results, info, gradient), with_gradient(f, broken()))
    assert info[2] == info[5] == 1 and gradient[2].isnan().any() and gradient[8:].isfinite().all()


@each_op
@pytest.mark.parametrize("on", [False, True])
def test_the_gradient_of_a_span_is_finite_at_a_tie(f, on):
    def projector(A):
        vectors = f(A)[1 if f is eigh_ex else 0]
        return (vectors @ vectors.mT,)

    with aten_overlay.enabled(on):
        found = with_gradient(compiled(projector), matrices())
        assert_same(found, with_gradient(projector, matrices()))
    assert found[-1].isfinite().all()


def test_the_first_call_may_follow_a_trace_of_the_plain_op(compiled_dropin):
    program = """
import torch, aten_overlay
A = torch.eye(3, requires_grad=True)
for eigh in (torch.linalg.eigh, aten_overlay.eigh_ex):
    V = torch.compile(lambda: eigh(A)[1], fullgraph=True, backend="aot_eager")()
    print(torch.autograd.grad((V @ V.mT).sum(), A)[0].isfinite().all().item())
"""
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "tools")}
    output = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert output.split() == ["False", "True"]


@each_op
def test_inductor_with_a_dynamic_batch(f):
    with aten_overlay.enabled():
        function = compiled(f, "inductor")
        for count, stance in ((70, "default"), (91, "fail_on_recompile")):
            A = broken(count)[1:].clone()
            torch._dynamo.mark_dynamic(A, 0)
            with torch.compiler.set_stance(stance):
                assert_same(function(A), f(A))


@each_op
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_check_errors_names_the_matrix(f, backend):
    with aten_overlay.enabled():
        function = compiled(partial(f, check_errors=True), backend)
        assert not function(matrices()).info.any()
        with pytest.raises(torch.linalg.LinAlgError, match=rf"{f.__name__}: \(Batch element 2\)"):
            function(broken())


@each_op
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex64])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_other_dtypes(f, dtype, mode):
    A = broken(dtype=dtype)
    with mode():
        assert_same(compiled(f)(A), f(A))


@each_op
def test_vmap_and_autocast(f):
    A = broken(dtype=torch.float32)
    assert_same(with_gradient(compiled(torch.vmap(f)), A), with_gradient(f, A))
    with torch.autocast("cpu"):
        assert_same(compiled(f)(A.bfloat16()), f(A.bfloat16()))


@each_factorization
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_graph_names_no_op_of_ours(f, strict):
    class Model(torch.nn.Module):
        def forward(self, A):
            return tuple(f(A))

    with aten_overlay.enabled():
        program = torch.export.export(Model(), (matrices(),), strict=strict)
        assert_same(program.module()(broken()), f(broken()))
    assert "ops.aten_overlay" not in program.graph_module.code


@pytest.mark.parametrize("f", MATRIX_FUNCTIONS.values(), ids=MATRIX_FUNCTIONS)
def test_a_matrix_function_is_one_region_in_each_pass(f):
    with aten_overlay.enabled():
        assert len(check(f, matrices().requires_grad_())) == 2


@each_op
def test_bad_matrices_pass_through_a_region(f):
    with aten_overlay.enabled():
        assert len(check(lambda A: f(2 * A), broken().requires_grad_())) == 2
