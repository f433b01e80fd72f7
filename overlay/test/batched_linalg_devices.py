# Owner(s): ["module: linear algebra"]
"""Lets tests that make and judge their matrices on the CPU test another device's kernels."""

from unittest import mock

import torch
from torch.testing._internal.common_utils import TestCase
from torch.utils._pytree import tree_map_only

from batched_linalg_utils import policy

ops = torch.ops.batched_linalg


def through(device, function):
    """Runs on the device, and in its kernels unless a route is forced. Stock stays on the CPU."""

    def call(*arguments):
        if (route := ops.policy()) == "stock":
            return function(*arguments)
        with policy("lanes" if route == "auto" else route):
            results = function(*tree_map_only(torch.Tensor, lambda x: x.to(device), arguments))
        return tree_map_only(torch.Tensor, torch.Tensor.cpu, results)

    return call


class MovingTestCase(TestCase):
    """In each test, the functions that `moved` names in `namespace` run on the test's device."""

    namespace, moved = ops, ()

    def setUp(self):
        super().setUp()
        if self.device_type == "cpu":
            return
        self.addCleanup(ops.set_unproven_gpu_routes, ops.set_unproven_gpu_routes(True))
        for name in self.moved:
            function = through(self.device_type, getattr(self.namespace, name))
            patch = mock.patch.object(self.namespace, name, function)
            patch.start()
            self.addCleanup(patch.stop)
