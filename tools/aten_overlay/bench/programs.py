"""Small whole programs in plain torch. Each makes its data, and returns the work to time."""

from collections.abc import Callable

import torch
from torch import Tensor, distributions, linalg

Work = Callable[[], Tensor]


def _descend(loss: Callable[..., Tensor], *start: Tensor, steps: int = 3) -> Tensor:
    parameters = [x.clone().requires_grad_() for x in start]
    for _ in range(steps):
        gradients = torch.autograd.grad(loss(*parameters), parameters)
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter -= 0.01 * gradient
    return parameters[0].detach()


def tracking() -> Work:
    """4,000 Kalman filters follow targets in space, for 10 steps."""
    move, noise = torch.eye(6) + 0.1 * torch.ones(3).diag(3), 0.01 * torch.eye(6)
    seen = torch.randn(10, 4000, 3, 1)

    def work() -> Tensor:
        x, P = torch.zeros(4000, 6, 1), torch.eye(6).repeat(4000, 1, 1)
        for position in seen:
            x, P = move @ x, move @ P @ move.T + noise
            gain = linalg.solve(P[:, :3, :3] + torch.eye(3), P[:, :3]).mT
            x, P = x + gain @ (position - x[:, :3]), P - gain @ P[:, :3]
            P = (P + P.mT) / 2
        return x

    return work


def alignment() -> Work:
    """3,000 clouds of 24 points are moved to match others up to a rotation."""
    start, target = torch.randn(2, 3000, 24, 3)

    def loss(cloud: Tensor) -> Tensor:
        centred = cloud - cloud.mean(1, keepdim=True)
        U, _, Vh = linalg.svd(centred.mT @ (target + 3 * start))
        return (centred @ (U @ Vh) - target).square().sum()

    return lambda: _descend(loss, start)


def elasticity() -> Work:
    """20,000 tetrahedra of a neo-Hookean solid relax."""
    rest = torch.eye(3) + 0.05 * torch.randn(20000, 3, 3)

    def energy(edges: Tensor) -> Tensor:
        F = edges @ linalg.inv(rest)
        volume = torch.logdet(F)
        return ((F.mT @ F).diagonal(0, -2, -1).sum(-1) / 2 - volume + volume.square()).sum()

    return lambda: _descend(energy, 1.1 * rest)


def densities() -> Work:
    """A mixture of 8 Gaussians in 6 dimensions is fitted to 20,000 points."""
    points, means = torch.randn(20000, 1, 6), torch.randn(8, 6)

    def loss(means: Tensor, roots: Tensor) -> Tensor:
        parts = distributions.MultivariateNormal(means, roots @ roots.mT)
        log_density: Tensor = parts.log_prob(points)
        return -log_density.logsumexp(-1).mean()

    return lambda: _descend(loss, means, torch.eye(6).repeat(8, 1, 1))


def regression() -> Work:
    """The length scales of 400 Gaussian processes with 24 points are learned."""
    x = torch.rand(400, 24, 1, dtype=torch.float64)
    y = (5 * x).sin()

    def loss(scales: Tensor) -> Tensor:
        L = linalg.cholesky((-((x - x.mT) * scales).square()).exp() + 0.1 * torch.eye(24))
        return (y * torch.cholesky_solve(y, L)).sum() / 2 + L.diagonal(0, -2, -1).log().sum()

    return lambda: _descend(loss, torch.ones(400, 1, 1, dtype=torch.float64))


def covariances() -> Work:
    """A projection is learned that shrinks the logarithms of 500 covariance matrices."""
    signals = torch.randn(500, 16, 64)

    def loss(projection: Tensor) -> Tensor:
        projected = projection @ signals
        values, vectors = linalg.eigh(projected @ projected.mT / 64)
        logarithm: Tensor = (vectors * values.log()[:, None]) @ vectors.mT
        return logarithm.square().mean()

    return lambda: _descend(loss, torch.eye(10, 16))


def control() -> Work:
    """2,000 linear systems are damped, and then checked for stability."""
    start, state = torch.randn(2000, 5, 5) / 2, torch.randn(2000, 5, 1)

    def work() -> Tensor:
        A = _descend(lambda A: (linalg.matrix_exp(A / 2) @ state).square().sum(), start)
        growth: Tensor = linalg.eigvals(A).real.amax(-1)
        return growth

    return work


def surfaces() -> Work:
    """Quadrics are fitted to 5,000 weighted neighbourhoods of 16 points."""
    u, v, height = torch.randn(3, 5000, 16, 1)
    basis = torch.cat([u * u, u * v, v * v, u, v, torch.ones_like(u)], -1)

    def loss(weights: Tensor) -> Tensor:
        fit: Tensor = linalg.lstsq(weights * basis, weights * height).solution
        return (basis @ fit - height).abs().mean()

    return lambda: _descend(loss, torch.ones(5000, 16, 1))


PROGRAMS = (tracking, alignment, elasticity, densities, regression, covariances, control, surfaces)
