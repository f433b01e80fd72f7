# Owner(s): ["module: linear algebra"]
"""The fused gradients under torch.compile."""

from functools import partial

import torch
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests
from torch.testing._internal.two_tensor import TwoTensor

from batched_linalg_gradients import leaves, subsets
from batched_linalg_steps import FUSED as CALLS
from batched_linalg_steps import compiled, gradients, system
from batched_linalg_utils import DOUBLES, policy, taking


def fused_calls(op):
    return torch.ops.batched_linalg.route_counts()[f"{op}_backward.lanes"]


class TestCompiledGradients(TestCase):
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
    def test_a_backward_op_has_a_kernel_shapes_and_a_derivative(self, device):
        op = torch.ops.batched_linalg.inv_backward
        gX, X = system(torch.float64)[0], system(torch.float64)[0]
        with taking("lanes", "inv_backward"):
            self.assertEqual(op(gX, X), -X.mT @ gX @ X.mT)
        self.assertEqual(op(gX.to("meta"), X.to("meta")).shape, X.shape)
        self.assertTrue(torch.autograd.gradcheck(op, leaves((gX[:2], X[:2]), (True, True))))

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


instantiate_device_type_tests(TestCompiledGradients, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
