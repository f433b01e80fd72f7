"""Divided differences of a function that is known only by calling and differentiating it.

The quotient (f[i] - f[j]) / (x[i] - x[j]) is exact but for the rounding of f, which a narrow gap
magnifies. The mean of the slopes at both ends has no such error, but misses whatever f does in
between, such as a kink. The mean is therefore taken only where the quotient agrees with it to
within rounding. No gap counts as narrow by its size alone.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .jacobian import Map, value_and_jacobian


class Points(NamedTuple):
    """What is known about f at each value. The index of the value comes first, ahead of the batch.

    `size` is what one rounding of f and of every x amounts to, over eps. Cancellation inside f can
    round far more, as in log(1 + x) for a small x. `grain` is 0 where no such thing was seen,
    COARSE where it was, and FROZEN where f does not even follow a step of hundreds of roundings.
    """

    x: Tensor
    f: Tensor
    slope: Tensor
    size: Tensor
    grain: Tensor


COARSE, FROZEN = 1, 2


def survey(f: Map, x: Tensor) -> tuple[Points, Tensor]:
    """The points, and the Jacobian with both of its indices ahead of the batch."""
    eps = torch.finfo(x.dtype).eps
    y, jacobian = value_and_jacobian(f, x)
    # Two short steps show how closely f follows its own derivative.
    short, long = 16 * eps, 2.0 ** round(math.log2(eps) * 0.6)
    with torch.no_grad():
        rises = [f(x * (1 + step)).detach() - y for step in (short, long)]
    # With the batch last, every op below runs along long rows.
    x, y, *rises = (field.movedim(-1, 0).contiguous() for field in (x, y, *rises))
    jacobian = jacobian.movedim(-1, 1).contiguous()
    terms = jacobian * x
    rate, reach, height = terms.sum(1), terms.abs().sum(1), y.abs()
    near, far = (rises[0] - short * rate).abs(), (rises[1] - long * rate).abs()
    visible = 2 * eps * height
    is_coarse = near.maximum(far) > short / 2 * reach + visible
    is_frozen = far > long / 2 * reach + visible
    slope = jacobian.diagonal(0, 0, 1).movedim(-1, 0)
    return Points(x, y, slope, height + reach, is_coarse.to(x.dtype) + is_frozen), jacobian


def _divided_differences(a: Points, b: Points) -> Tensor:
    """Between each point of `a` and its partner in `b`, with slopes along the line between them."""
    eps = torch.finfo(a.x.dtype).eps
    gap, rise = a.x - b.x, a.f - b.f
    mean, spread = (a.slope + b.slope) / 2, (a.slope - b.slope).abs() / 2
    steepness, length, size = mean.abs(), a.x.abs() + b.x.abs(), a.size + b.size
    quotient, width = rise / gap, gap.abs()
    discord, misfit = (quotient - mean).abs(), (rise - mean * gap).abs()

    # Rounding that the size does not show is the likelier cause where the quotient departs from the
    # mean by more than a plain curve with these two slopes would. A coarse f is taken to have
    # cancelled numbers of about 1, or to be straight across a narrow gap.
    is_coarse = a.grain.maximum(b.grain).clamp_max(COARSE)
    hidden = 16 * steepness * length + 4 * size + 16 * is_coarse * (1 + steepness)
    is_hidden = (misfit <= eps * hidden) | (width < eps ** (1 / 3) * is_coarse * length)
    is_hidden = is_hidden & (discord > 4 * spread * (spread / steepness))
    # A frozen f changes on a scale far beyond x, so it does not turn between values of one sign.
    is_frozen = (a.grain + b.grain == 2 * FROZEN) & (width < length) & (discord > 2 * spread)
    is_rounding = (misfit <= eps * size) | is_hidden | is_frozen

    # Slopes far apart have a kink between them, and only the quotient knows where it is.
    is_kink = spread * length > eps ** (1 / 3) / 4 * size
    by_slopes = torch.where(is_kink, quotient.clamp(mean - spread, mean + spread), mean)
    return torch.where(is_rounding, by_slopes, quotient)


def over_differences(points: Points, jacobian: Tensor) -> Tensor:
    """Entry (..., i, j) is (f[i] - f[j]) / (x[i] - x[j]), or its limit. The diagonal is zero."""
    n = points.x.size(0)

    def end(own: Tensor, other: Tensor) -> Points:
        """As one value rises, the other falls."""
        x, f, slope, size, grain = (field.index_select(0, own) for field in points)
        coupling = jacobian.flatten(0, 1).index_select(0, own * n + other)
        return Points(x, f, slope - coupling, size, grain)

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
    x, f, slope, size, grain = points
    ratio = _divided_differences(points, Points(-x, -f, slope, size, grain))
    moves_others = (jacobian != 0).sum(0) > (slope != 0)
    ratio = ratio.masked_fill((x == 0) & ((f != 0) | moves_others), torch.nan)
    # Each entry is a mean of two ratios, weighed by their values. Two zeros weigh the same.
    x = x.clamp_min(torch.finfo(x.dtype).tiny)
    part = ratio * (x / (x + x.unsqueeze(1)))
    return (part + part.transpose(0, 1)).movedim((0, 1), (-2, -1))
