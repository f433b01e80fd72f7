# Owner(s): ["module: linear algebra"]
"""The derivatives of pinv and lstsq form no square of the longer side."""

import itertools
import math
from functools import partial

import torch
from torch import linalg
from torch.autograd import gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev, jvp, vmap
from torch.profiler import profile
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

DOUBLES = (torch.float64, torch.complex128)


def well_conditioned(*shape, device, dtype=torch.float64):
    noise = torch.randn(*shape, dtype=dtype, device=device)
    return noise / 2 + 3 * torch.eye(*shape[-2:], device=device)


def lstsq(A):
    return linalg.lstsq(A, A[..., :2].cos(), driver="gelsd" if A.is_cpu else "gels").solution


FUNCTIONS = {"pinv": linalg.pinv, "lstsq": lstsq}


class TestPinvDerivatives(TestCase):
    def check_gradients(self, function, *inputs):
        inputs = [x.detach().requires_grad_() for x in inputs]
        both = {"check_batched_grad": True, "fast_mode": True}
        forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
        self.assertTrue(gradcheck(function, inputs, **forward, **both))
        self.assertTrue(gradgradcheck(function, inputs, check_fwd_over_rev=True, **both))

    def check_all_orders(self, function, *inputs):
        """Compares the four orders of the two modes, and vmap of each, with differences."""
        # jacfwd and jacrev need real arguments and results. The arguments are therefore a factor
        # on the inputs, and the lengths of steps in two directions.
        directions = [torch.randn(*x.shape, 2, dtype=x.dtype, device=x.device) / 2 for x in inputs]
        factors = torch.tensor([1, 1.25], dtype=torch.float64, device=inputs[0].device)
        origin, h = torch.zeros_like(factors), 1e-4

        def near(factor, t):
            pairs = zip(inputs, directions, strict=True)
            y = function(*(factor * x + (direction * t).sum(-1) for x, direction in pairs))
            return torch.cat([(y * unit).real.flatten() for unit in (1, -1j)[: 1 + y.is_complex()]])

        def by_differences(f):
            entries = [
                near(f, a + b) - near(f, a - b) - near(f, b - a) + near(f, -a - b)
                for a, b in itertools.product((origin + h).diag(), repeat=2)
            ]
            return torch.stack(entries, -1).unflatten(-1, (2, 2)) / (4 * h * h)

        expected = torch.stack([by_differences(factor) for factor in factors])
        for outer, inner in itertools.product((jacfwd, jacrev), repeat=2):
            second = outer(inner(near, argnums=1), argnums=1)
            check = partial(self.assertEqual, atol=1e-5, rtol=1e-5, msg=f"{outer} of {inner}")
            check(second(factors[0], origin), expected[0])
            check(vmap(second, (0, None))(factors, origin), expected)

    @parametrize("shape", ((1024, 3), (3, 1024)))
    @parametrize("name", FUNCTIONS)
    def test_memory(self, device, name, shape):
        function, A = FUNCTIONS[name], well_conditioned(*shape, device=device)
        leaf, limit = A.clone().requires_grad_(), 1024 * 1024 / 16
        for work in (lambda: function(leaf).sum().backward(), lambda: jvp(function, (A,), (A,))):
            with profile(record_shapes=True, profile_memory=True) as run:
                work()
            # A GPU's libraries allocate workspaces of any size, so only the operands count there.
            for event in run.events():
                self.assertLess(event.self_cpu_memory_usage, limit * A.element_size())
                if event.name in ("aten::mm", "aten::bmm"):
                    self.assertLess(max(map(math.prod, event.input_shapes)), limit)

    @dtypes(*DOUBLES)
    @parametrize("name", FUNCTIONS)
    def test_values(self, device, dtype, name):
        make = partial(well_conditioned, device=device, dtype=dtype)
        for shape in ((4, 2), (2, 4)):
            self.check_gradients(FUNCTIONS[name], make(2, *shape))
            self.check_all_orders(FUNCTIONS[name], make(*shape))
        self.check_gradients(FUNCTIONS[name], make(0, 4, 2))


instantiate_device_type_tests(TestPinvDerivatives, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
