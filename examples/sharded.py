"""Fits covariances whose batch is sharded over processes, with no communication in a step.

Run it as: torchrun --nproc-per-node=2 examples/sharded.py
"""

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import aten_overlay

aten_overlay.enable()
aten_overlay.register_sharding_rules()

torch.distributed.init_process_group("gloo")
mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
torch.manual_seed(0)
points = distribute_tensor(torch.randn(10_000, 4, 16), mesh, [Shard(0)])
covariance = (points @ points.mT).requires_grad_()

with CommDebugMode() as communication:
    loss = torch.linalg.slogdet(covariance).logabsdet.sum()
    loss = loss + (points * torch.linalg.solve(covariance, points)).sum()
    loss.backward()

in_lanes = aten_overlay.route_counts()["solve.lanes"]
print(f"{in_lanes} solve in lanes, and {communication.get_total_counts()} collectives\n", end="")
torch.distributed.destroy_process_group()
