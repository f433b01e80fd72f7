# Owner(s): ["module: linear algebra"]
"""One differentiable call of each op."""

import torch
from torch import linalg
from torch._dynamo.backends.registry import lookup_backend
from torch._guards import detect_fake_mode
from torch._inductor.compile_fx import V as INDUCTOR

from batched_linalg_gradients import leaves, regular
from batched_linalg_utils import as_tuple


def projector(V):
    return V[..., :1] @ V[..., :1].mH


def triangle(A):
    return A.tril(-1) + 2 * torch.eye(A.size(-1))


# Each takes a regular matrix and right-hand sides. These have a kernel for their gradient.
FUSED = {
    "cholesky": lambda A, B: linalg.cholesky(A @ A.mH, upper=True),
    "cholesky_solve": lambda A, B: torch.cholesky_solve(B, triangle(A)),
    "det": lambda A, B: linalg.det(A),
    "eigh": lambda A, B: projector(linalg.eigh(A + A.mH)[1]),
    "inv": lambda A, B: linalg.inv(A),
    "lstsq": lambda A, B: linalg.lstsq(A[..., :3], B).solution,
    "lu_factor": lambda A, B: linalg.lu_factor(A)[0],
    "matrix_exp": lambda A, B: linalg.matrix_exp(A / 4),
    "pinv": lambda A, B: linalg.pinv(A[..., :3, :]),
    "qr": lambda A, B: linalg.qr(A[..., :3]),
    "slogdet": lambda A, B: linalg.slogdet(A)[1],
    "solve": lambda A, B: linalg.solve(A, B.mT, left=False),
    "solve_triangular": lambda A, B: linalg.solve_triangular(A, B, upper=True, unitriangular=True),
    "svd": lambda A, B: projector(linalg.svd(A[..., :3, :])[0]),
}
OTHERS = {
    "cholesky_inverse": lambda A, B: torch.cholesky_inverse(triangle(A)),
    "eig": lambda A, B: linalg.eig(A)[1].abs().pow(4).sum((-2, -1)),
    "householder_product": lambda A, B: linalg.householder_product(A, B[..., 0]),
    "lu_solve": lambda A, B: linalg.lu_solve(*linalg.lu_factor(A), B),
    "triangular_solve": lambda A, B: torch.triangular_solve(B, A, unitriangular=True)[0],
}
# In these, one matrix serves many systems.
SHARED = {
    "broadcast_matmul": lambda A, B: A[:60, None] @ A[:40],
    "shared_cholesky_solve": lambda A, B: FUSED["cholesky_solve"](*widened(A, B)),
    "shared_lstsq": lambda A, B: linalg.lstsq(widened(A, B)[0][None], widened(A, B)[1]).solution,
    "shared_lu_solve": lambda A, B: OTHERS["lu_solve"](*widened(A, B)),
    "shared_solve": lambda A, B: linalg.solve(*widened(A, B)),
    "shared_solve_triangular": lambda A, B: FUSED["solve_triangular"](*widened(A, B)),
    "vmapped_solve": lambda A, B: torch.vmap(linalg.solve, (None, 0))(*widened(A, B)),
}
STEPS = FUSED | OTHERS | SHARED


def widened(A, B):
    """One system of side 20, at which folding beats lanes."""
    return torch.block_diag(*A[:5]), B.repeat(1, 5, 1)


def system(dtype, batch=100):
    return regular(batch, 4, 4, dtype=dtype), torch.randn(batch, 4, 2, dtype=dtype)


def loss_of(results):
    return sum((x + 1).abs().square().sum() for x in as_tuple(results))


def gradients(function, inputs, wanted=(True, True)):
    arguments = leaves(inputs, wanted)
    loss = loss_of(function(*arguments))
    sources = [x for x in arguments if x.requires_grad]
    return torch.autograd.grad(loss, sources, allow_unused=True)


def saved_by(function, inputs):
    """The shape and dtype of each tensor that the call saves."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append((x.shape, x.dtype)), id):
        function(*leaves(inputs, (True, True)))
    return saved


def as_inductor_traces(graph, inputs):
    """It generates no code, which would take most of the time."""
    with INDUCTOR.set_fake_mode(detect_fake_mode(inputs)):
        return lookup_backend("aot_eager")(graph, inputs)


def compiled(function, backend=as_inductor_traces, **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **options)
