# Owner(s): ["module: linear algebra"]
"""Fused regions against eager in higher precision, on OpInfo's samples and on random graphs."""

import itertools
import random

import pytest
import torch
from torch import linalg
from torch.testing._internal.common_utils import (
    TestCase,
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    subtest,
)
from torch.utils._pytree import tree_flatten, tree_unflatten

from fused_graphs import COUNT, check

# The ops of a group are compiled together.
QUICK_GROUPS = (
    "div maximum where sqrt",
    "matmul linalg.cross sum mean amax cat stack diagonal tril flip",
    "linalg.cholesky linalg.solve linalg.det",
)
SLOW_GROUPS = (
    "add sub mul neg abs reciprocal rsqrt minimum clamp sign square",
    "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh sinh cosh erf erfc sigmoid",
    "acos asin atan atan2 acosh asinh atanh hypot pow floor ceil trunc round",
    "copysign fmod remainder floor_divide",
    "eq ne gt ge lt le isnan isinf isfinite signbit logical_and logical_or logical_not",
    "lerp addcmul addcdiv nan_to_num nn.functional.softplus nn.functional.relu",
    "permute transpose reshape expand squeeze unsqueeze narrow select split unbind",
    "diag_embed triu repeat constant_pad_nd slice_scatter select_scatter diagonal_scatter",
    "amin argmax argmin any all var std cumsum softmax log_softmax logsumexp trace",
    "max min sort gather",
    "mm bmm mv dot outer",
    "addmm baddbmm einsum",
    "tensordot linalg.vecdot",
    "linalg.vector_norm nn.functional.normalize",
    "linalg.cholesky_ex cholesky_solve cholesky_inverse",
    "linalg.solve_ex linalg.inv linalg.inv_ex linalg.slogdet",
    "linalg.solve_triangular",
    "linalg.lu_factor linalg.lu_solve",
    "linalg.qr",
    "matrix_exp",
    "linalg.eigh linalg.eigvalsh",
    "linalg.svd linalg.svdvals",
)
SAMPLES_OF_EACH = 3
ENDINGS_OF_SAMPLES = "end of the graph|as long as|1024 entries|by fused|does not pivot"


def entries_of(sample):
    return [x.numel() for x in sample[0] if isinstance(x, torch.Tensor)]


def calls_of(name, dtype):
    """Yields some samples, each as a function of one item's tensors and those tensors."""
    from torch.testing._internal.common_methods_invocations import op_db

    info = next(op for op in op_db if op.name == name)
    # In some releases vmap has no rule for the older name.
    op = linalg.matrix_exp if name == "matrix_exp" else info.op
    samples = info.sample_inputs("cpu", dtype, requires_grad=info.supports_autograd)
    if name.endswith("normalize"):
        # For single numbers the gradient is zero, so the reference would be only rounding errors.
        samples = (s for s in samples if s.input.dim() and s.input.size(s.kwargs.get("dim", 1)) > 1)
    flat = [tree_flatten((s.input, s.args, s.kwargs)) for s in itertools.islice(samples, 200)]
    flat = [x for x in flat if min(entries_of(x)) > 0 and "dtype" not in str(x[1])]
    flat = [x for x in flat if max(entries_of(x)) <= 50] or [min(flat, key=entries_of)]
    for leaves, spec in random.Random(0).sample(flat, min(len(flat), SAMPLES_OF_EACH)):
        places = [k for k, x in enumerate(leaves) if isinstance(x, torch.Tensor)]

        def call(*tensors, leaves=leaves, spec=spec, places=places):
            given = dict(zip(places, tensors, strict=True))
            input, args, kwargs = tree_unflatten([given.get(*x) for x in enumerate(leaves)], spec)
            return op(input, *args, **kwargs)

        yield call, [leaves[k] for k in places]


def orthogonal(A):
    return linalg.qr(A + 4 * torch.eye(A.size(-1), dtype=A.dtype)).Q


def polar_factor(A):
    U, _, Vh = linalg.svd(A)
    return U @ Vh


def positive(A):
    return A @ A.mT + torch.eye(A.size(-1), dtype=A.dtype)


def spread(A):
    """A symmetric matrix whose eigenvalues lie well apart."""
    return (A + A.mT).tanh() / 8 + torch.diag(torch.arange(1.0, A.size(-1) + 1, dtype=A.dtype))


