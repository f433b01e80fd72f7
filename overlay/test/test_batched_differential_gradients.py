# Owner(s): ["module: linear algebra"]
"""No gradient is worse than stock's on the matrices that programs hold.

The reference is stock in double precision. It is computed again for inputs and cotangents that
are off by a rounding error, and how far it moves then is the error that conditioning excuses.
It draws about a third as many matrices as BATCHED_LINALG_MATRICES says.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import linalg
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, run_tests

from batched_linalg_families import exactly_tied
from batched_linalg_losses import DECOMPOSITIONS, LOSSES, READINGS, largest
from batched_linalg_measures import from_stock
from batched_linalg_samples import (
    DEFAULT_MATRICES,
    MATRICES,
    Sample,
    assert_found,
    blurred,
    draws_of,
    faults_in_groups,
    in_last_matrix,
    is_rarer,
    labelled,
    lost_accuracy,
    of_every_family,
)
from batched_linalg_utils import DOUBLES, DTYPES, ROUTES, WORST_RATIO, eps, policy, taking, wide

SQUARES = [(n, n) for n in (1, 2, 3, 4, 5, 8, 9, 17, 33)]
OBLONGS = [(4, 3), (2, 5), (12, 7), (7, 13)]
# Up to this side, the gradient of a square matrix has to take its kernel, if it has one.
SURELY_IN_LANES = 8
# A gradient is right if its relative error is under the first, and wrong if it is over the second.
RIGHT, WRONG = 1e-3, 0.1


def is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def mapped(function, tensors):
    return [function(x) if is_inexact(x) else x for x in tensors]


def nudged(x, by):
    """Off by this much of its norm, in every entry."""
    norm = x.abs().sum(-1) if x.dim() == 3 else x.abs()
    return x + by * norm.reshape(len(x), -1).amax(1).view_as(largest(x)) * torch.randn_like(x)


def with_a_reference(d):
    """At the far ends of double precision's range, stock's formulas overflow or underflow."""
    A, families = of_every_family(d)
    rows = (largest(A).log10().abs() < 40).flatten().numpy()
    return A[rows], families[rows]


def gradients_and_choice(function, arguments, cotangents):
    leaves = mapped(lambda x: x.detach().requires_grad_(), arguments)
    results, count = function(*leaves), len(leaves[0])
    pairs = [(x, c) for x, c in zip(results, cotangents, strict=True) if x.requires_grad]
    gradients = torch.autograd.grad(
        [x for x, _ in pairs], [*filter(is_inexact, leaves)], [c for _, c in pairs]
    )
    choice = torch.zeros(count, dtype=torch.float64)
    for x in (x.reshape(count, -1).double() for x in results if not is_inexact(x)):
        choice += (x * torch.arange(1, 1 + x.size(1)).double().sin()).sum(1)
    return [*(wide(G).reshape(count, -1) for G in gradients), choice]


def differentiate(function, arguments, cotangents):
    """Each argument's gradient, flattened, and then a number that stands for the integer results.

    All are NaN for a matrix for which the function or its gradient raises.
    """
    try:
        return gradients_and_choice(function, arguments, cotangents)
    except linalg.LinAlgError:
        if len(arguments[0]) == 1:
            shapes = [
                *(wide(x).reshape(1, -1) for x in filter(is_inexact, arguments)),
                torch.ones(1),
            ]
            return [x * math.nan for x in shapes]
    halves = (zip(*(x.chunk(2) for x in xs), strict=True) for xs in (arguments, cotangents))
    parts = [differentiate(function, *half) for half in zip(*halves, strict=True)]
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def relative_errors(gradients, reference):
    """The worst over the arguments. It is Inf unless both are finite."""
    errors = []
    for G, right in zip(gradients, reference, strict=True):
        error = (G - right).abs().amax(1)
        errors.append((error / right.abs().amax(1)).where(error != 0, 0))
    return torch.stack(errors).nan_to_num(math.inf, math.inf).amax(0).numpy()


def all_finite(gradients):
    return torch.cat(gradients, 1).isfinite().all(1).numpy()


def cotangents_for(results):
    """Those of a loss whose size is between 0.001 and 1."""
    scale = 1000 ** -torch.rand(len(results[0]))
    return mapped(lambda x: torch.randn_like(x) * scale.view_as(largest(x)) / largest(x), results)


def measure(loss, arguments):
    """Gives what stock achieves for each matrix, and a function that measures any other."""
    unit = eps(arguments[0])
    with policy("stock"):
        cotangents = cotangents_for(loss.reference(*arguments))
        precise = mapped(wide, arguments), mapped(wide, cotangents)
        *right, choice = differentiate(loss.reference, *precise)
    has_a_size = all_finite(right) & (right[0] != 0).any(1).numpy()

    def outcome(function, inputs=(arguments, cotangents)):
        *gradients, chosen = differentiate(function, *inputs)
        comparable = has_a_size & ~((chosen - choice).abs() > 1e-9).numpy()
        error = relative_errors(gradients, right)
        return Sample(error=error, finite=all_finite(gradients), comparable=comparable)

    def worst_error(function, change, inputs):
        changed = ([mapped(change, tensors) for tensors in inputs] for _ in range(3))
        return np.max([outcome(function, x).error for x in changed], 0)

    with policy("stock"):
        stock = outcome(loss.function)
        conditioning = unit + worst_error(
            loss.reference, lambda x: nudged(x, max(unit, 1e-15)), precise
        )
        # Where stock is right by luck, it is wrong for other last digits.
        again = worst_error(loss.function, lambda x: blurred(x, 4), (arguments, cotangents))
    worst = np.maximum(stock.error, again)
    stock.usual_error = np.maximum(unit, stock.error)
    if arguments[0].dtype in DOUBLES:
        # Here stock is its own reference, so its error shows only in the other tries.
        conditioning = worst = np.maximum(conditioning, again)
        stock.usual_error = np.maximum(unit, again)
    stock.is_right = worst < RIGHT
    stock.excused = np.maximum(conditioning, np.where(np.isfinite(worst), worst, 0))
    return stock, outcome


def faults_of_gradients(ours, stock):
    ours, stock = ours[ours.comparable], stock[ours.comparable]
    if (stock.is_right & ~ours.finite).any():
        yield "a gradient that is not finite, where stock's is right"
    if (wrong := stock.is_right & ours.finite & (ours.error > WRONG)).any():
        yield f"an error of {ours.error[wrong].max():.3g}, where stock's gradient is right"
    # Where rounding can move a gradient far, a few tries do not show how far.
    determined = ours.finite & (WORST_RATIO * stock.excused < WRONG)
    if (ratios := ours.error[determined] / stock.excused[determined]).max(initial=0) > WORST_RATIO:
        yield f"an error {ratios.max():.3g} times what conditioning excuses"
    both = ours.finite & stock.is_right
    yield from lost_accuracy(ours.error[both], stock.usual_error[both])


def shapes_for(square, largest_side):
    return [mn for mn in SQUARES + OBLONGS * (not square) if max(mn) <= largest_side]


def on_route(route, loss, d):
    has_kernel = loss.route and route == "lanes" and d.m == d.n <= SURELY_IN_LANES
    return taking(route, loss.route) if has_kernel else policy(route)


def faults_on_structured_matrices(name, dtype, matrices, spoiled=lambda function: function):
    loss, samples = LOSSES[name], {route: [] for route in ROUTES}
    share = matrices / (4 * len(LOSSES) * len(DTYPES))
    for d in draws_of(name, dtype, shapes_for(loss.square, loss.largest_side), share):
        A, families = with_a_reference(d)
        arguments = from_stock(loss.arguments, A)
        if loss.suits:
            rows = from_stock(loss.suits, arguments[0])
            arguments, families = [x[rows] for x in arguments], families[rows]
        stock, outcome = measure(loss, arguments)
        for route in ROUTES:
            with on_route(route, loss, d):
                samples[route].append(
                    (labelled(d, families), outcome(spoiled(loss.function)), stock)
                )
    return faults_by_route(faults_of_gradients, samples)


def faults_by_route(check, samples):
    found = []
    for route, rows in samples.items():
        labels, ours, stock = map(Sample.joined, zip(*rows, strict=True))
        found += [f"{route}, {fault}" for fault in faults_in_groups(check, labels, ours, stock)]
    return sorted(found)


def least_gap(A, values):
    """In units of the values' own rounding. A long matrix has a further singular value of zero."""
    if A.size(-2) != A.size(-1):
        values = torch.nn.functional.pad(values, (0, 1))
    gaps = values.diff().abs() / values[:, 1:].abs().maximum(values[:, :-1].abs())
    return (gaps.nan_to_num(0).amin(1) / eps(A)).numpy()


