"""Divided differences of a function that is known only by calling and differentiating it.

The quotient (f[i] - f[j]) / (x[i] - x[j]) is exact but for the rounding of f, which a narrow gap
magnifies. The mean of the slopes at both ends has no such error, but misses whatever f does in
between, such as a kink. The mean is therefore taken only where the quotient agrees with it to
within rounding. No gap counts as narrow by its size alone.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .jacobian import Map, value_and_jacobian


class Points(NamedTuple):
    """What is known about f at each value. The index of the value comes first, ahead of the batch.

    `size` is what a change of one rounding in every x and in f amounts to, over eps. `is_coarse` is
    1 where f rounds far more than that, as log(1 + x) does for a small x, and 0 elsewhere.
    """

    x: Tensor
    f: Tensor
    slope: Tensor
    size: Tensor
    is_coarse: Tensor


def survey(f: Map, x: Tensor) -> tuple[Points, Tensor]:
    """The points, and the Jacobian with both of its indices ahead of the batch."""
    eps = torch.finfo(x.dtype).eps
    y, jacobian = value_and_jacobian(f, x)
    nudged = x * (1 + 32 * eps)
    with torch.no_grad():
        y_nudged = f(nudged).detach()
    # With the batch last, every op below runs along long rows.
    x, y, step, rise = torch.stack([x, y, nudged - x, y_nudged - y]).movedim(-1, 1).contiguous()
    jacobian = jacobian.movedim(-1, 1).contiguous()
    reach = (jacobian * x).abs().sum(1)
    misfit = (rise - (jacobian * step).sum(1)).abs()
    is_coarse = (misfit > eps * (16 * reach + 2 * y.abs())) | (step == 0)
    slope = jacobian.diagonal(0, 0, 1).movedim(-1, 0)
    return Points(x, y, slope, y.abs() + reach, is_coarse.to(x.dtype)), jacobian


def _divided_differences(a: Points, b: Points) -> Tensor:
    """Between each point of `a` and its partner in `b`, with slopes along the line between them."""
    eps = torch.finfo(a.x.dtype).eps
    gap, rise = a.x - b.x, a.f - b.f
    mean, spread = (a.slope + b.slope) / 2, (a.slope - b.slope).abs() / 2
    steepness, length, size = mean.abs(), a.x.abs() + b.x.abs(), a.size + b.size
    quotient = rise / gap
    discord, misfit = (quotient - mean).abs(), (rise - mean * gap).abs()

    # Cancellation inside f rounds more than its size shows. That is the likelier cause where the
    # quotient departs from the mean by more than a curve with these two slopes would.
    is_coarse = a.is_coarse * b.is_coarse
    hidden = 64 * steepness * length + 4 * size + 16 * is_coarse * (1 + steepness)
    is_rounding = (misfit <= eps * size) | (
        (misfit <= eps * hidden) & (discord > 4 * spread * (spread / steepness))
    )
    # A coarse f changes on a scale far beyond x, so it does not turn between values of one sign.
    is_smooth = (is_coarse * steepness > 0) & (length > gap.abs())
    is_rounding = is_rounding | (is_smooth & (discord > 2 * spread))
    # Slopes far apart have a kink between them, and only the quotient knows where it is.
    is_kink = spread * length > eps ** (1 / 3) / 4 * size
    by_slopes = torch.where(is_kink, quotient.clamp(mean - spread, mean + spread), mean)
    return torch.where(is_rounding, by_slopes, quotient)


def over_differences(points: Points, jacobian: Tensor) -> Tensor:
    """Entry (..., i, j) is (f[i] - f[j]) / (x[i] - x[j]), or its limit. The diagonal is zero."""
    n = points.x.size(0)

    def end(own: Tensor, other: Tensor) -> Points:
        """As one value rises, the other falls."""
        x, f, slope, size, is_coarse = (field.index_select(0, own) for field in points)
        coupling = jacobian.flatten(0, 1).index_select(0, own * n + other)
        return Points(x, f, slope - coupling, size, is_coarse)

    i, j = torch.triu_indices(n, n, 1, device=jacobian.device)
    pairs = _divided_differences(end(i, j), end(j, i))
    place = i.new_zeros(n, n)
    place[i, j] = place[j, i] = torch.arange(1, i.size(0) + 1, device=i.device)
    entries = torch.cat([pairs.new_zeros(1, *pairs.shape[1:]), pairs])
    return entries.index_select(0, place.flatten()).movedim(0, -1).unflatten(-1, (n, n))


def over_sums(points: Points, jacobian: Tensor) -> Tensor:
    """Entry (..., i, j) is (f[i] + f[j]) / (x[i] + x[j]), or its limit, for x that is not negative.

    A singular value passes through zero like an absolute value, while one of its vectors changes
    sign. There is a derivative only if its own f is zero there, and no other f depends on it.
    """
    x, f, slope, size, is_coarse = points
    ratio = _divided_differences(points, Points(-x, -f, slope, size, is_coarse))
    moves_others = (jacobian != 0).sum(0) > (slope != 0)
    ratio = ratio.masked_fill((x == 0) & ((f != 0) | moves_others), torch.nan)
    # Each entry is a mean of two ratios, weighed by their values. Two zeros weigh the same.
    x = x.clamp_min(torch.finfo(x.dtype).tiny)
    part = ratio * (x / (x + x.unsqueeze(1)))
    return (part + part.transpose(0, 1)).movedim((0, 1), (-2, -1))
