"""Run by torchrun for test_sharding.py. Each rank asserts on its own shard."""

import itertools
from functools import partial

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


def lu_solve(A, B, **options):
    return linalg.lu_solve(*linalg.lu_factor(A), B, **options)


def of_A(op):
    return lambda A, B, **options: op(A, **options)


# Each op, the shapes of its matrices, and the values of each argument that is no tensor.
SQUARE, ANY_SHAPE, BOTH = [(3, 3)], [(5, 3), (3, 3), (3, 5)], (False, True)
DIAGONALS = {"offset": (0, 1), "dim1": (0, -2), "dim2": (-1, 1)}
ARGUMENTS = [
    (of_A(linalg.qr), ANY_SHAPE, {"mode": ("r", "complete", "reduced")}),
    (
        of_A(torch.ops.aten._linalg_svd),
        ANY_SHAPE,
        {"full_matrices": BOTH, "compute_uv": BOTH, "driver": (None,)},
    ),
    (of_A(torch.ops.aten._linalg_eigh), SQUARE, {"UPLO": "LU", "compute_v": BOTH}),
    (linalg.lstsq, [(5, 3)], {"driver": (None, "gels", "gelsy"), "rcond": (None, 0.5)}),
    (
        linalg.lstsq,
        ANY_SHAPE[1:],
        {"driver": ("gelsd", None, "gels", "gelss"), "rcond": (None, 0.5)},
    ),
    (of_A(linalg.lu), ANY_SHAPE, {"pivot": BOTH}),
    (of_A(linalg.lu_factor), ANY_SHAPE, {"pivot": BOTH}),
    (of_A(linalg.pinv), SQUARE, {"hermitian": BOTH, "rtol": (None, 0.5)}),
    (lambda A, B, upper: linalg.cholesky(A @ A.mT, upper=upper), SQUARE, {"upper": BOTH}),
    (linalg.solve, SQUARE, {"left": BOTH}),
    (lu_solve, SQUARE, {"left": BOTH, "adjoint": BOTH}),
    (linalg.solve_triangular, SQUARE, {"upper": BOTH, "left": BOTH, "unitriangular": BOTH}),
    (torch.cholesky_solve, SQUARE, {"upper": BOTH}),
    *((of_A(op), ANY_SHAPE, {"diagonal": (0, -1)}) for op in (torch.tril, torch.triu)),
    (lambda A, B, diagonal: A.clone().triu_(diagonal), SQUARE, {"diagonal": (0, 1)}),
    (lambda A, B, diagonal: A.clone().tril_(diagonal), SQUARE, {"diagonal": (0, 1)}),
    (lambda A, B, **options: A.unsqueeze(1).diagonal(**options), SQUARE, DIAGONALS),
    (of_A(torch.diag_embed), SQUARE, DIAGONALS),
]


def check_arguments(mesh):
    """Calls that differ in nothing else follow one another, since torch remembers its choices."""
    for op, shapes, choices in ARGUMENTS:
        for (m, n), values in itertools.product(shapes, itertools.product(*choices.values())):
            options = dict(zip(choices, values, strict=True))
            whole = [torch.randn(7, m, k, dtype=torch.float64) for k in (n, 3)]
            found = op(*(distribute_tensor(x, mesh, [Shard(0)]) for x in whole), **options)
            describe = partial("{} for {}x{}: {}".format, options, m, n)
            for x, y in zip(as_tuple(found), as_tuple(op(*whole, **options)), strict=True):
                assert x.shape == y.shape, describe((x.shape, y.shape))
                assert_close(x.full_tensor(), y, msg=describe)


def step(function, A, B):
    A = A.detach().requires_grad_()
    results, routes = routes_of(function, A, B)
    results = [x for x in as_tuple(results) if x.requires_grad]
    return (*results, *torch.autograd.grad(results, A, [x.detach() for x in results])), routes


def second_derivative_of_det(A):
    A = A.detach().requires_grad_()
    det = linalg.det(A)
    (first,) = torch.autograd.grad(det, A, det.detach(), create_graph=True)
    return torch.autograd.grad(first, A, A.detach())[0]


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
    check_arguments(mesh)
    for n in (2, 5):
        whole = torch.randn(7, n, n, dtype=torch.float64)
        sharded = distribute_tensor(whole, mesh, [Shard(0)])
        assert_close(
            second_derivative_of_det(sharded).full_tensor(), second_derivative_of_det(whole)
        )
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


main()
