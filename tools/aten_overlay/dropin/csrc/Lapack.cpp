// ATen's LAPACK wrappers, which a stock libtorch hides for complex types. It
// does export LAPACK itself.
#include <ATen/Config.h>
#include <ATen/native/BatchLinearAlgebra.h>
#include <c10/util/complex.h>

#ifdef __AVX__
#include <immintrin.h>
#endif

#if AT_BUILD_WITH_LAPACK()

namespace {

// All of the drop-in is compiled for AVX, and GCC does not always clear the
// registers' upper halves before a call. That slows LAPACK's SSE code.
void leave_avx() {
#ifdef __AVX__
  _mm256_zeroupper();
#endif
}

} // namespace

#define LAPACK_WRAPPERS(prefix, T)                                     \
  extern "C" void prefix##getrf_(int*, int*, void*, int*, int*, int*); \
  extern "C" void prefix##getrs_(                                      \
      char*, int*, int*, void*, int*, int*, void*, int*, int*);        \
  template <>                                                          \
  void at::native::lapackLu(                                           \
      int m, int n, T* a, int lda, int* ipiv, int* info) {             \
    leave_avx();                                                       \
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
    leave_avx();                                                       \
    prefix##getrs_(&trans, &n, &nrhs, a, &lda, ipiv, b, &ldb, info);   \
  }

LAPACK_WRAPPERS(s, float)
LAPACK_WRAPPERS(d, double)
LAPACK_WRAPPERS(c, c10::complex<float>)
LAPACK_WRAPPERS(z, c10::complex<double>)

#endif
