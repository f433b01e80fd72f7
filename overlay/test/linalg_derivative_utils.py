# Owner(s): ["module: linear algebra"]
"""Checks that the tests of linear algebra's derivatives share."""

import itertools
from functools import partial

import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev, vmap
from torch.profiler import profile
from torch.testing._internal.common_utils import TestCase

DOUBLES = (torch.float64, torch.complex128)


def formulas_are_patched():
    """The drop-in loads kernels into a stock torch, whose derivative formulas stay."""
    return not hasattr(torch.ops.aten_overlay, "install")


def well_conditioned(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype) / 2 + 3 * torch.eye(*shape[-2:])


def largest_allocation(work):
    with profile(profile_memory=True) as run:
        work()
    return max(event.self_cpu_memory_usage for event in run.events())


def peak_allocation(work):
    with torch.autograd.profiler.profile(profile_memory=True) as run:
        work()
    events = [event for event in run.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


def of_one_real_vector(function, inputs):
    """The function with real vectors in and out, as jacfwd and jacrev need, and its argument."""

    def flat(tensors):
        parts = [(x * unit).real for x in tensors for unit in (1, -1j)[: 1 + x.is_complex()]]
        return torch.cat([x.flatten() for x in parts])

    def shaped(part, like):
        part = part[: like.numel()] + 1j * part[like.numel() :] if like.is_complex() else part
        return part.reshape(like.shape)

    def wrapped(vector):
        parts = vector.split([x.numel() * (2 if x.is_complex() else 1) for x in inputs])
        result = function(*map(shaped, parts, inputs))
        return flat(result if isinstance(result, tuple) else (result,))

    return wrapped, flat(inputs)


class FormulaTestCase(TestCase):
    def setUp(self):
        super().setUp()
        if not formulas_are_patched():
            self.skipTest("derivative formulas are compiled into torch: this needs the wheel")

    def check_gradients(self, function, *inputs):
        inputs = [x.detach().requires_grad_() for x in inputs]
        both = {"check_batched_grad": True, "fast_mode": True}
        forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
        self.assertTrue(gradcheck(function, inputs, **forward, **both))
        self.assertTrue(gradgradcheck(function, inputs, check_fwd_over_rev=True, **both))

    def check_all_orders(self, function, *inputs):
        """Compares the four orders of the two modes, and vmap of each, with differences."""
        function, x = of_one_real_vector(function, inputs)
        points = torch.stack([x, x * 1.25])
        # Along two directions, so that the cost does not grow with the inputs.
        directions = torch.randn(len(x), 2, dtype=x.dtype) / 2
        origin = x.new_zeros(2)

        def near(x, t):
            return function(x + directions @ t)

        def by_differences(x, h=1e-4):
            steps = h * torch.eye(2, dtype=x.dtype)
            entries = [
                near(x, a + b) - near(x, a - b) - near(x, b - a) + near(x, -a - b)
                for a, b in itertools.product(steps, repeat=2)
            ]
            return torch.stack(entries, -1).unflatten(-1, (2, 2)) / (4 * h * h)

        expected = torch.stack([by_differences(x) for x in points])
        for outer, inner in itertools.product((jacfwd, jacrev), repeat=2):
            hessian = outer(inner(near, argnums=1), argnums=1)
            check = partial(self.assertEqual, atol=1e-5, rtol=1e-5, msg=f"{outer} of {inner}")
            check(hessian(x, origin), expected[0])
            check(vmap(hessian, (0, None))(points, origin), expected)
