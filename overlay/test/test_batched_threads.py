# Owner(s): ["module: linear algebra"]
"""What the batched routes promise about threads and forks."""

import ctypes
import os
import signal
import threading
import unittest
import warnings

import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_families import Draw, draw
from batched_linalg_measures import OPS
from batched_linalg_utils import bits, routes_of, taking, threads


def openblas_with_a_pool():
    """It may be among torch's libraries, or be preloaded."""
    for library in map(ctypes.CDLL, (torch._C.__file__, None)):
        if hasattr(library, "openblas_get_parallel"):
            return library if library.openblas_get_parallel() == 1 else None
    return None


class TestThreads(TestCase):
    @onlyCPU
    @parametrize("name", OPS)
    def test_lanes_do_not_depend_on_the_number_of_threads(self, device, name):
        op, in_lanes = OPS[name], 0
        for count, n in ((1, 3), (4, 20), (40, 20), (2000, 4)):
            arguments = op.arguments(draw("gram", Draw(count, n, n, torch.float64)))
            outcomes = []
            for number in (1, 2, 3):
                with threads(number):
                    results, routes = routes_of(op.call, *arguments)
                is_ours = "lanes" in routes or "tiled" in routes
                outcomes.append([bits(x).tolist() for x in results] if is_ours else None)
            self.assertTrue(outcomes[0] == outcomes[1] == outcomes[2])
            in_lanes += outcomes[0] is not None
        self.assertGreater(in_lanes, 0)

    @onlyCPU
    @parametrize("function", (linalg.cholesky, linalg.qr, linalg.eigh, linalg.svd))
    def test_the_trace_has_the_route_that_ran(self, device, function):
        A = torch.eye(130).repeat(4, 1, 1)
        for number, route in ((1, "stock"), (2, "lapack")):
            with threads(number):
                self.assertEqual(routes_of(function, A)[1], [route])

    @onlyCPU
    def test_a_failure_in_a_share_is_named_and_traced(self, device):
        L = torch.eye(130).repeat(4, 1, 1)
        L[3, 5, 5] = 0

        def fail():
            with self.assertRaisesRegex(linalg.LinAlgError, r"element 3\)"):
                torch.cholesky_inverse(L)

        with threads(2):
            self.assertEqual(routes_of(fail)[1], ["lapack", "stock"])

    @onlyCPU
    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_a_forked_child_can_use_threads(self, device):
        A = torch.randn(500, 4, 4)
        with threads(2), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            with taking("lanes", "eigh"):
                expected = linalg.eigh(A).eigenvalues
            if not (child := os.fork()):
                right = False
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(60)
                    right = linalg.eigh(A).eigenvalues.equal(expected)
                    # The op's own threads are at stake too.
                    right &= torch.ones(10**6).sum().item() == 10**6
                finally:
                    os._exit(0 if right else 1)
            self.assertEqual(os.waitpid(child, 0)[1], 0)
            self.assertEqual(linalg.eigh(A).eigenvalues, expected)

    @onlyCPU
    @unittest.skipUnless(openblas_with_a_pool(), "needs an OpenBLAS that is built with pthreads")
    def test_openblas_is_held_to_one_thread_inside_ours(self, device):
        openblas, A = openblas_with_a_pool(), torch.randn(8, 200, 200)
        self.addCleanup(openblas.openblas_set_num_threads, openblas.openblas_get_num_threads())
        openblas.openblas_set_num_threads(2)
        held, done = threading.Event(), threading.Event()

        def watch():
            while not done.is_set():
                if openblas.openblas_get_num_threads() == 1:
                    held.set()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            with threads(2), taking("lapack", "svd"):
                for _ in range(100):
                    if not held.is_set():
                        linalg.svd(A)
        finally:
            done.set()
            watcher.join()
        self.assertTrue(held.is_set())
        self.assertEqual(openblas.openblas_get_num_threads(), 2)


instantiate_device_type_tests(TestThreads, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
