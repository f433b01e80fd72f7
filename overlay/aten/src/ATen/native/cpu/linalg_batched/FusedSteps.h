#pragma once

#include <ATen/native/cpu/linalg_batched/FusedFunctions.h>

// A step has constant sizes, which its subroutines are to see.
#undef BATCHED_SUBROUTINE
#define BATCHED_SUBROUTINE inline

#include <ATen/native/linalg_batched/algorithms/Cholesky.h>
#include <ATen/native/linalg_batched/algorithms/Eigh.h>
#include <ATen/native/linalg_batched/algorithms/Exponential.h>
#include <ATen/native/linalg_batched/algorithms/FactorGradients.h>
#include <ATen/native/linalg_batched/algorithms/LuFixed.h>
#include <ATen/native/linalg_batched/algorithms/SpectralGradients.h>
#include <ATen/native/linalg_batched/algorithms/Svd.h>

// The algorithms, as a fused region calls them: see Note [Fused regions]. Each
// argument is a dense column-major matrix in the slab, and no two overlap. A
// step is compiled once for its sizes, however often the region calls it.

#define FUSED_STEP __attribute__((flatten, noinline)) static void

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Each pair has the slot to write, and then the slot to read.
template <typename V>
C10_NOINLINE void copy_slots(V* slab, const int (*pairs)[2], int count) {
  for (int k = 0; k < count; ++k) {
    slab[pairs[k][0]] = slab[pairs[k][1]];
  }
}

template <typename V>
struct Steps {
  using In = V* __restrict;
  using Out = V* __restrict;

  static Matrix<V> matrix(V* data, Index rows, Index cols) {
    return {data, rows, cols, rows};
  }
  // An algorithm takes a matrix without rows as absent.
  static Matrix<V> matrix_if(bool present, V* data, Index rows, Index cols) {
    return present ? matrix(data, rows, cols) : matrix(data, 0, 0);
  }
  static V flag(mask_t<V> mask) {
    return select(mask, V(1), V(0));
  }
  static constexpr Triangle triangle(bool upper) {
    return upper ? Triangle::Upper : Triangle::Lower;
  }

  // A factor that is turned is row-major.
  template <int M, int K, int N, bool TurnedA, bool TurnedB>
  FUSED_STEP product(V* A, V* B, Out C) {
    update(
        matrix(C, M, N),
        Update::Product,
        TurnedA ? adjoint(matrix(A, K, M)) : matrix(A, M, K),
        TurnedB ? adjoint(matrix(B, N, K)) : matrix(B, K, N));
  }

  template <int N>
  FUSED_STEP cholesky(Out A, Out info) {
    *info = batched::cholesky(matrix(A, N, N));
  }

  template <int N>
  FUSED_STEP cholesky_inverse(Out L, Out W) {
    invert_triangular(matrix(L, N, N), Triangle::Lower, matrix(W, N, N));
    for (Index i = 0; i < N; ++i) {
      fill_gram_row(matrix(W, N, N), i, matrix(L, N, N));
    }
  }

  template <int N>
  FUSED_STEP cholesky_gradient(In L, In gL, Out transposed_gA) {
    batched::cholesky_gradient(
        matrix(L, N, N), matrix(gL, N, N), matrix(transposed_gA, N, N));
  }

  template <int N, int K, bool Upper, bool Unit, bool Transpose>
  FUSED_STEP solve_triangular(In A, Out B) {
    batched::solve_triangular(
        matrix(A, N, N),
        triangle(Upper),
        Unit ? Diagonal::Unit : Diagonal::Stored,
        Transpose,
        matrix(B, N, K));
  }

  template <int M, int N>
  FUSED_STEP lu_factor(Out A, Out pivots, Out info) {
    FixedLu<V, M, M>::factor(A, N, pivots, Pivoting::ForLU, [] {});
    *info = first_zero_on_diagonal(matrix(A, M, N));
  }

  // See Note [A second opinion on singularity]. `other` holds the transpose.
  template <int N, bool ForInverse>
  FUSED_STEP
  lu_factor_twice(Out A, Out other, Out pivots, Out info, Out spare) {
    const Matrix<V> LU = matrix(A, N, N);
    lu_factor<N, N>(A, pivots, info);
    const auto doubtful = may_be_singular(LU);
    if (C10_LIKELY(!any(doubtful))) {
      return;
    }
    V opinion;
    lu_factor<N, N>(other, spare, &opinion);
    *info = heed_the_transpose(LU, doubtful, *info, opinion, ForInverse);
  }

  template <int N, int K, bool Transpose>
  FUSED_STEP lu_solve(In LU, In pivots, Out B) {
    FixedLu<V, N, N>::template solve<Transpose>(LU, pivots, B, K);
  }

