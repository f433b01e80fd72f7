#pragma once

#include <ATen/ATen.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <c10/util/irange.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

// Note [Derivatives of det]
// d det(A) = tr(adj(A) dA), where the adjugate adj(A) is the transpose of the
// matrix of cofactors. It is a polynomial in A, so it is smooth at every rank,
// and it equals det(A) A^{-1} where that exists.
//
// Its value comes from the LU factorization alone. Only where it may itself be
// differentiated does a nearly singular matrix need an SVD. That SVD is never
// differentiated, so repeated singular values do no harm.

namespace torch::autograd::cofactors {

using at::Tensor;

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

inline double smallest_normal(const Tensor& real) {
  return real.scalar_type() == at::kFloat ? std::numeric_limits<float>::min()
                                          : std::numeric_limits<double>::min();
}

// Whether the values of `tensor` can be read to choose a formula.
inline bool is_readable(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kOpaque(
      {c10::DispatchKey::Python, c10::DispatchKey::Functionalize});
  return !c10::impl::dispatch_mode_enabled() && !tensor.is_meta() &&
      !tensor.key_set().has_any(kOpaque);
}

// Whether adj(A) may itself be differentiated, in either mode. functorch's
// wrappers hide what outer transforms track, so they always count.
inline bool needs_derivatives(const Tensor& A) {
  constexpr c10::DispatchKeySet kWrappers(
      {c10::DispatchKey::FuncTorchGradWrapper,
       c10::DispatchKey::FuncTorchBatched});
  return (A.requires_grad() && at::GradMode::is_enabled()) ||
      A.key_set().has_any(kWrappers) || A._fw_grad(/*level=*/0).defined();
}

// Unlike all(), this looks at the whole of a vmapped batch.
inline bool holds_everywhere(const Tensor& condition) {
  return at::_is_all_true(condition).item<bool>();
}

// The products of two stacks of square blocks. matmul would merge the stack
// with the batch, which a DTensor with uneven shards refuses.
inline Tensor block_products(const Tensor& X, const Tensor& Y) {
  if (is_readable(X)) {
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

// The adjugate of U's upper triangle, with no division. Diagonal blocks are
// joined in pairs, all pairs at once, by
//   adj [A B] = [det(D) adj(A)   -adj(A) B adj(D)]
//       [0 D]   [0                det(A) adj(D)  ]
inline Tensor triangular_adjugate(const Tensor& U) {
  const int64_t n = U.sym_size(-1).guard_int(__FILE__, __LINE__);
  int64_t size = 1;
  while (size < n) {
    size *= 2;
  }
  // An identity block pads U to a power of two.
  const auto padded = at::constant_pad_nd(U, {0, size - n, 0, size - n});
  auto det =
      as_matrix(at::constant_pad_nd(U.diagonal(0, -2, -1), {0, size - n}, 1));
  auto adjugate = at::ones_like(det);
  const auto every_other = [](const Tensor& blocks, int64_t first) {
    return blocks.slice(-3, first, std::nullopt, 2);
  };
  for (int64_t half = 1; half < size; half *= 2) {
    const int64_t pairs = size / (2 * half);
    const auto B = padded.unflatten(-1, {pairs, 2 * half})
                       .unflatten(-3, {pairs, 2 * half})
                       .diagonal(0, -4, -2)
                       .movedim(-1, -3)
                       .narrow(-2, 0, half)
                       .narrow(-1, half, half);
    const auto adj_A = every_other(adjugate, 0), det_A = every_other(det, 0);
    const auto adj_D = every_other(adjugate, 1), det_D = every_other(det, 1);
    const auto corner = block_products(block_products(adj_A, B), adj_D);
    adjugate = at::cat(
        {at::cat({det_D * adj_A, -corner}, -1),
         at::constant_pad_nd(det_A * adj_D, {half, 0})},
        -2);
    det = det_A * det_D;
  }
  return adjugate.squeeze(-3).narrow(-2, 0, n).narrow(-1, 0, n);
}

inline Tensor permutation_sign(const Tensor& pivots) {
  return 1 - 2 * (pivots != count_from_one(pivots)).sum(-1).remainder(2);
}

// adj(P L U) = det(P) adj(U) (P L)^{-1}, at any rank.
inline Tensor adjugate_from_lu(const Tensor& LU, const Tensor& pivots) {
  const auto det_P = permutation_sign(pivots);
  const auto L = LU.tril(-1) + identity_for(LU);
  return at::linalg_lu_solve(
      L, pivots, as_matrix(det_P) * triangular_adjugate(LU), /*left=*/false);
}

// One solve is faster, and as accurate at any condition number if det is a
// normal number. Only the CPU can look at det without waiting for a device.
inline Tensor
constant_adjugate(const Tensor& det, const Tensor& LU, const Tensor& pivots) {
  if (det.is_cpu() && is_readable(det)) {
    const auto size = det.abs();
    if (holds_everywhere((size >= smallest_normal(size)) & size.isfinite())) {
      const auto scaled_identity =
          at::diag_embed(det.unsqueeze(-1).expand_as(pivots)).mT();
      return at::linalg_lu_solve(LU, pivots, scaled_identity);
    }
  }
  return adjugate_from_lu(LU, pivots);
}

inline Tensor regular_adjugate(const Tensor& A) {
  return as_matrix(at::linalg_det(A)) * std::get<0>(at::linalg_inv_ex(A));
}

// The adjugate at any rank, with its derivatives.
//
// In the constant bases of A's singular vectors, A is diag(S) + E, where E is
// zero and carries the derivatives. The adjugate is affine in each entry of S,
// so it is the mean of the adjugates with that entry moved up and moved down.
// Moving the last two past the one before them gives four regular matrices,
// whose derivatives are no larger than the result's and so cancel harmlessly.
inline Tensor general_adjugate(const Tensor& A) {
  const auto constant = A.detach();
  // The SVD refuses NaN and Inf. They reach the result through E.
  const auto [U, S, Vh] =
      at::linalg_svd(at::where(constant.isfinite(), constant, 0));
  const auto E = U.mH().matmul(A - constant).matmul(Vh.mH());

  const int64_t n = A.sym_size(-1).guard_int(__FILE__, __LINE__);
  const double eps = at::native::_get_epsilon(S.scalar_type());
  const auto largest = S.narrow(-1, 0, 1);
  const auto scale = at::where(largest > 0, largest, 1);
  // Further zeros are raised to a value far below the SVD's own error.
  auto D = at::maximum(S, scale * (eps * eps)).clamp_min(smallest_normal(S));
  const auto distance = 2 * (n > 2 ? D.narrow(-1, n - 3, 1) : scale);
  const auto index = count_from_one(S) - 1;
  D = D.unsqueeze(0);
  for (const auto i : c10::irange(std::max<int64_t>(n - 2, 0), n)) {
    const auto step = distance * (index == i);
    D = at::cat({D + step, D - step});
  }
  // adj(D + E) = adj(I + D^{-1} E) adj(D)
  const auto in_bases =
      regular_adjugate(identity_for(A) + E / D.unsqueeze(-1)) *
      (D.prod(-1, /*keepdim=*/true) / D).unsqueeze(-2);
  return as_matrix(at::linalg_det(U) * at::linalg_det(Vh)) *
      Vh.mH().matmul(in_bases.mean(0)).matmul(U.mH());
}

// Both ways take the value from one LU. The SVD would lose rows or columns of a
// small scale, and the errors of det(A) and A^{-1} cancel only if they share
// their factors.
inline Tensor differentiable_adjugate(const Tensor& A) {
  const auto constant = A.detach();
  const auto [LU, pivots, info] = at::linalg_lu_factor_ex(constant);
  const auto det = permutation_sign(pivots) * LU.diagonal(0, -2, -1).prod(-1);
  const auto value = constant_adjugate(det, LU, pivots);
  const auto by_svd = [](const Tensor& M, const Tensor& adjugate) {
    const auto smooth = general_adjugate(M);
    return adjugate + (smooth - smooth.detach());
  };
  if (!is_readable(A)) {
    return by_svd(A, value);
  }
  // adj(M + E) = adj(I + M^{-1} E) adj(M). Its derivative is a difference of
  // two terms that grow with the condition number, so it is used while half of
  // the digits are left.
  const auto eye = identity_for(A);
  const auto by_inverse =
      [&](const Tensor& M, const Tensor& adjugate, const Tensor& inverse) {
        return regular_adjugate(eye + inverse.matmul(M - M.detach()))
            .matmul(adjugate);
      };
  const auto inverse = at::linalg_lu_solve(LU, pivots, eye);
  const auto condition =
      constant.abs().amax({-2, -1}) * inverse.abs().amax({-2, -1});
  const auto is_regular = condition <
      1 / std::sqrt(at::native::_get_epsilon(condition.scalar_type()));
  if (holds_everywhere(is_regular)) {
    return by_inverse(A, value, inverse);
  }
  if (A.dim() == 2 || at::isTensorSubclassLike(A)) {
    return by_svd(A, value);
  }
  const auto pick = [](const Tensor& batch, const Tensor& index) {
    return batch.flatten(0, -3).index_select(0, index);
  };
  const auto regular = is_regular.flatten().nonzero().squeeze(-1);
  const auto others = is_regular.logical_not().flatten().nonzero().squeeze(-1);
  const auto parts = at::cat(
      {by_inverse(
           pick(A, regular), pick(value, regular), pick(inverse, regular)),
       by_svd(pick(A, others), pick(value, others))});
  return pick(parts, at::cat({regular, others}).argsort()).reshape(A.sizes());
}

// Whether A is one small matrix for which regular_adjugate loses few digits.
// The general way takes far longer on it than this test does.
inline bool is_plainly_regular(const Tensor& A, const Tensor& det) {
  if (A.dim() != 2 || !A.is_cpu() || at::isTensorSubclassLike(A) ||
      A.size(-1) > 16) {
    return false;
  }
  // The determinant is the product of the singular values, and the mean of
  // their squares is known. So this ratio is 1 only if they are all equal, and
  // it bounds the condition number: that is below twice its reciprocal.
  const auto n = static_cast<double>(A.size(-1));
  const double size = std::abs(det.item().toComplexDouble());
  const auto norm = A.detach().norm();
  const double mean = norm.item<double>() / std::sqrt(n);
  return mean > 0 && size > std::pow(mean, n) / 64 && std::isfinite(size) &&
      size >= smallest_normal(norm);
}

// adj(A) for a nonempty A, from the outputs of _linalg_det. `use_A_T` says that
// those are the factors of A^T.
inline Tensor adjugate(
    const Tensor& A,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots,
    bool use_A_T) {
  at::NoTF32Guard disable_tf32;
  if (needs_derivatives(A)) {
    return is_plainly_regular(A, det) ? regular_adjugate(A)
                                      : differentiable_adjugate(A);
  }
  const auto result = constant_adjugate(det, LU, pivots);
  return use_A_T ? result.mT() : result;
}

inline Tensor adjugate(
    const Tensor& A,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots) {
  return adjugate(A, det, LU, pivots, A.is_contiguous() && !A.is_complex());
}

// The forward-mode derivative. The other arguments are those of adjugate().
template <typename... Factors>
Tensor tangent(const Tensor& dA, const Tensor& A, const Factors&... factors) {
  const auto terms =
      A.sym_numel() == 0 ? dA : adjugate(A, factors...).mT() * dA;
  return terms.sum({-2, -1});
}

} // namespace torch::autograd::cofactors
