"""Whole programs, most on public libraries. Each makes its data, and returns the work to time.

The work returns what must agree between stock and the overlay, by name. That includes each gradient
itself, since a loss after a few small steps hardly shows a wrong one, and Adam ignores their scale.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, distributions, linalg

Results = dict[str, Tensor]
Work = Callable[[], Results]

F64 = torch.float64


def _differentiate(loss: Tensor, x: Tensor) -> Results:
    return {"loss": loss.detach(), "gradient": torch.autograd.grad(loss, x)[0]}


def _train(
    parameters: Sequence[Tensor],
    loss: Callable[[], Tensor],
    steps: int,
    make_optimizer: Callable[..., Any] = torch.optim.Adam,
) -> Results:
    """The first gradients and the last loss. Adam magnifies the rounding of later gradients."""
    optimizer, results = make_optimizer(parameters, 0.01), {}
    for step in range(steps):
        optimizer.zero_grad()
        value = loss()
        value.backward()
        if step == 0:
            results = {f"gradient {i}": x.grad.clone() for i, x in enumerate(parameters)}
        optimizer.step()
    return results | {"loss": value.detach()}


def kalman(dim: int = 2, order: int = 1) -> Work:
    """torch-kf filters and smooths 5,000 tracks."""
    import torch_kf.ckf

    model = torch_kf.ckf.constant_kalman_filter(1.0, 0.5, dim=dim, order=order)
    n, seen = model.state_dim, torch.randn(20, 5000, dim, 1).cumsum(0)
    start = torch_kf.GaussianState(torch.zeros(5000, n, 1), 10 * torch.eye(n).repeat(5000, 1, 1))
    return lambda: {"tracks": model.rts_smooth(model.filter(start, seen, return_all=True)).mean}


def spd_embedding(count: int = 128, n: int = 22) -> Work:
    """geoopt moves covariance matrices towards their targets."""
    import geoopt

    space, A = geoopt.SymmetricPositiveDefinite(), torch.randn(2, count, n, 2 * n, dtype=F64)
    start, target = A @ A.mT / n + 0.1 * torch.eye(n)

    def work() -> Results:
        point = geoopt.ManifoldParameter(start.clone(), manifold=space)
        return _train(
            [point],
            lambda: space.dist(point, target).square().sum(),
            3,
            geoopt.optim.RiemannianAdam,
        )

    return work


def gaussian_head() -> Work:
    """A layer predicts a full 4x4 covariance for each of 8,192 samples."""
    x, y, start = torch.randn(8192, 16), torch.randn(8192, 4), torch.randn(16, 20) / 4
    prior = distributions.MultivariateNormal(torch.zeros(4), torch.eye(4))

    def work() -> Results:
        weights = start.clone().requires_grad_()

        def loss() -> Tensor:
            out = x @ weights
            A = out[:, 4:].view(-1, 4, 4)
            q = distributions.MultivariateNormal(out[:, :4], A @ A.mT + 0.1 * torch.eye(4))
            return (distributions.kl_divergence(q, prior) - q.log_prob(y)).mean()

        return _train([weights], loss, 3)

    return work


def mixture() -> Work:
    """16 Gaussians with full 8x8 covariances are fitted to 10,000 points."""
    x, start = torch.randn(10000, 8), torch.randn(16, 8)
    equal = distributions.Categorical(torch.ones(16))

    def work() -> Results:
        means, A = start.clone().requires_grad_(), torch.eye(8).repeat(16, 1, 1).requires_grad_()

        def loss() -> Tensor:
            parts = distributions.MultivariateNormal(means, A @ A.mT + 1e-3 * torch.eye(8))
            return -distributions.MixtureSameFamily(equal, parts).log_prob(x).mean()

        return _train([means, A], loss, 5)

    return work


def dynamics() -> Work:
    """The gradient of a step of 4,096 linear systems."""
    A, x = (0.3 * torch.randn(4096, 4, 4)).requires_grad_(), torch.randn(4096, 4, 1)
    return lambda: _differentiate((linalg.matrix_exp(A) @ x).square().sum(), A)


def gaussian_processes(count: int = 256, n: int = 32) -> Work:
    """GPyTorch fits independent exact GPs."""
    import gpytorch as gp

    x, batch = torch.rand(count, n, 3, dtype=F64), torch.Size([count])
    y = (6 * x).sin().sum(-1) + 0.1 * torch.randn(count, n)

    class Model(gp.models.ExactGP):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(x, y, gp.likelihoods.GaussianLikelihood(batch_shape=batch))
            self.mean = gp.means.ConstantMean(batch_shape=batch)
            self.kernel = gp.kernels.ScaleKernel(
                gp.kernels.RBFKernel(ard_num_dims=3, batch_shape=batch), batch_shape=batch
            )

        def forward(self, x: Tensor) -> Any:
            return gp.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    def work() -> Results:
        model = Model().double()
        fit = gp.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
        return _train(list(model.parameters()), lambda: -fit(model(x), y).sum(), 5)

    return work


def camera_poses() -> Work:
    """PyPose's EPnP for 1,000 cameras with 20 points each."""
    import pypose

    points = torch.randn(1000, 20, 3) + torch.tensor([0, 0, 8.0])
    K = torch.tensor([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
    poses = pypose.randn_SE3(1000, sigma=0.1)
    pixels = pypose.point2pixel(points, K, poses) + 0.3 * torch.randn(1000, 20, 2)
    solve = pypose.module.EPnP(K, refine=False)
    return lambda: {"pose": solve(points, pixels).matrix().median(0).values}


def registration() -> Work:
    """RoMa aligns 5,000 clouds of 20 points, with the gradient."""
    import roma

    x = torch.randn(5000, 20, 3, requires_grad=True)
    y = x.detach() @ roma.random_rotmat(5000).mT + 0.01 * torch.randn(5000, 20, 3)

    def work() -> Results:
        R, t = roma.rigid_points_registration(x, y)
        return _differentiate((x @ R.mT + t[:, None] - y).square().sum(), x)

    return work


def homographies() -> Work:
    """kornia's weighted DLT for 1,024 sets of 32 matches, with the gradient."""
    from kornia.geometry import find_homography_dlt

    u, weights = torch.rand(1024, 32, 2), torch.rand(1024, 32, requires_grad=True)
    v = u + 0.01 * torch.randn_like(u)
    return lambda: _differentiate(
        find_homography_dlt(u, v, weights, solver="svd").square().sum(), weights
    )


def plasticity(side: int = 10) -> Work:
    """torch-fem stretches a cube of 729 elements past its yield point."""
    from torchfem import Solid
    from torchfem.materials import IsotropicPlasticity3D
    from torchfem.mesh import cube_hexa

    torch.set_default_dtype(F64)
    steel = IsotropicPlasticity3D(1000.0, 0.3, lambda q: 20 + 100 * q, lambda q: 100.0)

    def work() -> Results:
        nodes, elements = cube_hexa(side, side, side)
        model = Solid(nodes, elements, steel)
        model.constraints[nodes[:, 0] == 0, :] = True
        model.constraints[nodes[:, 0] == 1, 0] = True
        model.displacements[nodes[:, 0] == 1, 0] = 0.03
        steps = torch.linspace(0, 1, 3)
        return {
            "displacement": model.solve(method="cg", preconditioner="jacobi", increments=steps)[0]
        }

    return work


def beamformer() -> Work:
    """A mask-based MVDR beamformer for 8 microphones, with the gradient, in complex numbers."""
    shape, C = (4, 257, 8), torch.complex64
    spectrum = torch.randn(*shape, 1, dtype=C) * torch.randn(
        4, 257, 1, 100, dtype=C
    ) + 0.5 * torch.randn(*shape, 100, dtype=C)
    logits = torch.randn(4, 257, 1, 100, requires_grad=True)

    def work() -> Results:
        mask = logits.sigmoid()
        speech, noise = (
            (spectrum * m) @ spectrum.mH / m.sum(-1, keepdim=True) for m in (mask, 1 - mask)
        )
        steer = linalg.eigh(speech).eigenvectors[..., -1:]
        steer = steer / steer[..., :1, :]
        w = linalg.solve(noise + 1e-3 * torch.eye(8), steer)
        return _differentiate(((w / (steer.mH @ w)).mH @ spectrum).abs().square().mean(), logits)

    return work


def riccati(count: int = 128, n: int = 12, m: int = 4) -> Work:
    """The gradient of 25 steps of LQR, for systems the size of a quadrotor's."""
    A = (torch.eye(n) + 0.03 * torch.randn(count, n, n)).double().requires_grad_()
    B, Q, R = (
        0.2 * torch.randn(count, n, m, dtype=F64),
        torch.eye(n, dtype=F64),
        torch.eye(m, dtype=F64),
    )

    def work() -> Results:
        P = Q
        for _ in range(25):
            K = torch.cholesky_solve(B.mT @ P @ A, linalg.cholesky(R + B.mT @ P @ B))
            P = Q + A.mT @ P @ (A - B @ K)
            P = (P + P.mT) / 2
        return _differentiate(K.square().sum() + P.sum(), A)

    return work


PROGRAMS = (
    kalman,
    spd_embedding,
    gaussian_head,
    mixture,
    dynamics,
    gaussian_processes,
    camera_poses,
    registration,
    homographies,
    plasticity,
    beamformer,
    riccati,
)
