"""DTensors whose batch is sharded over two gloo processes."""

import os
import subprocess
import sys

from scenario import REPOSITORY


def torchrun(site, script):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", REPOSITORY / script]
    env = os.environ | {
        "PYTHONPATH": f"{site}:{REPOSITORY / 'overlay/test'}",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    return subprocess.check_output(command, cwd=site.parent, env=env, text=True, timeout=1800)


def test_each_op_keeps_its_shard_forward_and_backward(site):
    torchrun(site, "tests/dropin/sharded_ops.py")


def test_the_example(site):
    assert torchrun(site, "examples/sharded.py") == "1 solve in lanes, and 0 collectives\n" * 2
