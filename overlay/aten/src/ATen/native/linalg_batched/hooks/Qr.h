#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <string_view>

// The hooks and lane kernels of the QR family: see Note [Batched linalg
// routes].

namespace at::native {
namespace batched {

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

// The shapes of Q and R give the mode. Q is null for R alone.
using qr_fn =
    void (*)(const MatrixBatch& A, const MatrixBatch* Q, const MatrixBatch& R);
using geqrf_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& QR,
    const MatrixBatch& tau);
using householder_product_fn = void (*)(
    const MatrixBatch& H,
    const MatrixBatch& tau,
    const MatrixBatch& Q);
// X = Q C, with the adjoint of Q, its conjugate, both or neither.
using ormqr_fn = void (*)(
    const MatrixBatch& H,
    const MatrixBatch& tau,
    bool adjoint,
    bool conjugated,
    const MatrixBatch& C,
    const MatrixBatch& X);

} // namespace batched

DECLARE_DISPATCH(batched::qr_fn, lanes_qr_stub)
DECLARE_DISPATCH(batched::geqrf_fn, lanes_geqrf_stub)
DECLARE_DISPATCH(
    batched::householder_product_fn,
    lanes_householder_product_stub)
DECLARE_DISPATCH(batched::ormqr_fn, lanes_ormqr_stub)

} // namespace at::native
