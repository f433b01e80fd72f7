#pragma once

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/Transformed.h>
#include <c10/util/irange.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_is_all_true.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/diag_embed.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/linalg_cross.h>
#include <ATen/ops/linalg_det.h>
#include <ATen/ops/linalg_inv_ex.h>
#include <ATen/ops/linalg_lu_solve.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/linalg_vecdot.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#endif

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

// Note [Derivatives of det]
// d det(A) = tr(adj(A) dA), where the adjugate adj(A) is the transpose of the
// matrix of cofactors. It is a polynomial in A, so it is smooth at every rank,
// and it equals det(A) A^{-1} where that exists.
//
// Its value needs only the LU factorization. Only where it may itself be
// differentiated does a nearly singular matrix need an SVD. That SVD is never
// differentiated, so repeated singular values do no harm.

namespace at::native::cofactors {

// The outputs of _linalg_det. `use_A_T` says that the factors are those of A^T,
// which is then real.
struct Factors {
  Tensor det, LU, pivots;
  bool use_A_T;
};

inline Tensor as_matrix(const Tensor& number) {
  return number.unsqueeze(-1).unsqueeze(-1);
}

// A subclass such as DTensor refuses to be mixed with plain tensors, so these
// constants are made by the tensor that they go with.
inline Tensor identity_for(const Tensor& A) {
  return at::diag_embed(A.new_ones_symint({A.sym_size(-1)}));
}

inline Tensor count_from_one(const Tensor& row) {
  return row.new_ones_symint({row.sym_size(-1)}, at::kLong).cumsum(0);
}

inline int64_t side_of(const Tensor& A) {
  return A.sym_size(-1).guard_int(__FILE__, __LINE__);
}

inline Tensor leading_block(const Tensor& A, int64_t side) {
  return A.narrow(-2, 0, side).narrow(-1, 0, side);
}

inline double smallest_normal(const Tensor& like) {
  return c10::toRealValueType(like.scalar_type()) == at::kFloat
      ? std::numeric_limits<float>::min()
      : std::numeric_limits<double>::min();
}

inline Tensor is_normal(const Tensor& det) {
  const auto size = det.detach().abs();
  return (size >= smallest_normal(det)) & size.isfinite();
}

inline bool all_are_normal(const Tensor& det) {
  const auto [least, greatest] = transformed::range_of_sizes(det);
  return least >= smallest_normal(det) && std::isfinite(greatest);
}

inline Tensor places_of(const Tensor& mask) {
  return mask.flatten().nonzero().squeeze(-1);
}

// The products of two stacks of square blocks. matmul would merge the stack
// with the batch, which a DTensor with uneven shards refuses.
inline Tensor block_products(const Tensor& X, const Tensor& Y) {
  if (transformed::is_readable(X)) {
    return X.matmul(Y);
  }
  // All the terms at once take memory that is cubic in a block's side.
  if (X.sym_size(-1) <= 8) {
    return (X.unsqueeze(-1) * Y.unsqueeze(-3)).sum(-2);
  }
  const int64_t count = X.sym_size(-3).guard_int(__FILE__, __LINE__);
  std::vector<Tensor> products;
  for (const auto i : c10::irange(count)) {
    products.push_back(X.select(-3, i).matmul(Y.select(-3, i)));
  }
  return at::stack(products, -3);
}

// The adjugate and the determinant of a triangular block.
struct Block {
  Tensor adjugate, det;
};

//   adj [A B] = [det(D) adj(A)   -adj(A) B adj(D)]
//       [0 D]   [0                det(A) adj(D)  ]
// `corner` is adj(A) B adj(D).
inline Block join(const Block& A, const Tensor& corner, const Block& D) {
  const auto top = at::cat({D.det * A.adjugate, -corner}, -1);
  const auto bottom =
      at::constant_pad_nd(A.det * D.adjugate, {side_of(A.adjugate), 0});
  return {at::cat({top, bottom}, -2), A.det * D.det};
}

// The adjugate of U's upper triangle, with no division.
inline Block triangular_adjugate(const Tensor& U) {
  const int64_t n = side_of(U);
  int64_t size = 1;
  while (2 * size <= n) {
    size *= 2;
  }
  if (size < n) {
    const auto right = U.narrow(-1, size, n - size);
    const auto A = triangular_adjugate(leading_block(U, size));
    const auto D = triangular_adjugate(right.narrow(-2, size, n - size));
    return join(
        A, A.adjugate.matmul(right.narrow(-2, 0, size)).matmul(D.adjugate), D);
  }
  // The side is a power of two, so all pairs of blocks are joined at once.
  const auto entries = as_matrix(U.diagonal(0, -2, -1));
  Block blocks{at::ones_like(entries), entries};
  const auto every_other = [&](int64_t first) {
    return Block{
        blocks.adjugate.slice(-3, first, std::nullopt, 2),
        blocks.det.slice(-3, first, std::nullopt, 2)};
  };
  for (int64_t half = 1; half < n; half *= 2) {
    const int64_t pairs = n / (2 * half);
    const auto B = U.unflatten(-1, {pairs, 2 * half})
                       .unflatten(-3, {pairs, 2 * half})
                       .diagonal(0, -4, -2)
                       .movedim(-1, -3)
                       .narrow(-2, 0, half)
                       .narrow(-1, half, half);
    const auto A = every_other(0), D = every_other(1);
    blocks =
        join(A, block_products(block_products(A.adjugate, B), D.adjugate), D);
  }
  return {blocks.adjugate.squeeze(-3), blocks.det.squeeze(-3)};
}

// adj(P L U) = det(P) adj(U) (P L)^{-1}, at any rank.
inline Tensor adjugate_from_lu(const Tensor& LU, const Tensor& pivots) {
  const auto det_P =
      1 - 2 * (pivots != count_from_one(pivots)).sum(-1).remainder(2);
  const auto adj_U = as_matrix(det_P) * triangular_adjugate(LU).adjugate;
  const auto below = count_from_one(pivots);
  const auto L = at::where(below.unsqueeze(-1) > below, LU, identity_for(LU));
  return at::linalg_lu_solve(L, pivots, adj_U, /*left=*/false);
}

// One solve is faster, and as accurate at any condition number if det is a
// normal number.
inline Tensor adjugate_by_solve(const Factors& factors) {
  const auto& [det, LU, pivots, use_A_T] = factors;
  const auto diagonal = det.detach().unsqueeze(-1).expand_as(pivots);
  return at::linalg_lu_solve(
      LU, pivots, at::diag_embed(diagonal).mT(), /*left=*/true, use_A_T);
}

// Each matrix of a plain batch takes the faster of the two ways that it can.
inline std::vector<Tensor>
adjugate_by_either(const Tensor& det, const Tensor& LU, const Tensor& pivots) {
  const auto others = places_of(~is_normal(det));
  auto result = others.numel() < det.numel()
      ? adjugate_by_solve({det, LU, pivots, /*use_A_T=*/false})
      : at::empty_like(LU);
  // Parts keep the memory of a batch of singular matrices near its own size.
  const int64_t part = std::max<int64_t>(
      det.numel() / 4, 1 + (1 << 14) / (LU.size(-1) * LU.size(-1)));
  for (const auto& places : others.split(part)) {
    result.index_copy_(
        0,
        places,
        adjugate_from_lu(
            LU.index_select(0, places), pivots.index_select(0, places)));
  }
  return {result};
}

// adj(A), with no derivatives.
inline Tensor constant_adjugate(const Factors& factors) {
  const auto& [det, LU, pivots, use_A_T] = factors;
  // Only the CPU can look at det without waiting for a device.
  const bool looks = det.is_cpu() && transformed::is_readable(det);
  if (looks && all_are_normal(det)) {
    return adjugate_by_solve(factors);
  }
  const auto result = looks && (transformed::is_vmapped(det) || det.numel() > 1)
      ? transformed::on_whole_batch(adjugate_by_either, det, LU, pivots)[0]
      : adjugate_from_lu(LU, pivots);
  return use_A_T ? result.mT() : result;
}

// The greatest side whose adjugate is written out as a polynomial.
constexpr int64_t kTail = 3;

inline Tensor polynomial_adjugate(const Tensor& A) {
  const int64_t n = side_of(A);
  if (n < kTail) {
    const auto padded = at::constant_pad_nd(A, {0, kTail - n, 0, kTail - n});
    const auto ones = at::diag_embed(count_from_one(padded) > n);
    return leading_block(polynomial_adjugate(padded + ones), n);
  }
  const auto rows = at::cat({A.narrow(-2, 1, 2), A.narrow(-2, 0, 2)}, -2);
  return at::linalg_cross(rows.narrow(-2, 0, 3), rows.narrow(-2, 1, 3)).mT();
}

// Constants for which L A R = diag(1, ..., 1, tail), and scale det(L R) = 1.
// Then adj(A) = scale R adj(L A R) L. All that is nearly singular about A
// should be in the tail.
struct Frame {
  Tensor L, R, tail, scale;
};

inline Frame frame_from_svd(const Tensor& A) {
  // The SVD refuses NaN and Inf. They reach the result through A itself.
  const auto [U, S, Vh] = at::linalg_svd(at::where(A.isfinite(), A, 0));
  const int64_t head = side_of(A) - kTail;
  const double eps = at::native::_get_epsilon(S.scalar_type());
  const auto largest = S.narrow(-1, 0, 1);
  // Zeros outside the tail are raised to a value far below the SVD's own error.
  const auto least = at::where(largest > 0, largest, 1) * (eps * eps);
  const auto D =
      at::maximum(S.narrow(-1, 0, head), least).clamp_min(smallest_normal(S));
  const auto scale = at::linalg_det(U) * at::linalg_det(Vh) * D.prod(-1);
  return {
      (U / at::constant_pad_nd(D, {0, kTail}, 1).unsqueeze(-2)).mH(),
      Vh.mH(),
      S.narrow(-1, head, kTail).to(A.scalar_type()),
      scale};
}

// For a plain batch. The inverse of a regular matrix is a frame, so only the
// others take an SVD.
inline std::vector<Tensor> frame_from_either(
    const Tensor& is_regular,
    const Tensor& A,
    const Tensor& det,
    const Tensor& inverse) {
  const auto others = places_of(~is_regular);
  const auto frame = frame_from_svd(A.index_select(0, others));
  return {
      inverse.index_copy(0, others, frame.L),
      identity_for(A).expand_as(A).index_copy(0, others, frame.R),
      A.new_ones({A.size(0), kTail}).index_copy(0, others, frame.tail),
      det.index_copy(0, others, frame.scale)};
}

// The adjugate at any rank, with its derivatives. In the frame, A is
//   [B C]  with B = I, C = 0, F = 0 and G = diag(tail),
//   [F G]
// whose blocks carry the derivatives. With K = B^{-1} and T = G - F K C, its
// adjugate is det(B) times
//   det(T) [K 0] + [-K C] adj(T) [-F K  I],
//          [0 0]   [  I ]
// which divides by nothing in the tail.
inline Tensor adjugate_in_frame(const Tensor& A, const Frame& frame) {
  const int64_t head = side_of(A) - kTail;
  const auto split = [head](const Tensor& M, int64_t dim) {
    return std::pair(M.narrow(dim, 0, head), M.narrow(dim, head, kTail));
  };
  const auto [R_head, R_tail] = split(frame.R, -1);
  Tensor B, C, F, G;
  {
    const auto [left, right] =
        split(frame.L.matmul(A - A.detach()).matmul(frame.R), -1);
    std::tie(B, F) = split(left, -2);
    std::tie(C, G) = split(right, -2);
    // A view would keep all four blocks alive for the backward pass.
    B = B + identity_for(B);
    C = C.clone();
    F = F.clone();
    G = G + at::diag_embed(frame.tail);
  }
  const auto K = std::get<0>(at::linalg_inv_ex(B));
  B.reset();
  const auto scale = as_matrix(frame.scale / at::linalg_det(K));
  const auto KC = K.matmul(C);
  const auto T = G - F.matmul(KC);
  const auto adj_T = scale * polynomial_adjugate(T);
  const auto det_T =
      (T.narrow(-2, 0, 1) * adj_T.narrow(-1, 0, 1).mT()).sum(-1, true);
  const auto columns = (R_tail - R_head.matmul(KC)).matmul(adj_T);
  auto result = R_head.matmul(det_T * K);
  result = result - columns.matmul(F.matmul(K));
  result = at::cat({result, columns}, -1);
  return result.matmul(frame.L);
}

// The derivatives of `smooth`, with the value from the LU factorization. An SVD
// or a polynomial would lose rows or columns of a small scale.
inline Tensor with_value_from_lu(Tensor smooth, const Factors& factors) {
  smooth = smooth - smooth.detach();
  return smooth.add_(constant_adjugate(factors));
}

inline Tensor general_adjugate(const Tensor& A, const Factors& factors) {
  return with_value_from_lu(
      side_of(A) <= kTail ? polynomial_adjugate(A)
                          : adjugate_in_frame(A, frame_from_svd(A.detach())),
      factors);
}

// adj(A) is `matrix` times `scale`, if that is defined. They are kept apart so
// that a cotangent can join the scale, which saves a batch of matrices.
struct Scaled {
  Tensor matrix, scale;
};

// The inverse, with an identity in place of each matrix that is not `usable`.
inline Tensor inverse_where(const Tensor& usable, const Tensor& A) {
  return std::get<0>(
      at::linalg_inv_ex(at::where(as_matrix(usable), A, identity_for(A))));
}

// The errors of det(A) and of A^{-1} grow with the condition number, and cancel
// only if both come from the same factors. This is the factor by which the
// inverse from det's own LU exceeds `inverse`, in its longest column.
inline Tensor
mismatch(const Tensor& inverse, const Tensor& lengths, const Factors& factors) {
  const auto longest = lengths.argmax(-1, /*keepdim=*/true);
  const auto unit = (count_from_one(lengths) == longest + 1)
                        .to(inverse.scalar_type())
                        .unsqueeze(-1);
  const auto column = inverse.matmul(unit);
  const auto from_lu = at::linalg_lu_solve(
      factors.LU, factors.pivots, unit, /*left=*/true, factors.use_A_T);
  return at::linalg_vecdot(column.squeeze(-1), from_lu.squeeze(-1)) /
      lengths.amax(-1).square();
}

// The derivative of det(A) A^{-1} is a difference of two terms that grow with
// the condition number, so a matrix takes that form while half of the digits
// are left.
inline Scaled differentiable_adjugate(const Tensor& A, const Factors& factors) {
  if (!transformed::is_readable(A)) {
    return {general_adjugate(A, factors), {}};
  }
  const Tensor& det = factors.det;
  const bool all_normal = all_are_normal(det);
  auto inverse = all_normal ? std::get<0>(at::linalg_inv_ex(A))
                            : inverse_where(is_normal(det), A);
  const auto lengths = at::linalg_vector_norm(inverse.detach(), 2, -2);
  // For dense matrices, this is up to n times the condition number.
  const auto condition =
      at::linalg_vector_norm(A.detach(), 2, {-2, -1}) * lengths.amax(-1);
  const double worst = transformed::range_of_sizes(condition).second;
  const auto n = static_cast<double>(A.size(-1));
  if (all_normal && worst < 8 * std::sqrt(n)) {
    return {inverse, det};
  }
  // A factor on det would also change its derivatives, which are right.
  const auto correction =
      det.detach() * (mismatch(inverse.detach(), lengths, factors) - 1);
  const double limit =
      n / std::sqrt(at::native::_get_epsilon(condition.scalar_type()));
  if (all_normal && worst < limit) {
    return {inverse, det + correction};
  }

  const auto is_regular = is_normal(det) & (condition < limit);
  const bool is_vmapped = transformed::is_vmapped(A);
  if (at::_is_all_true(~is_regular).item<bool>() ||
      (is_vmapped && A.size(-1) <= kTail)) {
    inverse.reset();
    return {general_adjugate(A, factors), {}};
  }
  if (is_vmapped) {
    // Autograd cannot follow a matrix from one item of a vmap to another. All
    // thus take one formula, and only their frames are found apart.
    const auto frame = transformed::on_whole_batch(
        frame_from_either, is_regular, A, det + correction, inverse);
    inverse.reset();
    return {
        with_value_from_lu(
            adjugate_in_frame(A, {frame[0], frame[1], frame[2], frame[3]}),
            factors),
        {}};
  }
  // An inverse that is not finite would spoil derivatives even if unused.
  if (!std::isfinite(worst)) {
    inverse.reset();
    inverse = inverse_where(is_regular, A);
  }
  const auto others = places_of(~is_regular);
  const auto pick = [&](const Tensor& batch) {
    return batch.flatten(0, det.dim() - 1).index_select(0, others);
  };
  const auto adjugates = general_adjugate(
      pick(A),
      {pick(det), pick(factors.LU), pick(factors.pivots), factors.use_A_T});
  return {
      inverse.flatten(0, -3)
          .index_copy(0, others, adjugates)
          .unflatten(0, det.sizes()),
      at::where(is_regular, det + correction, 1)};
}

inline Scaled scaled_adjugate(const Tensor& A, const Factors& factors) {
  at::NoTF32Guard disable_tf32;
  return transformed::is_tracked(A) ? differentiable_adjugate(A, factors)
                                    : Scaled{constant_adjugate(factors), {}};
}

inline Factors factors_of(
    const Tensor& A,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots,
    std::optional<bool> use_A_T = std::nullopt) {
  return {
      det,
      LU,
      pivots,
      use_A_T ? *use_A_T : A.is_contiguous() && !A.is_complex()};
}

// The following take A and then the other arguments of factors_of(). `det` must
// carry its own derivatives, as the output that autograd has saved does.

// The backward formula, for a nonempty A.
template <typename... Outputs>
Tensor
gradient(const Tensor& grad, const Tensor& A, const Outputs&... outputs) {
  const auto [matrix, scale] = scaled_adjugate(A, factors_of(A, outputs...));
  return as_matrix(scale.defined() ? grad * scale.conj() : grad) * matrix.mH();
}

// The forward-mode derivative.
template <typename... Outputs>
Tensor tangent(const Tensor& dA, const Tensor& A, const Outputs&... outputs) {
  if (A.sym_numel() == 0) {
    return dA.sum({-2, -1});
  }
  const auto [matrix, scale] = scaled_adjugate(A, factors_of(A, outputs...));
  const auto trace = (matrix.mT() * dA).sum({-2, -1});
  return scale.defined() ? scale * trace : trace;
}

} // namespace at::native::cofactors
