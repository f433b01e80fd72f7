# Owner(s): ["module: linear algebra"]
"""The derivatives of pinv and lstsq form no square of the longer side."""

from torch import linalg
from torch.func import jvp
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)

from linalg_derivative_utils import DOUBLES, FormulaTestCase, largest_allocation, well_conditioned

FUNCTIONS = {
    "pinv": linalg.pinv,
    "lstsq": lambda A: linalg.lstsq(A, A[..., :2].cos(), driver="gelsd").solution,
}


@instantiate_parametrized_tests
class TestPinvDerivatives(FormulaTestCase):
    @parametrize("shape", ((1024, 3), (3, 1024)))
    @parametrize("name", FUNCTIONS)
    def test_memory(self, name, shape):
        function, A = FUNCTIONS[name], well_conditioned(*shape)
        leaf = A.clone().requires_grad_()
        for work in (lambda: function(leaf).sum().backward(), lambda: jvp(function, (A,), (A,))):
            self.assertLess(largest_allocation(work), 1024 * 1024 * A.element_size() / 16)

    @parametrize("dtype", DOUBLES)
    @parametrize("name", FUNCTIONS)
    def test_values(self, name, dtype):
        for shape in ((4, 2), (2, 4)):
            self.check_gradients(FUNCTIONS[name], well_conditioned(2, *shape, dtype=dtype))
            self.check_all_orders(FUNCTIONS[name], well_conditioned(*shape, dtype=dtype))
        self.check_gradients(FUNCTIONS[name], well_conditioned(0, 4, 2, dtype=dtype))


if __name__ == "__main__":
    run_tests()
