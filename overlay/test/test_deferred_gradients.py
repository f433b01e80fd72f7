# Owner(s): ["module: linear algebra"]
"""The fused gradients under torch.compile."""

from functools import partial

import torch
from torch import linalg
from torch._dynamo.backends.registry import lookup_backend
from torch._guards import detect_fake_mode
from torch._inductor.compile_fx import V
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests
from torch.testing._internal.two_tensor import TwoTensor

from batched_linalg_gradients import leaves, regular, subsets
from batched_linalg_utils import DOUBLES, as_tuple, policy, taking


def projector(V):
    return V[..., :1] @ V[..., :1].mH


# Each takes a regular matrix and right-hand sides.
CALLS = {
    "cholesky": lambda A, B: linalg.cholesky(A @ A.mH, upper=True),
    "cholesky_solve": lambda A, B: torch.cholesky_solve(B, A.tril(-1) + 2 * torch.eye(4)),
    "det": lambda A, B: linalg.det(A),
    "eigh": lambda A, B: projector(linalg.eigh(A + A.mH)[1]),
    "inv": lambda A, B: linalg.inv(A),
    "lstsq": lambda A, B: linalg.lstsq(A[..., :3], B).solution,
    "lu_factor": lambda A, B: linalg.lu_factor(A)[0],
    "matrix_exp": lambda A, B: linalg.matrix_exp(A),
    "pinv": lambda A, B: linalg.pinv(A[..., :3, :]),
    "qr": lambda A, B: linalg.qr(A[..., :3]),
    "slogdet": lambda A, B: linalg.slogdet(A)[1],
    "solve": lambda A, B: linalg.solve(A, B.mT, left=False),
    "solve_triangular": lambda A, B: linalg.solve_triangular(A, B, upper=True, unitriangular=True),
    "svd": lambda A, B: projector(linalg.svd(A[..., :3, :])[0]),
}


def as_inductor_traces(graph, inputs):
    """It generates no code, which would take most of the time."""
    with V.set_fake_mode(detect_fake_mode(inputs)):
        return lookup_backend("aot_eager")(graph, inputs)


def compiled(function, backend=as_inductor_traces, **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def system(dtype, batch=100):
    return regular(batch, 4, 4, dtype=dtype), torch.randn(batch, 4, 2, dtype=dtype)


def gradients(function, inputs, wanted=(True, True)):
    arguments = leaves(inputs, wanted)
    loss = sum((x + 1).abs().square().sum() for x in as_tuple(function(*arguments)))
    sources = [x for x in arguments if x.requires_grad]
    return torch.autograd.grad(loss, sources, allow_unused=True)


def fused_calls(op):
    return torch.ops.batched_linalg.route_counts()[f"{op}_backward.lanes"]


class TestDeferredGradients(TestCase):
    @onlyCPU
    @dtypes(*DOUBLES)
    @parametrize("op", CALLS)
    def test_a_compiled_step_takes_the_kernel(self, device, dtype, op):
        inputs = system(dtype)
        function, expected = compiled(CALLS[op]), gradients(CALLS[op], inputs)
        # Stock torch 2.13 gets a complex pinv wrong in the first run of a graph.
        function(*leaves(inputs, (True, True)))
        with taking("lanes", f"{op}_backward"):
            self.assertEqual(gradients(function, inputs), expected)

    @onlyCPU
    @parametrize("op", ("solve", "lstsq", "cholesky_solve"))
    def test_any_choice_of_gradients(self, device, op):
        inputs = system(torch.float64)
        for wanted in subsets(2):
            found = gradients(compiled(CALLS[op]), inputs, wanted)
            self.assertEqual(found, gradients(CALLS[op], inputs, wanted))

    @onlyCPU
    def test_the_graph_serves_deficient_matrices(self, device):
        A, B = system(torch.complex128)
        A[7, :, 1] = 0
        for op in ("det", "lstsq"):
            with policy("lapack"):
                expected = gradients(CALLS[op], (A, B))
            with taking("lanes", f"{op}_backward"):
                self.assertEqual(gradients(compiled(CALLS[op]), (A, B)), expected)

    @onlyCPU
    def test_one_graph_serves_batches_of_many_sizes(self, device):
        function = compiled(CALLS["solve"])
        for batch in (70, 80, 90):
            inputs, before = system(torch.float64, batch), fused_calls("solve")
            with torch._dynamo.config.patch(error_on_recompile=batch == 90):
                found = gradients(function, inputs)
            self.assertEqual(fused_calls("solve"), before + 1)
            self.assertEqual(found, gradients(CALLS["solve"], inputs))

    @onlyCPU
    def test_the_graph_outlives_the_switch(self, device):
        function, inputs = compiled(CALLS["inv"]), system(torch.float64)
        expected = gradients(function, inputs)
        with policy("stock"):
            self.assertEqual(gradients(function, inputs), expected)

    @onlyCPU
    def test_other_traces_keep_the_formula(self, device):
        inputs = system(torch.float64)
        expected = gradients(CALLS["inv"], inputs)[0]
        for make, wrap in (
            (partial(compiled, backend="aot_eager"), lambda x: x),
            (partial(compiled, dynamic=True), lambda x: x),
            (compiled, lambda x: TwoTensor(x, x.clone())),
        ):
            before = fused_calls("inv")
            found = gradients(make(CALLS["inv"]), [wrap(x) for x in inputs])[0]
            self.assertEqual(fused_calls("inv"), before)
            self.assertEqual(getattr(found, "a", found), expected)


instantiate_device_type_tests(TestDeferredGradients, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
