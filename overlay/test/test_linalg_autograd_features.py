# Owner(s): ["module: linear algebra"]
"""Each op under checkpointing, hooks, dispatch modes, compiled autograd and anomaly mode."""

import contextlib
import itertools
from functools import partial

import torch
from torch._dynamo import compiled_autograd
from torch.profiler import profile
from torch.testing._internal.common_device_type import instantiate_device_type_tests, onlyCPU
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from batched_linalg_gradients import leaves
from batched_linalg_steps import FUSED, STEPS, gradients, loss_of, saved_by, system
from batched_linalg_utils import check_recomputed_signs, policy, taking

SETTINGS = (contextlib.nullcontext, partial(FlopCounterMode, display=False))


def with_forces(step, A, B):
    energy = loss_of(step(A, B))
    return energy + loss_of(torch.autograd.grad(energy, A, create_graph=True))


class TestAutogradFeatures(TestCase):
    @property
    def inputs(self):
        torch.manual_seed(0)
        return system(torch.float64)

    def expected(self, op):
        with policy("stock"):
            return gradients(STEPS[op], self.inputs)

    @onlyCPU
    @parametrize("op", STEPS)
    def test_an_op_saves_the_same_in_every_state_and_mode(self, device, op):
        with policy("stock"):
            expected = saved_by(STEPS[op], self.inputs)
        for route, setting in itertools.product(("auto", "lanes"), SETTINGS):
            with policy(route), setting():
                self.assertEqual(saved_by(STEPS[op], self.inputs), expected)

    @onlyCPU
    @parametrize("op", STEPS)
    def test_a_checkpoint_is_recomputed_in_another_mode_or_state(self, device, op):
        expected = self.expected(op)
        for first, second in itertools.permutations((*SETTINGS, partial(policy, "stock")), 2):
            arguments = leaves(self.inputs, (True, True))
            with first():
                loss = loss_of(checkpoint(STEPS[op], *arguments, use_reentrant=False))
            with second():
                self.assertEqual(torch.autograd.grad(loss, arguments, allow_unused=True), expected)

    @onlyCPU
    def test_recomputed_eigenvectors_keep_their_signs(self, device):
        check_recomputed_signs(self, self.inputs[0])

    @onlyCPU
    @parametrize("op", STEPS)
    def test_forces_inside_a_checkpoint(self, device, op):
        step = partial(with_forces, STEPS[op])
        with policy("stock"):
            expected = gradient_of_A(step, self.inputs)
        for first, second in itertools.product(SETTINGS, repeat=2):
            A, B = leaves(self.inputs, (True, False))
            with first():
                loss = checkpoint(step, A, B, use_reentrant=False)
            with second():
                self.assertEqual(torch.autograd.grad(loss, A)[0], expected)

    @onlyCPU
    @parametrize("op", FUSED)
    def test_hooks_and_anomaly_mode_keep_the_kernel(self, device, op):
        expected = self.expected(op)
        copying = torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x)
        for setting in (copying, torch.autograd.set_detect_anomaly(True)):
            with setting, taking("lanes", f"{op}_backward"):
                self.assertEqual(gradients(STEPS[op], self.inputs), expected)

    @onlyCPU
    @parametrize("op", FUSED)
    def test_an_empty_batch_has_an_empty_gradient(self, device, op):
        A, B = (x[:0] for x in self.inputs)
        self.assertEqual(gradients(STEPS[op], (A, B))[0], A)

    @onlyCPU
    def test_anomaly_mode_names_the_node(self, device):
        A = torch.eye(3).requires_grad_()
        with (
            torch.autograd.set_detect_anomaly(True),
            self.assertWarnsRegex(UserWarning, r"linalg\.eigh\(A\)"),
            self.assertRaisesRegex(RuntimeError, "LinalgEighBackward0"),
        ):
            L, V = torch.linalg.eigh(A)
            (L * V).sum().backward()

    @onlyCPU
    @parametrize("op", STEPS)
    def test_compiled_autograd(self, device, op):
        expected = self.expected(op)

        def check():
            torch.compiler.reset()
            # The second step takes the cached graph.
            for _ in range(2):
                arguments = leaves(self.inputs, (True, True))
                loss = loss_of(STEPS[op](*arguments))
                with compiled_autograd._enable(lambda graph: graph):
                    loss.backward()
                self.assertEqual([x.grad for x in arguments], expected)

        # This release traces with symbolic sizes, which several of its own ops do not take.
        if torch.__version__.startswith("2.6."):
            try:
                with policy("stock"):
                    check()
            except (RuntimeError, AssertionError):
                self.skipTest("it fails without the routes too")
        check()

    @onlyCPU
    @parametrize("backend", (None, "eager", "aot_eager"))
    def test_compiled_autograd_keeps_the_mended_formulas(self, device, backend):
        A = torch.tensor([[1.0, 2], [2, 4]], requires_grad=True)
        F, weights = torch.eye(2, requires_grad=True), torch.tensor([[0.0, 2], [0, 0]])
        U, _, Vh = torch.linalg.svd(F)
        loss = torch.linalg.det(A) + (U @ Vh * weights).sum()
        torch.compiler.reset()
        compiler = torch.compile(backend=backend) if backend else lambda graph: graph
        with compiled_autograd._enable(compiler):
            loss.backward()
        self.assertEqual(A.grad, torch.tensor([[4.0, -2], [-2, 1]]))
        self.assertEqual(F.grad, torch.tensor([[0.0, 1], [-1, 0]]))

    @onlyCPU
    @parametrize("op", FUSED)
    def test_the_profiler_pairs_each_op_with_its_node(self, device, op):
        def pairs():
            with profile() as run:
                gradients(STEPS[op], self.inputs)
            events = [event for event in run.events() if event.sequence_nr >= 0]
            # Of the ops that see one number, the last has recorded the node.
            ops = {e.sequence_nr: e.name for e in events if e.name.startswith("aten::")}
            return sorted((e.name, ops.get(e.sequence_nr)) for e in events if "Backward" in e.name)

        with policy("stock"):
            expected = pairs()
        self.assertEqual(pairs(), expected)


def gradient_of_A(step, inputs):
    A, B = leaves(inputs, (True, False))
    return torch.autograd.grad(step(A, B), A)[0]


instantiate_device_type_tests(TestAutogradFeatures, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
