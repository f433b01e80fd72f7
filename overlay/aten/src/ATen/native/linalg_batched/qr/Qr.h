#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

// The hooks of the QR family: see Note [Batched linalg
// routes].

namespace at::native::batched {

bool try_qr(
    const Tensor& A,
    std::string_view mode,
    const Tensor& Q,
    const Tensor& R);

bool try_geqrf(const Tensor& A, const Tensor& QR, const Tensor& tau);

bool try_householder_product(
    const Tensor& H,
    const Tensor& tau,
    const Tensor& Q);

bool try_ormqr(
    const Tensor& H,
    const Tensor& tau,
    const Tensor& C,
    bool left,
    bool transpose,
    const Tensor& X);

} // namespace at::native::batched
