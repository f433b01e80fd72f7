# Owner(s): ["module: linear algebra"]
"""The GPU's kernels are no worse than LAPACK on the matrices that programs hold.

These are the CPU's comparisons, with each op under test moved to the device.
"""

# This import comes first, since it readies torch's test harness for a bare machine.
from test_batched_gpu import GpuTestCase  # isort: skip

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import torch
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCUDA,
)
from torch.testing._internal.common_utils import parametrize, run_tests

import test_batched_differential as results
import test_batched_differential_gradients as gradients
from batched_linalg_losses import DECOMPOSITIONS, LOSSES, READINGS
from batched_linalg_measures import OPS
from batched_linalg_samples import MATRICES, assert_found, in_last_matrix
from batched_linalg_utils import DTYPES, policy

WITHOUT_KERNELS = ("lstsq", "lstsq_of_full_rank")
NAMES = [n for n, op in OPS.items() if op.kernel == "lanes" and op.route not in WITHOUT_KERNELS]
LONGEST_SIDES = {"matrix_exp": 8, "bmm": 11, "eigvalsh": 22, "eigh": 16, "svd": 16}


def on(device, function):
    """The function on the device. Under the policy "stock" it stays with LAPACK."""

    def moved(*arguments):
        if torch.ops.batched_linalg.policy() == "stock":
            return function(*arguments)
        with policy("lanes"):
            return tuple(x.cpu() for x in function(*(x.to(device) for x in arguments)))

    return moved


@contextmanager
def within_the_kernels(name, dtype):
    """Limits a loss to the sizes that have a kernel, and names its route only if that has one."""
    loss = LOSSES[name]
    checks_phase = dtype.is_complex and loss.route in ("eigh_backward", "svd_backward")
    route = None if checks_phase else loss.route
    side = min(loss.largest_side, 8 if name == "matrix_exp" else 16)
    # The other route would test the vendor's libraries.
    with (
        patch.dict(LOSSES, {name: replace(loss, route=route, largest_side=side)}),
        patch.object(gradients, "ROUTES", ("lanes",)),
    ):
        yield


class TestAgainstLapack(GpuTestCase):
    def assert_none(self, faults):
        self.assertFalse(faults, "\n" + "\n".join(faults))

    def test_a_fault_on_the_device_is_found(self, device):
        op = results.with_fault("inv", lambda A, X, info: (in_last_matrix(X, 0), info))
        op = replace(op, call=on(device, op.call))
        found = results.faults_on_structured_matrices("inv", op, torch.float32, 1000, longest=4)
        assert_found(found, "an error of")

    @onlyCUDA
    @dtypes(*DTYPES)
    @parametrize("name", NAMES)
    def test_results(self, device, dtype, name):
        op = replace(OPS[name], call=on(device, OPS[name].call))
        side = LONGEST_SIDES.get(op.route, 32)
        self.assert_none(results.faults_on_structured_matrices(name, op, dtype, MATRICES, side))
        # eig raises for the whole batch. As on stock, a GPU's matrix_rank raises nothing for NaN.
        if name not in ("eig", "matrix_rank"):
            self.assert_none([*results.faults_on_entries_that_are_not_finite(name, op, dtype)])

    @onlyCUDA
    @dtypes(*DTYPES)
    @parametrize("name", [name for name in LOSSES if name not in WITHOUT_KERNELS])
    def test_gradients(self, device, dtype, name):
        with within_the_kernels(name, dtype):
            self.assert_none(
                gradients.faults_on_structured_matrices(name, dtype, MATRICES, partial(on, device))
            )

    @onlyCUDA
    @dtypes(*DTYPES)
    @parametrize("name", DECOMPOSITIONS)
    @parametrize("reads", READINGS)
    def test_ties(self, device, dtype, name, reads):
        moved = {name: on(device, DECOMPOSITIONS[name])}
        with within_the_kernels(name, dtype), patch.dict(DECOMPOSITIONS, moved):
            self.assert_none(gradients.faults_on_ties(name, reads, dtype, MATRICES))


instantiate_device_type_tests(TestAgainstLapack, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
