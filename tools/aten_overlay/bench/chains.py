"""Chains of small-matrix ops, as people write them. Each returns a function and its inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, linalg, randn

Chain = tuple[Callable[..., Any], list[Tensor]]


def _definite(count: int, n: int) -> Tensor:
    A = randn(count, n, n)
    return A @ A.mT / n + torch.eye(n)


def _orthogonal(*shape: int) -> Tensor:
    return linalg.qr(randn(shape)).Q.contiguous()


def _leaf(x: Tensor) -> Tensor:
    return x.requires_grad_()


def kalman(count: int, n: int = 6, m: int = 3) -> Chain:
    """One predict and update for independent tracks that share a model."""

    def step(
        x: Tensor, P: Tensor, z: Tensor, F: Tensor, H: Tensor, Q: Tensor, R: Tensor
    ) -> tuple[Tensor, Tensor]:
        x, P = F @ x, F @ P @ F.mT + Q
        gain = torch.cholesky_solve(H @ P, linalg.cholesky(H @ P @ H.mT + R)).mT
        return x + gain @ (z - H @ x), P - gain @ H @ P

    tracks = [randn(count, n, 1), _definite(count, n), randn(count, m, 1)]
    return step, [*tracks, randn(n, n) / n, randn(m, n), *_definite(1, n), *_definite(1, m)]


def likelihood(count: int, n: int = 4) -> Chain:
    """The loss of a layer that predicts a mean and a full covariance."""

    def loss(mean: Tensor, A: Tensor, y: Tensor) -> Tensor:
        L = linalg.cholesky(A @ A.mT + 0.1 * torch.eye(n, dtype=A.dtype))
        white = linalg.solve_triangular(L, (y - mean).unsqueeze(-1), upper=False)
        log_scale = L.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        return (white.square().sum((-2, -1)) / 2 + log_scale).mean()

    return loss, [_leaf(randn(count, n)), _leaf(randn(count, n, n)), randn(count, n)]


def splats(count: int) -> Chain:
    """Gaussians in space, projected to conics on the screen."""

    def project(q: Tensor, scale: Tensor, centre: Tensor, view: Tensor) -> Tensor:
        w, x, y, z = (q / q.norm(dim=-1, keepdim=True)).unbind(-1)
        entries = [0.5 - y * y - z * z, x * y - w * z, x * z + w * y]
        entries += [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x]
        entries += [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y]
        R = 2 * torch.stack(entries, -1).view(-1, 3, 3)
        u, v, depth = (centre @ view.mT).unbind(-1)
        depth, zero = depth + 9, torch.zeros_like(u)
        entries = [1 / depth, zero, -u / depth**2, zero, 1 / depth, -v / depth**2]
        J = torch.stack(entries, -1).view(-1, 2, 3)
        M = J @ view @ (R * scale.exp().unsqueeze(-2))
        return linalg.inv(M @ M.mT + 0.3 * torch.eye(2, dtype=q.dtype))

    return project, [*(_leaf(randn(count, n)) for n in (4, 3, 3)), _orthogonal(3, 3)]


def rubber(count: int) -> Chain:
    """The neo-Hookean energy of tetrahedra. Its gradient is the force."""

    def energy(corners: Tensor, rest: Tensor) -> Tensor:
        F = (corners[:, 1:] - corners[:, :1]).mT @ rest
        volume = linalg.det(F).log()
        return ((F.square().sum((-2, -1)) - 3) / 2 - volume + 2 * volume.square()).sum()

    corners = torch.eye(4)[:, 1:] + 0.05 * randn(count, 4, 3)
    return energy, [_leaf(corners), torch.eye(3) + 0.05 * randn(count, 3, 3)]


def arm(count: int, joints: int = 7) -> Chain:
    """Where the hand of a robot arm is, and its gradient in the joint angles."""

    def hand(angles: Tensor, links: Tensor) -> Tensor:
        pose = links[0]
        for angle, link in zip(angles.unbind(-1), links[1:], strict=True):
            c, s, o, i = angle.cos(), angle.sin(), torch.zeros_like(angle), torch.ones_like(angle)
            turn = torch.stack([c, -s, o, o, s, c, o, o, o, o, i, o, o, o, o, i], -1)
            pose = pose @ turn.view(-1, 4, 4) @ link
        return pose[:, :3, 3]

    return hand, [_leaf(randn(count, joints)), _orthogonal(joints + 1, 4, 4)]


def regulator(count: int, n: int = 6, m: int = 2, horizon: int = 4) -> Chain:
    """A few steps of the Riccati recursion, for different linear systems."""

    def gains(A: Tensor, B: Tensor, Q: Tensor, R: Tensor) -> tuple[Tensor, Tensor]:
        P = Q
        for _ in range(horizon):
            K = linalg.solve(R + B.mT @ P @ B, B.mT @ P @ A)
            P = Q + A.mT @ P @ (A - B @ K)
        return K, P

    return gains, [randn(count, n, n) / 3, randn(count, n, m), *_definite(1, n), *_definite(1, m)]


def damped_step(count: int, m: int = 6, n: int = 7) -> Chain:
    """A Levenberg-Marquardt step for many small problems."""

    def step(J: Tensor, residual: Tensor, damping: Tensor) -> Tensor:
        H = J.mT @ J
        H = H + torch.diag_embed(damping[:, None] * (1 + H.diagonal(dim1=-2, dim2=-1)))
        return -linalg.solve(H, J.mT @ residual.unsqueeze(-1)).squeeze(-1).clamp(-1, 1)

    return step, [randn(count, m, n), randn(count, m), torch.rand(count) + 0.1]


def kriging(count: int, k: int = 10) -> Chain:
    """A Gaussian process on 10 neighbours, with gradients. It gets a quarter of the batch."""

    def predict(points: Tensor, values: Tensor, lengths: Tensor) -> Tensor:
        x = points / lengths
        distances = (x[:, :, None] - x[:, None]).square().sum(-1)
        K = (-distances / 2).exp() + 0.1 * torch.eye(k, dtype=x.dtype)
        weights = torch.cholesky_solve(values.unsqueeze(-1), linalg.cholesky(K)).squeeze(-1)
        return ((-x.square().sum(-1) / 2).exp() * weights).sum(-1).square().mean()

    count = -(-count // 4)
    return predict, [randn(count, k, 3), randn(count, k), _leaf(torch.tensor([1.0, 1.5, 2.0]))]


def rotations(count: int) -> Chain:
    """The nearest rotation to a network's output, trained towards a target."""

    def loss(M: Tensor, target: Tensor) -> Tensor:
        U, _, Vh = linalg.svd(M)
        flip = torch.cat([torch.ones_like(M[:, 0, :2]), linalg.det(U @ Vh).detach()[:, None]], -1)
        return ((U * flip[:, None]) @ Vh - target).square().mean()

    return loss, [_leaf(torch.eye(3) + 0.2 * randn(count, 3, 3)), _orthogonal(count, 3, 3)]


def normals(count: int, k: int = 16) -> Chain:
    """The plane and the curvature of each point's neighbourhood."""

    def fit(points: Tensor) -> tuple[Tensor, Tensor]:
        centred = points - points.mean(1, keepdim=True)
        values, vectors = linalg.eigh(centred.mT @ centred)
        normal = vectors[..., 0]
        return torch.where(normal[:, 2:] < 0, -normal, normal), values[:, 0] / values.sum(-1)

    return fit, [randn(count, k, 3) * torch.tensor([1, 0.7, 0.1])]


CHAINS: tuple[Callable[[int], Chain], ...] = (
    kalman,
    likelihood,
    splats,
    rubber,
    arm,
    regulator,
    damped_step,
    kriging,
    rotations,
    normals,
)
