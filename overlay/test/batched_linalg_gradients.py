# Owner(s): ["module: linear algebra"]
"""Holds a gradient's kernel and its formula against upstream's formula."""

import itertools

import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from batched_linalg_utils import as_tuple, eps, norm, peak_allocation, policy, taking, wide


def regular(*shape, dtype):
    """Well conditioned, but in need of pivoting."""
    m, n = shape[-2:]
    A = torch.randn(shape, dtype=dtype) / (2 * max(m, n) ** 0.5) + 2 * torch.eye(m, n)
    return A[..., torch.randperm(m), :]


def subsets(count):
    return [flags for flags in itertools.product((True, False), repeat=count) if any(flags)]


def leaves(inputs, flags):
    return [x.detach().requires_grad_(flag) for x, flag in zip(inputs, flags, strict=True)]


def check_against_formula(test, op, function, inputs, cotangent=torch.randn_like):
    """For each choice of the inputs that want a gradient, and of the outputs that have one."""
    for wanted in subsets(len(inputs)):
        arguments = leaves(inputs, wanted)
        sources = [x for x in arguments if x.requires_grad]
        with policy("lanes"):
            results = [x for x in as_tuple(function(*arguments)) if x.requires_grad]
        with policy("stock"):
            of_stock = [x for x in as_tuple(function(*arguments)) if x.requires_grad]
        for used in subsets(len(results)):
            outputs = list(itertools.compress(results, used))
            cotangents = [cotangent(x.detach()) for x in outputs]

            def gradients(outputs, sources=sources, cotangents=cotangents):
                return torch.autograd.grad(
                    outputs, sources, cotangents, retain_graph=True, materialize_grads=True
                )

            with policy("stock"):
                expected = gradients(list(itertools.compress(of_stock, used)))
            with taking("lanes", *[op] * (all(wanted) and all(used))):
                found = gradients(outputs)
            with policy("lapack"):
                found += gradients(outputs)
            for ours, stock in zip(found, expected * 2, strict=True):
                ours, precise = (x if x.dim() > 1 else x[None] for x in (ours, wide(stock)))
                allowed = 200 * max(ours.shape[-2:]) * eps(ours) * (norm(precise).max() + 0.1)
                test.assertLessEqual(
                    (ours - precise).abs().max(), allowed, f"{op} {[x.shape for x in inputs]}"
                )


def check_at_each_size(test, op, calls, dtype):
    """calls(batch, n, dtype) yields functions, each with its inputs."""
    for n, batch in ((1, (9,)), (2, ()), (3, (2, 11)), (5, (1,)), (8, (19,)), (17, (3,))):
        for function, inputs in calls(batch, n, dtype):
            check_against_formula(test, op, function, inputs)


def check_derivatives(test, op, function, inputs):
    """The kernel and the formula both match finite differences, also under checkpointing."""
    inputs = leaves(inputs, [True] * len(inputs))
    with taking("lanes", op):
        test.assertTrue(gradcheck(function, inputs, fast_mode=True))
        test.assertTrue(gradgradcheck(function, inputs, fast_mode=True))

    def loss(*inputs):
        return sum(x.abs().square().sum() for x in as_tuple(function(*inputs)))

    expected = torch.autograd.grad(loss(*inputs), inputs)
    for route in ("lanes", "lapack"):
        with policy(route):
            value = checkpoint(loss, *inputs, use_reentrant=False)
            test.assertEqual(torch.autograd.grad(value, inputs), expected)


def check_memory(test, op, function, inputs):
    inputs = leaves(inputs, [True] * len(inputs))

    def step():
        results = [x for x in as_tuple(function(*inputs)) if x.requires_grad]
        torch.autograd.grad(results, inputs, [x.detach() for x in results])

    with policy("stock"):
        allowed = peak_allocation(step)
    with taking("lanes", op):
        test.assertLessEqual(peak_allocation(step), allowed)
