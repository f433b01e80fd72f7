# Owner(s): ["module: linear algebra"]
"""The passes of the fusion compiler, one at a time. Nothing here builds a kernel."""

import math

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import TestCase, run_tests

from fused_graphs import part


def program_with(count):
    program = part("program").Program()
    return program, [program.term("load", detail=(0, k)) for k in range(count)]


def regions_in(function, *shapes):
    graph = make_fx(function, tracing_mode="fake")(*map(torch.randn, shapes)).graph
    return list(part("regions").regions_of(graph, list(graph.nodes), forced=True))


class TestFusionPasses(TestCase):
    def test_folding_keeps_nan(self):
        p, (x, y) = program_with(2)
        zero, one = p.number(0), p.number(1)
        self.assertEqual(p.add(p.mul(one, x), zero), x)
        self.assertEqual(p.mul(x, y), p.mul(y, x))
        self.assertEqual(p.div(x, p.number(4)), p.mul(x, p.number(0.25)))
        self.assertEqual(p.terms[p.div(x, p.number(3))].op, "div")
        self.assertIn(x, p.needed_for([p.dot([zero, one], [x, y])]))
        self.assertNotEqual(p.sub(x, x), zero)

    def test_the_bound_of_an_integer(self):
        p, (x, y) = program_with(2)
        flag = p.flag(p.greater(x, y))
        self.assertEqual(p.bound(p.sub(p.mul(flag, p.number(-5)), flag)), 6)
        self.assertEqual(p.bound(p.div(flag, p.number(3))), math.inf)

    def test_a_reshape_keeps_the_batch(self):
        spans = part("spans")
        self.assertEqual(spans.guess_span((100, 6, 6), 100), (-3, (100,), (1,), 1))
        self.assertEqual(spans.guess_span((3, 20, 5, 2), 100), (-2, (20, 5), (1, 1), 1))
        self.assertEqual(spans.span_between((600, 6), 1, 36), (-2, (600,), (6,), 6))
        self.assertEqual(spans.span_between((6, 600), 36, 1), (-1, (600,), (6,), 1))
        with self.assertRaises(spans.Unsupported):
            spans.span_between((75, 4), 1, 3)

    def test_views_and_unread_entries_cost_nothing(self):
        def function(A):
            return torch.linalg.cholesky_ex(torch.stack(A.unbind(-1), -1) @ A.mT).L

        (region,) = regions_in(function, (100, 4, 4))
        program, (result,) = region.trace.program, region.exposed()
        needed = program.needed_for(region.trace.values[result].terms.flatten().tolist())
        self.assertEqual(sum(program.terms[x].op == "fma" for x in needed), 10 * 4)

    def test_a_region_ends_at_an_op_across_the_batch(self):
        first, second = regions_in(lambda A: (A @ A).flip(0) @ A, (100, 3, 3))
        self.assertEqual(first.ending(), "is ended by flip, since it works across the batch")
        self.assertEqual(len(second.ops), 1)

    def test_a_sum_over_the_batch_is_read_by_a_later_region(self):
        first, second = regions_in(lambda A: (A - (A @ A).mean(0)) @ A, (100, 3, 3))
        self.assertIn("it needs a sum over the whole batch", first.ending())
        self.assertEqual(len(second.ops), 2)

    def test_the_schedule_fills_the_waits_of_a_chain(self):
        p, loads = program_with(4)
        roots = [p.dot([x] * 8, [x] * 8) for x in loads]
        order = part("schedule").schedule(p, roots)
        self.assertEqual(sorted(order), sorted(p.needed_for(roots)))
        sums = [x for x in order if p.terms[x].op == "fma"]
        self.assertEqual({p.terms[x].args[0] for x in sums[:4]}, set(loads))
        self.assertTrue(
            all(order.index(y) < order.index(x) for x in order for y in p.terms[x].args)
        )

    def test_the_arguments_of_steps_share_slots(self):
        def function(A):
            for _ in range(8):
                A = A @ A
            return A

        (region,) = regions_in(function, (100, 10, 10))
        (result,) = region.exposed()
        roots = region.trace.values[result].terms.flatten().tolist()
        self.assertEqual(part("emit").emit(region.trace.program, [100], roots).slab_size, 301)

    def test_runs_skip_what_is_not_read(self):
        runs_of = part("moves").runs_of
        self.assertEqual(runs_of(((2, 1), (2, 2)), (0, 1, 2, 3), 9), [[0, 4, 0, 2, 1, 3]])
        self.assertEqual(runs_of(((2, 4), (2, 1)), (-1, -1, 2, 3), 9), [[4, 2, 2, 3]])
        self.assertEqual(runs_of(((8, 1),), (*[-1] * 7, 0), 9), [[4, 4, 9, 9, 9, 0]])


if __name__ == "__main__":
    run_tests()
