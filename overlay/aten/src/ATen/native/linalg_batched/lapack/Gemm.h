#pragma once

#include <ATen/Config.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>

#if AT_BUILD_WITH_LAPACK()

// ATen's own gemm may round float32 to bfloat16, if the user allows it.
#define BATCHED_DECLARE_GEMM(name, T) \
  extern "C" void name(               \
      char*,                          \
      char*,                          \
      int*,                           \
      int*,                           \
      int*,                           \
      T*,                             \
      const T*,                       \
      int*,                           \
      const T*,                       \
      int*,                           \
      T*,                             \
      T*,                             \
      int*)
BATCHED_DECLARE_GEMM(sgemm_, float);
BATCHED_DECLARE_GEMM(dgemm_, double);
BATCHED_DECLARE_GEMM(cgemm_, void);
BATCHED_DECLARE_GEMM(zgemm_, void);
#undef BATCHED_DECLARE_GEMM

namespace at::native::batched {

template <typename E>
struct GemmOperand {
  const E* data;
  int64_t ld;
  bool adjoint = false;
};

// C := factor A B, or C + factor A B. A has `depth` columns.
template <typename E>
void gemm(
    Matrix<E> C,
    real_t<E> factor,
    GemmOperand<E> A,
    GemmOperand<E> B,
    int64_t depth,
    bool adds) {
  const auto routine = [] {
    constexpr bool kSingle = std::is_same_v<real_t<E>, float>;
    if constexpr (is_complex_v<E>) {
      return kSingle ? cgemm_ : zgemm_;
    } else if constexpr (kSingle) {
      return sgemm_;
    } else {
      return dgemm_;
    }
  }();
  char of_A = A.adjoint ? 'c' : 'n', of_B = B.adjoint ? 'c' : 'n';
  int m = static_cast<int>(C.rows), n = static_cast<int>(C.cols),
      k = static_cast<int>(depth), lda = static_cast<int>(A.ld),
      ldb = static_cast<int>(B.ld), ldc = static_cast<int>(C.ld);
  E alpha(factor), beta(real_t<E>(adds ? 1 : 0));
  routine(
      &of_A,
      &of_B,
      &m,
      &n,
      &k,
      &alpha,
      A.data,
      &lda,
      B.data,
      &ldb,
      &beta,
      C.data,
      &ldc);
}

} // namespace at::native::batched

#endif