def faults_at_ties(reads, ours, stock):
    """See Note [Gradients at ties]."""
    is_wrong, was_wrong = (x.finite & (x.error > WRONG) for x in (ours, stock))
    if reads in ("values", "span"):
        if (missing := ~ours.finite | is_wrong).any():
            yield f"no true gradient for {missing.sum()} of {len(missing)}"
        return
    if (is_wrong & (ours.gap == 0) & ~was_wrong).any():
        yield "a wrong gradient that is finite at an exact tie"
    # Where rounding has broken a tie, it also decides which side is wrong.
    if reads != "turns":
        if is_rarer(was_wrong, is_wrong):
            yield f"{is_wrong.sum()} wrong gradients near ties, against {was_wrong.sum()}"
        # Within the last digits of a value, stock is right by luck, and NaN is the better answer.
        apart = np.minimum(ours.gap, stock.gap) > 8
        is_right, was_right = (apart & (x.error <= WRONG) for x in (ours, stock))
        if is_rarer(is_right, was_right):
            yield f"{is_right.sum()} right gradients near ties, against {was_right.sum()}"


def faults_on_ties(name, reads, dtype, matrices, spoiled=lambda function: function):
    """The reference is the gradient at a matrix nearby, whose ties are broken."""
    decompose, samples = DECOMPOSITIONS[name], {route: [] for route in ROUTES}
    shapes = [
        mn
        for mn in shapes_for(LOSSES[name].square, min(17, LOSSES[name].largest_side))
        if min(mn) > 1
    ]
    share = matrices / (8 * len(DECOMPOSITIONS) * len(READINGS) * len(DTYPES))
    for d in draws_of(f"{name} {reads}", dtype, shapes, share):
        A, families = with_a_reference(d)
        tied = exactly_tied(replace(d, count=4 * d.count))
        A, families = torch.cat([A, tied]), np.append(families, ["exactly_tied"] * len(tied))
        (A,) = LOSSES[name].arguments(A)
        A, families = A[A.flatten(1).any(1)], families[A.flatten(1).any(1)]
        size = largest(A)[:, 0]

        def function(A, size=size):
            U, values, Vh = decompose(A)
            return (READINGS[reads](U, values / size, Vh),)

        weights = torch.randn_like(A)
        if reads == "both_from_zero":  # A diagonal matrix's values get a cotangent of zero too.
            weights.diagonal(0, 1, 2).zero_()
        if reads == "values":
            weights = 1 + torch.rand_like(size[:, 0])
        # Stock's complex gradients have an error that does not shrink as the matrix grows.
        nearby = [nudged(wide(A) / size[:, None], 1e-9)], [wide(weights)]
        right = from_stock(differentiate, partial(function, size=1), *nearby)[0] / size

        def outcome(function, A=A, weights=weights, right=right, size=size):
            G, _ = differentiate(function, [A], [weights])
            # The true gradient may be zero, so errors are also relative to its usual size.
            error = (G - right).abs().amax(1) / (right.abs().amax(1) + 1 / size[:, 0])
            gap = least_gap(A, decompose(A)[1])
            return Sample(error=error.numpy(), finite=all_finite([G]), gap=gap)

        stock = from_stock(outcome, function)
        for route in ROUTES:
            with on_route(route, LOSSES[name], d):
                samples[route].append((labelled(d, families), outcome(spoiled(function)), stock))
    return faults_by_route(partial(faults_at_ties, reads), samples)


