# Owner(s): ["module: linear algebra"]
"""A fused region gives the results, errors and aliases that its ops give one by one."""

import contextlib
import math
import os
from unittest import mock

import torch
from torch import linalg, randn
from torch._inductor import config
from torch.testing._internal.common_utils import TestCase, run_tests
from torch.utils._python_dispatch import _disable_current_modes

from batched_linalg_utils import policy
from fused_graphs import COUNT, assert_as_accurate, check, compiled, part, regions, step

MANY = 1003


def positive(*batch, n=3):
    A = randn(*batch, n, n)
    return A @ A.mT + torch.eye(n)


def chain(A, B):
    return linalg.cholesky_ex(A @ A.mT + torch.eye(3)).L @ B - B


@contextlib.contextmanager
def uncached():
    with (
        config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


def fused_nodes(function, *inputs):
    """How many regions the graphs of a step have. No kernel of Inductor's own is built."""
    from functorch.compile import make_boxed_func
    from torch._inductor.compile_fx import compile_fx

    found = []

    def count(module, *args, **kwargs):
        nodes = list(module.graph.nodes)
        with _disable_current_modes():
            found.extend(part("regions").regions_of(module.graph, nodes, forced=False))
        return make_boxed_func(module.forward)

    with uncached(), config.patch(fallback_random=True):
        step(compiled(function, backend=lambda *x: compile_fx(*x, inner_compile=count)), inputs)
    return len(found)


class TestFusedContract(TestCase):
    def test_nan_and_inf_reach_what_they_reach_in_eager(self):
        def function(A, B):
            turn = torch.stack([B[:, 0], torch.zeros_like(B[:, 0]), torch.ones_like(B[:, 0])], -1)
            C = A @ turn
            return C, C.amax(-1), C.argmin(-1), C.relu().minimum(B), A.tril().sum(-1)

        A, B = randn(2, COUNT, 3, 3)
        for k, bad in enumerate((math.nan, math.inf, -math.inf) * 9):
            A[2 * k].view(-1)[k // 3] = bad
        check(function, A, B)

    def test_an_error_names_its_matrix(self):
        def function(A, B):
            return linalg.eigvalsh(linalg.cholesky(A) @ B)

        A, B = positive(MANY), randn(MANY, 3, 3)
        A[917, 1, 1], A[917, 2, 0] = -1, math.nan
        off = mock.patch.dict(os.environ, ATEN_OVERLAY_FUSION="0")
        with off, self.assertRaises(linalg.LinAlgError) as unfused:
            compiled(function)(A, B)
        with regions() as calls, self.assertRaises(linalg.LinAlgError) as fused:
            compiled(function)(A, B)
        self.assertIn("element 917", str(unfused.exception))
        self.assertEqual((len(calls), str(fused.exception)), (1, str(unfused.exception)))

    def test_info_and_pivots(self):
        def function(A):
            A = 2 * A
            X, info = linalg.inv_ex(A)
            others = linalg.solve_ex(A, A[..., 0]).info, linalg.cholesky_ex(A).info
            return info, *others, linalg.lu_factor_ex(A).pivots, X.isfinite().flatten(1).all(1)

        A = randn(COUNT, 3, 3)
        A[3, 1], A[20, :, 2], A[41], A[66, 2] = A[3, 0], A[20, :, 0], 0, 0
        check(function, A)

    def test_ties_and_a_lane_that_does_not_converge(self):
        def function(A):
            L, V = linalg.eigh(A + A.mT)
            return V[..., 2:] @ V[..., 2:].mT, V.detach(), L.detach()

        A = randn(COUNT, 3, 3, dtype=torch.float64)
        A[5], A[9] = torch.diag(torch.tensor([1.0, 1, 2])), torch.diag(torch.tensor([-1.0, 3, -1]))
        check(function, A.requires_grad_())
        before = torch.ops.batched_linalg.set_sweep_limit(0)
        try:
            rescued = part("runtime").counts["region.rescued"]
            check(function, A, route="rescued")
        finally:
            torch.ops.batched_linalg.set_sweep_limit(before)
        self.assertGreater(part("runtime").counts["region.rescued"], rescued)

    @policy("lanes")
    def test_a_result_does_not_depend_on_its_neighbours_or_on_the_batch(self):
        function, (A, B) = compiled(chain, dynamic=None), (randn(MANY, 3, 3), randn(MANY, 3, 3))
        torch._dynamo.mark_dynamic(A, 0)
        torch._dynamo.mark_dynamic(B, 0)
        with regions() as calls:
            whole = function(A, B)
            with torch._dynamo.config.patch(error_on_recompile=True):
                for count in (2, 17, 500):
                    some = function(A[-count:].clone(), B[-count:].clone())
                    self.assertTrue(torch.equal(some, whole[-count:]))
        self.assertEqual([call.batch for call in calls], [MANY, 2, 17, 500])

    @policy("lanes")
    def test_dynamic_shapes_with_a_mean_and_a_shared_gradient(self):
        def function(A, S):
            return (S @ A @ A.mT).square().mean()

        def inputs(*batch, n=3):
            return randn(*batch, n, n).requires_grad_(), randn(n, n).requires_grad_()

        fast = compiled(function, dynamic=True)
        with regions() as calls:
            step(fast, inputs(50, 7))
            with torch._dynamo.config.patch(error_on_recompile=True):
                given = inputs(31, 9)
                self.assertEqual(step(fast, given), step(function, given))
        self.assertEqual([call.batch for call in calls], [350, 350, 279, 279])

    def test_any_strides(self):
        def function(A, B, C, D):
            return (A @ B) * C @ D, A.mT + C

        A = randn(3, 3, COUNT, 2).permute(3, 2, 0, 1)
        B = randn(2, 2 * COUNT, 4, 5)[:, ::2, 1:, :3]
        inputs = A, B, randn(2, 1, 3, 3), randn(3).expand(2, COUNT, 3, 3)
        check(function, *inputs)
        strides = [[x.stride() for x in f(*inputs)] for f in (function, compiled(function))]
        self.assertEqual(*strides)

    def test_views_alias_and_inputs_are_written(self):
        def function(A, B):
            C = chain(A, B)
            A.copy_(C @ B)
            return C, C[:, 0], B.mT

        inputs = [randn(MANY, 3, 3), randn(MANY, 3, 3)]
        (A, B), expected = [x.clone() for x in inputs], function(*inputs)
        with regions() as calls:
            C, row, turned = compiled(function)(A, B)
        self.assertEqual(
            (len(calls), A, C, row), (1, inputs[0], *expected[:2]), atol=1e-3, rtol=1e-4
        )
        self.assertEqual((row.data_ptr(), turned.data_ptr()), (C.data_ptr(), B.data_ptr()))

    @policy("lanes")
    def test_an_input_may_change_before_the_backward_pass(self):
        def function(A):
            B = 2 * A
            return (B @ B @ B).sin() @ B

        source = randn(MANY, 3, 3, requires_grad=True)
        gradients = []
        with regions() as calls:
            for f in (function, compiled(function)):
                A = source / 4
                loss = f(A).sum()
                A.zero_()
                gradients += torch.autograd.grad(loss, source)
        self.assertEqual(len(calls), 2)
        self.assertEqual(*gradients, atol=1e-3, rtol=1e-3)

    def test_the_gradient_of_det_at_any_strides(self):
        def function(A):
            return linalg.det(A).sum(), (A @ A.mT).sin()

        check(function, randn(19, 21, 3, 3)[:, 1:].requires_grad_())

    def test_a_shared_matrix_in_a_solve(self):
        def function(A, B):
            X = linalg.solve(A, B @ B.mT, left=False)
            columns = linalg.solve_triangular(A, X.sum(-1).mT, upper=True)
            return torch.stack([columns.mT, X[:, 0]])

        check(
            function, positive().requires_grad_(), randn(COUNT, 3, 2).requires_grad_(), whole=False
        )

    def test_a_factorization_that_is_repeated(self):
        def function(A):
            linalg.cholesky(A @ A.mT + torch.eye(3))
            return linalg.cholesky(A @ A.mT + torch.eye(3)) + 1

        check(function, randn(COUNT, 3, 3, requires_grad=True))

    def test_the_branches_of_a_condition(self):
        def function(is_long, A):
            return torch.cond(is_long, lambda A: A @ A @ A, lambda A: A @ (A + 1), (A,))

        check(function, torch.tensor(True), randn(COUNT, 3, 3))

    def test_sums_over_a_long_batch_on_threads(self):
        def function(A, B):
            return (chain(A, B) + 100).sum(0)

        inputs, threads = list(randn(2, 200_003, 3, 3)), torch.get_num_threads()
        torch.set_num_threads(2)
        try:
            check(function, *inputs)
        finally:
            torch.set_num_threads(threads)

    def test_large_items_take_loops(self):
        def function(A, B):
            return linalg.solve(A @ A.mT + torch.eye(12), B @ A) @ B

        check(function, *randn(2, COUNT, 12, 12))

    def test_narrower_lanes(self):
        def function(A, B):
            C = linalg.solve(A @ A.mT + torch.eye(3), B.sin())
            return torch.where(C > 0, C.abs().pow(1.3), C.floor()), C.argmax(-1), C.square().mean()

        # These select AVX2 on x86, and the portable lanes.
        for bits, dtype in ((256, torch.float32), (1, torch.float64)):
            with config.patch({"cpp.simdlen": bits}):
                check(function, *randn(2, COUNT, 3, 3, dtype=dtype))

    def test_a_long_chain_is_split(self):
        def function(A, B):
            for _ in range(4):
                A = (A @ B).tanh()
            return A

        with mock.patch.object(part("regions"), "MOST_CODE", 50), uncached():
            calls = check(function, *randn(2, COUNT, 3, 3), whole=False)
        self.assertEqual(len(calls), 2)
        self.assertIn("as long as one may be", calls[0].ending)

    def test_an_unknown_op_ends_a_region(self):
        def function(A, B):
            return chain(linalg.pinv(chain(A, B)), B)

        calls = check(function, positive(COUNT), positive(COUNT), whole=False)
        self.assertEqual(len(calls), 2)
        self.assertIn("ended by pinv", calls[0].ending)

    def test_networks_and_single_ops_are_left_alone(self):
        nn = torch.nn
        layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 10))
        self.assertEqual(fused_nodes(layer, randn(128, 8, 32, requires_grad=True)), 0)
        self.assertEqual(fused_nodes(network, randn(2048, 3, 4, 4, requires_grad=True)), 0)
        self.assertEqual(fused_nodes(linalg.inv, positive(MANY)), 0)
        self.assertEqual(fused_nodes(chain, *randn(2, 8, 3, 3)), 0)
        self.assertEqual(fused_nodes(chain, *randn(2, MANY, 3, 3)), 1)

    @policy("lanes")
    def test_the_variable_turns_it_off(self):
        def function(A, B):
            return linalg.inv(A @ B) @ A

        inputs = positive(2, MANY)
        for setting, expected in (("1", 1), ("0", 0), ("", 1)):
            with mock.patch.dict(os.environ, ATEN_OVERLAY_FUSION=setting), regions() as calls:
                compiled(function)(*inputs)
            self.assertEqual(len(calls), expected)

    def test_a_cached_graph_needs_nothing_from_the_process_that_made_it(self):
        inputs = list(randn(2, MANY, 3, 3))
        expected = compiled(chain)(*inputs)
        part("runtime").runners.clear()
        with mock.patch.object(part("rewrite"), "replace") as replace, regions() as calls:
            self.assertEqual(compiled(chain)(*inputs), expected)
        self.assertEqual((replace.call_count, len(calls)), (0, 1))

    def test_a_users_own_pass_sees_the_ops(self):
        seen = []
        with config.patch(post_grad_custom_post_pass=lambda graph: seen.append(str(graph))):
            check(chain, *randn(2, MANY, 3, 3))
        self.assertIn("cholesky", seen[0])

    def test_a_kernel_that_fails_to_build(self):
        def function(A, B):
            return linalg.inv(linalg.pinv(A @ B @ A) @ B) @ B

        build, inputs = part("build"), list(positive(2, MANY).double())
        with (
            policy("lanes"),
            mock.patch.object(build, "SOURCE", "#error The source is broken."),
            mock.patch.object(build, "failures", []),
            uncached(),
            self.assertWarnsRegex(UserWarning, "failed to build") as warned,
            regions() as calls,
        ):
            found = step(compiled(function), inputs)
            self.assertGreater(len(build.failures), 1)
        self.assertEqual(sum("failed to build" in str(w.message) for w in warned.warnings), 1)
        self.assertEqual(calls, [])
        assert_as_accurate(found, *[step(function, inputs)] * 2)


if __name__ == "__main__":
    run_tests()
