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

// Fortran takes everything by address. RWORK(x) is the argument that only the
// complex routines have, with its comma, or nothing.
// For a real matrix, geev takes the imaginary parts of its values in an
// argument of their own. PARTS(x) is that one.
// clang-format off
#define LAPACK_WRAPPERS(p, T, R, RWORK, PARTS, ormqr)                         \
  extern "C" {                                                                \
  void p##getrf_(int*, int*, T*, int*, int*, int*);                           \
  void p##getrs_(char*, int*, int*, T*, int*, int*, T*, int*, int*);          \
  void p##geqrf_(int*, int*, T*, int*, T*, T*, int*, int*);                   \
  void ormqr(char*, char*, int*, int*, int*, T*, int*, T*, T*, int*, T*,      \
      int*, int*);                                                            \
  void p##trsm_(char*, char*, char*, char*, int*, int*, T*, T*, int*, T*,     \
      int*);                                                                  \
  void p##gels_(char*, int*, int*, int*, T*, int*, T*, int*, T*, int*, int*); \
  void p##gelsy_(int*, int*, int*, T*, int*, T*, int*, int*, R*, int*, T*,    \
      int*, RWORK(R*) int*);                                                  \
  void p##gelsd_(int*, int*, int*, T*, int*, T*, int*, R*, R*, int*, T*,      \
      int*, RWORK(R*) int*, int*);                                            \
  void p##gelss_(int*, int*, int*, T*, int*, T*, int*, R*, R*, int*, T*,      \
      int*, RWORK(R*) int*);                                                  \
  void p##geev_(char*, char*, int*, T*, int*, T*, PARTS(T*) T*, int*, T*,     \
      int*, T*, int*, RWORK(R*) int*);                                        \
  }                                                                           \
  template <> void at::native::lapackEig<T, R>(char jobvl, char jobvr, int n, \
      T* a, int lda, T* w, T* vl, int ldvl, T* vr, int ldvr, T* work,         \
      int lwork, R* rwork, int* info) {                                       \
    leave_avx();                                                              \
    p##geev_(&jobvl, &jobvr, &n, a, &lda, w, PARTS(w + n) vl, &ldvl, vr,      \
        &ldvr, work, &lwork, RWORK(rwork) info);                              \
  }                                                                           \
  template <> void at::native::lapackLu(int m, int n, T* a, int lda, int*     \
      ipiv, int* info) {                                                      \
    leave_avx();                                                              \
    p##getrf_(&m, &n, a, &lda, ipiv, info);                                   \
  }                                                                           \
  template <> void at::native::lapackLuSolve(char trans, int n, int k, T* a,  \
      int lda, int* ipiv, T* b, int ldb, int* info) {                         \
    leave_avx();                                                              \
    p##getrs_(&trans, &n, &k, a, &lda, ipiv, b, &ldb, info);                  \
  }                                                                           \
  template <> void at::native::lapackGeqrf(int m, int n, T* a, int lda, T*    \
      tau, T* work, int lwork, int* info) {                                   \
    leave_avx();                                                              \
    p##geqrf_(&m, &n, a, &lda, tau, work, &lwork, info);                      \
  }                                                                           \
  template <> void at::native::lapackOrmqr(char side, char trans, int m, int  \
      n, int k, T* a, int lda, T* tau, T* c, int ldc, T* work, int lwork,     \
      int* info) {                                                            \
    leave_avx();                                                              \
    ormqr(&side, &trans, &m, &n, &k, a, &lda, tau, c, &ldc, work, &lwork,     \
        info);                                                                \
  }                                                                           \
  template <> void at::native::blasTriangularSolve(char side, char uplo, char \
      trans, char diag, int n, int k, T* a, int lda, T* b, int ldb) {         \
    leave_avx();                                                              \
    T one = 1;                                                                \
    p##trsm_(&side, &uplo, &trans, &diag, &n, &k, &one, a, &lda, b, &ldb);    \
  }                                                                           \
  template <> void at::native::lapackGels(char trans, int m, int n, int k, T* \
      a, int lda, T* b, int ldb, T* work, int lwork, int* info) {             \
    leave_avx();                                                              \
    p##gels_(&trans, &m, &n, &k, a, &lda, b, &ldb, work, &lwork, info);       \
  }                                                                           \
  template <> void at::native::lapackGelsy(int m, int n, int k, T* a, int     \
      lda, T* b, int ldb, int* jpvt, R rcond, int* rank, T* work, int lwork,  \
      R* rwork, int* info) {                                                  \
    leave_avx();                                                              \
    p##gelsy_(&m, &n, &k, a, &lda, b, &ldb, jpvt, &rcond, rank, work, &lwork, \
        RWORK(rwork) info);                                                   \
  }                                                                           \
  template <> void at::native::lapackGelsd(int m, int n, int k, T* a, int     \
      lda, T* b, int ldb, R* s, R rcond, int* rank, T* work, int lwork, R*    \
      rwork, int* iwork, int* info) {                                         \
    leave_avx();                                                              \
    p##gelsd_(&m, &n, &k, a, &lda, b, &ldb, s, &rcond, rank, work, &lwork,    \
        RWORK(rwork) iwork, info);                                            \
  }                                                                           \
  template <> void at::native::lapackGelss(int m, int n, int k, T* a, int     \
      lda, T* b, int ldb, R* s, R rcond, int* rank, T* work, int lwork, R*    \
      rwork, int* info) {                                                     \
    leave_avx();                                                              \
    p##gelss_(&m, &n, &k, a, &lda, b, &ldb, s, &rcond, rank, work, &lwork,    \
        RWORK(rwork) info);                                                   \
  }
// clang-format on

#define WITHOUT(x)
#define WITH(x) x,
LAPACK_WRAPPERS(s, float, float, WITHOUT, WITH, sormqr_)
LAPACK_WRAPPERS(d, double, double, WITHOUT, WITH, dormqr_)
LAPACK_WRAPPERS(c, c10::complex<float>, float, WITH, WITHOUT, cunmqr_)
LAPACK_WRAPPERS(z, c10::complex<double>, double, WITH, WITHOUT, zunmqr_)

#endif
