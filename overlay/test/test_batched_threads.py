# Owner(s): ["module: linear algebra"]
"""What the batched routes promise about threads and forks."""

import ctypes
import os
import signal
import threading
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor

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


def wakes_threads(work):
    """OpenMP starts workers for each new thread, once that enters a parallel region."""

    def watch():
        torch.set_num_threads(2)
        before = set(os.listdir("/proc/self/task"))
        work()
        return bool(set(os.listdir("/proc/self/task")) - before)

    with threads(2), ThreadPoolExecutor(1) as fresh:
        return fresh.submit(watch).result()


def calls_by_kernel(scale):
    """A call for each parallel loop. Its work is short at a scale of 1."""

    def matrices(count, n):
        return torch.randn(count * scale, n, n).tril() / n + torch.eye(n)

    small, medium, large = matrices(400, 4), matrices(4, 40), matrices(2, 66).cfloat()
    wide, tall = torch.randn(4 * scale, 40, 64), torch.randn(8 * scale, 200, 4)
    return {
        "lanes": lambda: linalg.eigh(small),
        "lanes with sides": lambda: linalg.solve_triangular(small, small, upper=False),
        "lstsq": lambda: linalg.lstsq(small, small),
        "tiled factors": lambda: linalg.cholesky(medium),
        "tiled columns": lambda: linalg.solve_triangular(medium, wide[..., :4], upper=False),
        "tiled panels": lambda: linalg.solve_triangular(medium, wide, upper=False),
        "tall": lambda: linalg.qr(tall),
        "spread": lambda: linalg.ldl_factor(large),
        "bmm": lambda: small @ small,
        "mm": lambda: small @ small[0],
        "sum": lambda: small.sum(1),
        "elementwise": lambda: small + small.mT,
        "tril": small.tril,
    }


class TestThreads(TestCase):
    def need_to_see_threads(self):
        # LLVM's OpenMP passes old workers on to a new thread, which the second try shows.
        tries = (wakes_threads(torch.ones(10**5).exp) for _ in range(2))
        if not os.path.isdir("/proc/self/task") or not all(tries):
            self.skipTest("needs Linux, and an OpenMP that starts workers for each thread")

    @onlyCPU
    def test_short_work_wakes_no_thread(self, device):
        self.need_to_see_threads()
        for name, call in calls_by_kernel(1).items():
            # A BLAS decides for itself about a call that is left to stock.
            if set(routes_of(call)[1]) != {"stock"}:
                self.assertFalse(wakes_threads(call), name)
        with threads(2):
            self.assertEqual(routes_of(calls_by_kernel(1)["spread"])[1], ["stock"])

    @onlyCPU
    def test_long_work_uses_threads(self, device):
        self.need_to_see_threads()
        for name, call in calls_by_kernel(200).items():
            self.assertTrue(wakes_threads(call), name)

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
        A = torch.randn(5000, 4, 4)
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
