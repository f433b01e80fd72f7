# Owner(s): ["module: linear algebra"]
"""A request for huge pages ends with the tensor that it was made for."""

import mmap
import os
import platform
import re
import unittest
from pathlib import Path

import torch
from torch.testing._internal.common_utils import TestCase, run_tests

from batched_linalg_utils import taking

MB = 1 << 20


def is_advised(address):
    text = Path("/proc/self/smaps").read_text()
    mappings = re.findall(r"^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags:(.*?)$", text, re.M | re.S)
    return any(
        int(begin, 16) <= address < int(end, 16) and "hg" in flags.split()
        for begin, end, flags in mappings
    )


def multiply_into(out):
    """Returns an address in the middle of `out`."""
    A = torch.ones(4, 4).expand(out.numel() // 16, 4, 4)
    with taking("tiled", "bmm"):
        torch.bmm(A, A, out=out.view(A.shape))
    return out.data_ptr() + out.nbytes // 2


@unittest.skipUnless(
    platform.libc_ver()[0] == "glibc" and Path("/sys/kernel/mm/transparent_hugepage").exists(),
    "needs glibc and huge pages",
)
@unittest.skipIf(
    {"LD_PRELOAD", "THP_MEM_ALLOC_ENABLE", "GLIBC_TUNABLES"} & set(os.environ),
    "needs the default allocator",
)
class TestPages(TestCase):
    def test_a_mapping_of_its_own_is_advised_until_it_is_freed(self):
        # This is more than a heap has to spare, so malloc maps it.
        out = torch.empty(64 * MB)
        if out.data_ptr() % mmap.PAGESIZE != 64:
            self.skipTest("malloc has served the tensor from a heap")
        address = multiply_into(out)
        self.assertTrue(is_advised(address))
        del out
        self.assertFalse(is_advised(address))

    def test_the_heap_is_not_advised(self):
        # Once a mapping is freed, malloc serves smaller blocks from its heap.
        torch.empty(6 * MB)
        outs = [torch.empty(2 * MB) for _ in range(8)]
        in_heap = [out for out in outs if out.data_ptr() % mmap.PAGESIZE != 64]
        self.assertTrue(in_heap)
        for out in in_heap:
            # NumPy advises its large arrays, and so may have advised this part of the heap.
            before = is_advised(out.data_ptr() + out.nbytes // 2)
            self.assertEqual(is_advised(multiply_into(out)), before)

    def test_a_part_of_a_larger_tensor_is_not_advised(self):
        whole = torch.empty(16 * MB)
        for part in (whole[: 2 * MB], whole[4 * MB : 6 * MB]):
            self.assertFalse(is_advised(multiply_into(part)))

    def test_memory_of_another_allocator_is_not_advised(self):
        memory = mmap.mmap(-1, 8 * MB + 64, flags=mmap.MAP_PRIVATE)
        out = torch.frombuffer(memory, dtype=torch.float32, offset=64)
        self.assertFalse(is_advised(multiply_into(out)))


if __name__ == "__main__":
    run_tests()
