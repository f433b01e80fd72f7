"""Run by torchrun for test_sharding.py. Each rank asserts on its own shard."""

import torch
from torch import linalg
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import aten_overlay
from batched_linalg_utils import as_tuple, routes_of
from test_linalg_reduced_precision import CALLS, system

OPS = CALLS | {"matrix_exp": lambda A, B: linalg.matrix_exp(A), "bmm": torch.bmm}


def step(function, A, B):
    A = A.detach().requires_grad_()
    results, routes = routes_of(function, A, B)
    results = [x for x in as_tuple(results) if x.requires_grad]
    return (*results, *torch.autograd.grad(results, A, [x.detach() for x in results])), routes


def main():
    torch.distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
    torch.manual_seed(0)

    def check(name, batch=401, n=4):
        whole = system(torch.float64, (batch,), n)
        sharded = [distribute_tensor(x, mesh, [Shard(0)]) for x in whole]
        with CommDebugMode() as communication:
            results, routes = step(OPS[name], *sharded)
        assert_close([x.full_tensor() for x in results], step(OPS[name], *whole)[0], msg=name)
        return routes, communication.get_total_counts()

    aten_overlay.enable()
    # Its formula is replaced, and has to work with torch's own rules too. Torch remembers its
    # choice for a shape, so this call has another.
    check("det", batch=99)
    aten_overlay.register_sharding_rules()
    for name in OPS:
        routes, collectives = check(name)
        assert {"lanes", "tiled"} & set(routes) and collectives == 0, (name, routes, collectives)
    # Its formula multiplies larger blocks in another way.
    assert check("det", batch=9, n=40)[1] == 0
    torch.distributed.destroy_process_group()


main()
