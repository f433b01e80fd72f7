#pragma once

#include <ATen/native/linalg_batched/kernels/Lstsq.h>

namespace at::native::batched {

// Solves every system by LAPACK. `flops` estimates the work for one of them.
void lstsq_lapack(const MatrixBatch& A, const LeastSquares&, double flops);

// Solves only the system with this index.
void lstsq_lapack_one(const MatrixBatch& A, const LeastSquares&, int64_t index);

} // namespace at::native::batched
