"""Three of the chains, written by hand in NVIDIA Warp, which runs them on one thread.

They use what their author knows and a compiler cannot: the gradient is derived on paper, symmetric
systems are solved without pivoting, and nothing is checked. Numba was slower on two of the three.
"""

# Warp reads the kernels' annotations, which are calls.
# mypy: disable-error-code="valid-type, untyped-decorator, index, operator, name-defined"

from collections.abc import Callable
from typing import Any

import torch
import warp as wp
from torch import Tensor

wp.config.log_level = wp.LOG_ERROR
wp.set_module_options({"enable_backward": False, "fast_math": True, "optimization_level": 3})
wp.init()

vec6, vec7 = (wp.types.vector(n, wp.float32) for n in (6, 7))
mat36, mat66, mat67 = (wp.types.matrix(shape, wp.float32) for shape in ((3, 6), (6, 6), (6, 7)))

Step = Callable[[], list[Tensor]]


@wp.kernel
def _kalman(
    x: wp.array(dtype=vec6),
    P: wp.array(dtype=mat66),
    z: wp.array(dtype=wp.vec3),
    F: mat66,
    H: mat36,
    Q: mat66,
    R: wp.mat33,
    new_x: wp.array(dtype=vec6),
    new_P: wp.array(dtype=mat66),
) -> None:
    t = wp.tid()
    mean = F @ x[t]
    C = F @ P[t] @ wp.transpose(F) + Q
    HC = H @ C
    gain = wp.transpose(wp.inverse(HC @ wp.transpose(H) + R) @ HC)
    new_x[t] = mean + gain @ (z[t] - H @ mean)
    new_P[t] = C - gain @ HC


@wp.kernel
def _rubber(
    corners: wp.array2d(dtype=wp.vec3),
    rest: wp.array(dtype=wp.mat33),
    energy: wp.array(dtype=wp.float32),
    force: wp.array2d(dtype=wp.vec3),
) -> None:
    t = wp.tid()
    apex = corners[t, 0]
    edges = wp.matrix_from_cols(corners[t, 1] - apex, corners[t, 2] - apex, corners[t, 3] - apex)
    F = edges @ rest[t]
    volume = wp.log(wp.determinant(F))
    energy[t] = (wp.ddot(F, F) - 3.0) / 2.0 - volume + 2.0 * volume * volume
    pulls = rest[t] @ (wp.transpose(F) + (4.0 * volume - 1.0) * wp.inverse(F))
    force[t, 0] = -(pulls[0] + pulls[1] + pulls[2])
    for i in range(3):
        force[t, i + 1] = pulls[i]


@wp.kernel
def _damped_step(
    J: wp.array(dtype=mat67),
    residual: wp.array(dtype=vec6),
    damping: wp.array(dtype=wp.float32),
    step: wp.array(dtype=vec7),
) -> None:
    t = wp.tid()
    H = wp.transpose(J[t]) @ J[t]
    x = residual[t] @ J[t]
    for i in range(7):
        H[i, i] += damping[t] * (1.0 + H[i, i])
    # Elimination keeps the upper triangle only. The loops are unrolled, so the tests cost nothing.
    for k in range(7):
        H[k, k] = 1.0 / H[k, k]
        for i in range(7):
            if wp.static(i > k):
                factor = H[k, i] * H[k, k]
                x[i] -= factor * x[k]
                for j in range(7):
                    if wp.static(j >= i):
                        H[i, j] -= factor * H[k, j]
    for k in range(6, -1, -1):
        for j in range(7):
            if wp.static(j > k):
                x[k] -= H[k, j] * x[j]
        x[k] *= H[k, k]
    for i in range(7):
        x[i] = -wp.clamp(x[i], -1.0, 1.0)
    step[t] = x


def _launcher(kernel: Any, *tensors: Tensor) -> Callable[[], None]:
    """The arguments are converted, and the results allocated, ahead of the clock."""

    def converted(x: Tensor, kind: Any) -> Any:
        if not isinstance(kind, wp.array):
            return kind(*x.flatten().tolist())
        return wp.from_torch(x.detach().squeeze(-1) if x.dim() > 1 else x, dtype=kind.dtype)

    arguments = [converted(x, a.type) for x, a in zip(tensors, kernel.adj.args, strict=True)]
    command = wp.launch(kernel, len(tensors[0]), arguments, device="cpu", record_cmd=True)
    # The default argument keeps alive what the command points to.
    return lambda arguments=arguments: command.launch()  # type: ignore[misc]


def kalman(*inputs: Tensor) -> Step:
    results = [torch.empty_like(x) for x in inputs[:2]]
    launch = _launcher(_kalman, *inputs, *results)

    def step() -> list[Tensor]:
        launch()
        return results

    return step


def rubber(corners: Tensor, rest: Tensor) -> Step:
    energies, force = torch.empty(len(corners)), torch.empty_like(corners)
    launch = _launcher(_rubber, corners, rest, energies, force)

    def step() -> list[Tensor]:
        launch()
        return [energies.sum(), force]

    return step


def damped_step(J: Tensor, residual: Tensor, damping: Tensor) -> Step:
    result = torch.empty_like(J[:, 0])
    launch = _launcher(_damped_step, J, residual, damping, result)

    def step() -> list[Tensor]:
        launch()
        return [result]

    return step


# Each takes the inputs of the chain of its name.
PEERS: dict[str, Callable[..., Step]] = {f.__name__: f for f in (kalman, rubber, damped_step)}