class TestGradientsAgainstStock(TestCase):
    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("name", LOSSES)
    def test_structured_matrices(self, device, dtype, name):
        found = faults_on_structured_matrices(name, dtype, MATRICES)
        self.assertFalse(found, "\n" + "\n".join(found))

    @onlyCPU
    @dtypes(*DTYPES)
    @parametrize("name", DECOMPOSITIONS)
    @parametrize("reads", READINGS)
    def test_ties(self, device, dtype, name, reads):
        found = faults_on_ties(name, reads, dtype, MATRICES)
        self.assertFalse(found, "\n" + "\n".join(found))


def with_fault(spoil, function):
    """The function, with spoil(G, A) for the gradient G of its first argument A."""

    def spoiled(A, *others):
        A.register_hook(lambda G: spoil(G, A.detach()))
        return function(A, *others)

    return spoiled


def where_values_are_close(spoil):
    """Spoils only the gradients of matrices with values that are close, but not equal."""

    def spoiled(G, A):
        gaps = linalg.eigh(A).eigenvalues.diff().amin(1)[:, None, None]
        return G.where((gaps == 0) | (gaps > 1e-3 * largest(A)), spoil(G))

    return spoiled


# Each has a loss, what spoils its gradient, and the words of the check that has to notice.
PLANTED = {
    "zeroed": ("solve", lambda G, A: 0 * G, "where stock's gradient is right"),
    "negated": ("svd", lambda G, A: -G, "where stock's gradient is right"),
    "transposed": ("det", lambda G, A: G.mT, "where stock's gradient is right"),
    "nan": ("inv", lambda G, A: in_last_matrix(G, math.nan), "not finite"),
    "slightly_off": ("qr", lambda G, A: in_last_matrix(G, 1.01), "conditioning excuses"),
    "less_accurate": ("cholesky", lambda G, A: blurred(G, 16), "less accurate"),
}
PLANTED_AT_TIES = {
    "nan_for_values": ("values", lambda G, A: in_last_matrix(G, math.nan), "no true gradient"),
    "zero_for_a_span": ("span", lambda G, A: 0 * G, "no true gradient"),
    "finite_for_turns": ("turns", lambda G, A: G.nan_to_num(0, 0, 0), "at an exact tie"),
    "finite_for_both": ("both", lambda G, A: G.nan_to_num(0, 0, 0), "at an exact tie"),
    "zero_near_ties": ("both", where_values_are_close(torch.zeros_like), "wrong gradients near"),
    "nan_near_ties": ("both", where_values_are_close(lambda G: G * math.nan), "right gradients"),
}


class TestPlantedFaults(TestCase):
    """Each check fails at the default number of matrices."""

    @onlyCPU
    @parametrize("fault", PLANTED)
    def test_structured_matrices(self, device, fault):
        name, spoil, words = PLANTED[fault]
        spoiled = partial(with_fault, spoil)
        found = faults_on_structured_matrices(name, torch.float32, DEFAULT_MATRICES, spoiled)
        assert_found(found, words)

    @onlyCPU
    @parametrize("fault", PLANTED_AT_TIES)
    def test_ties(self, device, fault):
        reads, spoil, words = PLANTED_AT_TIES[fault]
        spoiled = partial(with_fault, spoil)
        assert_found(faults_on_ties("eigh", reads, torch.float32, DEFAULT_MATRICES, spoiled), words)


instantiate_device_type_tests(TestGradientsAgainstStock, globals(), only_for=("cpu", "cuda"))
instantiate_device_type_tests(TestPlantedFaults, globals(), only_for=("cpu", "cuda"))

if __name__ == "__main__":
    run_tests()