  template <int M, int Swaps>
  FUSED_STEP permutation(In pivots, Out transposed_P, Out order) {
    swaps_as_order<V>({pivots, Swaps}, order, M);
    order_as_matrix(order, /*first=*/0, matrix(transposed_P, M, M));
  }

  template <int N>
  FUSED_STEP lu_gradient(In LU, In pivots, Out G) {
    batched::lu_gradient(matrix(LU, N, N), {pivots, N}, matrix(G, N, N));
  }

  template <int N>
  FUSED_STEP det(In LU, In pivots, Out result) {
    *result = lu_det(matrix(LU, N, N), pivots);
  }

  template <int N>
  FUSED_STEP slogdet(In LU, In pivots, Out sign, Out logabsdet) {
    lu_slogdet(matrix(LU, N, N), pivots, *sign, *logabsdet);
  }

  // X := weight adj(P L U).
  template <int N>
  FUSED_STEP
  adjugate(Out LU, In pivots, In det, In weight, Out X, Out order, Out S) {
    const Matrix<V> result = matrix(X, N, N);
    swaps_as_order<V>({pivots, N}, order, N);
    weighted_swaps(order, /*first=*/0, *weight * *det, result);
    FixedLu<V, N, N>::template solve<false>(LU, nullptr, X, N);
    mend_adjugate(
        matrix(LU, N, N),
        pivots,
        order,
        *det,
        *weight,
        result,
        matrix(S, N, N));
  }

  template <int N, bool HasDirection, int Spares>
  FUSED_STEP exponential(Out A, Out direction, Out spares, Out work) {
    static_assert(Spares >= TaylorScheme<V>::kMatrices * (1 + HasDirection));
    batched::exponential(
        matrix(A, N, N),
        matrix_if(HasDirection, direction, N, N),
        matrix(spares, N, N * Spares),
        work);
  }

  // Q has K columns.
  template <int M, int N, int K>
  FUSED_STEP qr(Out A, Out Q, Out tau) {
    qr_factor(matrix(A, M, N), tau);
    form_q(matrix(A, M, N), tau, M < N ? M : N, matrix_if(K > 0, Q, M, K));
  }

  template <int M, int N, bool OfQ, bool OfR>
  FUSED_STEP qr_gradient(In Q, In R, In gQ, In gR, Out S, Out transposed_gA) {
    batched::qr_gradient(
        matrix(Q, M, N),
        matrix(R, N, N),
        matrix_if(OfQ, gQ, M, N),
        matrix_if(OfR, gR, N, N),
        matrix(S, N, N),
        matrix(transposed_gA, N, M));
  }

  template <int N, bool Vectors, bool Transposed>
  FUSED_STEP eigh(Out A, In sweeps, Out values, Out Q, Out failed, Out work) {
    *failed = flag(
        batched::eigh(
            matrix(A, N, N),
            Transposed,
            values,
            matrix_if(Vectors, Q, N, N),
            work,
            static_cast<Index>(sweeps->reg[0])));
  }

  // G holds the gradient of the vectors, if any, and then that of the matrix.
  template <int N, bool OfValues, bool OfVectors>
  FUSED_STEP eigh_gradient(Out values, Out Q, Out gL, Out G, Out M, Out T) {
    batched::eigh_gradient(
        Solo{},
        values,
        matrix(Q, N, N),
        OfValues ? gL : nullptr,
        matrix(G, N, N),
        OfVectors,
        matrix(M, N, N),
        matrix(T, N, N));
  }

  // U has K columns.
  template <int M, int N, int K, bool Transposed>
  FUSED_STEP
  svd(Out A, In sweeps, Out U, Out values, Out W, Out failed, Out work) {
    *failed = flag(signed_svd(
        matrix(A, M, N),
        Transposed,
        matrix_if(K > 0, U, M, K),
        values,
        matrix_if(K > 0, W, N, N),
        work,
        static_cast<Index>(sweeps->reg[0])));
  }

  // U becomes the gradient of the matrix.
  template <int M, int N, bool OfU, bool OfValues, bool OfVh>
  FUSED_STEP svd_gradient(
      Out U,
      Out values,
      Out Vh,
      Out gU,
      Out gS,
      Out gVh,
      Out J,
      Out K,
      Out T) {
    batched::svd_gradient(
        Solo{},
        SvdGradient<V>{
            matrix(U, M, N),
            matrix(Vh, N, N),
            matrix_if(OfU, gU, M, N),
            matrix_if(OfVh, gVh, N, N),
            values,
            OfValues ? gS : nullptr,
            matrix(J, N, N),
            matrix(K, N, N),
            matrix(T, M, N)});
  }
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
