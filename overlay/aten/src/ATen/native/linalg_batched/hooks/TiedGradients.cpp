#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/TiedGradients.h>

#include <ATen/Context.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/algorithms/SpectralGradients.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_is_any_true.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/imag.h>
#endif

namespace at::native::batched {
namespace {

double ulp_of(const Tensor& values) {
  return values.scalar_type() == kFloat
      ? std::numeric_limits<float>::epsilon()
      : std::numeric_limits<double>::epsilon();
}

// Whether two neighbours among the sorted values may be tied. With `or_zero`,
// so may the last value and zero.
template <typename T>
bool has_close_values(const MatrixBatch& values, bool or_zero) {
  for (const auto index : c10::irange(values.count)) {
    const T* const x = values.matrix<T>(index);
    const int64_t step = values.row_stride;
    const T last = std::abs(x[(values.rows - 1) * step]);
    const T close = T(kTiedGap) * std::numeric_limits<T>::epsilon() *
        std::max(std::abs(x[0]), last);
    bool found = or_zero && last <= close;
    for (const auto k : c10::irange(1, values.rows)) {
      found |= std::abs(x[k * step] - x[(k - 1) * step]) <= close;
    }
    if (found) {
      return true;
    }
  }
  return false;
}

// Whether item() works on what is computed from the tensor. Under functorch it
// does, after _is_any_true.
bool is_readable(const Tensor& tensor) {
  constexpr DispatchKeySet kOpaque(
      {DispatchKey::Python, DispatchKey::Functionalize, DispatchKey::Batched});
  return !c10::impl::dispatch_mode_enabled() &&
      !tensor.key_set().has_any(kOpaque);
}

// Singular values fall, and may also be tied with zero.
bool may_be_tied(const Tensor& values, bool are_singular) {
  if (policy() == Policy::Stock || !values.is_cpu() ||
      values.sym_numel() == 0) {
    return false;
  }
  if (!is_readable(values)) {
    return true;
  }
  if (is_plain_cpu(values)) {
    return (
        values.scalar_type() == kFloat
            ? has_close_values<float>
            : has_close_values<double>)(input(
                                            values, 1, batch_shape(values, 1)),
                                        are_singular);
  }
  // Every op on a wrapped tensor is slow, so these are as few as can be.
  const Tensor x = values.detach();
  const Tensor gaps =
      are_singular ? x.sub(at::constant_pad_nd(x, {-1, 1})) : x.diff();
  const Tensor largest =
      are_singular ? x.slice(-1, 0, 1) : x.abs().amax(-1, /*keepdim=*/true);
  return at::_is_any_true(gaps.le(largest.mul(kTiedGap * ulp_of(x))))
      .item<bool>();
}

// `turns` is skew-Hermitian, and its diagonal says how the loss changes with
// the phases. The limit is that of the op's own formula.
bool depends_on_a_phase(const Tensor& turns, double limit) {
  if (!turns.is_complex() || !is_readable(turns)) {
    return false;
  }
  const Tensor size = at::imag(turns.detach().diagonal(0, -2, -1)).abs();
  return at::_is_any_true(size.gt(limit)).item<bool>();
}

Tensor skew(const Tensor& M) {
  return M.sub(M.mH());
}

Tensor column_sizes(const Tensor& M) {
  return M.detach().abs().sum(-2, /*keepdim=*/true);
}

// As detail::divide_by_gap. The inner `where` keeps further derivatives finite.
Tensor divide_by_gaps(
    const Tensor& numerators,
    const Tensor& sizes,
    const Tensor& gaps,
    const Tensor& values) {
  const double ulp = ulp_of(values);
  const Tensor largest =
      values.detach().abs().amax(-1, /*keepdim=*/true).unsqueeze(-1);
  const Tensor is_tie =
      gaps.eq(0).logical_or(gaps.detach()
                                .abs()
                                .lt(largest.mul(kTiedGap * ulp))
                                .logical_and(numerators.detach().abs().lt(
                                    sizes.mul(kTiedNumerator * ulp))));
  const Tensor stays = is_tie.logical_not();
  return numerators.mul(stays).div(gaps.where(stays, 1));
}

} // namespace

std::optional<Tensor> tied_eigh_gradient(
    const Tensor& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V) {
  if (!gV.defined() || V.dim() < 2 || !may_be_tied(L, /*are_singular=*/false)) {
    return std::nullopt;
  }
  const NoTF32Guard full_precision;
  const Tensor M = V.mH().matmul(gV), turns = skew(M), sizes = column_sizes(M);
  if (depends_on_a_phase(turns, 2e-2)) {
    return std::nullopt;
  }
  Tensor W =
      divide_by_gaps(
          turns, sizes.add(sizes.mT()), L.unsqueeze(-2).sub(L.unsqueeze(-1)), L)
          .mul(0.5);
  if (gL.defined()) {
    W = W.add(gL.diag_embed());
  }
  return V.matmul(W).matmul(V.mH());
}

std::optional<Tensor> tied_svd_gradient(
    const Tensor& gU,
    const Tensor& gS,
    const Tensor& gVh,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh) {
  if ((!gU.defined() && !gVh.defined()) || U.dim() < 2 ||
      !may_be_tied(S, /*are_singular=*/true)) {
    return std::nullopt;
  }
  if (U.sym_size(-2) < Vh.sym_size(-1)) {
    const auto turned = [](const Tensor& M) {
      return M.defined() ? M.mT() : M;
    };
    const auto gradient =
        tied_svd_gradient(turned(gVh), gS, turned(gU), Vh.mT(), S, U.mT());
    return gradient ? std::optional(gradient->mT()) : std::nullopt;
  }
  const NoTF32Guard full_precision;
  const Tensor J = gU.defined() ? U.mH().matmul(gU) : Tensor(),
               K = gVh.defined() ? Vh.matmul(gVh.mH()) : Tensor();
  const bool has_both = J.defined() && K.defined();
  const Tensor left = J.defined() ? skew(J) : Tensor(),
               right = K.defined() ? skew(K) : Tensor();
  const Tensor sum = has_both ? left.add(right)
      : J.defined()           ? left
                              : right,
               difference = has_both ? left.sub(right)
      : J.defined()                  ? left
                                     : right.neg();
  if (depends_on_a_phase(sum, 1e-2)) {
    return std::nullopt;
  }
  const Tensor columns = has_both ? column_sizes(gU).add(column_sizes(K))
                                  : column_sizes(J.defined() ? gU : K);
  const Tensor sizes = columns.add(columns.mT()), row = S.unsqueeze(-2);
  Tensor W = divide_by_gaps(sum, sizes, row.sub(row.mT()), S)
                 .add(divide_by_gaps(difference, sizes, row.add(row.mT()), S))
                 .mul(0.5);
  if (gS.defined()) {
    W = W.add(gS.diag_embed());
  }
  Tensor T = U.matmul(W);
  if (J.defined() && U.sym_size(-2) > Vh.sym_size(-1)) {
    T = T.add(divide_by_gaps(gU.sub(U.matmul(J)), columns, row, S));
  }
  return T.matmul(Vh);
}

} // namespace at::native::batched
