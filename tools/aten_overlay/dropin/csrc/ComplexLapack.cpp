// A stock libtorch exports ATen's LAPACK wrappers for real types only, as
// c10::complex has hidden visibility. It does export LAPACK itself.
#include <ATen/Config.h>
#include <ATen/native/BatchLinearAlgebra.h>
#include <c10/util/complex.h>

#if AT_BUILD_WITH_LAPACK()

#define COMPLEX_LAPACK(prefix, T)                                      \
  extern "C" void prefix##getrf_(int*, int*, void*, int*, int*, int*); \
  extern "C" void prefix##getrs_(                                      \
      char*, int*, int*, void*, int*, int*, void*, int*, int*);        \
  template <>                                                          \
  void at::native::lapackLu(                                           \
      int m, int n, T* a, int lda, int* ipiv, int* info) {             \
    prefix##getrf_(&m, &n, a, &lda, ipiv, info);                       \
  }                                                                    \
  template <>                                                          \
  void at::native::lapackLuSolve(                                      \
      char trans,                                                      \
      int n,                                                           \
      int nrhs,                                                        \
      T* a,                                                            \
      int lda,                                                         \
      int* ipiv,                                                       \
      T* b,                                                            \
      int ldb,                                                         \
      int* info) {                                                     \
    prefix##getrs_(&trans, &n, &nrhs, a, &lda, ipiv, b, &ldb, info);   \
  }

COMPLEX_LAPACK(c, c10::complex<float>)
COMPLEX_LAPACK(z, c10::complex<double>)

#endif