# Each takes two square matrices and one that the batch shares, and keeps them of moderate size.
CHEAP_MOVES = (
    lambda A, B, S: A @ B / 2,
    lambda A, B, S: S @ A.mT - B @ S / 2,
    lambda A, B, S: torch.einsum("...ij,...kj,kl->...il", A, B, S) / 4,
    # Several entries of S count, since the error of a single one can be small by chance.
    lambda A, B, S: A.tril(-1) + B.triu() * S,
    lambda A, B, S: torch.where(A > B, A.sin(), B.cos() * S[0]),
    lambda A, B, S: torch.cat([A[..., 1:], B[..., :1]], -1).flip(-2),
    lambda A, B, S: torch.stack(A.unbind(-1), -2).roll(1, -1) - B.mean(-1, keepdim=True),
    lambda A, B, S: A / (1 + linalg.vector_norm(B, dim=-1, keepdim=True)),
    lambda A, B, S: torch.diag_embed(A.diagonal(0, -2, -1).tanh()) + B.softmax(-1),
    lambda A, B, S: A[..., [-1, 0] + [1] * (A.size(-1) - 2), :] * B.amax(-2, keepdim=True).tanh(),
    lambda A, B, S: (A @ B[..., :1]) * B[..., 0].unsqueeze(-2).clamp(-1, 1),
    lambda A, B, S: (A.flatten(-2) * B.mT.flatten(-2).sigmoid()).view_as(A),
)
FACTORING_MOVES = (
    lambda A, B, S: linalg.cholesky(positive(A), upper=True) - B,
    lambda A, B, S: torch.cholesky_solve(B, linalg.cholesky(positive(A))),
    lambda A, B, S: torch.cholesky_solve(A, linalg.cholesky(positive(S))),
    lambda A, B, S: linalg.solve(spread(A) + B.tanh().triu() / 4, B, left=False),
    lambda A, B, S: (
        linalg.solve((spread(A) + B.tanh().tril() / 4).flip(-2), B[..., 0])[..., None] + A
    ),
    lambda A, B, S: linalg.solve_triangular(spread(A), B, upper=False, left=False),
    lambda A, B, S: linalg.inv(spread(A).flip(-1)) @ B,
    lambda A, B, S: linalg.det(A.tanh())[..., None, None].tanh() * B,
    lambda A, B, S: linalg.slogdet(spread(A).mT.flip(-1))[1][..., None, None].cos() * B,
    lambda A, B, S: orthogonal(A.tanh()) @ B,
    lambda A, B, S: linalg.eigh(spread(A))[1].square() + linalg.eigvalsh(spread(B))[..., None] / 4,
    lambda A, B, S: polar_factor(spread(A) + B.tanh() / 8),
)


def random_graph(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    n, dtype = draw.choice((2, 3, 3, 4, 5)), draw.choice((torch.float32, torch.float64))
    batch = draw.choice(((COUNT,), (COUNT,), (19, 17)))
    moves = [*draw.sample(CHEAP_MOVES, 3), FACTORING_MOVES[seed % len(FACTORING_MOVES)]]
    draw.shuffle(moves)
    others = [draw.randrange(k + 2) for k in range(len(moves))]

    def function(A, B, S):
        values = [A, B]
        for move, other in zip(moves, others, strict=True):
            values.append(move(values[-1], values[other], S))
        return values[-1], values[-2].square().mean()

    A, B = torch.randn(2, *batch, n, n + 1, dtype=dtype)[..., :n]
    inputs = A.contiguous(), draw.choice((B, B.mT.contiguous().mT)), torch.randn(n, n, dtype=dtype)
    return function, [x.requires_grad_() for x in inputs]


def slow(cases):
    return [
        subtest(case, name=str(case).split()[0].replace(".", "_"), decorators=[pytest.mark.slow])
        for case in cases
    ]


class TestFusedOps(TestCase):
    @parametrize(
        "names",
        [*(subtest(x, x.split()[0].replace(".", "_")) for x in QUICK_GROUPS), *slow(SLOW_GROUPS)],
    )
    def test_samples_of_opinfo(self, names):
        calls = [call for name in names.split() for call in calls_of(name, torch.float64)]
        inputs = [
            x.detach().expand(COUNT, *x.shape).clone().requires_grad_(x.requires_grad)
            for _, tensors in calls
            for x in tensors
        ]

        def function(parts, *inputs):
            # The scale makes the items differ, and joins the samples into one region.
            scale, results, rest = parts.sum(-1), [], iter(inputs)
            for call, tensors in calls:
                given = [next(rest) for _ in tensors]
                given = [
                    x * scale.view(-1, *[1] * (x.dim() - 1)) if x.is_floating_point() else x
                    for x in given
                ]
                results.append(torch.vmap(call)(*given))
            return results

        parts = 0.5 - torch.rand(COUNT, 2, dtype=torch.float64) / 100
        traced = torch.fx.experimental.proxy_tensor.make_fx(function)(parts, *inputs)
        for region in check(traced, parts, *inputs, whole=False):
            self.assertRegex(region.ending, ENDINGS_OF_SAMPLES)

    @parametrize("seed", [*range(4), *slow(range(4, 48))])
    def test_a_random_graph(self, seed):
        function, inputs = random_graph(seed)
        for region in check(function, *inputs, whole=False):
            self.assertRegex(region.ending, "end of the graph|as long as|sum over the whole batch")


instantiate_parametrized_tests(TestFusedOps)

if __name__ == "__main__":
    run_tests()
