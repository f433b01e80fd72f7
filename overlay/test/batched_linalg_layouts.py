# Owner(s): ["module: linear algebra"]
"""Drawn shapes and strides for the tests of batched linear algebra."""

import itertools
import math

import torch
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from batched_linalg_utils import DTYPES, as_tuple, beside_a_guard_page, policy, taking, threads

seeded = settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def relaid(draw, x, lazy=True):
    """The same values, in a drawn order of dimensions, with drawn gaps that hold NaN."""
    order = draw(st.sampled_from([list(range(x.dim()))]) | st.permutations(range(x.dim())))
    strides, span = [0] * x.dim(), draw(st.sampled_from((1, 1, 1, 2)))
    for d in reversed(order):
        strides[d] = draw(st.integers(0, 99)) if x.size(d) == 1 and lazy else span
        span = span * max(x.size(d), 1) + draw(st.sampled_from((0, 0, 0, 3)))
    filler = -1 if is_index(x) else math.nan
    storage = torch.full((span + 1,), filler, dtype=x.dtype)
    y = storage.as_strided(x.shape, strides, draw(st.integers(0, 1)))
    bit = draw(st.sampled_from((None, None, "conj", "neg"))) if lazy else None
    if bit == "conj" and x.is_complex():
        return y.copy_(x.conj()).conj()
    return y.copy_(-x)._neg_view() if bit == "neg" else y.copy_(x)


def is_index(x):
    return x.dtype in (torch.int32, torch.int64)


def plain(x):
    """A copy whose strides stock cannot get wrong."""
    return x.resolve_conj().resolve_neg().flatten().clone().view(x.shape)


def assert_only_elements_written(test, outs):
    for out in outs:
        storage = torch.empty(0, dtype=out.dtype).set_(out.untyped_storage())
        written = storage != -1 if is_index(out) else ~storage.isnan()
        test.assertEqual(written.sum(), out.numel())


class Case:
    """A drawn dtype, batch shape and three sides, and tensors made of them."""

    def __init__(self, draw):
        self.draw = draw
        torch.manual_seed(draw(st.integers(0, 999)))
        self.dtype = self.choice(*DTYPES)
        self.batch = self.choice((35,), (), (1,), (3, 17), (17, 1), (2, 1, 3), (16,), (0,))
        self.m, self.n, self.k = (self.choice(3, 1, 2, 4, 5, 9, 16, 17, 0) for _ in range(3))

    def choice(self, *options):
        return self.draw(st.sampled_from(options))

    def flag(self):
        return self.draw(st.booleans())

    def randn(self, rows, cols, broadcast=False):
        batch = [self.choice(size, size, 1) if broadcast else size for size in self.batch]
        return torch.randn(*batch, rows, cols, dtype=self.dtype)

    def dominant(self, rows, cols=None):
        cols = rows if cols is None else cols
        return self.randn(rows, cols) / (2 * max(rows, cols)) + 2 * torch.eye(rows, cols)


def check_layouts(test, route, op, function, call, up_to_phase=()):
    """Holds a route against stock, for call(case)'s arguments and keywords in drawn layouts."""

    def assert_same(results, expected):
        for i, (result, stock) in enumerate(zip(results, expected, strict=True)):
            test.assertEqual(*(x.abs() if i in up_to_phase else x for x in (result, stock)))

    @settings(seeded, max_examples=30, phases=[Phase.generate])
    @given(data=st.data())
    def check(data):
        arguments, keywords = call(Case(data.draw))
        arguments = [relaid(data.draw, x) for x in arguments]
        before = [plain(x) for x in arguments]
        with policy("stock"):
            expected = as_tuple(function(*before, **keywords))
            strides = [x.stride() for x in as_tuple(function(*arguments, **keywords))]
        with policy(route):
            results = as_tuple(function(*arguments, **keywords))
        assert_same(results, expected)
        test.assertEqual([x.stride() for x in results], strides)

        test.assertEqual(arguments, before, atol=0, rtol=0)
        if not all(x.numel() for x in arguments):
            return

        if route == "lanes":
            at_end = data.draw(st.booleans())
            with policy(route):
                guarded = [beside_a_guard_page(x, at_end) for x in before]
                assert_same(as_tuple(function(*guarded, **keywords)), expected)

        def check_out(arguments, outs):
            with policy(route):
                function(*arguments, **keywords, out=tuple(outs) if outs[1:] else outs[0])
            assert_same(outs, expected)

        outs = [relaid(data.draw, torch.full_like(x, 77), lazy=False) for x in expected]
        check_out(arguments, outs)
        assert_only_elements_written(test, outs)
        for (i, x), (j, y) in itertools.product(enumerate(before), enumerate(expected)):
            if route == "lanes" and (x.shape, x.dtype) == (y.shape, y.dtype):
                aliased, outs = list(before), [torch.empty_like(y) for y in expected]
                aliased[i] = outs[j].copy_(x)
                check_out(aliased, outs)

    with threads(2), taking(route, op):
        check()
