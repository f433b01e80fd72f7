#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/native/Transformed.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/algorithms/Ties.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>
#include <ATen/ops/where.h>
#endif

// The divisions of Note [Gradients at ties], in ops that can be differentiated
// and traced.

namespace at::native::batched {

inline double ulp_of(const Tensor& tensor) {
  return toRealValueType(tensor.scalar_type()) == kFloat
      ? std::numeric_limits<float>::epsilon()
      : std::numeric_limits<double>::epsilon();
}

// Whether two neighbours among the sorted values may be tied. With `or_zero`,
// so may the last value and zero.
template <typename T>
bool has_close_values(const Tensor& tensor, bool or_zero) {
  const MatrixBatch values = input(tensor, 1, batch_shape(tensor, 1));
  for (const auto index : c10::irange(values.count)) {
    const T* const x = values.matrix<T>(index);
    const int64_t step = values.row_stride;
    const T last = std::abs(x[(values.rows - 1) * step]);
    const T close = T(kWidestTie) * std::numeric_limits<T>::epsilon() *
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

// The same on a GPU. This waits for the device, as eigh and svd do, which costs
// far less than allowing for ties.
inline bool
has_close_values_on_gpu(const Tensor& values, bool or_zero, bool reads_values) {
  const Tensor largest = values.abs().amax(-1, /*keepdim=*/true),
               reach = reach_of_tie<double>(
                   reads_values, largest, largest, ulp_of(values));
  const auto zero = or_zero ? std::optional(largest.mul(0)) : std::nullopt;
  return values.diff(1, -1, std::nullopt, zero)
      .abs_()
      .le(reach)
      .any()
      .item<bool>();
}

// Singular values fall, and may also be tied with zero.
inline bool
may_be_tied(const Tensor& values, bool are_singular, bool reads_values) {
  if (values.sym_numel() == 0) {
    return false;
  }
  if (!transformed::is_readable(values)) {
    return true;
  }
  const transformed::Untransformed untransformed;
  std::vector<int64_t> levels;
  const Tensor plain = transformed::unwrap(values, levels);
  if (plain.numel() > 0 && !plain.is_cpu()) {
    return has_close_values_on_gpu(plain.detach(), are_singular, reads_values);
  }
  return plain.numel() > 0 &&
      (plain.scalar_type() == kFloat
           ? has_close_values<float>(plain, are_singular)
           : has_close_values<double>(plain, are_singular));
}

// A complex division would take the reciprocal of a subnormal gap, which
// overflows.
inline Tensor divide_by_parts(const Tensor& numerators, const Tensor& gaps) {
  return numerators.is_complex() && !gaps.is_complex()
      ? at::complex(
            at::real(numerators).div(gaps), at::imag(numerators).div(gaps))
      : numerators.div(gaps);
}

// Divides, but gives 0 for the quotients that `is_open` marks as 0 / 0.
inline Tensor divide_or_drop(
    const Tensor& numerators,
    const Tensor& gaps,
    const Tensor& is_open) {
  const Tensor quotients =
      divide_by_parts(numerators, at::where(is_open, 1, gaps));
  if (!transformed::is_tracked(numerators)) {
    return at::where(is_open, 0, quotients);
  }
  // Such a quotient is 0, but its derivatives are unknown. The root of the size
  // of a zero is 0 too, and its derivatives are NaN.
  const Tensor zeros =
      at::where(is_open, numerators.sub(numerators.detach()), 1);
  return at::where(
      is_open, zeros.abs().sqrt().to(quotients.scalar_type()), quotients);
}

// The same where both have to be exactly zero.
inline Tensor divide_or_drop(const Tensor& numerators, const Tensor& gaps) {
  return divide_or_drop(
      numerators, gaps, gaps.eq(0).logical_and(numerators.eq(0)));
}

// Divides by the gaps between all pairs of values at once.
class Pairs {
 public:
  Pairs(const Tensor& values, bool are_singular, bool reads_values)
      : values_(values),
        reads_values_(reads_values),
        may_be_tied_(may_be_tied(values, are_singular, reads_values)) {}

  // Takes in vectors and their cotangents, as columns.
  void add(const Tensor& V, const Tensor& gV) {
    if (!may_be_tied_) {
      return;
    }
    const Tensor sizes = V.detach().abs(),
                 terms = sizes.mT().matmul(gV.detach().abs());
    terms_ = terms_.defined() ? terms_.add(terms) : terms;
    if (reads_values_) {
      const Tensor inexact = sizes.sum(-2, /*keepdim=*/true).gt(1);
      inexact_ = inexact_.defined() ? inexact_.logical_or(inexact) : inexact;
    }
  }

  // Entry (i, j) of `numerators` over value j minus value i, or over their sum.
  // The diagonal is left as it is.
  Tensor divide(const Tensor& numerators, bool by_sums = false) const {
    const Tensor row = values_.unsqueeze(-2), column = values_.unsqueeze(-1);
    const Tensor gaps = by_sums ? row.add(column) : row.sub(column);
    gaps.diagonal(0, -2, -1).fill_(1);
    if (!may_be_tied_) {
      return numerators.div(gaps);
    }
    const Tensor sizes = row.detach().abs(), terms = terms_.add(terms_.mT());
    terms.diagonal(0, -2, -1).fill_(0);
    const Tensor own = reads_values_
        ? sizes.maximum(sizes.mT()).mul(inexact_.logical_or(inexact_.mT()))
        : Tensor();
    const double ulp = ulp_of(values_);
    const Tensor reach = reach_of_tie<double>(
        reads_values_, own, sizes.amax(-1, /*keepdim=*/true), ulp);
    const Tensor is_open = is_zero_over_zero<double>(
        numerators.detach().abs(), terms, gaps.detach().abs(), reach, ulp);
    return reads_values_
        ? divide_by_parts(numerators, at::where(is_open, NAN, gaps))
        : divide_or_drop(numerators, gaps, is_open);
  }

  // Divides by singular values, whose vectors have no direction if they are
  // zero.
  Tensor divide_by_values(const Tensor& numerators, const Tensor& values)
      const {
    return may_be_tied_ && !reads_values_ ? divide_or_drop(numerators, values)
                                          : numerators.div(values);
  }

 private:
  const Tensor& values_;
  const bool reads_values_, may_be_tied_;
  Tensor terms_, inexact_;
};

} // namespace at::native::batched
